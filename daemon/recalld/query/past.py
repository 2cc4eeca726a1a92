"""Cards for the periods of a model's history."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from recalld.arrays import Ints, distinct, summed
from recalld.config.settings import Config
from recalld.config.values import HOUR
from recalld.counting.addresses import Parts, part_of, scope_of
from recalld.counting.history import Day
from recalld.counting.keys import Family, MadeSum, Scope
from recalld.counting.periods import Periods
from recalld.counting.tally import Counts, added_up
from recalld.estimate.background import background_of
from recalld.estimate.corrections import Read
from recalld.estimate.counts import Totals, WindowCounts
from recalld.estimate.estimator import Windows, estimate
from recalld.estimate.signs import answering_of, over_history
from recalld.query.view import View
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
    totals: Cards
    """For each scope in order, one card for all of its periods."""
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
    view: View | None,
) -> Past:
    """`between` is from the start of a period to the start of another.

    The view tells how the model's answers come.
    """
    straddled: list[int] = []
    counts = added_up(_by_period(days, segment, periods, between, straddled))
    too_coarse_until = periods.end(periods.start(max(straddled) - 1)) if straddled else None
    if too_coarse_until:
        counts = counts.take(counts.time >= too_coarse_until)
    if view and view.counts(model).young_since < view.now:
        counts = added_up([counts, *_young(view, model, counts, periods)])
    order = sorted(range(len(counts.scopes)), key=counts.scopes.__getitem__)
    times, time = np.unique(counts.time, return_inverse=True)
    found, window = distinct(time * len(order) + np.argsort(order)[counts.scope])
    parts, settings = Parts(), (view.config if view else config).model(model)
    part = parts.number(counts.parts)[counts.part]
    totals = Totals(window, part, counts.offset.astype(np.int64), counts.value)
    whole = totals._replace(window=np.zeros_like(window))
    background = background_of(WindowCounts(settings, parts.columns(), whole, 1))
    by_scope = totals._replace(window=np.argsort(order)[counts.scope])
    period, scope = np.divmod(found, len(order) or 1)
    reads: tuple[list[Read], list[Read]] = [], []
    if view and len(counts):
        ranges = np.array([(start, periods.end(start)) for start in times.tolist()])
        by_period = WindowCounts(
            settings, parts.columns(), totals._replace(window=time), len(times)
        )
        reads = _reads(view, sorted(counts.scopes), ranges, by_period, (period, scope))
    cards, total = (
        estimate(settings, parts.columns(), own, Windows.of_one_model(size), background, reads=read)
        for own, size, read in zip((totals, by_scope), (len(found), len(order)), reads, strict=True)
    )
    over = np.isin(totals.offset, (MadeSum.WITHHELD, MadeSum.GIVEN_UP))
    sign = np.select([totals.offset == MadeSum.ALL, over], [1, -1], 0)
    by_picks = np.array([each.stratum.by_picks for each in counts.parts], bool)[counts.part]
    sign = np.where(by_picks & (totals.offset == MadeSum.ALL), 0, sign)
    sign += totals.offset == MadeSum.PICKED
    made = totals.value * sign * (parts.columns().family[part] == Family.MADE)
    waiting = summed(window, made, len(found)) > cards.matrices.whole.pairs
    horizon = settings.join.horizon if settings.join else 0
    starts = times[period].tolist()
    ended = {start: periods.end(start) + horizon <= now for start in times.tolist()}
    complete = [ended[s] and not waits for s, waits in zip(starts, waiting.tolist(), strict=True)]
    scopes = [counts.scopes[order[at]] for at in scope.tolist()]
    predicted = summed(cards.predicted.window, cards.predicted.made, len(found))
    predictions = np.maximum(predicted, cards.matrices.whole.pairs).astype(int).tolist()
    return Past(scopes, starts, cards, predictions, complete, total, too_coarse_until)


def _reads(
    view: View, scopes: list[Scope], ranges: Ints, by_period: WindowCounts, at: tuple[Ints, Ints]
) -> tuple[list[Read], list[Read]]:
    """For the cards that `at` gives a period and a scope each, and for each scope's total."""
    model = scopes[0].model
    table = view.spans(model, scopes).table
    if not len(table.addresses):
        return [], []
    known = view.answering(model, scopes)
    known = known or answering_of(model, view.config, table, view.parts, view.now, exact=False)
    known = over_history(known, ranges, by_period)
    if not known.has_signs:
        return [], []
    spans = [[each] for each in ranges.tolist()]
    reading = known.reading([*spans, ranges.tolist()], scopes=scopes)
    totals = np.full(len(scopes), len(spans)), np.arange(len(scopes))
    each, total = (
        Read(known, np.arange(len(span)), reading.at(span, scope), np.ones(len(span), bool))
        for span, scope in (at, totals)
    )
    return [each], [total]


def _young(view: View, model: str, counts: Counts, periods: Periods) -> Iterator[Counts]:
    """A period that begins young is all young. The trail tells how much of the one before is."""
    young_since, spans = view.counts(model).young_since, view.spans(model, counts.scopes)
    table = spans.table
    is_made = np.array([part.family is Family.MADE for part in counts.parts], bool)[counts.part]
    late = counts.rows(is_made & (counts.offset == MadeSum.ALL) & (counts.time >= young_since))
    yield replace(late, offset=np.full_like(late.offset, MadeSum.YOUNG))
    start = periods.start(young_since)
    if start < young_since and (counts.time == start).any():
        sums = table.trail.between(young_since, periods.end(start)).total(len(table.all))
        shown = table.places(counts.scopes)[scope_of(table.addresses)] >= 0
        slots = np.flatnonzero(sums * (shown & spans.counts_predictions))
        parts, part = distinct(part_of(table.addresses[slots]))
        yield Counts(
            table.scopes,
            [view.parts.listed[at] for at in parts.tolist()],
            scope_of(table.addresses[slots]).astype(np.int32),
            part.astype(np.int32),
            np.full(len(slots), MadeSum.YOUNG, np.int16),
            np.full(len(slots), start),
            sums[slots],
            np.zeros(len(slots), np.int32),
        )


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
        # Added up day by day, or a year's hours would all be in memory at once.
        yield added_up(
            [replace(counts, time=first).rows((first >= between[0]) & (first < between[1]))]
        )
