"""One model's watches, and their verdicts."""

from collections.abc import Callable, Set
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

from recalld.config.model import Model, Objective, Sampling, SegmentBaseline
from recalld.counting.keys import Scope
from recalld.counting.kind import Addition, Context
from recalld.counting.plan import Plan, objective_name
from recalld.counting.table import Table
from recalld.estimate.answering import Answering, Learned
from recalld.objectives.cusum import HELD_STEPS, Rule
from recalld.objectives.feeding import Feeder
from recalld.objectives.floors import floors
from recalld.objectives.subjects import Subject, goal_of, pages
from recalld.objectives.tilting import Tilter
from recalld.objectives.watch import Watch
from recalld.objectives.weighing import Weighing
from recalld.scores.cards import Uncovered, Why

_HIDES_A_DROP = 0.3
"""In log odds."""


class Breach(NamedTuple):
    subject: Subject
    start: int
    """When it was found."""
    end: int | None
    onset: int
    """This and the next bound the drop, by the dates of its pairs."""
    over: int
    deeper: tuple[int, float] | None = None
    """When it was last found to have got clearly worse, and the ratio then."""


class Verdict(NamedTuple):
    subject: Subject
    target: float | None
    breached_since: int | None
    evidence: float
    """As a share of what a breach takes."""
    enough_data: bool
    breaches: list[Breach]
    unknown: Uncovered | None = None
    """Why its ratio cannot be known now, if it cannot."""


def idle_values(settings: Model, table: Table, verdicts: list[Verdict], since: int) -> set[Scope]:
    """Those with no event since then. A baseline is never idle, nor one with an open breach."""
    needed = {
        (v.subject.segment, v.subject.value) for v in verdicts if v.breached_since is not None
    }
    if isinstance(settings.baseline, SegmentBaseline):
        needed.add((settings.baseline.segment, settings.baseline.value))
    idle = compress(table.scopes, (table.heard < since).tolist())
    return {scope for scope in idle if scope.segment and scope[1:] not in needed}


class StoredWatch(NamedTuple):
    subject: Subject
    objective: str
    """Its name in the plan."""
    watch: Watch
    reset: int = 0
    """The epoch in which its model's objectives had last started afresh."""


