"""What a model's sample of features says: which inputs changed, and where it is weak."""
