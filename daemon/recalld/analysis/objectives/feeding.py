"""Gives each detector its rows from a model's sums."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from recalld.analysis.objectives.detector import Detector, NewRows, added_up
from recalld.analysis.objectives.trials import Trial, trials_of
from recalld.analysis.objectives.weighing import RowKey
from recalld.arrays import Floats, Ints, group_numbers, runs, summed
from recalld.config.model import Objective, Sampling
from recalld.counts.block import Block, Stamps, stacked
from recalld.counts.context import Context
from recalld.counts.keys import Family, Measure, PairSum, PredictedSum, Scope
from recalld.counts.plan import objective_name
from recalld.ingest.event import Stratum


class Sums(NamedTuple):
    """The first four offsets of one measure, with a row for each step of time."""

    scope: Scope
    epoch: int
    measure: Measure
    times: Ints
    sums: Floats


def sums_of(block: Block, step: int) -> Iterator[Sums]:
    """What objectives are fed of a spread block."""
    family = block.families()
    width = len(PairSum)
    is_wanted = (family <= Family.PREDICTED) | (family == Family.DECISIONS)
    if not len(block := block.where(is_wanted & (block.offset < width))):
        return
    stamps = Stamps.of(block.stamps.time // step * step, 0, block.stamps.epoch)
    block = stacked([replace(block, stamps=stamps)])
    epoch = block.stamps.epoch[block.stamp]
    series, _ = group_numbers([block.model, block.value, epoch, block.measure])
    place, one = group_numbers([series, block.stamp])
    sums = summed(place * width + block.offset, block.amount, width * len(one)).reshape(-1, width)
    once = block.take(one)
    scopes, scope = once.scopes()
    times = once.time
    epoch = epoch[one]
    for _, rows in runs(series[one]):
        at = rows.start
        measure = once.measures[once.measure[at]]
        yield Sums(scopes[scope[at]], int(epoch[at]), measure, times[rows], sums[rows])


class _StepSums(NamedTuple):
    """Sums as one objective reads them."""

    measure: Measure
    steps: Ints
    sums: Floats
    is_scaled: bool

    def as_trials(self, trial: Trial) -> Floats:
        """The sums of its weights and of their squares, as those of hits or else of misses."""
        return self.sums @ _as_trials(trial.hit, trial.weight, trial.squares)

    @property
    def weighs_predictions(self) -> bool:
        """Whether it tells what a predicted class's pairs weigh."""
        is_missed = self.measure.family is Family.MEMBER and not self.measure.prediction
        return not (self.measure.settled or is_missed)


@cache
def _as_trials(hit: bool, weight: int, squares: int) -> Floats:
    """By PairSum, what it adds to each of the four sums of Trials."""
    found = np.zeros((len(PairSum), 4))
    side = 0 if hit else 2
    found[[PairSum.PLAIN, PairSum.WEIGHT], side] = weight
    found[[PairSum.PLAIN, PairSum.SQUARES], side + 1] = squares
    return found


_AS_HIT = Trial("", True)
"""A row of rates has its weights where hits have theirs."""


