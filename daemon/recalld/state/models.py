"""The states of all models. They follow the journal many deltas at a time, which is far cheaper."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from recalld.analysis.objectives.cusum import margin_for
from recalld.analysis.objectives.feeding import sums_of
from recalld.arrays import group_numbers, portions, runs
from recalld.config.values import in_words
from recalld.counts.block import Block, Use, stacked
from recalld.counts.context import Context
from recalld.counts.delta import PAIRED, Delta
from recalld.counts.keys import SCORE_FAMILIES, Family
from recalld.counts.last_pairs import by_model
from recalld.logs import log
from recalld.names import show
from recalld.state.model import ModelState, Moment, News
from recalld.state.store.codec import StoredModel, unpack

_ROWS_AT_ONCE = 600_000
_MODELS_AT_ONCE = 50

Load = Callable[[str], tuple[int, StoredModel]]
"""Gives a stored model, and the last delta that it holds. It may raise Outage."""


class Models:
    """Each model's ModelState, and the deltas that they have yet to follow.

    Any thread may `expect`. The rest is for one thread at a time, and may raise Outage.
    """

    def __init__(self, context: Context, load: Load, sequence: int) -> None:
        self.sequence = sequence
        """The last delta that has been taken from the queue."""
        self.held: dict[str, ModelState] = {}
        self.stored_only: dict[str, int] = {}
        """Those that are not in memory, with the time of their newest count."""
        self.queue: deque[tuple[int, Delta]] = deque()
        self._context = context
        self._load = load
        self._steps: deque[tuple[Block, dict[str, News]]] = deque()
        self._retired: set[str] = set()

    def expect(self, sequence: int, delta: Delta) -> None:
        """Queues the part of a delta that the models' states need."""
        counts = delta.counts.having(Use.NEW)
        counts = counts.where(counts.by_measure(lambda each: each.family not in SCORE_FAMILIES))
        newest = delta.newest.items() if self._context.plan.has_joins else ()
        paired = {key: time for key, time in newest if key[1] == PAIRED}
        kept = replace(delta, counts=counts, newest=paired, ledger={}, notes=[], samplers={})
        self.queue.append((sequence, kept))

    def catch_up(self, up_to: int) -> None:
        while self.step(up_to):
            pass

    def step(self, up_to: int) -> bool:
        """A few milliseconds of catching up with this delta. False if there was nothing to do."""
        if self._steps:
            self._add(*self._steps.popleft())
            return True
        due = list(takewhile(lambda each: each[0] <= up_to, self.queue.copy()))
        if not due:
            return False
        some = next(portions(due, lambda each: _work_of(each[1].counts), _ROWS_AT_ONCE))
        # What is counted after a model was forgotten or replaced must not be added before that.
        some = [
            some[0],
            *takewhile(lambda each: not (each[1].forgotten or each[1].replaced), some[1:]),
        ]
        self._begin(some)
        return True

    def hold(self, name: str, sequence: int, stored: StoredModel) -> None:
        self.held[name] = ModelState(name, self._context, stored, sequence)
        self.stored_only.pop(name, None)

    def get(self, name: str) -> ModelState:
        if name not in self.held:
            self.hold(name, *(self._load(name) if name in self.stored_only else (0, StoredModel())))
        (model := self.held[name]).follow_config()
        return model

    def live(self, at: Moment) -> dict[str, bool]:
        """Each model that is not retired, and whether it has had an event.

        An idle model stays while it has an open breach, or is the baseline of one that stays.
        """
        config = self._context.config
        heard = self._heard(at)
        live = dict.fromkeys(config.named, False) | dict.fromkeys(heard, True)
        if not config.retire_after:
            return live
        idle = {
            name
            for name in sorted(heard)
            if heard[name] < at.now - config.retire_after and not self._is_breached(name, at)
        }
        while needed := idle & {config.baseline_of(n) for n in heard if n not in idle}:
            idle -= needed
        return {name: had for name, had in live.items() if name not in idle}

    def retire(self, at: Moment, quietly: bool = False) -> tuple[dict[str, bool], set[str]]:
        """Returns `live`, and those that are newly retired. They leave once the store has them."""
        live = self.live(at)
        heard = self._heard(at)
        retired = heard.keys() - live.keys()
        new = retired - self._retired
        self._retired = retired
        for name in () if quietly else sorted(new):
            idle_for = in_words(at.now - heard[name])
            log.info("The model %s is retired: it has been idle for %s.", show(name), idle_for)
        for name in retired & self.held.keys():
            model = self.held[name]
            # Its examples and features have yet to expire, in the store too.
            is_personal = model.examples.kept or len(model.sample.rows)
            if model.changed <= at.snapshot.shards.sequence and not is_personal:
                self.stored_only[name] = self.held.pop(name).newest
        return live, new

    def set_margins(self, live: Sequence[str]) -> None:
        """Shares each team's budget of false pages among the series that it watches."""
        context = self._context
        series = Counter[str]()
        for name in live:
            series[context.config.teams.of(name)] += self.get(name).objectives.watched
        budget = context.config.false_pages
        if budget and "false_pages" in context.config.model_fields_set:  # else it is each team's
            budget /= max(1, context.config.teams.count, len(+series))
        context.margins = {team: margin_for(n, budget) for team, n in series.items()}

    def _heard(self, at: Moment) -> dict[str, int]:
        """The time of each model's latest event."""
        heard = self.stored_only | {name: m.newest for name, m in self.held.items() if m.newest}
        for (model, _), time in at.snapshot.newest.items():
            if model and time >= heard.get(model, 0):
                heard[model] = time
        return heard

    def _is_breached(self, name: str, at: Moment) -> bool:
        if name not in self.held or not self._context.settings(name).objectives:
            return False
        return any(breach.end is None for breach in self.get(name).breaches(at))

    def _begin(self, deltas: list[tuple[int, Delta]]) -> None:
        """Take these from the queue, and part them by model. If it raises, they stay there."""
        first, last = deltas[0], deltas[-1]
        for name in first[1].forgotten:
            self.stored_only.pop(name, None)
            if name in self.held and self.held[name].stored_up_to < first[0]:
                del self.held[name]
        for name, body in first[1].replaced.items():
            if name not in self.held or self.held[name].stored_up_to < first[0]:
                self.hold(name, first[0], unpack(body, StoredModel))
            self.held[name].changed = first[0]
        if self.stored_only:
            for _, delta in deltas:
                for name in self.stored_only.keys() & _names_in(delta):
                    self.get(name)
        news = defaultdict[str, News](News)
        blocks = []
        ahead = {
            name: m.stored_up_to for name, m in self.held.items() if m.stored_up_to >= first[0]
        }
        for sequence, delta in deltas:
            if ahead:
                for name in ahead.keys() & _names_in(delta):
                    self.held[name].changed = last[0]
                delta = delta.of_models(lambda name, its=sequence: ahead.get(name, 0) < its)  # type: ignore[misc]
            blocks.append(delta.counts)
            for name, tail in by_model(delta.tail) if delta.tail else ():
                news[name].tails.append(tail)
            for name, rows in by_model(delta.sample) if delta.sample else ():
                news[name].sample.append(rows)
                news[name].words |= delta.words.get(name, {})
            for example in delta.examples:
                news[example.names.model].examples.append(example)
            for (name, _), time in delta.newest.items():
                news[name].paired = max(time, news[name].paired)
        block = stacked(blocks).by_model()
        for names in portions(sorted({*block.models, *news}), lambda name: 1, _MODELS_AT_ONCE):
            own = {name: news[name] for name in names}
            self._steps.append((block.between(names[0], names[-1]), own))
        for _ in deltas:
            self.queue.popleft()
        self.sequence = last[0]

    def _add(self, block: Block, news: dict[str, News]) -> None:
        models = {name: self.get(name) for name in news}
        whole = stacked([block.spread(of_segments=False)])
        segments = stacked([block.spread(of_segments=True)])
        _note_measures(whole, news)
        _note_values(segments, news)
        fed = (
            whole.of_models(lambda name: models[name].objectives.is_fed(of_segments=False)),
            segments.of_models(lambda name: models[name].objectives.is_fed(of_segments=True)),
        )
        for sums in sums_of(stacked(fed), self._context.plan.step):
            news[sums.scope.model].sums.append(sums)
        for name, model in models.items():
            model.add(news[name])
            model.changed = self.sequence


