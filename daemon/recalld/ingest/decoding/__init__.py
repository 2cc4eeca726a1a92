"""Bytes to rows: JSON, Avro, Protobuf, envelopes and presets."""
