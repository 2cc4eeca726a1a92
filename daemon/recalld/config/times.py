"""The `times` and `history` settings, and time zones."""

import re
from datetime import UTC, datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, PlainValidator

from recalld.config.values import DAY, Duration, Section
from recalld.names import show

FIRST_DAYS = {"excel": datetime(1899, 12, 30), "days": datetime(1970, 1, 1)}
"""What each format that counts days counts them from."""
_SAMPLE = datetime(2025, 11, 23, 14, 35, 46, tzinfo=UTC)


def time_zone(name: object) -> ZoneInfo:
    spelt = str(name).strip()
    try:
        return ZoneInfo("UTC" if spelt.upper() in ("UTC", "Z") else spelt)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{show(name)} is no time zone. Write it like Europe/Berlin") from None


def _format(pattern: str) -> str:
    """A pattern must give back the day and hour that it wrote."""
    if pattern.lower() in FIRST_DAYS:
        return pattern.lower()
    try:
        read = datetime.strptime(_SAMPLE.strftime(pattern), pattern)
    except (ValueError, re.error):
        read = datetime.min
    if read.date() != _SAMPLE.date() or read.hour not in (0, _SAMPLE.hour):
        raise ValueError(
            f"{show(pattern)} does not give a whole date and time. Write `excel`, `days`, or a "
            "strptime pattern such as '%d/%m/%Y %H:%M' or '%m/%d/%y %I:%M %p'"
        )
    return pattern


Zone = Annotated[ZoneInfo, PlainValidator(time_zone)]


class Times(Section):
    format: Annotated[str, AfterValidator(_format)] | None = None
    zone: Zone | None = None
    """Of the times that name none."""


class History(Section):
    keep: Duration = 400 * DAY
    hours: Duration = 35 * DAY
    """How long before hours are rolled up to days."""
    timezone: Zone = ZoneInfo("UTC")
