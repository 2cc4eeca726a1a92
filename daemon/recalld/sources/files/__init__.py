"""Files as a source: read once, or followed as they grow."""
