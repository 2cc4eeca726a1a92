"""One model's detectors, and their verdicts."""

from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recalld.analysis.estimate.answering import Answering, Learned
from recalld.analysis.objectives.cusum import HELD_STEPS, Rule
from recalld.analysis.objectives.detector import Detector
from recalld.analysis.objectives.feeding import Feeder, Sums
from recalld.analysis.objectives.tilting import Tilter
from recalld.analysis.objectives.trials import Subject, goal_of, pages
from recalld.analysis.objectives.weighing import Weighing
from recalld.analysis.scores.cards import Uncovered, Why
from recalld.arrays import ratio, summed
from recalld.config.model import Objective, Sampling
from recalld.counts.context import Context
from recalld.counts.keys import Family, PairSum, Scope
from recalld.counts.plan import Plan, objective_name
from recalld.counts.table import Table

_SHARE = 0.5
"""Of the mean recall that the model had on its other classes."""
_FEWEST_BEFORE = 200
_WOULD_HAVE_SHOWN = 10
"""A class is new, and not just rare, if at its share it would have had so many answers before."""
_HIDES_A_DROP = 0.3
"""In log odds."""


def floors(model: str, table: Table) -> dict[str, float]:
    """A first target for each class that appeared after the model had a past.

    It is a share of the other classes' recall.
    """
    measures = table.measures
    measure = table.measure
    size = len(table.measures.names)
    is_pair = (table.family < Family.MATCH) & ~measures.settled[measure]
    is_pair &= (measures.answer[measure] > 0) & (table.offset <= PairSum.WEIGHTED)
    is_pair &= table.places([Scope(model)]) == 0
    rows = is_pair[table.trail.series]
    time, pairs = table.trail.time[rows], table.trail.amount[rows]
    own = measure[table.trail.series[rows]]
    answer = measures.answer[own]
    hits = pairs * (measures.answer[own] == measures.prediction[own])

    classes, first = np.unique(answer, return_index=True)
    earlier = time.searchsorted(time[first])
    before = np.append(0, pairs.cumsum())[earlier]
    members = summed(answer, pairs, size)[classes]
    ever = summed(measures.answer[measure], table.all * is_pair, size)[classes]
    expected = before * ratio(members, pairs.sum() - before)
    is_new = (before >= _FEWEST_BEFORE) & (expected >= _WOULD_HAVE_SHOWN) & (members >= ever)
    found = {}
    for class_, end in zip(classes[is_new].tolist(), earlier[is_new].tolist(), strict=True):
        recalls = ratio(*(summed(answer[:end], each[:end], size) for each in (hits, pairs)))
        if floor := round(_SHARE * float(np.nanmean(recalls)), 2):
            found[measures.names[class_]] = floor
    return found


class Breach(NamedTuple):
    """A time in which an objective was surely missed."""

    subject: Subject
    start: int
    """When it was found."""
    end: int | None
    onset: int
    """This and the next bound the drop, by the dates of its pairs."""
    over: int
    deeper: tuple[int, float] | None = None
    """When it was last found to have got clearly worse, and the ratio then."""
    target: float | None = None
    """When it was found."""


class Verdict(NamedTuple):
    """How one objective stands now, for one class and scope."""

    subject: Subject
    target: float | None
    breached_since: int | None
    evidence: float
    """As a share of what a breach takes."""
    enough_data: bool
    breaches: list[Breach]
    unknown: Uncovered | None = None
    """Why its ratio cannot be known now, if it cannot."""


class StoredDetector(NamedTuple):
    subject: Subject
    objective: str
    """Its name in the plan."""
    detector: Detector
    reset: int = 0
    """The epoch in which its model's objectives had last started afresh."""


