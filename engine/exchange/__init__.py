"""Contracts and results in other tools' formats."""
