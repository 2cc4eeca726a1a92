"""The spans that a query may ask about, and one model's totals in them."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recalld.arrays import Bools, Floats, Ints
from recalld.config.settings import Config
from recalld.config.values import Window
from recalld.counting.addresses import PartColumns, offset_of, part_of, scope_of
from recalld.counting.counter import count
from recalld.counting.keys import Family, MadeSum, Part, Scope
from recalld.counting.last_pairs import newest_pairs
from recalld.counting.plan import Plan
from recalld.counting.slices import Slices
from recalld.counting.sums import window_start
from recalld.counting.table import Table, WindowKey
from recalld.estimate.answering import ALL_TIME, Answering
from recalld.estimate.corrections import Read
from recalld.estimate.counts import Totals
from recalld.events.event import Events

ALL = Window("all")
FIRST_COUNTED = Window("first counted")
"""Like `all`, but without corrections."""
EVER = 2**62

_OF_SCORES = (Family.SCORES, Family.SAID, Family.TOP, Family.TOP_SAID, Family.RANKS, Family.RANKING)


class Stretch(NamedTuple):
    """The slices, of a window or for ALL of the trail, that begin in some ranges of time."""

    ranges: Sequence[tuple[int, int]]
    of: Window = ALL
    by_prediction: bool = False
    """For ALL, of a model that is compared: pairs go by the time of their prediction."""


Span = Window | Stretch


class Moment(NamedTuple):
    """What all the models of one view share."""

    config: Config
    plan: Plan
    now: int
    parts: PartColumns
    part_numbers: dict[Part, int]


class ModelSpans:
    """Predictions from `young_since` on are marked as young, in whatever span."""

    def __init__(
        self, moment: Moment, table: Table, last_pairs: Events | None, young_since: int
    ) -> None:
        self._moment, self.table, self._last_pairs = moment, table, last_pairs
        self._young_since = young_since
        self._unpacked: dict[Window, Slices] = {ALL: table.trail}

    def slices(self, window: Window) -> Slices:
        """A window's or, for ALL, the trail's."""
        if window not in self._unpacked:
            self._unpacked[window] = self.table.slices(*self._held(window))
        return self._unpacked[window]

    def places(self, scopes: Sequence[Scope]) -> Ints:
        """For each slot, its scope's place among these; or -1."""
        return self.table.places(scopes)[scope_of(self.table.addresses)]

    def totals(self, scopes: Sequence[Scope], spans: Sequence[Span], scores: bool) -> Totals:
        """For each scope in turn, a window for each span."""
        places, family = self.places(scopes), self._moment.parts.family
        if not scores:
            places[np.isin(family, _OF_SCORES)[part_of(self.table.addresses)]] = -1
        of_slot = family[part_of(self.table.addresses)]
        slots = np.flatnonzero((places >= 0) & (of_slot != Family.DELAYS))
        addresses, first = self.table.addresses[slots], places[slots] * len(spans)
        part, offset, found = part_of(addresses), offset_of(addresses), []
        for at, span in enumerate(spans):
            if isinstance(span, Window) and span.last:
                last = self._of_last_pairs(scopes, span.last)
                found.append(last._replace(window=last.window * len(spans) + at))
                continue
            by_prediction = isinstance(span, Stretch) and span.by_prediction
            unwanted = Family.CELL if by_prediction else Family.COHORT
            sums = self._sums(span)[slots] * (of_slot[slots] != unwanted)
            used = np.flatnonzero(sums)
            found.append(Totals(first[used] + at, part[used], offset[used], sums[used]))
            if self._young_since < self._moment.now:
                young = self._young(span)[slots] * self.counts_predictions[slots]
                used = np.flatnonzero(young)
                marked = np.full(len(used), MadeSum.YOUNG)
                found.append(Totals(first[used] + at, part[used], marked, young[used]))
        return Totals.joined(found)

    def reading(self, known: Answering, scopes: Sequence[Scope], spans: Sequence[Span]) -> Read:
        """For the same windows as `totals`. Joint counts are read as the model's own."""
        ranges = [self._ranges(span) for span in spans]
        is_last = np.array([isinstance(each, Window) and bool(each.last) for each in spans], bool)
        is_own = np.array(
            [
                each in (ALL, FIRST_COUNTED) or known.by_prediction
                if isinstance(each, Window)
                else each.by_prediction or known.by_prediction
                for each in spans
            ],
            bool,
        )
        is_own &= ~is_last
        of = [scope if scope.segment else Scope(scope.model) for scope in scopes]
        scope, span = np.divmod(np.arange(len(scopes) * len(spans)), len(spans))
        reading = known.reading(ranges, is_own, of).at(span, scope)
        return Read(known, np.arange(len(span)), reading, is_own[span])

    def _ranges(self, span: Span) -> Sequence[tuple[int, int]]:
        if isinstance(span, Stretch):
            return span.ranges
        if span.last and self._last_pairs:
            pairs = newest_pairs(self._last_pairs, span.last)
            join = self._moment.config.model(pairs.combinations[0].model).join
            answered = pairs.time + pairs.column("lag") * bool(join and join.time == "prediction")
            return [(int(answered.min()), EVER)]
        return [(self._held(span)[1], EVER) if span.span else ALL_TIME]

    @cached_property
    def counts_predictions(self) -> Bools:
        """By slot."""
        family = self._moment.parts.family[part_of(self.table.addresses)]
        made = np.isin(family, (Family.MADE, Family.JOINT_MADE))
        found: Bools = made & (offset_of(self.table.addresses) == MadeSum.ALL)
        return found

    def _held(self, window: Window) -> tuple[WindowKey, int]:
        gathered = self._moment.plan.gathered.get(f"{window.span} 0")
        start = window_start(window.span, self._moment.now)
        return (window.span, gathered.born if gathered else -1), start

    def _sums(self, span: Span) -> Floats:
        table = self.table
        if isinstance(span, Stretch):
            total = np.zeros(len(table.all))
            for start, end in span.ranges:
                total += self.slices(span.of).between(start, end).total(len(total))
            return total
        if span.span:
            return table.total(*self._held(span))
        return table.first if span is FIRST_COUNTED and table.first is not None else table.all

    def _young(self, span: Span) -> Floats:
        """A span that begins young is all young. Else the trail tells how much of it is."""
        if isinstance(span, Window):
            if span.span and self._held(span)[1] >= self._young_since:
                return self._sums(span)
            return self._sums(Stretch([(self._young_since, EVER)]))
        late = [each for each in span.ranges if each[0] >= self._young_since]
        rest = [(self._young_since, end) for start, end in span.ranges if start < self._young_since]
        return self._sums(Stretch(late, span.of)) + self._sums(Stretch(rest))

    def _of_last_pairs(self, scopes: Sequence[Scope], last: int) -> Totals:
        """`window` is the place among the scopes."""
        pairs, moment = self._last_pairs, self._moment
        if not (counts := pairs and count(newest_pairs(pairs, last), EVER, moment.config)):
            return Totals.joined([])
        places, known = {scope: at for at, scope in enumerate(scopes)}, len(moment.parts.family)
        place = np.array([places.get(scope, -1) for scope in counts.scopes])[counts.scope]
        part = np.array([moment.part_numbers.get(p, known) for p in counts.parts])[counts.part]
        found = Totals(place, part, counts.offset.astype(np.int64), counts.value)
        return found.take((place >= 0) & (part < known))
