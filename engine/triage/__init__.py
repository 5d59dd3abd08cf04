"""Everything that moves rows or changes a contract."""
