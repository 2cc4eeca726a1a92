"""Feeds each objective its counts, and gives the verdicts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recalld.config.model import Model, Objective
from recalld.config.settings import Config
from recalld.counting import keys
from recalld.counting.keys import Key
from recalld.counting.tally import Counts
from recalld.objectives.cusum import LIMIT, Rule
from recalld.objectives.watch import Watch


class Subject(NamedTuple):
    """What a watch is about. `class_` is empty for accuracy; `segment` for the whole model."""

    model: str
    metric: str
    class_: str
    kind: str
    segment: str = ""
    value: str = ""


class Verdict(NamedTuple):
    subject: Subject
    target: float | None
    breached_since: int | None
    evidence: float
    """As a share of what a breach takes."""
    enough_data: bool


class Breach(NamedTuple):
    subject: Subject
    start: int
    end: int | None


class Objectives:
    def __init__(self, config: Config, stored: dict[Subject, Watch]) -> None:
        self._config = config
        self._feeds: dict[Key, list[tuple[Watch, bool]]] = {}
        self.watches: dict[Subject, Watch] = {}
        for subject, watch in stored.items():
            if goal := self._goal(subject):
                rule = _rule(goal, config.model(subject.model), subject.class_)
                if rule.step_length == watch.rule.step_length:
                    watch.change_rule(rule)
                    self.watches[subject] = watch
        for model in config.models:
            self._feeds_of((model, "", "", keys.CELL, "", ""))
        self._any = any(model.objectives for model in config.every_model)

    def add(self, counts: Counts) -> None:
        if not self._any:
            return
        feeds = list(map(self._feeds_of, counts.keys))
        rows = np.flatnonzero(np.array(list(map(bool, feeds)))[counts.key])
        columns = (c[rows].tolist() for c in (counts.key, counts.offset, counts.time, counts.value))
        for key, offset, time, value in zip(*columns, strict=True):
            weight = value if offset in (keys.PLAIN_PAIRS, keys.WEIGHT) else 0
            squares = value if offset in (keys.PLAIN_PAIRS, keys.SQUARES) else 0
            for watch, hit in feeds[key]:
                sums = watch.fresh.setdefault(time // watch.rule.step_length, [0, 0, 0])
                sums[0] += weight * hit
                sums[1] += weight
                sums[2] += squares

    def verdicts(self, now: int) -> list[Verdict]:
        verdicts = []
        for subject, watch in sorted(self.watches.items()):
            rule, step = watch.rule, self._step(subject, now)
            state = watch.state(step)
            since = state.breached_at and state.breached_at * rule.step_length
            enough = rule.has_enough(state, step)
            verdict = Verdict(subject, rule.target(state), since, state.evidence / LIMIT, enough)
            verdicts.append(verdict)
        return verdicts

    def breaches(self, now: int) -> list[Breach]:
        found = []
        for subject, watch in self.watches.items():
            step = self._step(subject, now)
            delay = now // watch.rule.step_length - step
            times = [(turn + delay) * watch.rule.step_length for turn in watch.turns(step)]
            ends = [*times[1::2], None]
            found += [Breach(subject, *span) for span in zip(times[::2], ends, strict=False)]
        return sorted(found, key=lambda breach: (breach.start, breach.subject))

    def trim(self, now: int) -> None:
        for subject, watch in self.watches.items():
            join = self._config.model(subject.model).join
            late = join.horizon if join and join.time == "prediction" else 0
            watch.state(self._step(subject, now))
            watch.trim(late // watch.rule.step_length + 1)

    def _step(self, subject: Subject, now: int) -> int:
        """The first step that is not ready to be judged."""
        settings = self._config.model(subject.model)
        delay = _one_sided_for(settings, subject.metric, subject.class_, "prediction")
        return (now - delay) // self.watches[subject].rule.step_length

    def _feeds_of(self, key: Key) -> list[tuple[Watch, bool]]:
        """The watches for which this key's pairs are trials, and whether they are hits."""
        if key not in self._feeds:
            self._feeds[key] = list(self._find_feeds(key)) if key[3] in keys.COUNTS else []
        return self._feeds[key]

    def _find_feeds(self, key: Key) -> Iterator[tuple[Watch, bool]]:
        model, segment, value, family, answer, prediction = key
        settings = self._config.model(model)
        hit = answer == keys.YES if family == keys.MATCH else answer == prediction
        for goal in settings.objectives:
            if (goal.segment or "") != segment or goal.value not in (None, value):
                continue
            if goal.metric == "accuracy":
                name, is_trial = "", family != keys.MEMBER
            else:
                own = answer if goal.metric == "recall" else prediction
                own = "" if family == keys.MATCH else own
                name = settings.listed(goal.class_) or "" if goal.class_ else own
                is_trial = name == own
                if not name:
                    continue
            subject = Subject(model, goal.metric, name, goal.kind, segment, value)
            if self._goal(subject) is goal:
                # Made even with no trial yet, so that too little data can be reported.
                if subject not in self.watches:
                    self.watches[subject] = Watch(_rule(goal, settings, name))
                if is_trial:
                    yield self.watches[subject], hit

    def _goal(self, subject: Subject) -> Objective | None:
        """The objective about a subject. One that names its class or value comes first."""
        settings = self._config.model(subject.model)
        fitting = [
            goal
            for goal in settings.objectives
            if (goal.metric, goal.kind) == (subject.metric, subject.kind)
            and (goal.segment or "") == subject.segment
            and goal.value in (None, subject.value)
            and (goal.class_ is None or settings.listed(goal.class_) == subject.class_)
        ]
        return min(fitting, key=lambda g: (g.class_ is None, g.value is None), default=None)


def _rule(goal: Objective, settings: Model, name: str) -> Rule:
    blind = _one_sided_for(settings, goal.metric, name, "answer")
    return Rule(goal.at_least, goal.max_drop, goal.step, -(-blind // goal.step))


def _one_sided_for(settings: Model, metric: str, name: str, time: str) -> int:
    """How long a ratio lacks the default answers that it depends on, under this `join.time`."""
    join, default = settings.join, settings.default_answer
    needs_defaults = default is not None and (metric != "recall" or name == default)
    return join.horizon if join and join.time == time and needs_defaults else 0
