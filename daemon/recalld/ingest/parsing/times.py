"""Timestamps, in any usual spelling, to milliseconds since 1970."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from math import isfinite, nan

import numpy as np
from numpy.typing import NDArray

from recalld.config.values import FIRST_DAYS, Times
from recalld.errors import Refusal
from recalld.ingest.parsing.numbers import number
from recalld.ingest.records import Column, Uncounted
from recalld.names import plain_name, show
from recalld.wrappers import untagged

EARLIEST_LIKELY = 10**11
"""Before March 1973. A smaller time is more likely a row number."""

_YEAR = 365 * 86400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOST_DAYS = 10**6
"""A greater number is epoch time."""
_DAY_OR_MONTH_FIRST = re.compile(
    r"([0-9]{1,2})([-/.])([0-9]{1,2})\2([0-9]{4}|[0-9]{2})"
    r"(?:(,? |T)[0-9]{1,2}:[0-9]{2}(:[0-9]{2})?(\.[0-9]{1,6})?( ?[AP]M)?)?",
    re.IGNORECASE,
)
_UTC = ("UTC", "GMT", "Z")
_ZONE_NOTE = re.compile(r" \(.*|(?<=[+-][0-9]{4}) [A-Z]+$")
"""JavaScript and Go name the zone after its offset."""
_LONGEST = 100


def milliseconds(
    column: Column, uncounted: Uncounted, wall: int, times: Times | None = None
) -> NDArray[np.float64]:
    """A column of times, in milliseconds since 1970. NaN where one is missing or refused.

    >>> milliseconds(["2025-11-02T01:00:00+01:00", 1762041600, "1762041600000000"], {}, 0).tolist()
    [1762041600000.0, 1762041600000.0, 1762041600000.0]
    """
    zone, form = (times.zone or UTC, times.format) if times else (UTC, None)
    if form:
        column = [_in_format(value, form) for value in column]
    try:
        epochs = np.fromiter(column, np.float64, len(column))
    except (ValueError, TypeError, OverflowError):
        epochs = np.full(len(column), nan)
        for at, value in enumerate(column):
            try:
                epochs[at] = _epoch(value, zone)
            except (ValueError, TypeError, OverflowError, Refusal):
                uncounted.setdefault(at, _refusal(value, form))
    least = epochs.min()
    most = epochs.max()
    if least >= 1e12 and most < 1e13:
        return np.floor(epochs)
    _read_dates_in_digits(epochs, wall, zone)
    for at in np.flatnonzero((epochs < 0) | (epochs > 1e20)).tolist():
        epochs[at] = nan
        uncounted.setdefault(at, _refusal(column[at], form))
    # The four units do not overlap from 1973 to 5138.
    per_second = np.select([epochs < 1e11, epochs < 1e14, epochs < 1e17], [1, 1e3, 1e6], 1e9)
    read: NDArray[np.float64] = np.floor(np.round(epochs * (1000 / per_second), 3))
    return read


def iso(time: float) -> str:
    return datetime.fromtimestamp(time // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def patterns_for(value: object) -> list[str]:
    """The strptime patterns that read a date which begins with its day or month.

    >>> patterns_for("14.09.2025 08:15"), patterns_for("1/2/25")
    (['%d.%m.%Y %H:%M'], ['%d/%m/%y', '%m/%d/%y'])
    """
    if not (found := isinstance(value, str) and _DAY_OR_MONTH_FIRST.fullmatch(value.strip())):
        return []
    first, mark, second, year, gap, seconds, fraction, half = found.groups("")
    rest = "%Y" if len(year) == 4 else "%y"
    if gap:
        rest += gap + ("%I:%M" if half else "%H:%M")
        rest += (seconds and ":%S") + (fraction and ".%f") + (half and half[:-2] + "%p")
    orders = ((("%d", "%m"), second), (("%m", "%d"), first))
    return [mark.join((*order, rest)) for order, month in orders if int(month) <= 12]


def _read_dates_in_digits(epochs: NDArray[np.float64], wall: int, zone: tzinfo) -> None:
    """Rereads numbers such as 20251102 as dates. As epoch times, they would be absurd.

    >>> milliseconds([20251102, "202511020000", 20251102000000, 2025110200], {}, 1.8e12).tolist()
    [1762041600000.0, 1762041600000.0, 1762041600000.0, 1762041600000.0]
    """
    for digits in (8, 10, 12, 14):
        years = epochs / 10 ** (digits - 4)
        own = (years >= 1990) & (years < 2100) & ((digits != 10) | (epochs > wall / 1000 + _YEAR))
        values, at = np.unique(epochs[own], return_inverse=True)
        epochs[own] = np.array([_date_in_digits(each, digits, zone) for each in values.tolist()])[
            at
        ]


def _date_in_digits(value: float, digits: int, zone: tzinfo) -> float:
    """Negative for what only looks like one. Ten digits may be the seconds of a wrong clock."""
    text = f"{value:.0f}".ljust(14, "0")
    try:
        return _seconds(datetime.fromisoformat(f"{text[:8]}T{text[8:]}"), zone)
    except ValueError:
        return value if digits == 10 else -1


def _in_format(value: object, form: str) -> object:
    """What does not fit is left to be read in the usual ways."""
    with suppress(ValueError, Refusal):
        if form not in FIRST_DAYS:
            moment = _by_pattern(text := plain_name(value) or "", form)
            # strptime reads the name of a zone, and then drops it.
            return moment.replace(tzinfo=moment.tzinfo or UTC) if text.endswith(_UTC) else moment
        if 0 <= (days := number(value)) < _MOST_DAYS:
            return FIRST_DAYS[form] + timedelta(milliseconds=round(days * 86_400_000))
    return value


_by_pattern = lru_cache(maxsize=1024)(datetime.strptime)


def _epoch(value: object, zone: tzinfo) -> float:
    value = untagged(value)
    if isinstance(value, str):
        if value[4:5] == "-":
            try:
                return _seconds(datetime.fromisoformat(value.replace(" UTC", "Z")), zone)
            except ValueError:
                pass
        return _spelled(plain_name(value), zone)
    if isinstance(value, date):
        return _seconds(datetime.fromisoformat(value.isoformat()), zone)
    if isinstance(value, dict):  # a Protobuf Timestamp
        return float(value.get("seconds", "no")) + float(value.get("nanos", 0)) / 1e9
    return nan if value is None else float(value)


def _spelled(text: str | None, zone: tzinfo) -> float:
    if text is None or text in ("NA", "NaT"):
        return nan
    if isfinite(epoch := number(text)):
        return epoch
    with suppress(ValueError):
        return _seconds(datetime.fromisoformat(text), zone)
    return _seconds(_in_words(text.partition("[")[0]), zone)


@lru_cache(maxsize=1024)
def _in_words(text: str) -> datetime:
    """Raises ValueError unless there is one way to read it.

    >>> _in_words("3 Mar 2025 09:05:00 GMT+0100").isoformat()
    '2025-03-03T09:05:00+01:00'
    """
    import dateutil.parser  # few need it, and it takes a while to import

    words = re.findall(r"[0-9]+|[^\W0-9]+", text[:_LONGEST])
    has_month = any(map(dateutil.parser.parserinfo().month, words))
    if len(text) > _LONGEST or not (has_month or (words and len(words[0]) == 4)):
        raise ValueError
    # dateutil takes GMT+1 for an hour behind, as POSIX does and nobody else.
    text = text.replace("GMT+", "+").replace("GMT-", "-").replace("UTC+", "+").replace("UTC-", "-")
    one, other = (
        dateutil.parser.parse(_ZONE_NOTE.sub("", text), default=default, tzinfos=_named_zone)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
    )
    if one != other or str(one.year) not in text:
        raise ValueError  # a part of the date is missing
    return one


def _named_zone(name: str | None, offset: int | None) -> int | None:
    """A name such as CST stands for several zones."""
    if name and offset is None:
        raise ValueError
    return offset


def _seconds(moment: datetime, zone: tzinfo) -> float:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=zone)) - _EPOCH).total_seconds()


def _refusal(value: object, form: str | None) -> Refusal:
    if form:
        problem = f"does not fit `times.format`, which is {show(form)}."
    elif patterns := patterns_for(value):
        settings = " or ".join(f"`times: {{format: '{each}'}}`" for each in patterns)
        problem = f"may have the day or the month first. Say which, with {settings}."
    else:
        problem = (
            "is not a time that can be read in just one way. Write it like 2025-11-02T14:30:00Z "
            "or as epoch time, or give its pattern in `times.format`."
        )
    return Refusal("bad_timestamp", f"timestamp {show(value)} {problem}")