class Objectives:
    """The detectors of one model: one for each objective, class and segment value."""

    def __init__(self, model: str, context: Context, stored: Sequence[StoredDetector]) -> None:
        self._model = model
        self._context = context
        self._idle: Set[tuple[str, str]] = frozenset()
        self._settings = settings = context.settings(model)
        self._feeders = {
            goal: Feeder(model, context, goal, self._detector) for goal in settings.objectives
        }
        self._found: dict[tuple[Objective, Scope, str], Detector | None] = {}
        self.detectors: dict[Subject, Detector] = {}
        self._unnamed: dict[tuple[str, Subject], Detector] = {}
        """Those that the config no longer names, by their name in the plan, while it keeps them."""
        self._unnamed_feeders: dict[str, Feeder] = {}
        self._plan: Plan | None = None
        """That which they were made for."""
        self._new_rules: dict[Subject, Rule] = {}
        """Those with another target. They take effect when the time is next known."""
        self._tilter = Tilter(settings, lambda: context.is_catching_up)
        self.reset = context.plan.reset.get(model, 0)
        for each in (each for each in stored if each.reset >= self.reset):
            subject = each.subject._replace(class_=settings.respelt(each.subject.class_))
            goal = goal_of(settings, subject)
            detector = each.detector
            if goal and goal.step == detector.rule.step_length and subject not in self.detectors:
                rule, weighing = self._rule(goal, subject, detector.rule.margin)
                was = detector.rule
                rule = replace(rule, floor=was.floor)
                if (rule.at_least, rule.max_drop) != (was.at_least, was.max_drop):
                    self._new_rules[subject] = rule
                else:
                    detector.change_rule(rule, weighing)
                self.detectors[subject] = detector
                self._feeders[goal].know(subject.scope, subject.class_)
                self._tilter.keep_doubts(subject, detector)
            else:
                self._unnamed[each.objective, each.subject] = detector
        if model in context.config.named:
            for goal in settings.objectives:
                if not goal.segment and (goal.class_ or not goal.by_class):
                    self._detector(
                        goal, Scope(model), settings.class_named(goal.class_ or "") or ""
                    )

    @property
    def watched(self) -> int:
        """How many series may page. Those of retired segment values cannot."""
        if not self._idle:
            return len(self.detectors)
        return sum(subject.scope[1:] not in self._idle for subject in self.detectors)

    @property
    def has_new_targets(self) -> bool:
        return bool(self._new_rules)

    def is_fed(self, of_segments: bool) -> bool:
        return any(each.is_of_segments == of_segments for each in self._every_feeder())

    def add(self, sums: Sequence[Sums]) -> None:
        if not sums:
            return
        for feeder in self._every_feeder():
            feeder.feed(sums)

    def drop_unnamed(self) -> None:
        """Drops the detectors of objectives that the plan no longer keeps."""
        gathered = self._context.plan.gathered
        self._unnamed = {key: each for key, each in self._unnamed.items() if key[0] in gathered}

    def trim(self, has_young: bool, idle: Set[tuple[str, str]]) -> None:
        """Call after `verdicts`, which dates a breach while its steps are still kept."""
        join = self._settings.join
        self._idle = idle
        if self._context.is_catching_up:
            return
        may_withhold = Sampling.WITHHELD & self._context.config.any_sampling
        backdates = join and (
            join.time == "prediction" or join.sampled or may_withhold or has_young
        )
        late = join.horizon if join and backdates else 0
        for subject, detector in self.detectors.items():
            sparing = bool(subject.segment) and (
                subject.scope[1:] in idle or self._context.is_short_of_memory(subject.model)
            )
            detector.trim(late // detector.rule.step_length + 1, sparing)

    def sizes(self) -> tuple[int, int]:
        """In bytes: those of the model as a whole, and those of its segments."""
        whole = sum(each.size for each in (*self.detectors.values(), *self._unnamed.values()))
        segments = sum(each.size for subject, each in self.detectors.items() if subject.segment)
        return whole - segments, segments

    def stored(self) -> list[StoredDetector]:
        goals = ((goal_of(self._settings, subject), subject) for subject in self.detectors)
        named = [
            StoredDetector(s, objective_name(g), self.detectors[s].copy(), self.reset)
            for g, s in goals
            if g
        ]
        unnamed = self._unnamed.items()
        return named + [StoredDetector(s, name, w.copy(), self.reset) for (name, s), w in unnamed]

    def verdicts(self, now: int, learned: Learned, table: Callable[[], Table]) -> list[Verdict]:
        known, young_since = learned
        of_pairs = {s: detector for s, detector in self.detectors.items() if s.metric != "coverage"}
        unknown = self._tilter.tilt(of_pairs, known)
        until = min(now, young_since)
        verdicts = [
            self._verdict(subject, until, known, unknown.get(subject))
            if subject in of_pairs
            else self._verdict(subject, now, None, None)
            for subject in sorted(self.detectors)
        ]
        if self._give_floors(verdicts, table):
            return self.verdicts(now, learned, table)
        return verdicts

    def _verdict(
        self, subject: Subject, until: int, known: Answering | None, unknown: Uncovered | None
    ) -> Verdict:
        detector = self.detectors[subject]
        join = self._settings.join
        if (
            margin := self._context.margin(self._model)
        ) is not None and margin != detector.rule.margin:
            detector.change_rule(replace(detector.rule, margin=margin), detector.weighing)
        length = detector.rule.step_length
        delay = 0
        if join and known and known.by_prediction:
            # Settled pairs are then dated a horizon before they are all there.
            delay = join.horizon * self._settings.rests_on_defaults(subject.metric, subject.class_)
        step = (until - delay) // length
        if not self._context.forgets:  # nothing follows the end of a file
            step += HELD_STEPS + 1
        if new := self._new_rules.pop(subject, None):
            detector.change_target(replace(new, margin=detector.rule.margin), step)
        rule = detector.rule
        state = detector.state(step)
        if state.blind and not unknown:
            unknown = Uncovered(Why.NONE_ANSWERED, "")
        breaches = [
            Breach(
                subject,
                start * length + delay,
                end and end * length + delay,
                onset * length,
                over * length,
                deeper and (deeper[0] * length + delay, deeper[1]),
                target,
            )
            for (_, start, end, deeper, target), (onset, over, _) in detector.breaches(state)
        ]
        since = state.breached_at and state.breached_at * length
        enough = rule.has_enough(state, step) and not (
            unknown or (known and known.hidden > _HIDES_A_DROP)
        )
        target = rule.target(state)
        evidence = max(state.evidence)
        return Verdict(subject, target, since, evidence, enough, breaches, unknown)

    def _give_floors(self, verdicts: list[Verdict], table: Callable[[], Table]) -> bool:
        """To the new classes whose `max_drop` has no past to go by. Returns whether any got one."""
        learning = [v.subject for v in verdicts if v.target is None and v.subject.class_]
        detectors = {s: w for s in learning if (w := self.detectors[s]).rule.floor is None}
        found = floors(self._model, table()) if detectors else {}
        new = [
            (detector, found[s.class_]) for s, detector in detectors.items() if s.class_ in found
        ]
        for detector, floor in new:
            detector.change_rule(replace(detector.rule, floor=floor), detector.weighing)
        return bool(new)

    def _every_feeder(self) -> list[Feeder]:
        return [*self._feeders.values(), *self._feeders_of_unnamed()]

    def _feeders_of_unnamed(self) -> list[Feeder]:
        """A config that lacks an objective for a while must not cost it what was counted then."""
        if (plan := self._context.plan) is self._plan:
            return list(self._unnamed_feeders.values())
        feeders = {}
        named = set(map(objective_name, self._feeders))
        self._plan = plan
        for goal in plan.goals(self._model):
            if (name := objective_name(goal)) in named:
                continue
            if not (feeder := self._unnamed_feeders.get(name)):
                feeder = Feeder(self._model, self._context, goal, self._unnamed_detector)
                for subject in (subject for own, subject in self._unnamed if own == name):
                    feeder.know(subject.scope, subject.class_)
            feeders[name] = feeder
        self._unnamed_feeders = feeders
        return list(feeders.values())

    def _unnamed_detector(self, goal: Objective, scope: Scope, class_: str) -> Detector:
        subject = Subject(self._model, goal.metric, class_, goal.kind, *scope[1:])
        if (key := (objective_name(goal), subject)) not in self._unnamed:
            self._unnamed[key] = Detector(
                *self._rule(goal, subject, self._context.margin(subject.model) or 0)
            )
            self._unnamed_feeders[key[0]].know(scope, class_)
        return self._unnamed[key]

    def _detector(self, goal: Objective, scope: Scope, class_: str) -> Detector | None:
        """Finds or makes a subject's detector. None if another objective is about it."""
        if (goal, scope, class_) not in self._found:
            subject = Subject(self._model, goal.metric, class_, goal.kind, *scope[1:])
            detector = None
            if goal_of(self._settings, subject) is goal:
                new = Detector(*self._rule(goal, subject, self._context.margin(subject.model) or 0))
                detector = self.detectors.setdefault(subject, new)
                self._feeders[goal].know(scope, class_)
            self._found[goal, scope, class_] = detector
        return self._found[goal, scope, class_]

    def _rule(self, goal: Objective, subject: Subject, margin: float) -> tuple[Rule, Weighing]:
        # A warning must not come just before the page about the same drop, which has fewer trials.
        is_beside_a_page = not pages(goal) and any(
            pages(other) and other.labels == goal.labels for other in self._settings.objectives
        )
        is_patient = is_beside_a_page and self._context.forgets
        rule = Rule(goal.at_least, goal.max_drop, goal.step, margin, is_patient=is_patient)
        return rule, Weighing(goal.metric, subject.class_)
