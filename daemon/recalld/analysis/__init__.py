"""From counts to ratios, verdicts and words. It does no I/O."""
