"""Chooses which predictions get a review. No I/O."""
