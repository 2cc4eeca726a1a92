"""Pairs predictions with answers that arrive apart from them."""
