"""A batch's way: receive, validate, analyse, decide, commit."""
