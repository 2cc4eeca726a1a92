"""Keeps counts, positions and waiting halves in one transaction."""
