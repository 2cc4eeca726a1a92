"""Records to rows. A record that is no row becomes an empty one, and is noted as uncounted."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, Literal
from uuid import UUID

import msgspec
import numpy as np

from recalld.config.settings import Limits
from recalld.errors import Refusal
from recalld.ingest.records import Frame, Headers, Records, Row, Uncounted
from recalld.names import show

_OBJECT = msgspec.json.Decoder(dict)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NESTING = np.zeros(256, np.int8)
_NESTING[list(b"[{")] = 1
_NESTING[list(b"]}")] = -1


class ObjectLines(Sequence[str]):
    """JSON Lines as one text, which msgspec can decode with no split into lines.

    Each line begins with `{` and ends with `}`.

    No JSON value holds `}` and then `{`, so none spans two lines. Thus if the text holds as many
    values as lines, each line is one of them.
    """

    def __init__(self, text: str, count: int, longest: int) -> None:
        self.text = text
        self.longest = longest
        self._count = count

    @classmethod
    def of(cls, text: str) -> "ObjectLines | None":
        """
        >>> [len(ObjectLines.of(text) or ()) for text in ("{}\\n{}", "{}\\n\\n{}", "{\\n}")]
        [2, 0, 0]
        """
        raw = np.frombuffer(f"\n{text}\n".encode(errors="replace"), np.uint8)
        ends = np.flatnonzero(raw == ord("\n"))
        if (raw[ends[:-1] + 1] != ord("{")).any() or (raw[ends[1:] - 1] != ord("}")).any():
            return None
        return cls(text, len(ends) - 1, int(np.diff(ends).max()) - 1)

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __getitem__(self, at: Any) -> Any:
        return self._lines[at]


def decode(records: Records, limits: Limits, uncounted: Uncounted) -> list[Row]:
    values = records.values
    if rows := decode_all(values, _OBJECT, limits):
        return rows
    if set(map(type, values)) == {dict}:
        return list(values)
    for at in range(len(values)):
        try:
            row = _row(at, records, limits)
            if row is None:
                uncounted[at] = None
        except Refusal as refusal:
            row, uncounted[at] = None, refusal.with_traceback(None)
        rows.append(row or {})
    return rows


def decode_all(
    values: Sequence[Any], decoder: msgspec.json.Decoder[Any], limits: Limits
) -> list[Any]:
    """Each value decoded; or nothing, if one is past a limit or is not JSON that fits."""
    # A level of nesting takes two bytes, so short records need no look at their depth.
    short = min(2 * limits.depth, limits.record_bytes // 4)
    try:
        if isinstance(values, ObjectLines) and values.longest <= short:
            rows = decoder.decode_lines(values.text)
            return rows if len(rows) == len(values) else []
        if not isinstance(values[0], bytes | str):
            return []
        longest = max(map(len, values))
        if longest > short and not _are_surely_within(values, longest, limits):
            for value in values:
                _check_limits(value, limits)
        return list(map(decoder.decode, values))
    except (ValueError, TypeError, RecursionError, Refusal):
        return []


def _are_surely_within(values: Sequence[Any], longest: int, limits: Limits) -> bool:
    """A quick look at them all. A character takes four bytes at most."""
    kind = type(values[0])
    marks = "[{" if kind is str else b"[{"
    opened: int = sum(max(map(kind.count, values, repeat(mark))) for mark in marks)
    return opened <= limits.depth and 4 * longest <= limits.record_bytes


def _row(at: int, records: Records, limits: Limits) -> Row | None:
    value = records.values[at]
    if isinstance(value, Refusal):
        raise value
    if isinstance(value, bytes) and (
        frame := framed(value, (records.headers and records.headers(at)) or ())
    ):
        _check_size(value, limits)
        if not records.decode:
            raise Refusal(
                "unknown_schema",
                "the record names a schema in a registry. Set `kafka.schema_registry`.",
            )
        value = records.decode(frame, limits.rows)
        if isinstance(value, bytes):
            value = parse_json(value, limits)
    elif isinstance(value, bytes | str):
        value = parse_json(value, limits)
    elif value is None:
        return None
    if not isinstance(value, dict):
        raise Refusal("malformed", f"{show(value)} is not an object with named fields.")
    return value


def parse_json(text: bytes | str, limits: Limits) -> object:
    _check_limits(text, limits)
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        try:
            # The standard library is slower, but reads the NaN and Infinity that it writes.
            # Bytes that are not text refuse a record only if a field in use holds them.
            spelled = text if isinstance(text, str) else text.decode(errors="surrogateescape")
            return json.loads(spelled.strip("\ufeff, \t"))
        except (ValueError, RecursionError) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else "unreadable text"
            raise Refusal("malformed", f"{show(text)} is not JSON ({cause}).") from None


def too_large(limits: Limits) -> Refusal:
    return Refusal(
        "too_large", f"the record is over `limits.record_bytes` ({limits.record_bytes:,})."
    )


def too_many_rows(what: str, limits: Limits) -> Refusal:
    return Refusal("too_large", f"{what} holds more than `limits.rows` ({limits.rows:,}).")


def _check_size(raw: bytes, limits: Limits) -> None:
    if len(raw) > limits.record_bytes:
        raise too_large(limits)


def _check_limits(text: bytes | str, limits: Limits) -> None:
    raw = text.encode(errors="replace") if isinstance(text, str) else text
    _check_size(raw, limits)
    if raw.count(b"[") + raw.count(b"{") > limits.depth:
        steps = _NESTING[np.frombuffer(_STRING.sub(b"", raw), np.uint8)]
        if steps[steps != 0].cumsum(dtype=np.int32).max(initial=0) > limits.depth:
            raise Refusal(
                "too_deep", f"the record is nested deeper than `limits.depth` ({limits.depth})."
            )


_NOT_READ = {
    b"\x03\x00": "AWS Glue's wire format",
    b"\x03\x05": "AWS Glue's wire format",
    b"\xc3\x01": "Avro's single-object encoding",
    b"Obj\x01": "an Avro container",
    b"\0\0\0\0\0": "Apicurio's wire format with an 8-byte id",
}


def framed(value: bytes, headers: Headers, side: Literal["key", "value"] = "value") -> Frame | None:
    """A record with the id of its schema. None if it names none. Raises Refusal."""
    named = {name: text for name, text in headers if text}
    if prefix := named.get(f"__{side}_schema_id"):
        return _prefixed(prefix + value)
    for kind in ("globalId", "contentId"):
        if (number := named.get(f"apicurio.{side}.{kind}")) and named.get(
            f"apicurio.{side}.encoding"
        ) != b"JSON":
            message = named.get(f"apicurio.{side}.msgType", b"").decode(errors="replace")
            return Frame(kind, str(int.from_bytes(number[:8])), value, message)
    other = next((name for start, name in _NOT_READ.items() if value.startswith(start)), None)
    if named.get("content-type", b"").startswith(b"avro/binary+"):
        other = "Azure's wire format"
    if other:
        raise Refusal(
            "unknown_schema",
            f"the record is in {other}, which recalld does not read. Send JSON, or Confluent's "
            "wire format, or the schema's id in a header.",
        )
    return _prefixed(value) if value[:1] in (b"\0", b"\1") else None


def _prefixed(value: bytes) -> Frame:
    end = 17 if value[0] else 5
    if len(value) < end or value[0] > 1:
        raise Refusal("malformed", "the record is too short to name a schema.")
    if value[0]:
        return Frame("guid", str(UUID(bytes=value[1:end])), value[end:])
    return Frame("id", str(int.from_bytes(value[1:end])), value[end:])
