"""One module for each kind of change. Each detector takes a `Case` and yields findings."""