def _work_of(block: Block) -> int:
    """What a block costs to follow, in rows. Objectives make an object for each step of time."""
    return len(block) + 20 * len(block.stamps.time)


def _names_in(delta: Delta) -> set[str]:
    names = {*delta.counts.models, *(each.names.model for each in delta.examples)}
    held = filter(None, (delta.tail, delta.sample))
    return names.union(each.model for events in held for each in events.combinations)


def _note_measures(whole: Block, news: dict[str, News]) -> None:
    """Gives each model's news its measures, and the time of its newest count."""
    if not len(whole):
        return
    newest = np.zeros(len(whole.models), np.int64)
    np.maximum.at(newest, whole.model, whole.time)
    for name, time in zip(whole.models, newest.tolist(), strict=True):
        news[name].newest = time
    once = whole.take(group_numbers([whole.model, whole.measure])[1])
    for model, measure in zip(once.model.tolist(), once.measure.tolist(), strict=True):
        news[whole.models[model]].measures.append(whole.measures[measure])


def _note_values(segments: Block, news: dict[str, News]) -> None:
    """Gives each model's news the time of the latest event of each segment value.

    A pair that is dated by its prediction is heard of when its answer comes.
    """
    if not len(segments):
        return
    paired = np.array([news[name].paired for name in segments.models])[segments.model]
    time = np.maximum(segments.time, paired * (segments.families() < Family.PREDICTED))
    place, one = group_numbers([segments.model, segments.value])
    latest = np.zeros(len(one), np.int64)
    np.maximum.at(latest, place, time)
    times, time = np.unique(latest, return_inverse=True)
    listed = times.tolist()  # so that the values share their numbers, as they do their names
    for model, own in runs(segments.model[one].astype(np.int64)):
        values = map(segments.values.__getitem__, segments.value[one[own]].tolist())
        latest_of = map(listed.__getitem__, time[own].tolist())
        news[segments.models[model]].heard = dict(zip(values, latest_of, strict=True))
