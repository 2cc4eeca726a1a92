"""Cards for the periods of a model's history."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from recalld.analysis.estimate.background import background_of
from recalld.analysis.estimate.corrections import Read
from recalld.analysis.estimate.counts import Totals, WindowCounts
from recalld.analysis.estimate.estimator import Windows, estimate
from recalld.analysis.estimate.signs import answering_of, over_history
from recalld.analysis.query.view import View
from recalld.analysis.scores.cards import Cards
from recalld.arrays import Ints, distinct, summed
from recalld.config.values import EVER, HOUR
from recalld.counts.block import Block, Stamps, Use, merged
from recalld.counts.keys import Family, Measures, PredictedSum, Scope
from recalld.counts.periods import Day, Periods


@dataclass
class Past:
    """A card for each scope and period that holds something, by period."""

    scopes: list[Scope]
    starts: list[int]
    cards: Cards
    predictions: list[int]
    complete: list[bool]
    """No answer can still change it."""
    late: list[int]
    """How many of the model's predictions came when it was complete."""
    repaired: list[bool]
    totals: Cards
    """For each scope in order, one card for all of its periods."""
    too_coarse_until: int | None
    """The periods before this time are left out, since what is stored lies across their bounds."""


def past_of(
    view: View,
    model: str,
    segment: str,
    days: Iterable[Day],
    periods: Periods,
    between: tuple[int, int],
) -> Past:
    """Adds a model's days of history up by period.

    `between` is from the start of a period to the start of another.
    """
    straddled: list[int] = []
    counts = merged(_by_period(days, segment, periods, between, straddled))
    too_coarse_until = periods.end(periods.start(max(straddled) - 1)) if straddled else None
    if too_coarse_until:
        counts = counts.where(counts.time >= too_coarse_until)
    is_late = counts.families() == Family.LATE
    late = Counter[int]()
    for start, amount in zip(
        counts.time[is_late].tolist(), counts.amount[is_late].tolist(), strict=True
    ):
        late[start] += round(amount)
    counts = merged([counts.where(~is_late)]) if late else counts
    if len(counts) and view.model(model).young_since < view.now:
        counts = merged([counts, *_young(view, model, counts, periods)])
    listed, place = counts.scopes()
    scopes = sorted(listed)
    place = np.array([bisect_left(scopes, each) for each in listed], np.int64)[place]
    times, time = np.unique(counts.time, return_inverse=True)
    found, window = distinct(time * len(scopes) + place)
    measures = Measures()
    settings = view.config.model(model)
    measure = measures.number(counts.measures)[counts.measure]
    totals = Totals(window, measure, counts.offset.astype(np.int64), counts.amount)
    whole = totals._replace(window=np.zeros_like(window))
    background = background_of(WindowCounts(settings, measures.columns(), whole, 1))
    by_scope = totals._replace(window=place)
    period, scope = np.divmod(found, len(scopes) or 1)
    reads: tuple[list[Read], list[Read]] = [], []
    if len(counts):
        ranges = np.array([(start, periods.end(start)) for start in times.tolist()])
        by_period = WindowCounts(
            settings, measures.columns(), totals._replace(window=time), len(times)
        )
        reads = _reads(view, scopes, ranges, by_period, (period, scope))
    cards, total = (
        estimate(
            settings, measures.columns(), own, Windows.of_one_model(size), background, reads=read
        )
        for own, size, read in zip(
            (totals, by_scope), (len(found), len(scopes)), reads, strict=True
        )
    )
    over = np.isin(totals.offset, (PredictedSum.WITHHELD, PredictedSum.GIVEN_UP))
    sign = np.select([totals.offset == PredictedSum.ALL, over], [1, -1], 0)
    by_picks = counts.by_measure(lambda each: each.stratum.by_picks)
    sign = np.where(by_picks & (totals.offset == PredictedSum.ALL), 0, sign)
    sign += totals.offset == PredictedSum.PICKED
    expected = totals.value * sign * (measures.columns().family[measure] == Family.PREDICTED)
    waiting = summed(window, expected, len(found)) > cards.matrices.whole.pairs
    horizon = settings.join.horizon if settings.join else 0
    starts = times[period].tolist()
    ended = {s: periods.end(s) + horizon <= view.now and not late[s] for s in times.tolist()}
    repairs = view.plan.repairs.get(model, ())
    repaired = {s: any(a < periods.end(s) and s < b for a, b in repairs) for s in times.tolist()}
    complete = [ended[s] and not waits for s, waits in zip(starts, waiting.tolist(), strict=True)]
    scopes = [scopes[at] for at in scope.tolist()]
    predicted = summed(cards.predicted.window, cards.predicted.predictions, len(found))
    predictions = np.maximum(predicted, cards.matrices.whole.pairs).astype(int).tolist()
    marks = [late[start] for start in starts], [repaired[start] for start in starts]
    return Past(scopes, starts, cards, predictions, complete, *marks, total, too_coarse_until)


def _reads(
    view: View, scopes: list[Scope], ranges: Ints, by_period: WindowCounts, at: tuple[Ints, Ints]
) -> tuple[list[Read], list[Read]]:
    """What corrects the history for late and missing answers.

    One list is for the cards, to which `at` gives a period and a scope each. The other is for each
    scope's total.
    """
    model = scopes[0].model
    known = view.answering(model, scopes)
    if not known:
        table = view.table(model, segments=any(each.segment for each in scopes))
        if not (model in view.live and len(table.all)):
            return [], []
        known = answering_of(model, view.config, table, view.now, exact=False)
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


def _young(view: View, model: str, counts: Block, periods: Periods) -> Iterator[Block]:
    """A period that begins young is all young. The trail tells how much of the one before is."""

    def as_young(block: Block, since: int, until: int) -> Block:
        is_prediction = (block.families() == Family.PREDICTED) & (block.offset == PredictedSum.ALL)
        block = block.where(is_prediction & (block.time >= since) & (block.time < until))
        return replace(block, offset=np.full_like(block.offset, PredictedSum.YOUNG))

    young_since = view.model(model).young_since
    yield as_young(counts, young_since, EVER)
    start = periods.start(young_since)
    if start < young_since and (counts.time == start).any():
        trail = view.counts.pairs(model, of_segments=bool(counts.values[0][0])).having(Use.TRAIL)
        is_shown = np.array([each in counts.values for each in trail.values], bool)[trail.value]
        trail = as_young(trail.where(is_shown), young_since, periods.end(start))
        yield replace(trail, stamps=Stamps.of(np.full_like(trail.stamps.time, start), 0))


def _by_period(
    days: Iterable[Day],
    segment: str,
    periods: Periods,
    between: tuple[int, int],
    straddled: list[int],
) -> Iterator[Block]:
    """Adds to `straddled` the end of each hour or day that lies in two periods."""
    for start, finish, hourly, counts in days:
        is_shown = np.array([each == segment for each, _ in counts.values], bool)[counts.value]
        counts = counts.where(is_shown | (counts.families() == Family.LATE))
        time = counts.stamps.time
        if periods.start(start) == periods.start(finish - 1):
            first = np.full(len(time), periods.start(start))
        else:
            ends = time + HOUR if hourly else np.full(len(time), finish)
            first = periods.starts(time)
            across = (
                (first != periods.starts(ends - 1)) & (ends > between[0]) & (first < between[1])
            )
            straddled += np.unique(ends[counts.stamp[across[counts.stamp]]]).tolist()
        inside = (first >= between[0]) & (first < between[1])
        # Added up day by day, or a year's hours would all be in memory at once.
        yield merged([replace(counts, stamps=Stamps.of(first, 0)).where(inside[counts.stamp])])
