"""Pure functions from the engine's values to lines of text."""
