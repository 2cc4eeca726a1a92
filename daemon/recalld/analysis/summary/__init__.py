"""A view as typed data, for the routes, the page and the reports."""
