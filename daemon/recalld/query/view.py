"""The scoreboard at one moment. It is asked at leisure, while the loop goes on."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cache, cached_property
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from recalld.config.model import Sampling, SegmentBaseline
from recalld.config.settings import Config
from recalld.config.values import Window
from recalld.counting.addresses import PartColumns, Parts, part_of
from recalld.counting.examples import Example
from recalld.counting.keys import Family, Scope
from recalld.counting.plan import Plan
from recalld.counting.table import Table
from recalld.counting.tally import PAIRED, Note
from recalld.estimate.answering import Answering
from recalld.estimate.background import Background, background_of
from recalld.estimate.corrections import Read
from recalld.estimate.counts import Totals, WindowCounts
from recalld.estimate.estimator import Windows, estimate
from recalld.events.event import Events
from recalld.events.ledger import Ledger, Stat
from recalld.names import is_among
from recalld.objectives.verdicts import Verdict, idle_values
from recalld.query.spans import ALL, EVER, FIRST_COUNTED, ModelSpans, Moment, Span
from recalld.scores.cards import Cards
from recalld.scores.matrix import Matrices

_MOST_AT_ONCE = 150_000

ScopesByModel = Mapping[str, Sequence[Scope]]


class Extent(IntEnum):
    """How much of a model's counts."""

    OWN = 1
    """Without its segments'."""
    CURRENT = 2
    """Without its retired segment values'."""
    WHOLE = 3


class ModelView(NamedTuple):
    sums: Table = Table()
    last_pairs: Events | None = None
    objectives: list[Verdict] = []  # noqa: RUF012
    examples: list[Example] = []  # noqa: RUF012
    answering: Answering | None = None
    """None while nothing speaks against its pairs standing for the rest."""
    young_since: int = EVER
    detail: Extent = Extent.WHOLE


class ScopeCards(NamedTuple):
    """For each scope in turn, a card for each span."""

    scopes: list[Scope]
    cards: Cards


