"""What is kept of one model beside its counts: what cannot be had by adding rows up."""

from dataclasses import dataclass, field
from typing import NamedTuple

from recalld.analysis.estimate.answering import Learned
from recalld.analysis.estimate.signs import answering_of, may_have_signs, with_signs
from recalld.analysis.objectives.feeding import Sums
from recalld.analysis.objectives.mistakes import Mistakes
from recalld.analysis.objectives.verdicts import Breach, Objectives, Verdict
from recalld.analysis.query.counts import Counts
from recalld.analysis.query.view import ModelView
from recalld.config.model import Model, SegmentBaseline
from recalld.counts.context import Context
from recalld.counts.downsampling import trail_resolution
from recalld.counts.examples import Example
from recalld.counts.keys import Measure
from recalld.counts.last_pairs import with_tails
from recalld.counts.sample import IN_A_DAEMON, KEPT_FOR, OVER_FILES
from recalld.ingest.event import ANY_MODEL, Events
from recalld.ingest.features import Words
from recalld.ingest.ledger import Stat
from recalld.state.snapshot import Snapshot
from recalld.state.store.codec import StoredModel

_GROWN = 1.005
"""Within one step, a model with no sign is looked at again once its halves have grown so."""
_MODEL_BYTES = 6000
_PAIR_BYTES = 40
_COMBINATION_BYTES = 400


@dataclass
class News:
    """What some deltas hold about one model."""

    newest: int = 0
    """The time of its newest count."""
    heard: dict[tuple[str, str], int] = field(default_factory=dict)
    """By segment and value: the time of the latest event."""
    paired: int = 0
    """When the latest answer came to a pair that is dated by its prediction."""
    measures: list[Measure] = field(default_factory=list)
    sums: list[Sums] = field(default_factory=list)
    tails: list[Events] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    sample: list[Events] = field(default_factory=list)
    words: Words = field(default_factory=dict)


class Moment(NamedTuple):
    """When a model is asked about, and the counts then."""

    now: int
    snapshot: Snapshot
    counts: Counts


class _Kept(NamedTuple):
    learned: Learned
    changed: int
    halves: float
    step: int


