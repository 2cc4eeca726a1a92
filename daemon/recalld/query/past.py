"""Cards for the periods of a model's history."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from recalld.arrays import Ints, distinct, summed
from recalld.config.settings import Config
from recalld.config.values import HOUR
from recalld.counting.addresses import Parts
from recalld.counting.history import Day
from recalld.counting.keys import Family, MadeSum, Scope
from recalld.counting.periods import Periods
from recalld.counting.tally import Counts, added_up
from recalld.estimate.background import backgrounds
from recalld.estimate.estimator import Estimator, Totals
from recalld.scores.cards import Cards


@dataclass
class Past:
    """A card for each scope and period that holds something, by period."""

    scopes: list[Scope]
    starts: list[int]
    cards: Cards
    predictions: list[int]
    complete: list[bool]
    """No answer can still change it."""
    total: Cards
    """One card for all of it."""
    too_coarse_until: int | None
    """The periods before this time are left out, since what is stored lies across their bounds."""


def past_of(
    config: Config,
    model: str,
    segment: str,
    days: Iterable[Day],
    periods: Periods,
    between: tuple[int, int],
    now: int,
) -> Past:
    """`between` is from the start of a period to the start of another."""
    straddled: list[int] = []
    counts = added_up(_by_period(days, segment, periods, between, straddled))
    too_coarse_until = periods.end(periods.start(max(straddled) - 1)) if straddled else None
    if too_coarse_until:
        counts = counts.take(counts.time >= too_coarse_until)
    order = sorted(range(len(counts.scopes)), key=counts.scopes.__getitem__)
    times, time = np.unique(counts.time, return_inverse=True)
    found, window = distinct(time * len(order) + np.argsort(order)[counts.scope])
    parts, settings = Parts(), config.model(model)
    part = parts.number(counts.parts)[counts.part]
    entries = Totals(window, part, counts.offset.astype(np.int64), counts.value)

    def maker(which: Ints, size: int) -> Estimator:
        return Estimator(config, settings, parts.columns(), entries._replace(window=which), size)

    whole, none = maker(window * 0, 1), np.zeros(len(found) + 1, np.int64)
    background = backgrounds(config, settings, none, False, lambda settled: whole)
    cards = maker(window, len(found)).cards(replace(background, of_window=none[1:]))
    total = whole.cards(replace(background, of_window=none[:1]))
    sign = (entries.offset == MadeSum.ALL) * 1.0
    sign -= np.isin(entries.offset, (MadeSum.WITHHELD, MadeSum.GIVEN_UP))
    made = entries.value * sign * (parts.columns().family[part] == Family.MADE)
    waiting = summed(window, made, len(found)) > cards.matrices.whole.pairs
    horizon = settings.join.horizon if settings.join else 0
    starts = times[found // (len(order) or 1)].tolist()
    over = {start: periods.end(start) + horizon <= now for start in times.tolist()}
    complete = [over[s] and not waits for s, waits in zip(starts, waiting.tolist(), strict=True)]
    scopes = [counts.scopes[order[at]] for at in (found % (len(order) or 1)).tolist()]
    predicted = summed(cards.predicted.window, cards.predicted.made, len(found))
    predictions = np.maximum(predicted, cards.matrices.whole.pairs).astype(int).tolist()
    return Past(scopes, starts, cards, predictions, complete, total, too_coarse_until)


def _by_period(
    days: Iterable[Day],
    segment: str,
    periods: Periods,
    between: tuple[int, int],
    straddled: list[int],
) -> Iterator[Counts]:
    """Adds to `straddled` the end of each hour or day that lies in two periods."""
    for start, finish, hourly, counts in days:
        counts = counts.rows(
            np.array([s.segment == segment for s in counts.scopes], bool)[counts.scope]
        )
        if periods.start(start) == periods.start(finish - 1):
            first = np.full(len(counts), periods.start(start))
        else:
            ends = counts.time + HOUR if hourly else np.full(len(counts), finish)
            first = periods.starts(counts.time)
            across = (
                (first != periods.starts(ends - 1)) & (ends > between[0]) & (first < between[1])
            )
            straddled += np.unique(ends[across]).tolist()
        yield replace(counts, time=first).rows((first >= between[0]) & (first < between[1]))
