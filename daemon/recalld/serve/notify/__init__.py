"""The messages that recalld sends itself, for teams with no Prometheus."""
