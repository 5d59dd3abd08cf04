"""The warehouse, its ledger and the archive."""
