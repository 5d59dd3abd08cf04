"""Telling people about incidents, through an outbox in the ledger."""
