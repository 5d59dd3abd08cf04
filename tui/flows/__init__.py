"""The questions that lead from a key to an action, ready for its preview."""
