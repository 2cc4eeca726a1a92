"""The scoreboard at one moment. It is read at leisure, while the loop goes on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from recalld.arrays import Bools, Floats, Ints, summed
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
from recalld.counting.tally import Note
from recalld.estimate.background import backgrounds
from recalld.estimate.estimator import Background, Estimator, Totals
from recalld.events.ledger import Ledger
from recalld.objectives.verdicts import Verdict
from recalld.scores.cards import Cards
from recalld.scores.matrix import Matrices
from recalld.state.model import ModelView

ALL = Window("all")
FIRST_COUNTED = Window("first counted")
"""Like `all`, but without corrections."""

_MOST_AT_ONCE = 150_000


class ScopeCards(NamedTuple):
    """Cards for some scopes: for each in turn, a card for each window."""

    scopes: list[Scope]
    windows: Sequence[Window]
    cards: Cards


@dataclass
class View:
    config: Config
    plan: Plan
    now: int
    parts: PartColumns
    part_numbers: Mapping[Part, int]
    counts: dict[str, ModelView]
    ledger: Ledger
    every_newest: dict[tuple[str, str], int]
    notes: list[Note]
    limits_used: dict[str, int]

    @cached_property
    def models(self) -> list[str]:
        """Those that have had an event, and are not retired."""
        return sorted(model for model in self.counts if self._touched(model) >= self._idle_before)

    @cached_property
    def retired(self) -> set[str]:
        every = {model for model, _ in self.every_newest if model}
        return {model for model in every if self._touched(model) < self._idle_before}

    @cached_property
    def newest(self) -> dict[tuple[str, str], int]:
        """The time of the latest event, by model and half."""
        return {key: time for key, time in self.every_newest.items() if key[0] not in self.retired}

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return [verdict for model in sorted(self.counts) for verdict in self.verdicts_of(model)]

    @property
    def windows(self) -> dict[str, Window]:
        return {window.name: window for window in self.config.every_window}

    def verdicts_of(self, model: str) -> list[Verdict]:
        verdicts = [] if model in self.retired else self.counts.get(model, ModelView()).objectives
        if not (self.config.retire_after and verdicts):
            return verdicts
        shown = {Scope(model), *self.segments(model)}
        return [v for v in verdicts if Scope(model, v.subject.segment, v.subject.value) in shown]

    def table(self, model: str) -> Table:
        return self.counts.get(model, ModelView()).sums

    def classes(self, model: str) -> list[str]:
        """Those that have ever been in a pair."""
        parts = part_of(self.table(model).addresses)
        parts = parts[self.parts.family[parts] < Family.MATCH]
        used = np.union1d(self.parts.answer[parts], self.parts.prediction[parts]).tolist()
        respelt = self.config.model(model).respelt
        return sorted({respelt(self.parts.names[at]) for at in used if at})

    def segments(self, model: str) -> list[Scope]:
        wanted, table = self.config.model(model).segments, self.table(model)
        shown = (table.touched >= self._idle_before).tolist()
        return sorted(
            s for s, on in zip(table.scopes, shown, strict=True) if on and s.segment in wanted
        )

    def cards_in_groups(
        self, scopes: Iterable[Scope], windows: Sequence[Window]
    ) -> Iterator[ScopeCards]:
        """Cards for these scopes, as many at once as is quick and takes little memory."""
        return (self._cards(some, windows) for some in self._grouped(scopes, len(windows)))

    def first_counted(self) -> Iterator[tuple[list[str], Matrices]]:
        """Models, and for each its pairs as they were first counted."""
        for some in self._grouped(map(Scope, self.models), 1):
            entries = self.entries(some, [FIRST_COUNTED])
            yield list(some), self.maker(next(iter(some)), entries, len(some)).observed

    def cards(self, scopes: Sequence[Scope], windows: Sequence[Window]) -> Cards:
        """For scopes of one model."""
        return self._cards({scopes[0].model: list(scopes)}, windows).cards

    def trend(self, scope: Scope, window: Window) -> tuple[list[int], Cards]:
        """When each slice of a time window starts, and a card for each."""
        table, slices = self.table(scope.model), self.slices(scope.model, window)
        own = self.ranks(table, [scope])[slices.slots] == 0
        addresses = table.addresses[slices.slots[own]]
        which = slices.starts.searchsorted(slices.times()[own])
        entries = Totals(which, part_of(addresses), offset_of(addresses), slices.values[own])
        return slices.starts.tolist(), self.maker(scope.model, entries, len(slices.starts)).cards()

    def entries_of(
        self, slices: Slices, scopes: Sequence[Scope], stretches: Sequence[Bools]
    ) -> Totals:
        """For each of one model's scopes in turn, a window for each choice of slices."""
        table, found = self.table(scopes[0].model), []
        ranks, sizes = self.ranks(table, scopes), np.diff(slices.bounds)
        for at, chosen in enumerate(stretches):
            sums = summed(
                slices.slots.astype(np.int64), slices.values * chosen.repeat(sizes), len(ranks)
            )
            used = np.flatnonzero(sums * (ranks >= 0))
            addresses = table.addresses[used]
            found.append(
                Totals(
                    ranks[used] * len(stretches) + at,
                    part_of(addresses),
                    offset_of(addresses),
                    sums[used],
                )
            )
        return Totals.joined(found)

    def cards_of(self, model: str, entries: Totals, settled: bool) -> Cards:
        """For one window of a model, with no scores."""
        return self.maker(model, entries, 1, settled).cards(self._background([model], [1], False))

    def slices(self, model: str, window: Window) -> Slices:
        return self._unpacked(model, *self._stretch(window))

    def maker(self, model: str, entries: Totals, size: int, settled: bool = False) -> Estimator:
        return Estimator(self.config, self.config.model(model), self.parts, entries, size, settled)

    def entries(self, by_model: Mapping[str, list[Scope]], windows: Sequence[Window]) -> Totals:
        found, first = [], 0
        for model, scopes in by_model.items():
            table = self.table(model)
            ranks = self.ranks(table, scopes)
            wanted = np.flatnonzero(ranks >= 0)
            addresses, place = table.addresses[wanted], (ranks[wanted] + first) * len(windows)
            part, offset = part_of(addresses), offset_of(addresses)
            for at, window in enumerate(windows):
                if window.last:
                    last = self._of_last_pairs(model, scopes, window.last)
                    found.append(last._replace(window=(last.window + first) * len(windows) + at))
                    continue
                sums = self._sums(model, window)[wanted]
                used = np.flatnonzero(sums)
                found.append(Totals(place[used] + at, part[used], offset[used], sums[used]))
                if (young := self._young(model, window)) is not None:
                    used = np.flatnonzero(
                        (self.parts.family[part] == Family.MADE) & (offset == MadeSum.ALL)
                    )
                    marked = np.full(len(used), MadeSum.YOUNG)
                    found.append(Totals(place[used] + at, part[used], marked, young[wanted][used]))
            first += len(scopes)
        return Totals.joined(found)

    @staticmethod
    def ranks(table: Table, scopes: Sequence[Scope]) -> Ints:
        """For each slot, its scope's place among these; or -1."""
        return table.places(scopes)[scope_of(table.addresses)]

    @property
    def _idle_before(self) -> int:
        return self.now - self.config.retire_after if self.config.retire_after else 0

    def _touched(self, model: str) -> int:
        heard = (self.every_newest.get((model, half), -1) for half in ("prediction", "answer"))
        return max(int(self.table(model).touched.max(initial=-1)), *heard)

    def _grouped(self, scopes: Iterable[Scope], windows: int) -> Iterator[dict[str, list[Scope]]]:
        """By model, in groups of models with the same settings."""
        alike = defaultdict[int, dict[str, list[Scope]]](lambda: defaultdict(list))
        for scope in scopes:
            alike[id(self.config.model(scope.model))][scope.model].append(scope)
        for by_model in alike.values():
            some, size = dict[str, list[Scope]](), 0
            for model, own in by_model.items():
                some[model], table = own, self.table(model)
                size += windows * (25 * len(own) + table.slots_of(own))
                if size > _MOST_AT_ONCE:
                    yield some
                    some, size = {}, 0
            if some:
                yield some

    def _cards(self, by_model: dict[str, list[Scope]], windows: Sequence[Window]) -> ScopeCards:
        scopes, model = [s for own in by_model.values() for s in own], next(iter(by_model))
        maker = self.maker(model, self.entries(by_model, windows), len(scopes) * len(windows))
        of_last_pairs = np.tile([bool(window.last) for window in windows], len(scopes))
        sizes = [len(own) * len(windows) for own in by_model.values()]
        past = None
        if ALL in windows:
            own = np.arange(len(scopes)).repeat(len(windows)) * len(windows) + windows.index(ALL)
            past = np.where(
                np.tile([bool(window.span) for window in windows], len(scopes)), own, -1
            )
        background = self._background(
            list(by_model), sizes, maker.has(Family.SAID) or maker.has(Family.TOP_SAID)
        )
        return ScopeCards(scopes, windows, maker.cards(background, of_last_pairs, past))

    def _background(self, models: list[str], sizes: list[int], has_scores: bool) -> Background:
        def whole_past(settled: bool) -> Estimator:
            entries = self.entries({model: [Scope(model)] for model in models}, [ALL])
            return self.maker(models[0], entries, len(models), settled)

        settings, of_window = self.config.model(models[0]), np.arange(len(models)).repeat(sizes)
        return backgrounds(self.config, settings, of_window, has_scores, whole_past)

    @cached_property
    def _unpacked(self) -> Callable[[str, WindowKey, int], Slices]:
        """A comparison asks for the same few again for each segment value."""
        counts = self.counts  # a reference to `self` would keep the view until a full collection
        return lru_cache(8)(lambda model, *when: counts.get(model, ModelView()).sums.slices(*when))

    def _stretch(self, window: Window) -> tuple[WindowKey, int]:
        gathered = self.plan.gathered.get(f"{window.span} 0")
        return (window.span, gathered.born if gathered else -1), window_start(window.span, self.now)

    def _sums(self, model: str, window: Window) -> Floats:
        table = self.table(model)
        if window.span:
            return table.total(*self._stretch(window))
        return table.first if window is FIRST_COUNTED and table.first is not None else table.all

    def _young(self, model: str, window: Window) -> Floats | None:
        counts = self.counts.get(model)
        if not counts or counts.ripe_until in (None, self.now):
            return None
        if window.span and window_start(window.span, self.now) >= (counts.ripe_until or 0):
            return self._sums(model, window)
        return counts.sums.trail.between(counts.ripe_until, None).total(len(counts.sums.all))

    def _of_last_pairs(self, model: str, scopes: list[Scope], last: int) -> Totals:
        """`window` is the place among the scopes."""
        pairs = self.counts.get(model, ModelView()).last_pairs
        if not (counts := pairs and count(newest_pairs(pairs, last), 2**62, self.config)):
            return Totals.joined([])
        places, known = {scope: at for at, scope in enumerate(scopes)}, len(self.parts.family)
        rank = np.array([places.get(scope, -1) for scope in counts.scopes])[counts.scope]
        part = np.array([self.part_numbers.get(each, known) for each in counts.parts])[counts.part]
        used = (rank >= 0) & (part < known)
        return Totals(
            rank[used], part[used], counts.offset[used].astype(np.int64), counts.value[used]
        )