class Objectives:
    """`table` gives the model's sums, and `learn` how its answers come at some time."""

    def __init__(
        self,
        model: str,
        context: Context,
        stored: list[StoredWatch] | None,
        table: Callable[[], Table],
        learn: Callable[[int], Learned],
    ) -> None:
        self._model, self._context, self._table, self._learn = model, context, table, learn
        self._settings = settings = context.settings(model)
        self._feeders = {
            goal: Feeder(model, context, goal, self._watch) for goal in settings.objectives
        }
        self._found: dict[tuple[Objective, Scope, str], Watch | None] = {}
        self.watches: dict[Subject, Watch] = {}
        self._unnamed: dict[tuple[str, Subject], Watch] = {}
        """Those that the config no longer names, by their name in the plan, while it keeps them."""
        self._unnamed_feeders: dict[str, Feeder] = {}
        self._plan: Plan | None = None
        """That which they were made for."""
        self._tilter = Tilter(settings)
        self.reset = context.plan.reset.get(model, 0)
        for each in (each for each in stored or () if each.reset >= self.reset):
            subject = each.subject._replace(class_=settings.respelt(each.subject.class_))
            goal, watch = goal_of(settings, subject), each.watch
            if goal and goal.step == watch.rule.step_length and subject not in self.watches:
                rule, weighing = self._rule(goal, subject, watch.rule.margin)
                watch.change_rule(replace(rule, floor=watch.rule.floor), weighing)
                self.watches[subject] = watch
                self._feeders[goal].know(subject.scope, subject.class_)
                self._tilter.keep_doubts(subject, watch)
            else:
                self._unnamed[each.objective, each.subject] = watch
        if model in context.config.named:
            for goal in settings.objectives:
                if not goal.segment and (goal.class_ or not goal.by_class):
                    self._watch(goal, Scope(model), settings.class_named(goal.class_ or "") or "")
        self._note_size()

    def add(self, addition: Addition, now: int) -> None:
        if addition.amounts:
            for feeder in (*self._feeders.values(), *self._feeders_of_unnamed()):
                feeder.feed(addition.amounts)
        for watch in (*self.watches.values(), *self._unnamed.values()):
            watch.merge()
        self._note_size()

    def tidy(self, now: int) -> None:
        gathered = self._context.plan.gathered
        self._unnamed = {key: watch for key, watch in self._unnamed.items() if key[0] in gathered}
        if not (self.watches and self._context.forgets):
            return
        self.view(now)  # a breach is dated while its steps are still kept
        join, young_since = self._settings.join, self._learn(now).young_since
        may_withhold = Sampling.WITHHELD & self._context.config.any_sampling
        backdates = join and (
            join.time == "prediction" or join.sampled or may_withhold or young_since < now
        )
        late = join.horizon if join and backdates else 0
        for subject, watch in self.watches.items():
            sparing = bool(subject.segment) and self._context.is_short_of_memory(subject.model)
            watch.trim(late // watch.rule.step_length + 1, sparing)

    def drop(self, scopes: Set[Scope]) -> None:
        """They must not be fed again."""
        self.watches = {s: watch for s, watch in self.watches.items() if s.scope not in scopes}
        self._found = {key: watch for key, watch in self._found.items() if key[1] not in scopes}
        self._note_size()

    def segments_size(self) -> int:
        return sum(watch.size for subject, watch in self.watches.items() if subject.segment)

    def size(self) -> int:
        return sum(w.size for w in (*self.watches.values(), *self._unnamed.values()))

    def stored(self) -> list[StoredWatch]:
        goals = ((goal_of(self._settings, subject), subject) for subject in self.watches)
        named = [
            StoredWatch(s, objective_name(g), self.watches[s].copy(), self.reset)
            for g, s in goals
            if g
        ]
        unnamed = self._unnamed.items()
        return named + [StoredWatch(s, name, w.copy(), self.reset) for (name, s), w in unnamed]

    def view(self, now: int) -> list[Verdict]:
        if not self.watches:
            return []
        known, young_since = self._learn(now)
        of_pairs = {s: watch for s, watch in self.watches.items() if s.metric != "coverage"}
        unknown = self._tilter.tilt(of_pairs, known)
        until = min(now, young_since)
        verdicts = [
            self._verdict(subject, until, known, unknown.get(subject))
            if subject in of_pairs
            else self._verdict(subject, now, None, None)
            for subject in sorted(self.watches)
        ]
        if self._give_floors(verdicts):
            return self.view(now)
        return verdicts

    def _verdict(
        self, subject: Subject, until: int, known: Answering | None, unknown: Uncovered | None
    ) -> Verdict:
        watch, join = self.watches[subject], self._settings.join
        if (
            margin := self._context.margin(self._model)
        ) is not None and margin != watch.rule.margin:
            watch.change_rule(replace(watch.rule, margin=margin), watch.weighing)
        rule, length, delay = watch.rule, watch.rule.step_length, 0
        if join and known and known.by_prediction:
            # Settled pairs are then dated a horizon before they are all there.
            delay = join.horizon * self._settings.rests_on_defaults(subject.metric, subject.class_)
        step = (until - delay) // length
        if not self._context.forgets:  # nothing follows the end of a file
            step += HELD_STEPS + 1
        state = watch.state(step)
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
            )
            for (_, start, end, deeper), (onset, over, _) in zip(
                state.breaches, watch.dates(state), strict=True
            )
        ]
        since = state.breached_at and state.breached_at * length
        enough = rule.has_enough(state, step) and not (
            unknown or (known and known.hidden > _HIDES_A_DROP)
        )
        target, evidence = rule.target(state), max(state.evidence)
        return Verdict(subject, target, since, evidence, enough, breaches, unknown)

    def _give_floors(self, verdicts: list[Verdict]) -> bool:
        """To the new classes whose `max_drop` has no past to go by. Returns whether any got one."""
        learning = [v.subject for v in verdicts if v.target is None and v.subject.class_]
        watches = {s: w for s in learning if (w := self.watches[s]).rule.floor is None}
        found = floors(self._model, self._table(), self._context.parts.columns()) if watches else {}
        new = [(watch, found[s.class_]) for s, watch in watches.items() if s.class_ in found]
        for watch, floor in new:
            watch.change_rule(replace(watch.rule, floor=floor), watch.weighing)
        return bool(new)

    def breaches(self, now: int) -> list[Breach]:
        return [breach for verdict in self.view(now) for breach in verdict.breaches]

    def _feeders_of_unnamed(self) -> list[Feeder]:
        """A config that lacks an objective for a while must not cost it what was counted then."""
        if (plan := self._context.plan) is self._plan:
            return list(self._unnamed_feeders.values())
        feeders, named, self._plan = {}, set(map(objective_name, self._feeders)), plan
        for goal in plan.goals(self._model):
            if (name := objective_name(goal)) in named:
                continue
            if not (feeder := self._unnamed_feeders.get(name)):
                feeder = Feeder(self._model, self._context, goal, self._unnamed_watch)
                for subject in (subject for own, subject in self._unnamed if own == name):
                    feeder.know(subject.scope, subject.class_)
            feeders[name] = feeder
        self._unnamed_feeders = feeders
        return list(feeders.values())

    def _unnamed_watch(self, goal: Objective, scope: Scope, class_: str) -> Watch:
        subject = Subject(self._model, goal.metric, class_, goal.kind, *scope[1:])
        if (key := (objective_name(goal), subject)) not in self._unnamed:
            self._unnamed[key] = Watch(
                *self._rule(goal, subject, self._context.margin(subject.model) or 0)
            )
            self._unnamed_feeders[key[0]].know(scope, class_)
        return self._unnamed[key]

    def _watch(self, goal: Objective, scope: Scope, class_: str) -> Watch | None:
        """None if another objective is the one about this subject."""
        if (goal, scope, class_) not in self._found:
            subject = Subject(self._model, goal.metric, class_, goal.kind, *scope[1:])
            watch = None
            if goal_of(self._settings, subject) is goal:
                new = Watch(*self._rule(goal, subject, self._context.margin(subject.model) or 0))
                watch = self.watches.setdefault(subject, new)
                self._feeders[goal].know(scope, class_)
            self._found[goal, scope, class_] = watch
        return self._found[goal, scope, class_]

    def _rule(self, goal: Objective, subject: Subject, margin: float) -> tuple[Rule, Weighing]:
        # A warning must not come just before the page about the same drop, which has fewer trials.
        is_beside_a_page = not pages(goal) and any(
            pages(other) and other.labels == goal.labels for other in self._settings.objectives
        )
        is_patient = is_beside_a_page and self._context.forgets
        rule = Rule(goal.at_least, goal.max_drop, goal.step, margin, is_patient=is_patient)
        return rule, Weighing(goal.metric, subject.class_)

    def _note_size(self) -> None:
        if self.watches or self._model in self._context.watched:
            self._context.watched[self._model] = len(self.watches)
