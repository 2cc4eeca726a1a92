"""What one period of a model holds, and the model once that has been replaced.

A repair is one large correction: the period's rows are taken away, and the new ones added.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recalld.analysis.objectives.feeding import sums_of
from recalld.analysis.objectives.repairing import Cut, repaired
from recalld.analysis.objectives.verdicts import Objectives, StoredDetector
from recalld.arrays import Bools, Ints, summed
from recalld.config.values import EVER
from recalld.counts.block import Block, Stamps, Use, merged
from recalld.counts.downsampling import slice_around, trail_resolution
from recalld.counts.keys import Classes, Family, PairSum, PredictedSum
from recalld.counts.last_pairs import newest_pairs
from recalld.counts.periods import Calendar, Day, Period, undated
from recalld.counts.sample import IN_A_DAEMON, KEPT_FOR
from recalld.ingest.event import Events, concatenate
from recalld.state.snapshot import SnapshotBlocks
from recalld.state.state import State
from recalld.state.store.codec import StoredModel
from recalld.state.store.store import Store
from recalld.state.store.totals import totals_of

_REPAIRED = Use.TOTAL | Use.WINDOWS | Use.TRAIL
"""Prometheus' counters are left as they are, so they never go down."""
_DUST = 1e-6


class ModelRows:
    """Reads one model's rows by their period. No checkpoint may run meanwhile."""

    def __init__(self, state: State, store: Store, model: str, now: int) -> None:
        self._state = state
        self._store = store
        self._model = model
        self._blocks = SnapshotBlocks(state.snapshot, state.context)
        self._calendar = Calendar(state.config.timezone, now)

    def hot(self, scores: bool = True) -> Iterator[Block]:
        """The rows in the shards and the head: those of the windows, of the trail and of `all`."""
        for of_segments in (False, True):
            for block in self._blocks.read([self._model], of_segments, scores, trail=True):
                uses = block.stamps.uses & int(_REPAIRED)
                yield replace(block, stamps=block.stamps._replace(uses=uses)).having(_REPAIRED)

    def of(self, period: Period) -> Iterator[Block]:
        """Every row that the period adds, except to the history."""
        for block in self._dated(scores=True):
            yield block.where(_in(block, period))

    def days(self, period: Period) -> Iterator[Day]:
        epoch = self._state.plan.epoch
        for day in self._blocks.history(self._model, *period):
            counts = day.counts.where(period.holds(day.counts.time))
            stamps = Stamps.of(counts.stamps.time, Use.HISTORY, epoch)
            yield day._replace(counts=replace(counts, stamps=stamps))

    def without_period(self) -> Iterator[Block]:
        """The rows that were counted with no period: by an earlier release, or with no history."""
        for block in self.hot():
            yield block.where(block.stamps.predicted[block.stamp] == 0)
        yield from map(negated, map(undated, totals_of(self._store, self._model)))

    def bounds_for(self, period: Period) -> tuple[Period, bool]:
        """The least period around this one that can be told apart, and whether that takes in the
        rows which have none."""
        sizes, in_history = Counter[int](), Counter[int]()
        for block in self._dated(scores=False):
            block = block.having(Use.TOTAL)
            sizes.update(self._sizes(block, block.stamps.predicted))
        days = list(self._blocks.history(self._model, 0, EVER))
        for day in days:
            in_history.update(self._sizes(day.counts, day.counts.stamps.time))
        with_none = self._hot_size() - sizes.total()
        wholes = [
            self._calendar.around(start) for start, size in sizes.items() if abs(size) > _DUST
        ]
        wholes += (
            Period(day.start, day.finish) for day in days if len(day.counts) and not day.hourly
        )
        old = None
        if with_none > _DUST:
            lacking = {s: n - sizes[s] for s, n in in_history.items() if n - sizes[s] > _DUST}
            is_all = sum(lacking.values()) > with_none - _DUST
            last = max(lacking, default=min(sizes, default=self._calendar.now))
            old = Period(min(lacking) if is_all else 0, self._calendar.around(last).until)
            wholes.append(old)
        while (wider := _around(period, wholes)) != period:
            period = wider
        return period, bool(old and period.since <= old.since and old.until <= period.until)

    def _dated(self, scores: bool) -> Iterator[Block]:
        for block in self.hot(scores):
            yield block.where(block.stamps.predicted[block.stamp] > 0)
        yield from totals_of(self._store, self._model)

    def _hot_size(self) -> float:
        blocks = (each.having(Use.TOTAL) for each in self.hot(scores=False))
        return sum(sum(self._sizes(each, each.stamps.time * 0).values()) for each in blocks)

    def _sizes(self, block: Block, times: Ints) -> dict[int, float]:
        """The model's pairs and predictions, by the period of each stamp's time."""
        is_pair = block.by_measure(
            lambda m: m.family in (Family.CELL, Family.MATCH) and not m.settled
        )
        counts = is_pair & (block.offset <= PairSum.WEIGHTED)
        counts |= (block.families() == Family.PREDICTED) & (block.offset == PredictedSum.ALL)
        counts &= np.array([each == ("", "") for each in block.values], bool)[block.value]
        starts, place = np.unique(self._calendar.starts(times), return_inverse=True)
        sums = summed(place[block.stamp], block.amount * counts, len(starts))
        return dict(zip(starts.tolist(), sums.tolist(), strict=True))


