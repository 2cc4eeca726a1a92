"""The HTTP server with its routes and page, `/metrics`, and the reports."""
