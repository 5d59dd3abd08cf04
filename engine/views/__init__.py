"""Read-only answers for the console and the command line."""
