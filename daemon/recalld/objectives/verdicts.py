"""One model's watches, and their verdicts."""

from collections.abc import Callable, Set
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

from recalld.config.model import Model, Objective, Sampling, SegmentBaseline
from recalld.counting.keys import Scope
from recalld.counting.kind import Addition, Context
from recalld.counting.plan import objective_name
from recalld.counting.table import Table
from recalld.estimate.ripeness import rests_on_defaults
from recalld.objectives.cusum import Rule
from recalld.objectives.feeding import Feeder
from recalld.objectives.subjects import Subject, goal_of
from recalld.objectives.watch import Watch
from recalld.objectives.weighing import Weighing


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
    """It is told what `estimate/ripeness.py` decides of the model."""

    def __init__(
        self,
        model: str,
        context: Context,
        stored: list[StoredWatch] | None,
        ripe_until: Callable[[int], int],
        settles_after: Callable[[], int],
    ) -> None:
        self._model, self._context, self._ripe_until = model, context, ripe_until
        self._settles_after = settles_after
        self._settings = settings = context.settings(model)
        self._feeders = {
            goal: Feeder(model, context, goal, self._watch) for goal in settings.objectives
        }
        self._found: dict[tuple[Objective, Scope, str], Watch | None] = {}
        self.watches: dict[Subject, Watch] = {}
        self._unnamed: list[StoredWatch] = []
        """Those that the config no longer names. They wait, unfed, while the plan keeps them."""
        self.reset = context.plan.reset.get(model, 0)
        for each in (each for each in stored or () if each.reset >= self.reset):
            subject = each.subject._replace(class_=settings.respelt(each.subject.class_))
            goal = goal_of(settings, subject)
            if goal and goal.step == each.watch.rule.step_length and subject not in self.watches:
                each.watch.change_rule(*self._rule(goal, subject, each.watch.rule.margin))
                self.watches[subject] = each.watch
                self._feeders[goal].know(
                    Scope(model, subject.segment, subject.value), subject.class_
                )
            else:
                self._unnamed.append(each)
        if model in context.config.named:
            for goal in settings.objectives:
                if not goal.segment and (goal.class_ or not goal.by_class):
                    self._watch(goal, Scope(model), settings.listed(goal.class_ or "") or "")
        self._note_size()

    def add(self, addition: Addition, now: int) -> None:
        if addition.amounts:
            for feeder in self._feeders.values():
                feeder.feed(addition.amounts)
        for watch in self.watches.values():
            watch.merge()
        self._note_size()

    def tidy(self, now: int) -> None:
        self._unnamed = [w for w in self._unnamed if w.objective in self._context.plan.gathered]
        if not (self.watches and self._context.forgets):
            return
        join, ripe, settling = self._settings.join, self._ripe_until(now), self._settles_after()
        may_withhold = Sampling.WITHHELD & self._context.config.any_sampling
        backdates = join and (
            join.time == "prediction" or join.sampled or may_withhold or ripe < now
        )
        late = join.horizon if join and backdates else 0
        for subject, watch in self.watches.items():
            delay = settling if self._rests_on_defaults(subject) else 0
            watch.dates(watch.state((ripe - delay) // watch.rule.step_length))
            sparing = bool(subject.segment) and self._context.is_short_of_memory()
            watch.trim(late // watch.rule.step_length + 1, sparing)

    def drop(self, scopes: Set[Scope]) -> None:
        """They must not be fed again."""
        kept = {
            s: w
            for s, w in self.watches.items()
            if Scope(s.model, s.segment, s.value) not in scopes
        }
        self.watches = kept
        self._found = {key: watch for key, watch in self._found.items() if key[1] not in scopes}
        self._note_size()

    def segments_size(self) -> int:
        return sum(watch.size for subject, watch in self.watches.items() if subject.segment)

    def size(self) -> int:
        return sum(w.size for w in (*self.watches.values(), *(u.watch for u in self._unnamed)))

    def stored(self) -> list[StoredWatch]:
        goals = ((goal_of(self._settings, subject), subject) for subject in self.watches)
        named = [
            StoredWatch(s, objective_name(g), self.watches[s].copy(), self.reset)
            for g, s in goals
            if g
        ]
        return named + self._unnamed

    def view(self, now: int) -> list[Verdict]:
        if not self.watches:
            return []
        verdicts, ripe, settling = [], self._ripe_until(now), self._settles_after()
        for subject, watch in sorted(self.watches.items()):
            if (margin := self._context.margin) is not None and margin != watch.rule.margin:
                watch.change_rule(replace(watch.rule, margin=margin), watch.weighing)
            rule, length = watch.rule, watch.rule.step_length
            delay = settling if self._rests_on_defaults(subject) else 0
            state = watch.state(step := (ripe - delay) // length)
            since = state.breached_at and state.breached_at * rule.step_length
            enough = rule.has_enough(state, step)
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
            target, evidence = rule.target(state), max(state.evidence)
            verdicts.append(Verdict(subject, target, since, evidence, enough, breaches))
        return verdicts

    def breaches(self, now: int) -> list[Breach]:
        return [breach for verdict in self.view(now) for breach in verdict.breaches]

    def _rests_on_defaults(self, subject: Subject) -> bool:
        return rests_on_defaults(self._settings, subject.metric, subject.class_)

    def _watch(self, goal: Objective, scope: Scope, class_: str) -> Watch | None:
        """None if another objective is the one about this subject."""
        if (goal, scope, class_) not in self._found:
            subject = Subject(self._model, goal.metric, class_, goal.kind, *scope[1:])
            watch = None
            if goal_of(self._settings, subject) is goal:
                new = Watch(*self._rule(goal, subject, self._context.margin or 0))
                watch = self.watches.setdefault(subject, new)
                self._feeders[goal].know(scope, class_)
            self._found[goal, scope, class_] = watch
        return self._found[goal, scope, class_]

    def _rule(self, goal: Objective, subject: Subject, margin: float) -> tuple[Rule, Weighing]:
        rule = Rule(goal.at_least, goal.max_drop, goal.step, margin)
        return rule, Weighing(goal.metric, subject.class_)

    def _note_size(self) -> None:
        if self.watches or self._model in self._context.watched:
            self._context.watched[self._model] = len(self.watches)
