"""The sum of all committed tallies, and views of it. No I/O."""
