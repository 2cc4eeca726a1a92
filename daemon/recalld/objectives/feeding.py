"""Gives each watch its rows from a model's amounts."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from recalld.arrays import distinct, summed
from recalld.config.model import Objective, Sampling
from recalld.counting.keys import Family, MadeSum, PairSum, Part, Scope
from recalld.counting.kind import Amounts, Context
from recalld.counting.plan import objective_name
from recalld.events.event import Stratum
from recalld.objectives.cusum import RateKey
from recalld.objectives.subjects import Trial, trials_of
from recalld.objectives.watch import Watch
from recalld.objectives.weighing import RowKey

Rates = dict[tuple[int, RateKey], list[float]]
"""By step and stratum: the four sums of a row of rates."""


class _Block(NamedTuple):
    step: int
    part: Part
    sums: list[float]


class Feeder:
    """Feeds one objective of one model. `watch` finds the watch of a scope and class, if any."""

    def __init__(
        self,
        model: str,
        context: Context,
        goal: Objective,
        watch: Callable[[Objective, Scope, str], Watch | None],
    ) -> None:
        self._model, self._context, self._goal, self._watch = model, context, goal, watch
        self._settings = context.settings(model)
        self._named_anywhere = context.config.any_sampling
        self._named = self._settings.class_named(goal.class_) if goal.class_ else None
        self._classes: defaultdict[Scope, set[str]] = defaultdict(set)

    def know(self, scope: Scope, class_: str) -> None:
        self._classes[scope].add(class_)

    def feed(self, amounts: Amounts) -> None:
        born = self._context.born(self._model, objective_name(self._goal))
        if born is None:  # these amounts are from before the config named it
            return
        for scope, blocks in self._blocks(amounts, born).items():
            if self._goal.metric == "coverage":
                self._feed_decisions(scope, blocks)
                continue
            if self._named or not self._goal.by_class:
                # Made even with no trial yet, so that too little data can be reported.
                self._watch(self._goal, scope, self._named or "")
            for block in blocks:
                if block.part.family is not Family.MADE:
                    self._feed_pairs(scope, block)
            scaled = [each for each in blocks if self._is_scaled(each.part.stratum)]
            self._feed_rates(scope, self._rates(scaled))
            by_picks = any(each.part.stratum.by_picks for each in blocks)
            if by_picks or Sampling.WEIGHTED & self._named_anywhere:
                rest = [each for each in blocks if not self._is_scaled(each.part.stratum)]
                self._feed_weights(scope, rest)

    def _is_scaled(self, stratum: Stratum) -> bool:
        if stratum.by_picks:
            return False  # its pairs carry their weights
        old_half = not stratum.sampling and Sampling.WITHHELD & self._named_anywhere
        return stratum.scaled or self._settings.sampled or bool(old_half)

    def _blocks(self, amounts: Amounts, born: int) -> dict[Scope, list[_Block]]:
        goal, parts = self._goal, self._context.parts
        wanted = [
            s.segment == (goal.segment or "") and goal.value in (None, s.value)
            for s in amounts.scopes
        ]
        family = parts.columns().family[amounts.part]
        rows = np.flatnonzero(
            np.array(wanted)[amounts.scope]
            & (family == Family.DECISIONS if goal.metric == "coverage" else family <= Family.MADE)
            & (amounts.epoch >= born)
            & (amounts.offset < len(PairSum))
        )
        steps, step = distinct(amounts.time[rows] // goal.step)
        numbers, part = distinct(amounts.part[rows])
        found, block = distinct((amounts.scope[rows] * len(steps) + step) * len(numbers) + part)
        sums = summed(block * 4 + amounts.offset[rows], amounts.value[rows], 4 * len(found))
        rest, part = np.divmod(found, len(numbers) or 1)
        scope, step = np.divmod(rest, len(steps) or 1)
        spelt = [self._respelt(parts.listed[number]) for number in numbers.tolist()]
        blocks = defaultdict(list)
        columns = (column.tolist() for column in (scope, steps[step], part, sums.reshape(-1, 4)))
        for own, at, which, held in zip(*columns, strict=True):
            blocks[amounts.scopes[own]].append(_Block(at, spelt[which], held))
        return blocks

    def _respelt(self, part: Part) -> Part:
        respelt = self._settings.respelt
        return part._replace(answer=respelt(part.answer), prediction=respelt(part.prediction))

    def _trials(self, part: Part) -> Iterator[Trial]:
        if self._goal.metric != "accuracy":
            if part.family is not Family.MATCH:
                yield from trials_of(self._goal.metric, part.answer, part.prediction)
        elif part.family is not Family.MEMBER:
            yield Trial(
                "", part.exact or (part.family is Family.CELL and part.answer == part.prediction)
            )

    def _feed_decisions(self, scope: Scope, blocks: list[_Block]) -> None:
        if watch := self._watch(self._goal, scope, ""):
            for step, part, sums in blocks:
                own = _weights(sums)
                watch.add(step, RowKey(), (*own, 0, 0) if part.exact else (0, 0, *own))

    def _feed_pairs(self, scope: Scope, block: _Block) -> None:
        goal, part, (weight, squares) = self._goal, block.part, _weights(block.sums)
        key = RowKey()
        if self._is_scaled(part.stratum):
            key = RowKey(prediction=part.prediction, stratum=part.stratum)
        for trial in self._trials(part):
            class_ = trial.class_ if goal.by_class else ""
            if self._named not in (None, class_) or not (watch := self._watch(goal, scope, class_)):
                continue
            if part.settled == self._settings.rests_on_defaults(goal.metric, class_):
                sums = weight * trial.weight, squares * trial.squares
                own = key if goal.by_class else key._replace(class_=trial.class_)
                watch.add(block.step, own, (*sums, 0, 0) if trial.hit else (0, 0, *sums))

    def _rates(self, blocks: list[_Block]) -> Rates:
        rates: Rates = defaultdict(lambda: [0, 0, 0, 0])
        for step, part, sums in _of_predictions(blocks):
            row = rates[step, (part.prediction, part.stratum)]
            sampled = self._settings.sampled or Sampling.SAMPLED & part.stratum.sampling
            if part.family is Family.MADE:
                row[2] += sums[MadeSum.ALL]
                row[3] += 0 if sampled else sums[MadeSum.ALL] - sums[MadeSum.WITHHELD]
            else:
                weight, squares = _weights(sums)
                row[0], row[1] = row[0] + weight, row[1] + squares
                row[3] += sums[PairSum.PLAIN] + sums[PairSum.WEIGHTED] if sampled else 0
        return rates

    def _feed_rates(self, scope: Scope, rates: Rates) -> None:
        for _, watch in self._watches(scope):
            for (step, (prediction, stratum)), row in rates.items():
                watch.add(step, RowKey("", prediction, True, stratum), row)

    def _feed_weights(self, scope: Scope, blocks: list[_Block]) -> None:
        """The weights are in the pairs, so all other predicted classes can share one row."""
        rest = defaultdict[int, list[float]](lambda: [0, 0, 0, 0])
        by_class = defaultdict[tuple[int, str], list[float]](lambda: [0, 0, 0, 0])
        for step, part, sums in _of_predictions(blocks):
            if part.family is not Family.MADE:
                weight, squares = _weights(sums)
                for row in (rest[step], by_class[step, part.prediction]):
                    row[0], row[1] = row[0] + weight, row[1] + squares
        for class_, watch in self._watches(scope):
            for step, row in rest.items():
                if class_ and (own := by_class.get((step, class_))) is not None:
                    watch.add(step, RowKey(prediction=class_, rates=True), own)
                    row = [a - b for a, b in zip(row, own, strict=True)]
                watch.add(step, RowKey(rates=True), row)

    def _watches(self, scope: Scope) -> Iterator[tuple[str, Watch]]:
        for class_ in self._classes[scope]:
            watch = self._watch(self._goal, scope, class_)
            assert watch
            yield class_, watch


def _of_predictions(blocks: list[_Block]) -> Iterator[_Block]:
    """Those that tell what a predicted class's pairs weigh."""
    for each in blocks:
        part = each.part
        if not (part.settled or (part.family is Family.MEMBER and not part.prediction)):
            yield each


def _weights(sums: list[float]) -> tuple[float, float]:
    plain = sums[PairSum.PLAIN]
    return plain + sums[PairSum.WEIGHT], plain + sums[PairSum.SQUARES]
