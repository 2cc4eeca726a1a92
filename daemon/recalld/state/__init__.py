"""What is held: the sum of all committed deltas. Only the loop changes it. No I/O."""
