"""The contract: its model, its YAML text, edits to that text, and drafts from samples."""
