"""The scoreboard at one moment. It is asked at leisure, while the loop goes on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from recalld.config.model import Sampling
from recalld.config.settings import Config
from recalld.config.values import Window
from recalld.counting.addresses import PartColumns, part_of
from recalld.counting.examples import Example
from recalld.counting.keys import Family, Part, Scope
from recalld.counting.plan import Plan
from recalld.counting.table import Table
from recalld.counting.tally import Note
from recalld.estimate.background import Background, background_of
from recalld.estimate.counts import Totals, WindowCounts
from recalld.estimate.estimator import Windows, estimate
from recalld.events.event import Events
from recalld.events.ledger import Ledger
from recalld.objectives.verdicts import Verdict
from recalld.query.spans import ALL, EVER, FIRST_COUNTED, ModelSpans, Moment, Span
from recalld.scores.cards import Cards
from recalld.scores.matrix import Matrices

_MOST_AT_ONCE = 150_000

ScopesByModel = Mapping[str, Sequence[Scope]]


class ModelView(NamedTuple):
    sums: Table = Table()
    last_pairs: Events | None = None
    objectives: list[Verdict] = []  # noqa: RUF012
    examples: list[Example] = []  # noqa: RUF012
    ripe_until: int = EVER


class ScopeCards(NamedTuple):
    """For each scope in turn, a card for each span."""

    scopes: list[Scope]
    cards: Cards


@dataclass
class View:
    config: Config
    plan: Plan
    now: int
    parts: PartColumns
    part_numbers: dict[Part, int]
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

    def sampling(self, model: str) -> Sampling:
        """How the model's own settings choose its answers, and how they ever have."""
        own = self.config.model(model).join_sampling | self.config.fields.sampling
        return own | self.table(model).sampling(self.parts)

    def cards(
        self,
        scopes: Sequence[Scope],
        spans: Sequence[Span],
        scores: bool = True,
        settled: bool = False,
    ) -> Cards:
        """For each of one model's scopes in turn, a card for each span.

        Without `scores`, they have only the ratios of classes. With `settled`, they are of the
        pairs whose horizon has passed.
        """
        return self._cards({scopes[0].model: scopes}, spans, scores, settled).cards

    def cards_in_groups(
        self, scopes: Iterable[Scope], spans: Sequence[Span], scores: bool = True
    ) -> Iterator[ScopeCards]:
        """The same for any scopes, as many at once as is quick and takes little memory."""
        return (self._cards(some, spans, scores) for some in self._grouped(scopes, len(spans)))

    def first_counted(self) -> Iterator[tuple[list[str], Matrices]]:
        """Models, and for each its pairs as they were first counted."""
        for some in self._grouped(map(Scope, self.models), 1):
            totals = self._totals(some, [FIRST_COUNTED], scores=False)
            settings = self.config.model(next(iter(some)))
            yield list(some), WindowCounts(settings, self.parts, totals, len(some)).observed

    @cached_property
    def spans(self) -> Callable[[str], ModelSpans]:
        """By model. The last few are kept, as a comparison asks again for each segment value."""
        # A reference to `self` would keep the view until a full collection.
        counts = self.counts
        moment = Moment(self.config, self.plan, self.now, self.parts, self.part_numbers)

        @lru_cache(4)
        def of(model: str) -> ModelSpans:
            held = counts.get(model, ModelView())
            return ModelSpans(moment, held.sums, held.last_pairs, held.ripe_until)

        return of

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

    def _cards(
        self, by_model: ScopesByModel, spans: Sequence[Span], scores: bool, settled: bool = False
    ) -> ScopeCards:
        scopes, totals = (
            [s for own in by_model.values() for s in own],
            self._totals(by_model, spans, scores),
        )
        windows = [span if isinstance(span, Window) else ALL for span in spans]
        past = np.full(len(scopes) * len(spans), -1)
        if ALL in spans:
            own = np.arange(len(scopes)).repeat(len(spans)) * len(spans) + spans.index(ALL)
            past = np.where(np.tile([bool(each.span) for each in windows], len(scopes)), own, -1)
        about = Windows(
            np.arange(len(by_model)).repeat([len(own) * len(spans) for own in by_model.values()]),
            np.tile([bool(each.last) for each in windows], len(scopes)),
            past,
        )
        is_said = np.isin(self.parts.family, (Family.SAID, Family.TOP_SAID))
        background = self._background(list(by_model), bool(is_said[totals.part].any()))
        first = scopes[0]
        is_joint = bool(first.value and not first.segment)
        sampled = is_joint and self.config.model(first.value).sampled
        settings = self.config.model(first.model)
        cards = estimate(settings, self.parts, totals, about, background, settled, sampled)
        return ScopeCards(scopes, replace(cards, most_cells=self.config.metrics.confusion_cells))

    def _totals(self, by_model: ScopesByModel, spans: Sequence[Span], scores: bool) -> Totals:
        found, first = [], 0
        for model, scopes in by_model.items():
            totals = self.spans(model).totals(scopes, spans, scores)
            found.append(totals._replace(window=totals.window + first))
            first += len(scopes) * len(spans)
        return Totals.joined(found)

    def _background(self, models: list[str], scores: bool) -> Background:
        ever = (
            each.sampling & (Sampling.WEIGHTED | Sampling.WITHHELD) for each in self.parts.strata
        )
        if not (scores or self.config.any_sampling or any(ever)):
            return Background.blank(len(models))
        settings = self.config.model(models[0])
        totals = self._totals({model: [Scope(model)] for model in models}, [ALL], scores)
        past = WindowCounts(settings, self.parts, totals, len(models))
        if scores and settings.default_answer:
            return background_of(
                past, WindowCounts(settings, self.parts, totals, len(models), True)
            )
        return background_of(past)
