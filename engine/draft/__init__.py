"""Drafting a contract that its samples pass, and that tomorrow's ordinary batch passes too."""
