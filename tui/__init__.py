"""The triage console."""
