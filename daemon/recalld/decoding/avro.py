"""Avro records."""

import io
import json
from collections.abc import Callable
from typing import Any

import fastavro


def avro_decoder(schemas: list[str]) -> Callable[[bytes], object]:
    """The last schema is the record's. It may refer to those before it."""
    named: dict[str, Any] = {}
    parsed = [fastavro.parse_schema(json.loads(text), named) for text in schemas]
    return lambda body: fastavro.schemaless_reader(io.BytesIO(body), parsed[-1])
