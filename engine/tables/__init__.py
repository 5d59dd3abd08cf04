"""Where landed and quarantined rows live."""
