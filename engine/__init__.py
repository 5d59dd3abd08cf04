"""The engine. `api.Workspace` is its one door, and docs/architecture.md its map."""
