"""DuckDB connections, durable files and locks between processes."""
