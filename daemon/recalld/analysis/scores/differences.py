"""One model's ratios minus another's, with 95% bounds that hold however often they are read.

A difference is, to first order, a sum with a term for each pair. Its bounds are the normal-mixture
confidence sequence of that sum (Robbins 1970; Howard, Ramdas, McAuliffe and Sekhon 2021).
"""

from collections.abc import Callable
from math import log
from typing import NamedTuple

import numpy as np

from recalld.analysis.scores.changes import Shares
from recalld.arrays import Floats, Ints, ratio, summed

_ALPHA = 0.05
_PRIOR = 20
"""The mixture's width, in pairs. It also guards the stretch in which the variance is unsure."""


class Side(NamedTuple):
    """One model's cells. An answer is below the number of classes, and any other class is that."""

    answer: Ints
    prediction: Ints
    weight: Floats
    squares: Floats
    units: Floats
    """By predicted class: about what one more pair would weigh."""


class Difference(NamedTuple):
    """A ratio of two models, for each class or for all together."""

    own: Floats
    base: Floats
    variance: Floats
    prior: Floats

    @property
    def value(self) -> Floats:
        return self.own - self.base

    def radius(self, times: float = 1, among: int = 1) -> Floats:
        """Half the interval's width, if there were `times` as many pairs.

        It holds for `among` differences at once.
        """
        variance = self.variance / times
        prior = self.prior / times**2
        radius: Floats = np.sqrt(
            (variance + prior) * np.log(ratio(variance + prior, prior) * (among / _ALPHA) ** 2)
        )
        return radius

    @property
    def lower(self) -> Floats:
        return (self.value - self.radius()).clip(min=-1)

    @property
    def upper(self) -> Floats:
        return (self.value + self.radius()).clip(max=1)


class _Influence(NamedTuple):
    values: Floats
    place: Ints
    """The value that each cell bears on."""
    pull: Floats
    """How far a unit of the cell's weight moves it."""
    step: Floats
    """For each value: about the most that one more pair could move it."""


def _share(side: Side, place: Ints, size: int, unit: Floats) -> _Influence:
    hit = side.answer == side.prediction
    whole = summed(place, side.weight, size)
    values = ratio(summed(place, side.weight * hit, size), whole)
    return _Influence(
        values, place, np.nan_to_num(ratio(hit - values[place], whole[place])), ratio(unit, whole)
    )


def _recall(side: Side, classes: int) -> _Influence:
    return _share(side, side.answer, classes + 1, side.units.max(keepdims=True))


def _precision(side: Side, classes: int) -> _Influence:
    return _share(side, side.prediction, classes + 1, side.units)


def _accuracy(side: Side, classes: int) -> _Influence:
    return _share(side, np.zeros_like(side.answer), 1, side.units.max(keepdims=True))


def _macro_f1(side: Side, classes: int) -> _Influence:
    """Over the classes that occur, as the model's own macro F1 is."""
    answer, prediction, weight, *_ = side
    hit = answer == prediction
    size = classes + 1
    slots = summed(answer, weight, size) + summed(prediction, weight, size)
    slots[classes] = 0
    each = np.nan_to_num(ratio(np.ones(size), slots))
    f1 = 2 * summed(answer, weight * hit, size) * each
    seen = (slots > 0).sum(keepdims=True) * 1.0
    pull = 2 * hit * each[answer] - (f1 * each)[answer] - (f1 * each)[prediction]
    # However rare a class is, its F1 cannot move by more than 1.
    most = 1 / np.sqrt(_PRIOR * -2 * log(_ALPHA))
    steps = np.minimum(2 * side.units.max() * each, most)
    step = ratio(np.sqrt((steps**2).sum(keepdims=True)), seen)
    return _Influence(
        ratio(f1.sum(keepdims=True), seen),
        np.zeros_like(answer),
        np.nan_to_num(ratio(pull, seen)),
        step,
    )


RATIOS: dict[str, Callable[[Side, int], _Influence]] = {
    "recall": _recall,
    "precision": _precision,
    "accuracy": _accuracy,
    "macro_f1": _macro_f1,
}
BY_CLASS = ("recall", "precision")


def difference(metric: str, own: Side, base: Side, classes: int, paired: bool) -> Difference:
    """One side's ratio minus the other's, with its variance.

    If `paired`, both list the same pairs in the same order.

    >>> answer, counts = np.zeros(3, int), np.array([940.0, 50, 10])
    >>> predictions = np.array([[0, 0, 1], [0, 1, 0]])
    >>> sides = (Side(answer, each, counts, counts, np.ones(3)) for each in predictions)
    >>> found = difference("accuracy", *sides, classes=2, paired=True)
    >>> [round(float(each[0]), 3) for each in (found.lower, found.value, found.upper)]
    [0.016, 0.04, 0.064]
    """
    ours, theirs = (RATIOS[metric](side, classes) for side in (own, base))
    size = len(ours.values)
    variance = summed(ours.place, own.squares * ours.pull**2, size)
    variance += summed(theirs.place, base.squares * theirs.pull**2, size)
    if paired:
        together = own.squares * ours.pull * theirs.pull * (ours.place == theirs.place)
        variance -= 2 * summed(ours.place, together, size)
    prior = _PRIOR * np.maximum(ours.step, theirs.step) ** 2
    found = ours.values, theirs.values, variance.clip(min=0), prior
    return Difference(*(each[:classes] if metric in BY_CLASS else each for each in found))


def difference_of_shares(own: Shares, base: Shares, units: tuple[Floats, Floats]) -> Difference:
    """The Difference of two sets of pairs with none in common.

    `units` are what one more pair weighs in each.
    """
    variance = ratio(own.noise, own.size) + ratio(base.noise, base.size)
    step = np.maximum(ratio(units[0], own.size), ratio(units[1], base.size))
    return Difference(own.value, base.value, variance, _PRIOR * step**2)
