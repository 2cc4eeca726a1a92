"""The periods, by the time of the prediction, that a repair can tell apart.

They are hours for two days, then days for three months, and then months.
"""

from dataclasses import replace
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from recalld.arrays import Bools, Ints
from recalld.config.values import DAY
from recalld.counts.block import Block
from recalld.counts.history import Periods

HOURS_FOR, DAYS_FOR = 2 * DAY, 92 * DAY
_EVER = 2**62


class Period(NamedTuple):
    since: int
    until: int

    def holds(self, times: Ints) -> Bools:
        return (times >= self.since) & (times < self.until)


class Calendar(NamedTuple):
    """
    >>> calendar = Calendar(ZoneInfo("UTC"), now=200 * DAY)
    >>> [(p.until - p.since) / DAY for p in map(calendar.around, (5 * DAY, 190 * DAY))]
    [31.0, 1.0]
    """

    zone: ZoneInfo
    now: int

    def around(self, time: int) -> Period:
        return self._around(time)[0]

    def grows_at(self, time: int) -> int:
        """When the period around this time becomes part of a longer one."""
        return self._around(time)[1]

    def starts(self, times: Ints) -> Ints:
        """0 stays 0."""
        each, place = np.unique(times, return_inverse=True)
        starts, period = [], Period(0, 1)
        for time in each.tolist():
            period = period if time < period.until else self.around(time)
            starts.append(period.since)
        return np.array(starts, np.int64)[place]

    def coarsened(self, block: Block) -> Block:
        stamps = block.stamps
        return replace(block, stamps=stamps._replace(predicted=self.starts(stamps.predicted)))

    def _around(self, time: int) -> tuple[Period, int]:
        grows_at = _EVER
        for by, age in (("month", DAYS_FOR), ("day", HOURS_FOR), ("hour", None)):
            periods = Periods(by, self.zone)  # type: ignore[arg-type]
            start = periods.start(time)
            if age is None or periods.end(start) + age <= self.now:
                break
            grows_at = periods.end(start) + age
        return Period(start, periods.end(start)), grows_at


def undated(block: Block) -> Block:
    return replace(block, stamps=block.stamps._replace(predicted=np.zeros_like(block.stamps.time)))