class ModelState:
    """One model's objectives, examples, last pairs, sample and names.

    One thread uses it at a time. What it gives to a view is replaced, and never changed.
    """

    objectives: Objectives
    examples: Mistakes
    _settings: Model
    _learned: _Kept | None

    def __init__(self, name: str, context: Context, stored: StoredModel, sequence: int) -> None:
        self.stored_up_to = sequence
        """The last delta that it held when it was loaded."""
        self.changed = 0
        """It has changed no later than this delta."""
        self.classes = stored.classes
        self.newest = stored.newest
        self.last_pairs = stored.last_pairs
        self.sample = stored.sample
        self.heard = dict(stored.heard)
        self.idle = set[tuple[str, str]]()
        """The segment values that were retired when it was last tidied."""
        self._name = name
        self._context = context
        self._teach_spellings()
        self._follow(stored)

    @property
    def is_used(self) -> bool:
        """Whether it has had a delta, and is not only named in the config."""
        return bool(self.changed or self.stored_up_to)

    def follow_config(self) -> None:
        """Under other settings, or after `forget --objectives`, its objectives are made anew."""
        settings = self._context.settings(self._name)
        if settings is not self._settings and settings.is_like(self._settings):
            self._settings = settings
        is_reset = self._context.plan.reset.get(self._name, 0) > self.objectives.reset
        if settings is not self._settings or is_reset:
            self._follow(self.stored())

    def add(self, news: News) -> None:
        self.newest = max(self.newest, news.newest)
        heard = self.heard
        if later := {
            value: time for value, time in news.heard.items() if time > heard.get(value, -1)
        }:
            self.heard = heard | later
        if (classes := self.classes.with_those_of(news.measures)) != self.classes:
            self.classes = classes
            self._teach_spellings()
            self.follow_config()
        if news.tails:
            self.last_pairs = with_tails(self.last_pairs, news.tails, self._context.plan.last)
        if news.sample:
            self.sample = self.sample.plus(news.sample, news.words, self._most_sampled())
        self.objectives.add(news.sums)
        self.examples.add(news.examples)

    def view(self, at: Moment) -> ModelView:
        learned = self._learn(at)
        verdicts = self.verdicts(at)
        return ModelView(
            self.classes,
            self.newest,
            self.heard,
            self.last_pairs,
            verdicts,
            self.examples.shown(),
            *learned,
            self.sample,
        )

    def verdicts(self, at: Moment) -> list[Verdict]:
        if not self.objectives.detectors:
            return []
        if self.objectives.has_new_targets:
            self.changed = at.snapshot.sequence + 1
        return self.objectives.verdicts(
            at.now, self._learn(at), lambda: at.counts.table(self._name, self.newest)
        )

    def breaches(self, at: Moment) -> list[Breach]:
        return [breach for verdict in self.verdicts(at) for breach in verdict.breaches]

    def tidy(self, at: Moment) -> bool:
        """Give back the memory of what has become too old. Returns whether examples went."""
        if not self._context.plan.last:
            self.last_pairs = None
        self.objectives.drop_unnamed()
        if not self._context.forgets:
            return False
        view = self.view(at) if self.objectives.detectors else ModelView(heard=self.heard)
        self.idle = view.idle_values(self._settings, self._context.config.retire_after, at.now)
        self.objectives.trim(view.young_since < at.now, self.idle)
        breaches = [breach for each in view.objectives for breach in each.breaches]
        return self.examples.trim(at.now, breaches) | self._trim_sample(at)

    def sizes(self) -> tuple[int, int]:
        """In bytes, about: its own, and that of its segments' objectives."""
        own, of_segments = self.objectives.sizes()
        if pairs := self.last_pairs:
            own += _PAIR_BYTES * len(pairs) + _COMBINATION_BYTES * len(pairs.combinations)
        return _MODEL_BYTES + own + self.examples.size() + self.sample.size, of_segments

    def stored(self) -> StoredModel:
        return StoredModel(
            self.classes,
            self.newest,
            list(self.heard.items()),
            self.last_pairs,
            self.objectives.stored(),
            self.examples.kept,
            self.sample,
        )

    def edges(self, at: Moment) -> list[int]:
        """When it, and each value that is compared with its baseline, began and ended."""
        baseline = self._context.config.baseline_of(self._name)
        segment = baseline.segment if isinstance(baseline, SegmentBaseline) else ""
        table = at.counts.table(self._name, self.newest, segments=bool(segment))
        return table.edges(segment, trail_resolution(self._settings))

    def _most_sampled(self) -> int:
        if not self._context.forgets:
            return OVER_FILES
        return IN_A_DAEMON // (4 if self._context.is_short_of_memory(self._name) else 1)

    def _trim_sample(self, at: Moment) -> bool:
        """Whether values went: old ones, or those of a feature that is no longer watched."""
        was = self.sample
        name = self._name
        watched = {
            feature
            for feature in was.features
            if self._settings.watches(feature)
            and not at.snapshot.ledger.of(Stat.NO_FEATURE, name, feature)
        }
        self.sample = was.watching(watched).since(at.now - KEPT_FOR, self._most_sampled())
        return self.sample is not was

    def _follow(self, stored: StoredModel) -> None:
        self._settings = self._context.settings(self._name)
        self._learned = None
        self.objectives = Objectives(self._name, self._context, stored.objectives)
        self.examples = Mistakes(self._name, self._context, stored.examples)

    def _teach_spellings(self) -> None:
        named = self._context.config.model(self._name).classes_in_use
        answers = [*self.classes.answers, *named] if any(self.classes) else []
        self._context.spellings.learn(self._name, answers, self.classes.predictions)

    def _learn(self, at: Moment) -> Learned:
        """How its answers come. That takes milliseconds to find, so it is kept while it holds."""
        context = self._context
        name = self._name
        snapshot = at.snapshot
        answers, paired, _ = self.classes
        if not (self.newest and may_have_signs(self._settings, answers, paired)):
            return Learned()
        halves = sum(snapshot.ledger.of(stat, name) for stat in (Stat.PREDICTED, Stat.ANSWERED))
        step = at.now // trail_resolution(self._settings)
        if (kept := self._learned) and kept.step == step:
            is_plain = kept.learned.is_plain and halves < kept.halves * _GROWN
            if kept.changed == self.changed or is_plain:
                return kept.learned
        segments = any(goal.segment for goal in self._settings.objectives)
        table = at.counts.table(name, self.newest, segments)
        if not len(table.all):
            return Learned()
        plain = answering_of(name, context.spelt_config(), table, at.now, not context.forgets)
        answered = max(snapshot.newest.get((each, "answer"), 0) for each in (name, ANY_MODEL))
        known = with_signs(plain, min(at.now, answered))
        found = Learned(known if known.has_signs else None, known.young_since)
        self._learned = _Kept(found, self.changed, halves, step)
        return found
