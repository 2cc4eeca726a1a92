"""Sentences about what is left out, and about what looks wrong. No I/O."""