class Feeder:
    """Feeds one objective of one model. `detector` finds that of a scope and class, if any."""

    def __init__(
        self,
        model: str,
        context: Context,
        goal: Objective,
        detector: Callable[[Objective, Scope, str], Detector | None],
    ) -> None:
        self._model = model
        self._context = context
        self._goal = goal
        self._detector = detector
        self._settings = context.settings(model)
        self._named_anywhere = context.config.any_sampling
        self._named = self._settings.class_named(goal.class_) if goal.class_ else None
        self._classes: defaultdict[Scope, set[str]] = defaultdict(set)
        self._read: dict[Measure, tuple[Measure, bool]] = {}

    @property
    def is_of_segments(self) -> bool:
        return bool(self._goal.segment)

    def know(self, scope: Scope, class_: str) -> None:
        self._classes[scope].add(class_)

    def feed(self, sums: Sequence[Sums]) -> None:
        since = self._context.first_epoch(self._model, objective_name(self._goal))
        if since is None:  # these sums are from before the config named it
            return
        for scope, series in self._by_scope(sums, since).items():
            by_class = defaultdict[str, list[NewRows]](list)
            for class_, rows in self._rows(scope, series):
                by_class[class_].append(rows)
            for class_, parts in by_class.items():
                if detector := self._detector(self._goal, scope, class_):
                    detector.add(parts)

    def _by_scope(self, given: Sequence[Sums], since: int) -> dict[Scope, list[_StepSums]]:
        goal = self._goal
        found = defaultdict(list)
        segment = goal.segment or ""
        of_decisions = goal.metric == "coverage"
        for scope, epoch, measure, times, sums in given:
            is_its_own = scope.segment == segment and goal.value in (None, scope.value)
            is_its_kind = (measure.family is Family.DECISIONS) == of_decisions
            if is_its_own and is_its_kind and epoch >= since:
                spelt, is_scaled = self._read.get(measure) or self._first_read(measure)
                found[scope].append(_StepSums(spelt, times // goal.step, sums, is_scaled))
        return found

    def _first_read(self, measure: Measure) -> tuple[Measure, bool]:
        answer, prediction = map(self._settings.respelt, (measure.answer, measure.prediction))
        spelt = measure._replace(answer=answer, prediction=prediction)
        return self._read.setdefault(measure, (spelt, self._is_scaled(measure.stratum)))

    def _is_scaled(self, stratum: Stratum) -> bool:
        if stratum.by_picks:
            return False  # its pairs carry their weights
        if not stratum.sampling:
            return self._context.config.scales_unstated(self._model)
        return stratum.scaled or self._settings.sampled

    def _rows(self, scope: Scope, series: list[_StepSums]) -> Iterator[tuple[str, NewRows]]:
        """One scope's new rows, each with the class of the detector that takes it."""
        if self._goal.metric == "coverage":
            for each in series:
                trials = each.as_trials(Trial("", each.measure.exact))
                yield "", NewRows(RowKey(), each.steps, trials)
            return
        if self._named or not self._goal.by_class:
            # Made even with no trial yet, so that too little data can be reported.
            self._detector(self._goal, scope, self._named or "")
        for each in series:
            if each.measure.family is not Family.PREDICTED:
                yield from self._pairs(scope, each)
        has_weights = Sampling.WEIGHTED & self._named_anywhere or any(
            each.measure.stratum.by_picks for each in series
        )
        rates = defaultdict[RowKey, list[NewRows]](list)
        weights = list[_StepSums]()
        for each in (each for each in series if each.weighs_predictions):
            if each.is_scaled:
                rows = self._rates(each)
                rates[rows.key].append(rows)
            elif has_weights and each.measure.family is not Family.PREDICTED:
                weights.append(each)
        for rows in map(_added_up, rates.values()):
            yield from ((class_, rows) for class_ in self._classes[scope])
        if weights:
            yield from self._weights(scope, weights)

    def _pairs(self, scope: Scope, series: _StepSums) -> Iterator[tuple[str, NewRows]]:
        goal = self._goal
        measure = series.measure
        key = RowKey()
        if series.is_scaled:
            key = RowKey(prediction=measure.prediction, stratum=measure.stratum)
        for trial in self._trials(measure):
            class_ = trial.class_ if goal.by_class else ""
            is_watched = self._named in (None, class_) and self._detector(goal, scope, class_)
            rests_on_defaults = self._settings.rests_on_defaults(goal.metric, class_)
            if is_watched and measure.settled == rests_on_defaults:
                own = key if goal.by_class else key._replace(class_=trial.class_)
                yield class_, NewRows(own, series.steps, series.as_trials(trial))

    def _trials(self, measure: Measure) -> Iterator[Trial]:
        if self._goal.metric != "accuracy":
            if measure.family is not Family.MATCH:
                yield from trials_of(self._goal.metric, measure.answer, measure.prediction)
        elif measure.family is not Family.MEMBER:
            is_right = measure.family is Family.CELL and measure.answer == measure.prediction
            yield Trial("", measure.exact or is_right)

    def _rates(self, series: _StepSums) -> NewRows:
        """The pairs' weights and squares; the predictions; and those that can stand for them."""
        measure = series.measure
        sums = series.sums.T
        sampled = self._settings.sampled or Sampling.SAMPLED & measure.stratum.sampling
        if measure.family is Family.PREDICTED:
            rates = np.zeros_like(series.sums)
            rates[:, 2] = sums[PredictedSum.ALL]
            rates[:, 3] = 0 if sampled else sums[PredictedSum.ALL] - sums[PredictedSum.WITHHELD]
        else:
            rates = series.as_trials(_AS_HIT)
            rates[:, 3] = sums[PairSum.PLAIN] + sums[PairSum.WEIGHTED] if sampled else 0
        return NewRows(RowKey("", measure.prediction, True, measure.stratum), series.steps, rates)

    def _weights(self, scope: Scope, series: list[_StepSums]) -> Iterator[tuple[str, NewRows]]:
        """The weights are in the pairs, so all other predicted classes can share one row."""
        by_class = defaultdict[str, list[NewRows]](list)
        for each in series:
            rows = NewRows(RowKey(rates=True), each.steps, each.as_trials(_AS_HIT))
            by_class[each.measure.prediction].append(rows)
        of_all = _added_up([rows for own in by_class.values() for rows in own])
        for class_ in self._classes[scope]:
            yield class_, of_all
            if class_ and class_ in by_class:
                own = _added_up(by_class[class_])
                yield class_, own._replace(key=RowKey(prediction=class_, rates=True))
                yield class_, own._replace(sums=-own.sums)


def _added_up(parts: list[NewRows]) -> NewRows:
    """Rows with one key, by step. Every class's detector takes them, so they should be few."""
    steps = np.concatenate([each.steps for each in parts])
    return NewRows(parts[0].key, *added_up(steps, np.concatenate([each.sums for each in parts])))
