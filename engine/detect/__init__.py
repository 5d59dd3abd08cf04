"""Drift detection: what changed in a batch against its source's own history, and why."""
