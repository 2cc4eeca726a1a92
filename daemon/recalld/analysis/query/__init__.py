"""Answers one question from what is held: these scopes, over this span. No I/O."""
