"""Avro records."""

import io
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from recalld.ingest.records import Decoder


def _or_as_written(read: Callable[..., object], written: object, *schemas: object) -> object:
    """A far date or an empty uuid, in a field that may not even be used, refuses nothing here."""
    try:
        return read(written, *schemas)
    except (ValueError, ArithmeticError):
        return written


LOGICAL_READERS.update(
    {name: partial(_or_as_written, read) for name, read in LOGICAL_READERS.items()}
)


def avro_decoder(schemas: list[str]) -> Decoder:
    """The last schema is the record's. It may refer to those before it."""
    # Only a reader's schema uses defaults, and a registry accepts some that are not valid.
    *others, own = (json.loads(text, object_hook=_without_default) for text in schemas)
    named: dict[str, Any] = {}
    for other in others:
        fastavro.parse_schema(other, named)
    # A record of one field is written as that field is. So a union may stand at the top.
    outer = {"type": "record", "name": "recalld_outer", "fields": [{"name": "inner", "type": own}]}
    parsed = fastavro.parse_schema(outer, named)
    if any(_has_endless_array(each, named) for each in list(named.values())):
        raise ValueError("a few bytes could stand for any number of its items")

    def decode(body: bytes, message: str | None, most_rows: int) -> object:
        read: Any = fastavro.schemaless_reader(
            io.BytesIO(body), parsed, handle_unicode_errors="surrogateescape"
        )
        return read["inner"]

    return decode


def _without_default(schema: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in schema.items() if key != "default"}


def _has_endless_array(schema: Any, named: dict[str, Any]) -> bool:
    if (
        isinstance(schema, dict)
        and schema.get("type") == "array"
        and _takes_no_bytes(schema["items"], named)
    ):
        return True
    inner = list(schema.values()) if isinstance(schema, dict) else schema
    return isinstance(inner, list) and any(_has_endless_array(each, named) for each in inner)


def _takes_no_bytes(schema: Any, named: dict[str, Any]) -> bool:
    schema = named.get(schema, {"type": schema}) if isinstance(schema, str) else schema
    if not isinstance(schema, dict):
        return False
    if schema["type"] == "record":
        return all(_takes_no_bytes(field["type"], named) for field in schema["fields"])
    return bool(schema["type"] == "null" or schema.get("size") == 0)