def negated(block: Block) -> Block:
    return replace(block, amount=-block.amount)


def _in(block: Block, period: Period) -> Bools:
    return period.holds(block.stamps.predicted)[block.stamp]


def _around(period: Period, wholes: Iterable[Period]) -> Period:
    met = [period, *(w for w in wholes if w.since < period.until and period.since < w.until)]
    return Period(min(each.since for each in met), max(each.until for each in met))


class Replacement(NamedTuple):
    """What files hold of one model."""

    counts: Block = Block()
    model: StoredModel = StoredModel()


def model_after(
    state: State,
    rows: ModelRows,
    name: str,
    was: StoredModel,
    old: Block,
    new: Replacement,
    period: Period,
    now: int,
) -> StoredModel:
    """The model's state once the period's rows, `old`, have given way to `new`."""
    rest = merged([*rows.hot(scores=False), negated(old.having(_REPAIRED))])
    rest = rest.where(abs(rest.amount) > _DUST)
    totals = merged(_timeless(each.having(Use.TOTAL)) for each in (rest, new.counts))
    totals = merged([totals.where(abs(totals.amount) > _DUST)])
    heard = dict(was.heard)
    for value, time in new.model.heard:
        heard[value] = max(time, heard.get(value, 0))
    kept = was.sample.rows.take(~period.holds(was.sample.rows.predicted))
    sample = was.sample.only(kept).plus(
        [new.model.sample.rows], new.model.sample.words, IN_A_DAEMON
    )
    examples = [e for e in was.examples if not period.since <= e.time - e.delay < period.until]
    coarse = _of_trail(state, name, rest)
    cut = _cut(state, name, was, old, period)
    return StoredModel(
        Classes().with_those_of(totals.measures),
        max(was.newest, new.model.newest),
        [(value, heard[value]) for value in totals.values if value in heard],
        _last_pairs(was, new.model, period, state.plan.last),
        list(repaired(was.objectives, new.model.objectives, coarse, cut, now)),
        examples + new.model.examples,
        sample.since(now - KEPT_FOR, IN_A_DAEMON),
    )


def _timeless(block: Block) -> Block:
    return replace(block, stamps=Stamps.of(np.zeros_like(block.stamps.time), Use.TOTAL))


def _last_pairs(was: StoredModel, new: StoredModel, period: Period, last: int) -> Events | None:
    kept = was.last_pairs and was.last_pairs.take(~period.holds(was.last_pairs.predicted))
    pairs = concatenate([each for each in (kept, new.last_pairs) if each])
    order = np.argsort(np.maximum(pairs.time, pairs.predicted + pairs.column("lag")), kind="stable")
    return newest_pairs(pairs.take(order), last).compact() or None


def _of_trail(state: State, name: str, rest: Block) -> list[StoredDetector]:
    trail = rest.having(Use.TRAIL)
    objectives = Objectives(name, state.context, [])
    time = np.maximum(trail.stamps.time, trail.stamps.predicted)
    trail = replace(trail, stamps=Stamps.of(time, 0, state.plan.epoch))
    objectives.add(list(sums_of(trail, state.plan.step)))
    return objectives.stored()


def _cut(state: State, name: str, was: StoredModel, old: Block, period: Period) -> Cut:
    settings = state.config.model(name)
    resolution = trail_resolution(settings)
    trail = old.having(Use.TRAIL)
    if not (
        settings.join and settings.join.time == "answer" and not settings.sampled and len(trail)
    ):
        return Cut(period, False, was.newest, resolution)
    since = slice_around(period.since, was.newest, resolution)[0]
    until = slice_around(max(period.until - 1, int(trail.time.max())), was.newest, resolution)[1]
    return Cut(Period(since, until), True, was.newest, resolution)
