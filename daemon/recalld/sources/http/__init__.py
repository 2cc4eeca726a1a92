"""Records posted to `/v1/events`."""
