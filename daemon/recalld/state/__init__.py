"""The sum of all committed deltas, in memory and in the store. Only the loop changes it."""
