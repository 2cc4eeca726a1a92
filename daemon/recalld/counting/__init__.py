"""Deltas, and the windows that sum them. No I/O."""
