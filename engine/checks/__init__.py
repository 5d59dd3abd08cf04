"""Checks of meaning: across a row, a batch, or two sources."""
