"""Measures an OTLP export before it is decoded, since two bytes of it can become hundreds."""

from typing import Any

from recalld.sources.http.bodies import Declined, check_count

MOST_OBJECTS = 1_500_000
"""Enough for the Collector's default batch of 8,192 spans, with 80 attributes each."""
_RECORDS = ("Span", "Event", "LogRecord")
_FIXED_LENGTHS = {1: 8, 5: 4}


def check_json(body: bytes) -> None:
    _check_objects(max(body.count(b"{") + body.count(b"["), body.count(b",") // 4))


def check_protobuf(body: bytes, descriptor: Any) -> None:
    """Raises Declined, or ValueError if it is no Protobuf."""
    at = fields = records = 0
    inside = [(descriptor, len(body))]
    try:
        while at < len(body):
            while at >= inside[-1][1]:
                inside.pop()
            tag, at = _varint(body, at)
            if tag & 7 in _FIXED_LENGTHS:
                at += _FIXED_LENGTHS[tag & 7]
            else:
                number, at = _varint(body, at)
                field = inside[-1][0].fields_by_number.get(tag >> 3)
                if tag & 7 == 2 and field and (kind := field.message_type):
                    inside.append((kind, at + number))
                    records += kind.name in _RECORDS
                    check_count(records)
                elif tag & 7 == 2:
                    at += number
            fields += 1
            _check_objects(fields // 2)
    except IndexError:
        raise ValueError from None


def _varint(body: bytes, at: int) -> tuple[int, int]:
    number = 0
    for length in range(10):
        number |= (body[at + length] & 127) << 7 * length
        if body[at + length] < 128:
            return number, at + length + 1
    raise ValueError


def _check_objects(objects: int) -> None:
    if objects > MOST_OBJECTS:
        raise Declined(
            413, f"An export may hold about {MOST_OBJECTS:,} values. Send smaller batches."
        )
