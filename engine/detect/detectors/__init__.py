"""One module for each kind of change. Each takes a `DetectionContext`, and yields findings."""
