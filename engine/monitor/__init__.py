"""Watching the landing and quarantine tables that a team already has, in place."""
