"""Answers "what was counted for these scopes, over these spans?" from the blocks of one moment."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from recalld.analysis.estimate.counts import Totals
from recalld.arrays import Bools, Floats, Ints, portions, summed
from recalld.config.settings import Config
from recalld.config.values import EVER, Window
from recalld.counts.block import Block, Stamps, Use, merged
from recalld.counts.counter import count
from recalld.counts.downsampling import in_window, window_start
from recalld.counts.keys import Family, Measures, PredictedSum, Scope
from recalld.counts.last_pairs import newest_pairs
from recalld.counts.periods import Day
from recalld.counts.plan import Plan, slice_length
from recalld.counts.table import Samples, Table, samples
from recalld.ingest.event import Events

ALL = Window("all")
FIRST_COUNTED = Window("first counted")
"""Like `all`, but without corrections."""

_MODELS_AT_ONCE = 48
_CLASSES_A_MODEL = 20


class Stretch(NamedTuple):
    """The slices, of a window or for ALL of the trail, that begin in some ranges of time."""

    ranges: Sequence[tuple[int, int]]
    of: Window = ALL
    by_prediction: bool = False
    """For ALL, of a model that is compared: pairs go by the time of their prediction."""


Span = Window | Stretch


class Blocks(Protocol):
    """The counts at one moment. Either method may go to the store, and raise Outage."""

    def read(
        self, models: Sequence[str], of_segments: bool, scores: bool, trail: bool
    ) -> Iterator[Block]:
        """Summed blocks of these models as wholes, or of their segments. No scope is in two."""

    def history(self, model: str, since: int, until: int) -> Iterator[Day]:
        """The days that overlap this time. Several may have the same start."""


class Counts:
    """Adds up the blocks of one snapshot, by scope and span.

    For one thread. `classes` gives each model that may be asked for, and how many it has.
    """

    def __init__(self, blocks: Blocks, plan: Plan, now: int, classes: Mapping[str, int]) -> None:
        self.blocks = blocks
        self.measures = Measures()
        self._plan = plan
        self._now = now
        self._classes = classes

        @lru_cache(4)
        def read_pairs(models: tuple[str, ...], of_segments: bool) -> Block:
            found = list(blocks.read(models, of_segments, scores=False, trail=True))
            return found[0] if len(found) == 1 else merged(found)

        self._read_pairs = read_pairs

    def at_once(self, models: Iterable[str], scopes: Callable[[str], float]) -> Iterator[list[str]]:
        """The models in groups that are quick to read together, and take little memory."""

        def size(model: str) -> float:
            return scopes(model) * (1 + self._classes.get(model, 0) // _CLASSES_A_MODEL)

        return portions(models, size, _MODELS_AT_ONCE)

    def pairs(self, model: str, of_segments: bool) -> Block:
        """All but a model's scores. Its neighbours are read with it, as they may well be next."""
        together = (model,) if of_segments else self._neighbours.get(model, (model,))
        return self._read_pairs(together, of_segments).between(model, model)

    def table(self, model: str, newest: int, segments: bool = False) -> Table:
        block = self.pairs(model, of_segments=False)
        if segments:
            block = merged([block, self.pairs(model, of_segments=True)])
        return Table.of(block, self.measures, newest)

    def samples(self, scope: Scope, window: Window) -> tuple[Table, Samples]:
        """A table that has the scope, and its slices in a window or, for ALL, the trail."""
        block = self.pairs(scope.model, bool(scope.segment))
        table = Table.of(block, self.measures, 0)
        if not window.span:
            return table, table.trail
        is_inside = self._holds(window, block.stamps)
        return table, samples(block, block.series()[1], is_inside, slice_length(window.span))

    def totals(self, places: Mapping[Scope, int], spans: Sequence[Span], scores: bool) -> Totals:
        """The sums of each scope in each span. Those of `lastN` windows stay empty.

        A scope's span number `n` is the window `places[scope] * len(spans) + n`.
        """
        trail = any(isinstance(span, Stretch) and not span.of.span for span in spans)
        found: list[Totals] = []
        for of_segments in {bool(scope.segment) for scope in places}:
            models = sorted({scope.model for scope in places if bool(scope.segment) == of_segments})
            if len(models) == 1 and not scores and (trail or not of_segments):
                blocks: Iterable[Block] = [self.pairs(models[0], of_segments)]
            else:
                blocks = self.blocks.read(models, of_segments, scores, trail)
            found += (self._totals(block, places, spans) for block in blocks)
        return Totals.joined(found)

    def young(self, places: Mapping[Scope, int], spans: Sequence[Span], since: int) -> Totals:
        """One model's predictions from this time on, as totals of PredictedSum.YOUNG."""
        found = []
        model = next(iter(places)).model
        for of_segments in {bool(scope.segment) for scope in places}:
            block = self.pairs(model, of_segments)
            is_prediction = np.isin(block.families(), (Family.PREDICTED, Family.JOINT_PREDICTED))
            block = block.where(is_prediction & (block.offset == PredictedSum.ALL))
            found.append(self._totals(block, places, spans, since))
        totals = Totals.joined(found)
        return totals._replace(offset=np.full_like(totals.offset, PredictedSum.YOUNG))

    def of_last_pairs(
        self, pairs: Events, config: Config, places: Mapping[Scope, int], spans: Sequence[Span]
    ) -> Totals:
        """One model's totals in the `lastN` windows among the spans."""
        found = []
        for at, span in enumerate(spans):
            if isinstance(span, Window) and span.last:
                block = count(newest_pairs(pairs, span.last), EVER, config)
                block = merged(block.spread_out())
                totals = self._totals(block, places, [ALL])
                found.append(totals._replace(window=totals.window * len(spans) + at))
        return Totals.joined(found)

    @cached_property
    def _neighbours(self) -> dict[str, tuple[str, ...]]:
        groups = map(tuple, self.at_once(sorted(self._classes), lambda model: 1))
        return {model: group for group in groups for model in group}

    def _totals(
        self,
        block: Block,
        places: Mapping[Scope, int],
        spans: Sequence[Span],
        young_since: int | None = None,
    ) -> Totals:
        if not len(block):
            return Totals.joined([])
        starts, series_of_row = block.series()
        series = block.take(starts)
        scopes, scope = series.scopes()
        place: Ints = np.array([places.get(each, -1) for each in scopes])[scope]
        measure = self.measures.number(block.measures)[series.measure]
        family = series.families()
        wanted = (place >= 0) & (family != Family.DELAYS)
        found = []
        for at, span in enumerate(spans):
            if young_since is None:
                holds = self._holds(span, block.stamps)
            else:
                holds = self._holds_young(span, block.stamps, young_since)
            if holds.any():
                sums: Floats = block.amount if holds.all() else block.amount * holds[block.stamp]
                sums = summed(series_of_row, sums, len(starts))
                by_prediction = isinstance(span, Stretch) and span.by_prediction
                other = Family.CELL if by_prediction else Family.COHORT
                used = np.flatnonzero((sums != 0) & wanted & (family != other))
                window = place[used] * len(spans) + at
                offset = series.offset[used].astype(np.int64)
                found.append(Totals(window, measure[used], offset, sums[used]))
        return Totals.joined(found)

    def _holds(self, span: Span, stamps: Stamps) -> Bools:
        """Which stamps lie in a span."""
        nowhere = np.zeros(len(stamps.time), bool)
        if isinstance(span, Stretch):
            length = slice_length(span.of.span) if span.of.span else 1
            starts = stamps.time - stamps.time % length
            inside = nowhere
            for start, end in span.ranges:
                inside = inside | (starts >= start) & (starts < end)
            return inside & (
                self._holds(span.of, stamps) if span.of.span else stamps.have(Use.TRAIL)
            )
        if span.span:
            window = self._plan.gathered.get(f"{span.span} 0")
            return in_window(stamps, window, self._now) if window else nowhere
        return (
            nowhere if span.last else stamps.have(Use.FIRST if span is FIRST_COUNTED else Use.TOTAL)
        )

    def _holds_young(self, span: Span, stamps: Stamps, since: int) -> Bools:
        """A span that begins young is all young. Else the trail tells how much of it is."""
        if isinstance(span, Stretch):
            late = Stretch([each for each in span.ranges if each[0] >= since], span.of)
            rest = Stretch([(since, end) for start, end in span.ranges if start < since])
            return self._holds(late, stamps) | self._holds(rest, stamps)
        if span.last or (span.span and window_start(span.span, self._now) >= since):
            return self._holds(span, stamps)
        return self._holds(Stretch([(since, EVER)]), stamps)
