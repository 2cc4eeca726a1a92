"""What travels between the steps: records, events and counters."""