@dataclass
class View:
    config: Config
    plan: Plan
    now: int
    numbering: Parts
    live: dict[str, bool]
    """The models that can be read, and whether each has had an event."""
    retired: set[str]
    read: Callable[[str, Extent], ModelView]
    """It may go to the store. What is read so may be a few tallies newer than the rest."""
    count_values: Callable[[str], int]
    """About how many segment values a model has, without reading them."""
    ledger: Ledger
    every_newest: dict[tuple[str, str], int]
    notes: list[Note]
    limits_used: dict[str, int]
    pushed_out: dict[str, int]
    """How many models do not fit in memory: their `segments`, and `whole`."""
    margins: Mapping[str, float]
    """By team: what the budget of false pages adds to the tests' limits."""
    team: tuple[str, ...] | None = None
    """The patterns of the only models that its reader may see."""
    has_details: bool = True
    _spans: dict[str, ModelSpans] = field(default_factory=dict)

    def for_team(self, patterns: tuple[str, ...], token: str) -> "View":
        """With nothing about other models, or about all of them together."""
        sees = cache(lambda model: bool(model) and is_among(model, patterns))
        return replace(
            self,
            live={model: had for model, had in self.live.items() if sees(model)},
            retired=set(filter(sees, self.retired)),
            ledger=Ledger({line: n for line, n in self.ledger.items() if sees(line.model)}),
            every_newest={key: time for key, time in self.every_newest.items() if sees(key[0])},
            notes=[
                n
                for n in self.notes
                if n.sender == token or (sees(n.model) and n.reason != "forbidden")
            ],
            limits_used={},
            pushed_out={},
            team=patterns,
        )

    def without_details(self) -> "View":
        """With no id, no reviewer's name, and nothing of a refused record but its reason."""
        named = (Stat.GIVEN, Stat.VERDICTS, Stat.COMPARED, Stat.AGREED)
        ledger = Ledger({line: n for line, n in self.ledger.items() if line.stat not in named})
        return replace(self, ledger=ledger, notes=[], has_details=False)

    def examples(self, model: str) -> Sequence[Example]:
        return self.counts(model).examples if self.has_details else ()

    def sees(self, model: str) -> bool:
        return is_among(model, self.team)

    def baseline_of(self, model: str) -> SegmentBaseline | str | None:
        """None too if it is another team's."""
        baseline = self.config.baseline_of(model)
        return None if isinstance(baseline, str) and not self.sees(baseline) else baseline

    @property
    def parts(self) -> PartColumns:
        """Ask after reading the counts that it is for."""
        return self.numbering.latest

    @cached_property
    def models(self) -> list[str]:
        """Those that have had an event, and are not retired."""
        return sorted(model for model, has_had in self.live.items() if has_had)

    @cached_property
    def newest(self) -> dict[tuple[str, str], int]:
        """The time of the latest event, by model and half."""
        return {key: time for key, time in self.every_newest.items() if key[1] != PAIRED}

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return [verdict for model in sorted(self.live) for verdict in self.verdicts_of(model)]

    @property
    def windows(self) -> dict[str, Window]:
        return {window.name: window for window in self.config.every_window}

    def counts(self, model: str, detail: Extent = Extent.OWN) -> ModelView:
        return self.read(model, detail) if model in self.live else ModelView()

    def verdicts_of(self, model: str) -> list[Verdict]:
        verdicts = self.counts(model).objectives if self.config.model(model).objectives else []
        if not (self.config.retire_after and any(v.subject.segment for v in verdicts)):
            return verdicts
        shown = {Scope(model), *self.segments(model)}
        return [v for v in verdicts if Scope(model, v.subject.segment, v.subject.value) in shown]

    def table(self, model: str, detail: Extent = Extent.OWN) -> Table:
        return self.counts(model, detail).sums

    def classes(self, model: str) -> list[str]:
        """Those that have ever been in a pair."""
        parts = part_of(self.table(model).addresses)
        parts = parts[self.parts.family[parts] < Family.MATCH]
        used = np.union1d(self.parts.answer[parts], self.parts.prediction[parts]).tolist()
        respelt = self.config.model(model).respelt
        return sorted({respelt(self.parts.names[at]) for at in used if at})

    def predicted_classes(self, model: str) -> list[str]:
        """Answered or not."""
        parts = part_of(self.table(model).addresses)
        used = np.unique(self.parts.prediction[parts]).tolist()
        return sorted({self.config.model(model).respelt(self.parts.names[at]) for at in used if at})

    def segments(self, model: str, retired: bool = False) -> list[Scope]:
        """An idle value is not retired while it has an open breach, or is a baseline."""
        settings, retire_after = self.config.model(model), self.config.retire_after
        if not settings.segments:
            return []
        counts = self.counts(model, Extent.WHOLE if retired else Extent.CURRENT)
        scopes = {scope for scope in counts.sums.scopes if scope.segment in settings.segments}
        if retire_after and not retired:
            scopes -= idle_values(settings, counts.sums, counts.objectives, self.now - retire_after)
        return sorted(scopes)

    def sampling(self, model: str) -> Sampling:
        """How the model's own settings choose its answers, and how they ever have."""
        own = self.config.sampling_of(model, self.config.fields.sampling)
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

    def answering(self, model: str, scopes: Collection[Scope] = ()) -> Answering | None:
        """Of counts that hold these scopes."""
        return self._counts_with(model, scopes).answering

    def _counts_with(self, model: str, scopes: Collection[Scope]) -> ModelView:
        values = {scope for scope in scopes if scope.segment}
        counts = self.counts(model, Extent.CURRENT if values else Extent.OWN)
        if values and counts.detail < Extent.WHOLE and not values <= set(counts.sums.scopes):
            return self.counts(model, Extent.WHOLE)
        return counts

    def spans(self, model: str, scopes: Collection[Scope] = ()) -> ModelSpans:
        """Of counts that hold these scopes. The last few are kept, for comparisons ask again."""
        counts = self._counts_with(model, scopes)
        spans = self._spans.pop(model, None)
        if not spans or spans.table is not counts.sums:
            moment = Moment(self.config, self.plan, self.now, self.parts, self.numbering.numbers)
            spans = ModelSpans(moment, counts.sums, counts.last_pairs, counts.young_since)
        self._spans = dict(list(self._spans.items())[-3:]) | {model: spans}
        return spans

    def _grouped(self, scopes: Iterable[Scope], windows: int) -> Iterator[dict[str, list[Scope]]]:
        """By model, in groups of models with the same settings. A model's scopes come together."""
        some, sizes = defaultdict[int, dict[str, list[Scope]]](dict), defaultdict[int, int](int)
        for model, group in groupby(scopes, itemgetter(0)):
            own, kind = list(group), id(self.config.model(model))
            some[kind][model] = own
            sizes[kind] += windows * (25 * len(own) + self.spans(model, own).table.slots_of(own))
            if sizes[kind] > _MOST_AT_ONCE:
                yield some.pop(kind)
                del sizes[kind]
        yield from some.values()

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
            np.tile(np.array([each.last for each in windows], bool), len(scopes)),
            past,
        )
        is_said = np.isin(self.parts.family, (Family.SAID, Family.TOP_SAID))
        background = self._background(list(by_model), bool(is_said[totals.part].any()))
        first = scopes[0]
        is_joint = bool(first.value and not first.segment)
        sampled = is_joint and self.config.model(first.value).sampled
        settings = self.config.model(first.model)
        reads = self._reads(by_model, spans, settled)
        cards = estimate(settings, self.parts, totals, about, background, settled, sampled, reads)
        return ScopeCards(scopes, replace(cards, most_cells=self.config.metrics.confusion_cells))

    def _totals(self, by_model: ScopesByModel, spans: Sequence[Span], scores: bool) -> Totals:
        found, first = [], 0
        for model, scopes in by_model.items():
            totals = self.spans(model, scopes).totals(scopes, spans, scores)
            found.append(totals._replace(window=totals.window + first))
            first += len(scopes) * len(spans)
        return Totals.joined(found)

    def _reads(self, by_model: ScopesByModel, spans: Sequence[Span], settled: bool) -> list[Read]:
        """Settled pairs have all had their time, so they need none."""
        found, first = [], 0
        for model, scopes in by_model.items():
            if not settled and (known := self.answering(model, scopes)):
                read = self.spans(model, scopes).reading(known, scopes, spans)
                found.append(read._replace(windows=read.windows + first))
            first += len(scopes) * len(spans)
        return found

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
        own = {model: [Scope(model)] for model in models}
        return background_of(past, reads=self._reads(own, [ALL], False) if scores else ())
