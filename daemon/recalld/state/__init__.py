"""What is held: the sum of all committed tallies. Only the loop changes it. No I/O."""
