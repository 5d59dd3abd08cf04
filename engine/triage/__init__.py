"""What an operator can do about a batch or an incident, one module an action."""
