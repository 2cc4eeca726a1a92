"""Events become blocks of counts, which add up and grow coarser with age. No I/O."""
