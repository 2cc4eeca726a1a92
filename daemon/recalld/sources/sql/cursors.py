"""The values of a cursor column: numbers, times, or text that rises."""

import struct
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

_KINDS: dict[str, Callable[[str], Any]] = {
    "int": int,
    "float": float,
    "Decimal": Decimal,
    "str": str,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
}
Spelt = tuple[str, str]


def is_cursor(value: object) -> bool:
    return type(value).__name__ in _KINDS


def spelt(value: object) -> Spelt | None:
    return None if value is None else (type(value).__name__, str(value))


def read(stored: Spelt | None) -> Any:
    """
    >>> read(spelt(datetime(2025, 11, 2, tzinfo=UTC))).isoformat(), read(spelt(7))
    ('2025-11-02T00:00:00+00:00', 7)
    """
    return stored and _KINDS[stored[0]](stored[1])


def sortable(value: Any) -> bytes:
    """Bytes that never sort against the values' own order.

    >>> sortable(-2) < sortable(-1) < sortable(0) < sortable(0.5) < sortable(10)
    True
    """
    if isinstance(value, str):
        return value.encode(errors="replace")[:200] + b"\0"
    bits = int.from_bytes(struct.pack(">d", time_of(value) if isinstance(value, date) else value))
    return (bits ^ (2**64 - 1 if bits >> 63 else 2**63)).to_bytes(8)


def time_of(value: object) -> int:
    """In milliseconds; 0 if it is no time."""
    with suppress(ValueError):
        if isinstance(value, date) or (isinstance(value, str) and value[4:5] == "-"):
            moment = value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
            return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    return 0


def ceiling(value: Any, now: int) -> Any:
    """For a time that lies in the future in any zone: a value of its kind that does not."""
    latest = datetime.fromtimestamp(now / 1000, UTC) + timedelta(hours=14)
    if time_of(value) <= latest.timestamp() * 1000:
        return None
    if isinstance(value, datetime):
        return latest if value.tzinfo else latest.replace(tzinfo=None)
    return latest.date() if isinstance(value, date) else latest.isoformat(value[10:11] or " ")
