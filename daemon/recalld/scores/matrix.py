"""A confusion matrix, and the scores of the whole of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recalld.scores.ratios import Outcomes, ratio

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

NO_CLASS = ""
"""Under `multilabel`, the other side of a class that only the answer or the prediction holds."""


class Amount(NamedTuple):
    pairs: float
    weight: float
    squares: float


class Cell(NamedTuple):
    answer: str
    prediction: str
    weight: float


@dataclass(frozen=True)
class Matrix:
    """The cells that hold a pair. `answers` and `predictions` index `names`."""

    names: Sequence[str]
    answers: Ints
    predictions: Ints
    weights: Floats
    squares: Floats
    whole: Amount
    correct: float
    multilabel: bool = False

    @classmethod
    def of(cls, cells: Mapping[tuple[str, str], float]) -> "Matrix":
        """A matrix from unweighted counts by answer and prediction."""
        names = sorted({name for cell in cells for name in cell})
        answers, predictions = np.array([[names.index(n) for n in cell] for cell in cells]).T
        counts = np.array(list(cells.values()), float)
        total, correct = float(counts.sum()), float(counts[answers == predictions].sum())
        whole = Amount(total, total, total)
        return cls(names, answers, predictions, counts, counts, whole, correct)

    @cached_property
    def outcomes(self) -> dict[str, Outcomes]:
        """Each class seen, against the rest.

        >>> Matrix.of({("a", "a"): 3, ("a", "b"): 1, ("b", "c"): 2}).outcomes["a"]
        Outcomes(tp=3.0, fp=0.0, fn=1.0, tn=2.0)
        """
        return self._by_class(self.weights, self.whole.weight)

    @cached_property
    def squared_outcomes(self) -> dict[str, Outcomes]:
        """The same sums of squared weights, which size the intervals."""
        return self._by_class(self.squares, self.whole.squares)

    def _by_class(self, amounts: Floats, total: float) -> dict[str, Outcomes]:
        size, right = len(self.names), self.answers == self.predictions
        tp = np.bincount(self.answers, amounts * right, size)
        fp = np.bincount(self.predictions, amounts * ~right, size)
        fn = np.bincount(self.answers, amounts * ~right, size)
        tn = total - tp - fp - fn
        tn = np.where(tn > total * 1e-13, tn, 0)  # weights leave rounding dust where TN is 0
        seen = {*self.answers.tolist(), *self.predictions.tolist()}
        rows = np.stack([tp, fp, fn, tn], axis=1).tolist()
        return {self.names[i]: Outcomes(*rows[i]) for i in sorted(seen) if self.names[i]}

    def largest(self, most: int, only_wrong: bool = False) -> list[Cell]:
        """The largest cells. A multi-label model has none: its classes do not pair off."""
        if self.multilabel:
            return []
        order = np.lexsort((self.predictions, self.answers, -self.weights))
        if only_wrong:
            order = order[self.answers[order] != self.predictions[order]]
        columns = (c[order[:most]].tolist() for c in (self.answers, self.predictions, self.weights))
        return [Cell(self.names[a], self.names[p], w) for a, p, w in zip(*columns, strict=True)]


def accuracy(matrix: Matrix) -> float | None:
    """The share of pairs whose prediction is exactly the answer.

    >>> accuracy(Matrix.of({("a", "a"): 3, ("a", "b"): 1}))
    0.75
    """
    return ratio(matrix.correct, matrix.whole.weight)


def majority_accuracy(matrix: Matrix) -> float | None:
    """The accuracy of always guessing the commonest answer.

    >>> majority_accuracy(Matrix.of({("a", "b"): 3, ("b", "b"): 1}))
    0.75
    """
    commonest = max((o.tp + o.fn for o in matrix.outcomes.values()), default=0)
    return ratio(commonest, matrix.whole.weight)


def balanced_accuracy(matrix: Matrix) -> float | None:
    """The mean recall of the classes that occur as answers.

    >>> balanced_accuracy(Matrix.of({("a", "a"): 98, ("b", "a"): 2}))
    0.5
    """
    recalls = [o.tp / (o.tp + o.fn) for o in matrix.outcomes.values() if o.tp + o.fn > 0]
    return ratio(sum(recalls), len(recalls))


def _covariance(matrix: Matrix) -> float:
    return sum(o.tp * o.tn - o.fp * o.fn for o in matrix.outcomes.values())


def mcc(matrix: Matrix) -> float | None:
    """Matthews' correlation of answers and predictions; None if either never varies.

    >>> mcc(Matrix.of({("a", "a"): 3, ("a", "b"): 1, ("b", "a"): 1, ("b", "b"): 3}))
    0.5
    """
    answers = sum((o.tp + o.fn) * (o.fp + o.tn) for o in matrix.outcomes.values())
    predictions = sum((o.tp + o.fp) * (o.fn + o.tn) for o in matrix.outcomes.values())
    return ratio(_covariance(matrix), sqrt(answers * predictions))


def kappa(matrix: Matrix) -> float | None:
    """Cohen's kappa: how much of the room above chance agreement the model takes.

    >>> kappa(Matrix.of({("a", "a"): 98, ("b", "a"): 2}))
    0.0
    """
    room = sum((o.tp + o.fn) * (o.fn + o.tn) for o in matrix.outcomes.values())
    return ratio(_covariance(matrix), room)


Formula = Callable[[Outcomes], float | None]


def macro(matrix: Matrix, formula: Formula) -> float | None:
    """The mean over the classes seen. An undefined term counts as 0, as in scikit-learn."""
    return ratio(sum(formula(o) or 0 for o in matrix.outcomes.values()), len(matrix.outcomes))


def weighted(matrix: Matrix, formula: Formula) -> float | None:
    """The mean over classes, each weighed by how often it is the answer."""
    each = matrix.outcomes.values()
    support = sum(o.tp + o.fn for o in each)
    return ratio(sum((formula(o) or 0) * (o.tp + o.fn) for o in each), support)


def micro(matrix: Matrix, formula: Formula) -> float | None:
    """The formula on the outcomes of all classes added up."""
    each = matrix.outcomes.values()
    return formula(Outcomes(*map(sum, zip(*each, strict=True)))) if each else None


def cost(matrix: Matrix, prices: Mapping[tuple[str, str], float]) -> float:
    """The sum of each cell times its price. A cell with no price is free.

    >>> cost(Matrix.of({("fraud", "legit"): 2, ("legit", "legit"): 90}), {("fraud", "legit"): 50})
    100.0
    """
    cells = matrix.largest(len(matrix.weights))
    return float(sum(c.weight * prices.get((c.answer, c.prediction), 0) for c in cells))
