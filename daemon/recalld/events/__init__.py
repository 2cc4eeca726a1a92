"""Records to events: formats, envelopes, fields, classes and times."""
