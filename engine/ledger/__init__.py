"""The workspace's records: the lock, the migrations, and all SQL on the ledger."""
