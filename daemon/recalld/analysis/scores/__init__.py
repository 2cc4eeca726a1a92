"""Pure formulas over counts. No I/O."""
