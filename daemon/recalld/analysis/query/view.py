"""The state at one moment. It is asked at leisure, while the loop goes on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from recalld.analysis.estimate.answering import ALL_TIME, Answering
from recalld.analysis.estimate.background import Background, background_of
from recalld.analysis.estimate.corrections import Read
from recalld.analysis.estimate.counts import Totals, WindowCounts
from recalld.analysis.estimate.estimator import Windows, estimate
from recalld.analysis.estimate.traffic import Traffic
from recalld.analysis.objectives.verdicts import Verdict
from recalld.analysis.query.counts import ALL, FIRST_COUNTED, Counts, Span, Stretch
from recalld.analysis.scores.cards import Cards
from recalld.analysis.scores.matrix import Matrices
from recalld.config.model import Model, Sampling, SegmentBaseline
from recalld.config.settings import Config
from recalld.config.values import EVER, Window
from recalld.counts.delta import PAIRED, Note, Rhythm
from recalld.counts.downsampling import window_start
from recalld.counts.examples import Example
from recalld.counts.keys import Classes, Family, MeasureColumns, Scope
from recalld.counts.last_pairs import newest_pairs
from recalld.counts.plan import Plan
from recalld.counts.sample import Sample
from recalld.counts.table import Table
from recalld.ingest.event import Events
from recalld.ingest.ledger import Ledger, Stat
from recalld.names import is_among

ScopesByModel = Mapping[str, Sequence[Scope]]


class ModelView(NamedTuple):
    """What is known of a model beside its counts."""

    classes: Classes = Classes()
    newest: int = 0
    """The time of its newest count."""
    heard: Mapping[tuple[str, str], int] = {}
    """By segment and value: the time of the latest event."""
    last_pairs: Events | None = None
    objectives: Sequence[Verdict] = ()
    examples: Sequence[Example] = ()
    answering: Answering | None = None
    """None while nothing speaks against its pairs standing for the rest."""
    young_since: int = EVER
    """Predictions from then on are too young for an answer."""
    sample: Sample = Sample()

    def idle_values(self, settings: Model, after: int | None, now: int) -> set[tuple[str, str]]:
        """The segment values that have had no event for `after`.

        A baseline is never idle, and nor is a value with an open breach.
        """
        if not after:
            return set()
        needed = {v.subject.scope[1:] for v in self.objectives if v.breached_since is not None}
        if isinstance(settings.baseline, SegmentBaseline):
            needed.add((settings.baseline.segment, settings.baseline.value))
        return {value for value, time in self.heard.items() if time < now - after} - needed


class ScopeCards(NamedTuple):
    """The cards of some scopes: for each scope in turn, one for each span."""

    scopes: list[Scope]
    cards: Cards


@dataclass
class View:
    """All that a reader may ask: the counts, the models' states and the counters at one moment."""

    config: Config
    plan: Plan
    now: int
    counts: Counts
    """Reading them may take the store, and raise Outage."""
    by_model: Mapping[str, ModelView]
    live: dict[str, bool]
    """The models that can be read, and whether each has had an event."""
    retired: set[str]
    ledger: Ledger
    every_newest: dict[tuple[str, str], int]
    rhythms: Mapping[tuple[str, str], Rhythm]
    notes: list[Note]
    limits_used: dict[str, int]
    pushed_out: dict[str, int]
    """How many models do not fit in memory: their `segments`, and `whole`."""
    margins: Mapping[str, float]
    """By team: what the budget of false pages adds to the tests' limits."""
    ages: bool
    """False over files, where nothing grows old."""
    team: tuple[str, ...] | None = None
    """The patterns of the only models that its reader may see."""
    has_details: bool = True

    def for_team(self, patterns: tuple[str, ...], token: str) -> "View":
        """The view for one team: with nothing about other models, or about all together."""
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
        """The view with no id, no reviewer's name, and only the reasons of refused records."""
        named = (Stat.GIVEN, Stat.VERDICTS, Stat.COMPARED, Stat.AGREED)
        ledger = Ledger({line: n for line, n in self.ledger.items() if line.stat not in named})
        return replace(self, ledger=ledger, notes=[], has_details=False)

    def examples(self, model: str) -> Sequence[Example]:
        return self.model(model).examples if self.has_details else ()

    def sees(self, model: str) -> bool:
        return is_among(model, self.team)

    def baseline_of(self, model: str) -> SegmentBaseline | str | None:
        """What the model is compared with. None if nothing, or another team's model."""
        baseline = self.config.baseline_of(model)
        return None if isinstance(baseline, str) and not self.sees(baseline) else baseline

    @property
    def measures(self) -> MeasureColumns:
        """The measures that have been met. Ask after reading the counts that they are for."""
        return self.counts.measures.columns()

    @cached_property
    def models(self) -> list[str]:
        """The models that have had an event, and are not retired."""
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

    def model(self, name: str) -> ModelView:
        return self.by_model[name] if name in self.live else ModelView()

    def verdicts_of(self, model: str) -> list[Verdict]:
        verdicts = self.model(model).objectives if self.config.model(model).objectives else []
        if not (self.config.retire_after and any(v.subject.segment for v in verdicts)):
            return list(verdicts)
        shown = {Scope(model), *self.segments(model)}
        return [each for each in verdicts if each.subject.scope in shown]

    def table(self, model: str, segments: bool = False) -> Table:
        return self.counts.table(model, self.model(model).newest, segments)

    def classes(self, model: str) -> list[str]:
        """The classes that have ever been in one of the model's pairs."""
        answers, paired, _ = self.model(model).classes
        return sorted(set(map(self.config.model(model).respelt, answers | paired)))

    def predicted_classes(self, model: str) -> list[str]:
        """The classes that the model has predicted, answered or not."""
        predictions = self.model(model).classes.predictions
        return sorted(set(map(self.config.model(model).respelt, predictions)))

    def class_in_focus(self, model: str) -> str | None:
        """A class whose objective is breached, else the only one watched, else the positive one."""
        watched = [verdict for verdict in self.verdicts_of(model) if verdict.subject.class_]
        if breached := [verdict for verdict in watched if verdict.breached_since is not None]:
            return breached[0].subject.class_
        if len({verdict.subject.class_ for verdict in watched}) == 1:
            return watched[0].subject.class_
        settings = self.config.model(model)
        known = self.classes(model) or (self.predicted_classes(model) if settings.judges else [])
        binary = settings.is_scored(*known) and (settings.positive_class in known or not known)
        return settings.positive_class if binary and (known or settings.positive) else None

    def segments(self, model: str, retired: bool = False) -> list[Scope]:
        settings = self.config.model(model)
        known = self.model(model)
        idle = known.idle_values(settings, None if retired else self.config.retire_after, self.now)
        values = sorted(known.heard.keys() - idle)
        return [Scope(model, *each) for each in values if each[0] in settings.segments]

    def sampling(self, model: str) -> Sampling:
        """How the model's own settings choose its answers, and how they ever have."""
        own = self.config.sampling_of(model, self.config.fields.sampling)
        return own | self.table(model).sampling()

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
        """Like `cards` for any models, in groups that are quick and take little memory."""
        return (self._cards(some, spans, scores) for some in self._grouped(scopes, scores))

    def first_counted(self) -> Iterator[tuple[list[str], Matrices]]:
        """Models, and for each its pairs as they were first counted."""
        for some in self._grouped(map(Scope, self.models), scores=False):
            totals = self.totals(some, [FIRST_COUNTED], scores=False)
            settings = self.config.model(next(iter(some)))
            yield list(some), WindowCounts(settings, self.measures, totals, len(some)).observed

    def answering(self, model: str, scopes: Collection[Scope] = ()) -> Answering | None:
        """How the model's answers come, with the traffic of these scopes."""
        known = self.model(model).answering
        if not known or all(known.traffic.has(each) for each in scopes if each.segment):
            return known
        table = self.table(model, segments=True)
        return replace(known, traffic=Traffic(model, known.settings, table, ages=not known.exact))

    def totals(self, by_model: ScopesByModel, spans: Sequence[Span], scores: bool) -> Totals:
        """The sums of each scope in turn, with a window for each span."""
        places = {s: at for at, s in enumerate(s for own in by_model.values() for s in own)}
        shown = {scope: at for scope, at in places.items() if scope.model in self.live}
        found = [self.counts.totals(shown, spans, scores)]
        for model, scopes in by_model.items():
            known = self.model(model)
            if known.young_since < self.now or known.last_pairs:
                own = {scope: places[scope] for scope in scopes}
                if known.young_since < self.now:
                    found.append(self.counts.young(own, spans, known.young_since))
                if known.last_pairs:
                    found.append(
                        self.counts.of_last_pairs(known.last_pairs, self.config, own, spans)
                    )
        return found[0] if len(found) == 1 else Totals.joined(found)

    def _grouped(self, scopes: Iterable[Scope], scores: bool) -> Iterator[dict[str, list[Scope]]]:
        """By model, in groups of models with the same settings. A model's scopes come together."""
        alike = defaultdict[int, dict[str, list[Scope]]](dict)
        for model, own in groupby(scopes, itemgetter(0)):
            alike[id(self.config.model(model))][model] = list(own)
        for by_model in alike.values():
            sizes = {model: len(own) / (1 if scores else 8) for model, own in by_model.items()}
            for some in self.counts.at_once(by_model, sizes.__getitem__):
                yield {model: by_model[model] for model in some}

    def _cards(
        self, by_model: ScopesByModel, spans: Sequence[Span], scores: bool, settled: bool = False
    ) -> ScopeCards:
        scopes = [scope for own in by_model.values() for scope in own]
        totals = self.totals(by_model, spans, scores)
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
        is_predicted_score = np.isin(
            self.measures.family, (Family.PREDICTED_SCORES, Family.PREDICTED_TOP)
        )
        of_all = None
        if ALL in spans and scopes == list(map(Scope, by_model)):  # they need not be read twice
            of_all = totals.take(np.flatnonzero(totals.window % len(spans) == spans.index(ALL)))
            of_all = of_all._replace(window=of_all.window // len(spans))
        background = self._background(
            list(by_model), bool(is_predicted_score[totals.measure].any()), of_all
        )
        first = scopes[0]
        is_joint = bool(first.value and not first.segment)
        sampled = is_joint and self.config.model(first.value).sampled
        settings = self.config.model(first.model)
        reads = self._reads(by_model, spans, settled)
        cards = estimate(
            settings, self.measures, totals, about, background, settled, sampled, reads
        )
        return ScopeCards(scopes, replace(cards, most_cells=self.config.metrics.confusion_cells))

    def _reads(self, by_model: ScopesByModel, spans: Sequence[Span], settled: bool) -> list[Read]:
        """What corrects each window for late and missing answers. Settled pairs need nothing."""
        found = []
        first = 0
        for model, scopes in by_model.items():
            if not settled and (known := self.answering(model, scopes)):
                read = self._reading(known, scopes, spans)
                found.append(read._replace(windows=read.windows + first))
            first += len(scopes) * len(spans)
        return found

    def _reading(self, known: Answering, scopes: Sequence[Scope], spans: Sequence[Span]) -> Read:
        """One model's Read, for the windows of `totals`. Joint counts are read as its own."""

        def goes_by_prediction(span: Span) -> bool:
            if isinstance(span, Stretch):
                return span.by_prediction or known.by_prediction
            return not span.last and (span in (ALL, FIRST_COUNTED) or known.by_prediction)

        ranges = [self._ranges(scopes[0].model, span) for span in spans]
        is_own = np.array(list(map(goes_by_prediction, spans)), bool)
        of = [scope if scope.segment else Scope(scope.model) for scope in scopes]
        scope, span = np.divmod(np.arange(len(scopes) * len(spans)), len(spans))
        reading = known.reading(ranges, is_own, of).at(span, scope)
        return Read(known, np.arange(len(span)), reading, is_own[span])

    def _ranges(self, model: str, span: Span) -> Sequence[tuple[int, int]]:
        if isinstance(span, Stretch):
            return span.ranges
        if span.last and (last_pairs := self.model(model).last_pairs):
            pairs = newest_pairs(last_pairs, span.last)
            join = self.config.model(model).join
            answered = pairs.time + pairs.column("lag") * bool(join and join.time == "prediction")
            return [(int(answered.min()), EVER)]
        return [(window_start(span.span, self.now), EVER) if span.span else ALL_TIME]

    def _background(self, models: list[str], scores: bool, totals: Totals | None) -> Background:
        """What the models' whole past says of their scores and their sampling.

        `totals` are those of the window ALL, if they are at hand.
        """
        ever = (
            each.sampling & (Sampling.WEIGHTED | Sampling.WITHHELD) for each in self.measures.strata
        )
        if not (scores or self.config.any_sampling or any(ever)):
            return Background.blank(len(models))
        settings = self.config.model(models[0])
        own = {model: [Scope(model)] for model in models}
        totals = totals or self.totals(own, [ALL], scores)
        past = WindowCounts(settings, self.measures, totals, len(models))
        if scores and settings.default_answer:
            return background_of(
                past, WindowCounts(settings, self.measures, totals, len(models), True)
            )
        return background_of(past, reads=self._reads(own, [ALL], False) if scores else ())
