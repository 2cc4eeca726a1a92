"""Gives each watch its rows from a model's amounts."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from recalld.arrays import distinct, summed
from recalld.config.model import Objective
from recalld.counting.keys import Family, MadeSum, PairSum, Part, Scope
from recalld.counting.kind import Amounts, Context
from recalld.counting.plan import objective_name
from recalld.objectives.subjects import Trial, rests_on_defaults, trials_of
from recalld.objectives.watch import Watch
from recalld.objectives.weighing import RowKey

Rates = dict[tuple[int, str], list[float]]
"""By step and predicted class: the four sums of a row of rates."""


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
        self._context, self._goal, self._watch = context, goal, watch
        self._settings = context.settings(model)
        self._selection = context.config.selection(self._settings)
        self._named = self._settings.listed(goal.class_) if goal.class_ else None
        self._classes: defaultdict[Scope, set[str]] = defaultdict(set)

    def know(self, scope: Scope, class_: str) -> None:
        self._classes[scope].add(class_)

    def feed(self, amounts: Amounts) -> None:
        for scope, blocks in self._blocks(amounts).items():
            if self._named or not self._goal.by_class:
                # Made even with no trial yet, so that too little data can be reported.
                self._watch(self._goal, scope, self._named or "")
            for block in blocks:
                if block.part.family is not Family.MADE:
                    self._feed_pairs(scope, block)
            if any(self._selection):
                self._feed_rates(scope, self._rates(blocks))

    def _blocks(self, amounts: Amounts) -> dict[Scope, list[_Block]]:
        goal, parts = self._goal, self._context.parts
        gathered = self._context.plan.gathered.get(objective_name(goal))
        wanted = [
            s.segment == (goal.segment or "") and goal.value in (None, s.value)
            for s in amounts.scopes
        ]
        rows = np.flatnonzero(
            np.array(wanted)[amounts.scope]
            & (parts.columns().family[amounts.part] <= Family.MADE)
            & (amounts.epoch >= (gathered.born if gathered else 0))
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

    def _feed_pairs(self, scope: Scope, block: _Block) -> None:
        goal, part, (weight, squares) = self._goal, block.part, _weights(block.sums)
        stratum = part.prediction if self._selection.scaled else ""
        for trial in self._trials(part):
            class_ = trial.class_ if goal.by_class else ""
            if self._named not in (None, class_) or not (watch := self._watch(goal, scope, class_)):
                continue
            if part.settled == rests_on_defaults(self._settings, goal.metric, class_):
                sums = weight * trial.weight, squares * trial.squares
                source = RowKey("" if goal.by_class else trial.class_, stratum)
                watch.add(block.step, source, (*sums, 0, 0) if trial.hit else (0, 0, *sums))

    def _rates(self, blocks: list[_Block]) -> Rates:
        rates: Rates = defaultdict(lambda: [0, 0, 0, 0])
        for step, part, sums in blocks:
            if part.settled or (part.family is Family.MEMBER and not part.prediction):
                continue
            row = rates[step, part.prediction]
            if part.family is not Family.MADE:
                weight, squares = _weights(sums)
                row[0], row[1] = row[0] + weight, row[1] + squares
                row[3] += (sums[PairSum.PLAIN] + sums[PairSum.WEIGHTED]) * self._selection.sampled
            elif self._selection.by_prediction:
                row[2] += sums[MadeSum.ALL]
                row[3] += (sums[MadeSum.ALL] - sums[MadeSum.WITHHELD]) * (
                    not self._selection.sampled
                )
        return rates

    def _feed_rates(self, scope: Scope, rates: Rates) -> None:
        by_step: dict[int, list[float]] = {}
        for (step, _), row in rates.items():
            by_step[step] = [a + b for a, b in zip(by_step.get(step, [0] * 4), row, strict=True)]
        for class_ in self._classes[scope]:
            watch = self._watch(self._goal, scope, class_)
            assert watch
            if self._selection.by_prediction:
                for (step, said), row in rates.items():
                    watch.add(step, RowKey(stratum=said, rates=True), row)
                continue
            # The weights are in the pairs, so all other predicted classes can be one stratum.
            for step, rest in by_step.items():
                if class_ and (own := rates.get((step, class_))):
                    watch.add(step, RowKey(stratum=class_, rates=True), own)
                    rest = [a - b for a, b in zip(rest, own, strict=True)]
                watch.add(step, RowKey(rates=True), rest)


def _weights(sums: list[float]) -> tuple[float, float]:
    plain = sums[PairSum.PLAIN]
    return plain + sums[PairSum.WEIGHT], plain + sums[PairSum.SQUARES]
