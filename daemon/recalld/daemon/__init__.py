"""The loop and its steps: read, join, commit, apply and reload."""
