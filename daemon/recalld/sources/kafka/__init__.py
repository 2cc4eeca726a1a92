"""Kafka as a source: one set of rules over two thin client adapters."""
