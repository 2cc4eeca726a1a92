"""The `history` section."""

from zoneinfo import ZoneInfo

from recalld.config.times import Zone
from recalld.config.values import DAY, Duration, Section


class History(Section):
    keep: Duration = 400 * DAY
    hours: Duration = 35 * DAY
    """How long before hours are rolled up to days."""
    timezone: Zone = ZoneInfo("UTC")
