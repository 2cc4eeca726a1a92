"""Gives each detector its rows from a model's sums."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from recalld.analysis.objectives.cusum import RateKey
from recalld.analysis.objectives.detector import Detector
from recalld.analysis.objectives.subjects import Trial, trials_of
from recalld.analysis.objectives.weighing import RowKey
from recalld.config.model import Objective, Sampling
from recalld.counts.context import Context
from recalld.counts.keys import Family, MadeSum, Measure, PairSum, Scope
from recalld.counts.plan import objective_name
from recalld.ingest.event import Stratum

Rates = dict[tuple[int, RateKey], list[float]]
"""By step and stratum: the four sums of a row of rates."""


class Sums(NamedTuple):
    """The first four offsets of one measure, in one step of time."""

    scope: Scope
    time: int
    epoch: int
    measure: Measure
    sums: list[float]


class _Row(NamedTuple):
    step: int
    measure: Measure
    sums: list[float]
    is_scaled: bool


class _Target(NamedTuple):
    """Where the pairs of one measure go."""

    detector: Detector
    key: RowKey
    trial: Trial


class Feeder:
    """Feeds one objective of one model. `detector` finds that of a scope and class, if any."""

    def __init__(
        self,
        model: str,
        context: Context,
        goal: Objective,
        detector: Callable[[Objective, Scope, str], Detector | None],
    ) -> None:
        self._model, self._context, self._goal, self._detector = model, context, goal, detector
        self._settings = context.settings(model)
        self._named_anywhere = context.config.any_sampling
        self._named = self._settings.class_named(goal.class_) if goal.class_ else None
        self._classes: defaultdict[Scope, set[str]] = defaultdict(set)
        self._read: dict[Measure, tuple[Measure, bool]] = {}
        self._targets: dict[tuple[Scope, Measure], list[_Target]] = {}

    @property
    def is_of_segments(self) -> bool:
        return bool(self._goal.segment)

    def know(self, scope: Scope, class_: str) -> None:
        self._classes[scope].add(class_)

    def feed(self, sums: Sequence[Sums]) -> None:
        born = self._context.born(self._model, objective_name(self._goal))
        if born is None:  # these sums are from before the config named it
            return
        for scope, rows in self._rows(sums, born).items():
            if self._goal.metric == "coverage":
                self._feed_decisions(scope, rows)
                continue
            if self._named or not self._goal.by_class:
                # Made even with no trial yet, so that too little data can be reported.
                self._detector(self._goal, scope, self._named or "")
            for row in rows:
                if row.measure.family is not Family.MADE:
                    self._feed_pairs(scope, row)
            scaled = [each for each in rows if each.is_scaled]
            self._feed_rates(scope, self._rates(scaled))
            by_picks = any(each.measure.stratum.by_picks for each in rows)
            if by_picks or Sampling.WEIGHTED & self._named_anywhere:
                rest = [each for each in rows if not each.is_scaled]
                self._feed_weights(scope, rest)

    def _is_scaled(self, stratum: Stratum) -> bool:
        if stratum.by_picks:
            return False  # its pairs carry their weights
        old_half = not stratum.sampling and Sampling.WITHHELD & self._named_anywhere
        return stratum.scaled or self._settings.sampled or bool(old_half)

    def _rows(self, given: Sequence[Sums], born: int) -> dict[Scope, list[_Row]]:
        goal, rows = self._goal, defaultdict(list)
        segment, of_decisions = goal.segment or "", goal.metric == "coverage"
        for scope, time, epoch, measure, sums in given:
            is_its_own = scope.segment == segment and goal.value in (None, scope.value)
            if (
                is_its_own
                and epoch >= born
                and (measure.family is Family.DECISIONS) == of_decisions
            ):
                spelt, is_scaled = self._read.get(measure) or self._first_read(measure)
                rows[scope].append(_Row(time // goal.step, spelt, sums, is_scaled))
        return rows

    def _first_read(self, measure: Measure) -> tuple[Measure, bool]:
        answer, prediction = map(self._settings.respelt, (measure.answer, measure.prediction))
        spelt = measure._replace(answer=answer, prediction=prediction)
        return self._read.setdefault(measure, (spelt, self._is_scaled(measure.stratum)))

    def _trials(self, measure: Measure) -> Iterator[Trial]:
        if self._goal.metric != "accuracy":
            if measure.family is not Family.MATCH:
                yield from trials_of(self._goal.metric, measure.answer, measure.prediction)
        elif measure.family is not Family.MEMBER:
            yield Trial(
                "",
                measure.exact
                or (measure.family is Family.CELL and measure.answer == measure.prediction),
            )

    def _feed_decisions(self, scope: Scope, rows: list[_Row]) -> None:
        if detector := self._detector(self._goal, scope, ""):
            for step, measure, sums, _ in rows:
                own = _weights(sums)
                detector.add(step, RowKey(), (*own, 0, 0) if measure.exact else (0, 0, *own))

    def _feed_pairs(self, scope: Scope, row: _Row) -> None:
        if (targets := self._targets.get((scope, row.measure))) is None:
            targets = self._targets[scope, row.measure] = list(self._targets_of(scope, row))
        for detector, key, trial in targets:
            weight, squares = _weights(row.sums)
            sums = weight * trial.weight, squares * trial.squares
            detector.add(row.step, key, (*sums, 0, 0) if trial.hit else (0, 0, *sums))

    def _targets_of(self, scope: Scope, row: _Row) -> Iterator[_Target]:
        goal, measure, key = self._goal, row.measure, RowKey()
        if row.is_scaled:
            key = RowKey(prediction=measure.prediction, stratum=measure.stratum)
        for trial in self._trials(measure):
            class_ = trial.class_ if goal.by_class else ""
            detector = self._named in (None, class_) and self._detector(goal, scope, class_)
            rests_on_defaults = self._settings.rests_on_defaults(goal.metric, class_)
            if detector and measure.settled == rests_on_defaults:
                own = key if goal.by_class else key._replace(class_=trial.class_)
                yield _Target(detector, own, trial)

    def _rates(self, rows: list[_Row]) -> Rates:
        rates: Rates = defaultdict(lambda: [0, 0, 0, 0])
        for step, measure, sums, _ in _of_predictions(rows):
            row = rates[step, (measure.prediction, measure.stratum)]
            sampled = self._settings.sampled or Sampling.SAMPLED & measure.stratum.sampling
            if measure.family is Family.MADE:
                row[2] += sums[MadeSum.ALL]
                row[3] += 0 if sampled else sums[MadeSum.ALL] - sums[MadeSum.WITHHELD]
            else:
                weight, squares = _weights(sums)
                row[0], row[1] = row[0] + weight, row[1] + squares
                row[3] += sums[PairSum.PLAIN] + sums[PairSum.WEIGHTED] if sampled else 0
        return rates

    def _feed_rates(self, scope: Scope, rates: Rates) -> None:
        for _, detector in self._detectors(scope):
            for (step, (prediction, stratum)), row in rates.items():
                detector.add(step, RowKey("", prediction, True, stratum), row)

    def _feed_weights(self, scope: Scope, rows: list[_Row]) -> None:
        """The weights are in the pairs, so all other predicted classes can share one row."""
        rest = defaultdict[int, list[float]](lambda: [0, 0, 0, 0])
        by_class = defaultdict[tuple[int, str], list[float]](lambda: [0, 0, 0, 0])
        for step, measure, sums, _ in _of_predictions(rows):
            if measure.family is not Family.MADE:
                weight, squares = _weights(sums)
                for row in (rest[step], by_class[step, measure.prediction]):
                    row[0], row[1] = row[0] + weight, row[1] + squares
        for class_, detector in self._detectors(scope):
            for step, row in rest.items():
                if class_ and (own := by_class.get((step, class_))) is not None:
                    detector.add(step, RowKey(prediction=class_, rates=True), own)
                    row = [a - b for a, b in zip(row, own, strict=True)]
                detector.add(step, RowKey(rates=True), row)

    def _detectors(self, scope: Scope) -> Iterator[tuple[str, Detector]]:
        for class_ in self._classes[scope]:
            detector = self._detector(self._goal, scope, class_)
            assert detector
            yield class_, detector


def _of_predictions(rows: list[_Row]) -> Iterator[_Row]:
    """Those that tell what a predicted class's pairs weigh."""
    for each in rows:
        measure = each.measure
        if not (measure.settled or (measure.family is Family.MEMBER and not measure.prediction)):
            yield each


def _weights(sums: list[float]) -> tuple[float, float]:
    plain = sums[PairSum.PLAIN]
    return plain + sums[PairSum.WEIGHT], plain + sums[PairSum.SQUARES]
