"""The values of a cursor column: numbers, times, or text that rises."""

import struct
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any

from recalld.config.values import HOUR, MINUTE

_CLOCKS_GO_BACK = timedelta(hours=2)
"""At most."""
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


def moment_of(value: object) -> datetime | None:
    with suppress(ValueError):
        if isinstance(value, date) or (isinstance(value, str) and value[4:5] == "-"):
            return value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
    return None


def time_of(value: object, zone: tzinfo | None = None) -> int:
    """A cursor's time in milliseconds. 0 if it is no time."""
    if (moment := moment_of(value)) is None:
        return 0
    return int(moment.replace(tzinfo=moment.tzinfo or zone or UTC).timestamp() * 1000)


def shifted(value: Any, by: timedelta) -> Any:
    """A cursor that is a time, moved by so much and in the same form. None if it is no time."""
    moment = moment_of(value)
    return None if moment is None or moment.year <= 1 else _like(value, moment + by)


def ceiling(value: Any, now: int, zone: tzinfo | None, offset: timedelta) -> Any:
    """For a time that rows still to come may lie under: the latest of its kind that they cannot.

    One that names no zone is in `zone`; or else in UTC or at the database's own `offset`.

    >>> ceiling("2025-11-02 09:00:00", 1762041600000, None, timedelta(hours=-5))
    '2025-11-01 19:00:00'
    """
    if isinstance(value, int | float | Decimal):
        in_its_unit = (now * scale // 1000 for scale in (1, 10**3, 10**6, 10**9))
        return next((each for each in in_its_unit if each < value < 3 * each), None)
    if (moment := moment_of(value)) is None:
        return None
    present = datetime.fromtimestamp(now / 1000, UTC)
    if isinstance(value, datetime) and value.tzinfo:
        return present if value > present else None
    if written := moment.utcoffset():
        offset = written - _CLOCKS_GO_BACK  # text sorts by its local time
    elif moment.tzinfo:
        offset = timedelta()
    elif zone:
        soon = (present, present + _CLOCKS_GO_BACK)
        offset = min(each.astimezone(zone).utcoffset() or timedelta() for each in soon)
    else:
        offset = min(offset, timedelta())
    latest = (present + offset).replace(tzinfo=None)
    return _like(value, latest) if moment.replace(tzinfo=None) > latest else None


def is_from_future(value: object, now: int, zone: tzinfo | None) -> bool:
    """One whose zone is not known has to be so in every zone."""
    moment = moment_of(value)
    unsure = moment is not None and not (moment.tzinfo or zone)
    return time_of(value, zone) > now + (14 * HOUR if unsure else 5 * MINUTE)


def _like(value: Any, moment: datetime) -> Any:
    if isinstance(value, str):
        return moment.isoformat(value[10:11] or " ")[: min(19, len(value))]
    return moment if isinstance(value, datetime) else moment.date()
