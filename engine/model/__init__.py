"""Plain values that every layer shares: findings, reports, actions, settings and errors."""
