"""Timestamps, in any usual spelling, to milliseconds since 1970."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from math import nan

import numpy as np
from numpy.typing import NDArray

from recalld.decoding.rows import Column
from recalld.errors import Refusal
from recalld.events.records import Uncounted
from recalld.names import plain_name, show
from recalld.wrappers import untagged

EARLIEST_LIKELY = 10**11
"""Before March 1973. A smaller time is more likely a row number."""

_YEAR = 365 * 86400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = datetime(1970, 1, 1)
_LOOSE = re.compile(
    r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(?:[T ]+([0-9]{1,2})(:.*?))? ?(?:Z|UTC|GMT)?",
    re.IGNORECASE,
)
_ZONE_NAME = re.compile(r"\[[\w/+-]+\]$")


def milliseconds(column: Column, uncounted: Uncounted, wall: int) -> NDArray[np.float64]:
    """NaN where a value is missing or refused.

    >>> milliseconds(["2025-11-02T01:00:00+01:00", 1762041600, "1762041600000000"], {}, 0).tolist()
    [1762041600000.0, 1762041600000.0, 1762041600000.0]
    """
    try:
        epochs = np.fromiter(column, np.float64, len(column))
    except (ValueError, TypeError, OverflowError):
        epochs = np.full(len(column), nan)
        for at, value in enumerate(column):
            try:
                epochs[at] = _epoch(value)
            except (ValueError, TypeError, OverflowError, Refusal):
                uncounted.setdefault(at, _refusal(value))
    least, most = epochs.min(), epochs.max()
    if least >= 1e12 and most < 1e13:
        return np.floor(epochs)
    _read_dates_in_digits(epochs, wall)
    for at in np.flatnonzero((epochs < 0) | (epochs > 1e20)).tolist():
        epochs[at] = nan
        uncounted.setdefault(at, _refusal(column[at]))
    # The four units do not overlap from 1973 to 5138.
    per_second = np.select([epochs < 1e11, epochs < 1e14, epochs < 1e17], [1, 1e3, 1e6], 1e9)
    times: NDArray[np.float64] = np.floor(np.round(epochs * (1000 / per_second), 3))
    return times


def iso(time: float) -> str:
    return datetime.fromtimestamp(time // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _read_dates_in_digits(epochs: NDArray[np.float64], wall: int) -> None:
    """As epoch time, these would lie in the 1970s or years ahead.

    >>> milliseconds([20251102, "202511020000", 20251102000000, 2025110200], {}, 1.8e12).tolist()
    [1762041600000.0, 1762041600000.0, 1762041600000.0, 1762041600000.0]
    """
    for digits in (8, 10, 12, 14):
        years = epochs / 10 ** (digits - 4)
        own = (years >= 1990) & (years < 2100) & ((digits != 10) | (epochs > wall / 1000 + _YEAR))
        values, at = np.unique(epochs[own], return_inverse=True)
        with suppress(ValueError):  # then they are no dates
            spelt = (f"{value:.0f}".ljust(14, "0") for value in values.tolist())
            seconds = [_seconds(datetime.fromisoformat(f"{text[:8]}T{text[8:]}")) for text in spelt]
            epochs[own] = np.array(seconds)[at]


def _epoch(value: object) -> float:
    value = untagged(value)
    if isinstance(value, str):
        if value[4:5] == "-":
            try:
                return _seconds(datetime.fromisoformat(value))
            except ValueError:
                pass
        return _spelled(plain_name(value))
    if isinstance(value, date):
        return _seconds(datetime.fromisoformat(value.isoformat()))
    if isinstance(value, dict):  # a Protobuf Timestamp
        return float(value.get("seconds", "no")) + float(value.get("nanos", 0)) / 1e9
    return nan if value is None else float(value)


def _spelled(text: str | None) -> float:
    if text is None or text in ("NA", "NaT"):
        return nan
    if loose := _LOOSE.fullmatch(_ZONE_NAME.sub("", text)):
        year, month, day, hour, rest = loose.groups("")
        text = f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest.replace(' ', '')}"
    elif re.fullmatch(r"[0-9]+(?:[.,][0-9]+)?(?:[eE]\+?[0-9]+)?", text):
        return float(text.replace(",", "."))
    return _seconds(datetime.fromisoformat(text))


def _seconds(moment: datetime) -> float:
    return (moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)).total_seconds()


def _refusal(value: object) -> Refusal:
    ambiguous = isinstance(value, str) and re.match(r" *[0-9]{1,2}[-/.][0-9]{1,2}[-/.]", value)
    problem = "may have the day or the month first" if ambiguous else "is not a time"
    return Refusal(
        "bad_timestamp",
        f"timestamp {show(value)} {problem}. Write it like 2025-11-02T14:30:00Z, or as epoch time.",
    )
