"""The one validator: a contract compiled to SQL, and what it measures while it judges a file."""
