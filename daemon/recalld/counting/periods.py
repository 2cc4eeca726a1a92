"""Hours, days, weeks and months, as the clocks of one time zone have them."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from recalld.arrays import Ints
from recalld.config.values import DAY, HOUR, MINUTE

By = Literal["hour", "day", "week", "month"]
QUARTER = 15 * MINUTE
"""Every zone's periods begin at a multiple of it."""
_PAST_THE_END = {"hour": HOUR, "day": DAY + 3 * HOUR, "week": 8 * DAY, "month": 32 * DAY}


class Periods(NamedTuple):
    """A week begins on Monday.

    >>> days = Periods("day", ZoneInfo("America/New_York"))
    >>> start = days.start(1762100000000)
    >>> days.name(start), (days.end(start) - start) // HOUR
    ('2025-11-02T00:00:00-04:00', 25)
    """

    by: By
    zone: ZoneInfo

    def start(self, time: int) -> int:
        moment = datetime.fromtimestamp(time // 1000, self.zone)
        if self.by == "hour":
            return (time // 1000 - moment.minute * 60 - moment.second) * 1000
        back = {"day": 0, "week": moment.weekday(), "month": moment.day - 1}[self.by]
        midnight = moment.replace(hour=0, minute=0, second=0, fold=0) - timedelta(days=back)
        return int(midnight.timestamp()) * 1000

    def end(self, start: int) -> int:
        return self.start(start + _PAST_THE_END[self.by])

    def starts(self, times: Ints) -> Ints:
        quarters, quarter = np.unique(times // QUARTER, return_inverse=True)
        return np.array([self.start(q * QUARTER) for q in quarters.tolist()], np.int64)[quarter]

    def name(self, start: int) -> str:
        return datetime.fromtimestamp(start // 1000, self.zone).isoformat()
