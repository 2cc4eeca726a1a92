"""Records become events: they are decoded, and then parsed."""
