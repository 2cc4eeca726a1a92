"""Rows of a table or query, in any database that SQLAlchemy has a driver for."""
