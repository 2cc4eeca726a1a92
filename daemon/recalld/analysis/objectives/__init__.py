"""The sequential test, its baselines, and the breaches that it finds. No I/O."""
