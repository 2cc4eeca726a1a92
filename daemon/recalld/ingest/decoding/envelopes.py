"""Takes rows out of CloudEvents, Kafka Connect and Debezium envelopes."""

import base64
from collections.abc import Set
from itertools import chain
from operator import itemgetter
from typing import Any
from urllib.parse import unquote

from recalld.config.settings import Limits
from recalld.errors import Refusal
from recalld.ingest.decoding.json_rows import parse_json
from recalld.ingest.records import NOT_TEXT, Headers, Records, Row
from recalld.wrappers import decimal_of, untagged

CLOUD_TIME = "_cloudevent_time"
"""Where a CloudEvent's `time` waits, in case its data has no timestamp."""


def may_be_wrapped(keys: Set[str]) -> bool:
    return not keys.isdisjoint(("specversion", "payload", "op", "__deleted", "__op"))


def envelope_keys(keys: Set[str]) -> set[str] | None:
    """The keys that say whether a row counts. None for an envelope, which needs them all."""
    signs = ({"specversion", "type"}, {"schema", "payload"}, {"op", "source"}, {"iodebeziumop"})
    return None if any(sign <= keys for sign in signs) else {"__deleted", "__op"} & set(keys)


def headers_matter(records: Records) -> bool:
    """Most headers are for tracing, and should not send their records down the slow path."""
    if records.headers is None:
        return False
    every = filter(None, map(records.headers, range(len(records.values))))
    names = set(map(itemgetter(0), chain.from_iterable(every)))
    return any(_is_cloud(name) or NOT_TEXT in name for name in names)


def _is_cloud(header: str) -> bool:
    return header[:3].lower() in ("ce_", "ce-")


def cloud_attributes(headers: Headers) -> Row:
    """The attributes of a CloudEvent in binary mode: `ce_` in Kafka, `ce-` in HTTP."""
    attributes = {}
    for name, value in headers:
        if NOT_TEXT in name:
            raise Refusal("malformed", "the name of one of its headers is not UTF-8 text.")
        if value is not None and _is_cloud(name):
            text = value.decode(errors="replace")
            attributes[name[3:].lower()] = unquote(text) if name[2] == "-" else text
    return attributes if "specversion" in attributes else {}


def unwrap(row: Row, limits: Limits) -> Row | None:
    """The row inside, or None for an envelope that carries no event. Raises Refusal."""
    if "specversion" in row and "type" in row:
        row = _cloud_event(row, limits)
    if "schema" in row and "payload" in row and isinstance(row["payload"], dict | None):
        if row["payload"] is None:
            return None
        row = row | _with_decimals(row["payload"], row["schema"])
    if str(untagged(row.get("__deleted"))).lower() in ("true", "1", "t") or row.get("__op") == "d":
        return None
    if "iodebeziumop" in row:
        row = row | {"op": row["iodebeziumop"]}
    if "op" in row and "source" in row:
        if row["op"] in ("d", "t", "m"):  # a delete, a truncation or a message
            return None
        if "after" in row:
            return row | _object(row["after"], limits)
    return row


def _with_decimals(value: Any, schema: Any) -> Any:
    """Kafka Connect writes a decimal as Base64, and only its schema has the scale."""
    if not isinstance(schema, dict):
        return value
    if schema.get("name") == "org.apache.kafka.connect.data.Decimal":
        given = schema.get("parameters")
        return decimal_of(value, given.get("scale") if isinstance(given, dict) else None)
    if not (isinstance(value, dict) and isinstance(schema.get("fields"), list)):
        return value
    fields = {str(each.get("field")): each for each in schema["fields"] if isinstance(each, dict)}
    return {key: _with_decimals(inner, fields.get(key)) for key, inner in value.items()}


def _cloud_event(row: Row, limits: Limits) -> Row:
    data = row.get("data")
    if "data_base64" in row:
        try:
            data = base64.b64decode(row["data_base64"], validate=True)
        except (ValueError, TypeError):
            raise Refusal("malformed", "the CloudEvent's `data_base64` is not Base64.") from None
    inner = _object(data, limits)
    if inner.get("id") in (None, ""):
        inner = {key: value for key, value in inner.items() if key != "id"}
    own = {str(key).lower() for key in inner}
    attributes = {key: value for key, value in row.items() if key not in own}
    return {**attributes, CLOUD_TIME: row.get("time"), "data": inner, **inner}


def _object(data: object, limits: Limits) -> Row:
    if isinstance(data, str | bytes):
        data = parse_json(data, limits)
    data = untagged(data)
    if not isinstance(data, dict):
        raise Refusal("malformed", "the envelope holds no object with named fields.")
    return data
