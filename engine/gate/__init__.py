"""The one validator: a contract compiled to SQL, and what it measures while it validates a file."""
