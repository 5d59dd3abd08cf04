"""The five steps that every batch takes: receive, validate, analyse, decide and apply."""
