"""Counts by the hour of the prediction. The store has a block for each model and day."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from recalld.arrays import runs
from recalld.counting.block import Block, Stamps, Use, merged
from recalld.counting.keys import Family
from recalld.counting.periods import Periods
from recalld.counting.plan import HISTORY, Plan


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
        stamps = Stamps.of(np.full_like(self.counts.stamps.time, self.start), Use.HISTORY)
        return self._replace(hourly=False, counts=merged([replace(self.counts, stamps=stamps)]))


def days_in(blocks: Iterable[Block], plan: Plan, zone: ZoneInfo) -> Iterator[tuple[str, Day]]:
    """What some blocks of the head add to each model's history."""
    if HISTORY not in plan.gathered:
        return
    wanted = []
    for block in blocks:
        stamps = block.stamps
        is_due = stamps.have(Use.HISTORY) & (stamps.epoch >= plan.gathered[HISTORY].born)
        is_kept = block.by_measure(lambda each: each.family <= Family.MADE and not each.settled)
        block = block.where(is_kept & is_due[block.stamp])
        wanted += [*block.spread(of_segments=False), *block.spread(of_segments=True)]
    if not (counts := merged(wanted)):
        return
    hours = Periods("hour", zone).starts(counts.stamps.time)
    counts = merged([replace(counts, stamps=Stamps.of(hours, Use.HISTORY))])
    days = Periods("day", zone)
    starts, day = np.unique(days.starts(counts.stamps.time), return_inverse=True)
    group = counts.model.astype(np.int64) * len(starts) + day[counts.stamp]
    order = np.argsort(group, kind="stable")
    for number, rows in runs(group[order]):
        model, start = counts.models[number // len(starts)], int(starts[number % len(starts)])
        yield model, Day(start, days.end(start), True, counts.take(order[rows]))
