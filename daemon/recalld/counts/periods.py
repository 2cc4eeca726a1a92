"""Counts by the time of the prediction: the days of the history, and the periods of a repair.

A repair can tell hours apart for two days, then days for three months, and then months.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from recalld.arrays import Bools, Ints
from recalld.config.values import DAY, EVER, HOUR, MINUTE
from recalld.counts.block import Block, Stamps, Use, merged, stacked
from recalld.counts.keys import Family, Measure
from recalld.counts.plan import HISTORY, Plan

By = Literal["hour", "day", "week", "month"]
QUARTER = 15 * MINUTE
"""Every zone's periods begin at a multiple of it."""
_PAST_THE_END = {"hour": HOUR, "day": DAY + 3 * HOUR, "week": 8 * DAY, "month": 32 * DAY}

HOURS_FOR = 2 * DAY
DAYS_FOR = 92 * DAY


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


class Day(NamedTuple):
    """One model's counts of one day."""

    start: int
    finish: int
    hourly: bool
    """Else every row is dated at `start`."""
    counts: Block

    def plus(self, other: "Day") -> "Day":
        both = merged([self.counts, other.counts])
        day = Day(self.start, max(self.finish, other.finish), True, both)
        return day if self.hourly and other.hourly else day.rolled_up()

    def rolled_up(self) -> "Day":
        """The day without its hours."""
        stamps = Stamps.of(np.full_like(self.counts.stamps.time, self.start), Use.HISTORY)
        return self._replace(hourly=False, counts=merged([replace(self.counts, stamps=stamps)]))


def _is_kept(measure: Measure) -> bool:
    return measure.family is Family.LATE or (
        measure.family <= Family.PREDICTED and not measure.settled
    )


def days_in(blocks: Iterable[Block], plan: Plan, zone: ZoneInfo) -> Iterator[tuple[str, Day]]:
    """What some blocks of the head add to each model's history."""
    if HISTORY not in plan.gathered:
        return
    wanted = []
    for block in blocks:
        stamps = block.stamps
        is_due = stamps.have(Use.HISTORY) & (stamps.epoch >= plan.gathered[HISTORY].first_epoch)
        wanted.append(block.where(block.by_measure(_is_kept) & is_due[block.stamp]))
    if not (counts := stacked(wanted)):
        return
    hours = Periods("hour", zone).starts(counts.stamps.time)
    counts = merged(replace(counts, stamps=Stamps.of(hours, Use.HISTORY)).spread_out())
    days = Periods("day", zone)
    for model, start, own in counts.by_model_and(days.starts(counts.stamps.time)):
        yield model, Day(start, days.end(start), True, own)


class Period(NamedTuple):
    """From `since` up to, and not including, `until`."""

    since: int
    until: int

    def holds(self, times: Ints) -> Bools:
        return (times >= self.since) & (times < self.until)


class Calendar(NamedTuple):
    """The finest periods that can still be told apart at the time `now`.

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
        """The start of the period around each time. 0, which is no time, stays 0."""
        each, place = np.unique(times, return_inverse=True)
        starts = []
        period = Period(0, 1)
        for time in each.tolist():
            period = period if time < period.until else self.around(time)
            starts.append(period.since)
        return np.array(starts, np.int64)[place]

    def coarsened(self, block: Block) -> Block:
        stamps = block.stamps
        return replace(block, stamps=stamps._replace(predicted=self.starts(stamps.predicted)))

    def _around(self, time: int) -> tuple[Period, int]:
        grows_at = EVER
        for by, age in (("month", DAYS_FOR), ("day", HOURS_FOR), ("hour", None)):
            periods = Periods(by, self.zone)  # type: ignore[arg-type]
            start = periods.start(time)
            if age is None or periods.end(start) + age <= self.now:
                break
            grows_at = periods.end(start) + age
        return Period(start, periods.end(start)), grows_at


def undated(block: Block) -> Block:
    """The same rows, without the periods of their predictions."""
    return replace(block, stamps=block.stamps._replace(predicted=np.zeros_like(block.stamps.time)))
