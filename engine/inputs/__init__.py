"""Where batches come from, and the archive that keeps them unchanged."""
