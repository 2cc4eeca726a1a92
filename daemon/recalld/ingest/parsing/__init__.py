"""Rows to events: fields, classes, scores, times and ids, and the warnings about them."""
