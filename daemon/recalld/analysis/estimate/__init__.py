"""From counts by stratum to what they stand for, or the reason why that is unknown. No I/O."""
