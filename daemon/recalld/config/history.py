"""The `history` section."""

from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import PlainValidator

from recalld.config.values import DAY, Duration, Section
from recalld.names import show


def time_zone(name: object) -> ZoneInfo:
    spelt = str(name).strip()
    try:
        return ZoneInfo("UTC" if spelt.upper() in ("UTC", "Z") else spelt)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{show(name)} is no time zone. Write it like Europe/Berlin") from None


class History(Section):
    keep: Duration = 400 * DAY
    hours: Duration = 35 * DAY
    """How long before hours are rolled up to days."""
    timezone: Annotated[ZoneInfo, PlainValidator(time_zone)] = ZoneInfo("UTC")
