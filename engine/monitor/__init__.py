"""A team's own tables as a source: polling them as an input, and changing them with SQL."""
