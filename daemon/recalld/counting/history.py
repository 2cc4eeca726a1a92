"""Counts by the time of the prediction. They travel in the journal, and end in the store."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from recalld.arrays import Numbering, runs
from recalld.counting.keys import Family
from recalld.counting.periods import QUARTER, Periods
from recalld.counting.plan import HISTORY, Plan
from recalld.counting.tally import Counts, Tally, added_up

_ADDED_AT_ONCE = 50_000


class Day(NamedTuple):
    """One model's counts of one day."""

    start: int
    finish: int
    hourly: bool
    """Else every amount is dated at `start`."""
    counts: Counts

    def plus(self, other: "Day") -> "Day":
        both = added_up([self.counts, other.counts])
        finish = max(self.finish, other.finish)
        day = Day(self.start, finish, True, both)
        return day if self.hourly and other.hourly else day.rolled_up()

    def rolled_up(self) -> "Day":
        dated = replace(self.counts, time=np.full(len(self.counts), self.start))
        return self._replace(hourly=False, counts=added_up([dated]))


def history_in(tallies: Iterable[Tally], plan: Plan) -> Iterator[Counts]:
    """What some tallies add to the history, in pieces, so that it is never in memory whole."""
    if HISTORY not in plan.gathered:
        return
    born, held, size = plan.gathered[HISTORY].born, [], 0
    for counts in filter(None, (_of(tally, born) for tally in tallies)):
        held.append(replace(counts, time=counts.time // QUARTER * QUARTER))
        if (size := size + len(counts)) > _ADDED_AT_ONCE:
            yield added_up(held)
            held, size = [], 0
    yield added_up(held)


def by_day(counts: Counts, zone: ZoneInfo) -> Iterator[tuple[str, Day]]:
    """Each model's days, by the hour."""
    if not counts:
        return
    days, models = Periods("day", zone), Numbering[str]()
    counts = added_up([replace(counts, time=Periods("hour", zone).starts(counts.time))])
    starts, day = np.unique(days.starts(counts.time), return_inverse=True)
    group = models.of(scope.model for scope in counts.scopes)[counts.scope] * len(starts) + day
    order, names = np.argsort(group, kind="stable"), list(models)
    for number, rows in runs(group[order]):
        start = int(starts[number % len(starts)])
        yield (
            names[number // len(starts)],
            Day(start, days.end(start), True, counts.take(order[rows])),
        )


def _of(tally: Tally, born: int) -> Counts | None:
    counts = tally.counts if tally.history is None else tally.history
    if not counts:
        return None
    wanted = np.array([part.family <= Family.MADE and not part.settled for part in counts.parts])
    return counts.rows(wanted[counts.part] & (counts.epochs(tally.epoch) >= born))
