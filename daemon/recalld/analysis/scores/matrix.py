"""The confusion matrices of many windows, and the formulas over one class or all of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recalld.arrays import Bools, Floats, Ints, distinct, greatest, ratio, summed
from recalld.counts.keys import NO_CLASS
from recalld.names import OTHER


class Outcomes(NamedTuple):
    tp: Floats
    fp: Floats
    fn: Floats
    tn: Floats


def precision(outcomes: Outcomes) -> Floats:
    """The share of a class's predictions that were right.

    >>> float(precision(Outcomes(tp=3, fp=1, fn=2, tn=2)))
    0.75
    """
    return ratio(outcomes.tp, outcomes.tp + outcomes.fp)


def recall(outcomes: Outcomes) -> Floats:
    """The share of a class's members that the model found.

    >>> float(recall(Outcomes(tp=3, fp=1, fn=2, tn=2)))
    0.6
    """
    return ratio(outcomes.tp, outcomes.tp + outcomes.fn)


def specificity(outcomes: Outcomes) -> Floats:
    """The share of everything else that the model kept out of the class.

    >>> float(specificity(Outcomes(tp=3, fp=1, fn=2, tn=3)))
    0.75
    """
    return ratio(outcomes.tn, outcomes.tn + outcomes.fp)


def fbeta(outcomes: Outcomes, beta: float = 1) -> Floats:
    """The harmonic mean of precision and recall, where recall matters `beta` times as much.

    >>> float(fbeta(Outcomes(tp=3, fp=1, fn=1, tn=2)))
    0.75
    >>> float(fbeta(Outcomes(tp=2, fp=2, fn=2, tn=0), beta=2))
    0.5
    """
    found = (1 + beta**2) * outcomes.tp
    return ratio(found, found + beta**2 * outcomes.fn + outcomes.fp)


class Amount(NamedTuple):
    """Some pairs: their number, the sum of their weights, and the sum of the weights' squares."""

    pairs: Floats
    weight: Floats
    squares: Floats


class Cells(NamedTuple):
    """The pairs of many windows, by stratum too. A class is a place among the matrices' names."""

    window: Ints
    answer: Ints
    prediction: Ints
    baseline: Ints
    """In joint counts, the baseline's prediction."""
    stratum: Ints
    amount: Amount

    def take(self, which: Bools) -> "Cells":
        window, answer, prediction, baseline, stratum = (each[which] for each in self[:-1])
        amount = Amount(*(each[which] for each in self.amount))
        return Cells(window, answer, prediction, baseline, stratum, amount)


class ClassRows(NamedTuple):
    """A row for each class that occurs in each window."""

    window: Ints
    class_: Ints
    of_answer: Ints
    """Each cell's row. NO_CLASS and OTHER have the one after the last."""
    of_prediction: Ints


@dataclass(frozen=True)
class Matrices:
    """The cells that hold a pair, by window. A class is a place in `names`, whose first is none."""

    names: Sequence[str]
    window: Ints
    answer: Ints
    prediction: Ints
    pairs: Floats
    weights: Floats
    squares: Floats
    whole: Amount
    """By window, like the next two."""
    right: Amount
    heaviest: Floats
    """What a pair is taken to weigh where the window has none to learn that from."""
    multilabel: bool = False
    least_units: Floats | float = 0
    """By row: what a prediction of the class is known to weigh, whatever its pairs do."""
    gains: Mapping[str, Floats] = field(default_factory=dict)
    """By ratio, where a judge makes an answer worth more than one."""

    @classmethod
    def of(cls, cells: Mapping[tuple[str, str], float]) -> "Matrices":
        """One window, from unweighted counts by answer and prediction."""
        names = sorted({NO_CLASS, *(name for cell in cells for name in cell)})
        answer, prediction = np.array([[names.index(n) for n in cell] for cell in cells]).T
        counts = np.array(list(cells.values()), float)
        sums = (counts.sum(keepdims=True), counts[answer == prediction].sum(keepdims=True))
        whole, right = (Amount(each, each, each) for each in sums)
        return cls(
            names, answer * 0, answer, prediction, counts, counts, counts, whole, right, np.ones(1)
        )

    @property
    def size(self) -> int:
        return len(self.whole.pairs)

    def unweighted(self) -> "Matrices":
        """The same matrices, with each pair standing for itself alone."""
        whole, right = (Amount(*[each.pairs] * 3) for each in (self.whole, self.right))
        return replace(self, weights=self.pairs, squares=self.pairs, whole=whole, right=right)

    @cached_property
    def rows(self) -> ClassRows:
        width, cells = len(self.names), len(self.window)
        classes = np.concatenate([self.answer, self.prediction])
        beyond = self.size * width
        is_class = np.array([name not in (NO_CLASS, OTHER) for name in self.names])[classes]
        found, row = distinct(np.where(is_class, np.tile(self.window, 2) * width + classes, beyond))
        window, class_ = np.divmod(found[found < beyond], width)
        return ClassRows(window, class_, row[:cells], row[cells:])

    @cached_property
    def outcomes(self) -> Outcomes:
        """Each row's class against the rest.

        >>> outcomes = Matrices.of({("a", "a"): 3, ("a", "b"): 1, ("b", "c"): 2}).outcomes
        >>> [each.tolist()[0] for each in outcomes]
        [3.0, 0.0, 1.0, 2.0]
        """
        return self._by_class(self.weights, self.whole.weight)

    @cached_property
    def observed_outcomes(self) -> Outcomes:
        return self._by_class(self.pairs, self.whole.pairs)

    @cached_property
    def squared_outcomes(self) -> Outcomes:
        """Like `outcomes`, for the squares of the weights, which size the intervals."""
        return self._by_class(self.squares, self.whole.squares)

    @cached_property
    def units(self) -> tuple[Floats, Floats]:
        """By row: the typical weight among the predictions of the class, and the heaviest other."""
        weights = self.outcomes
        squares = self.squared_outcomes
        window = self.rows.window
        own = np.nan_to_num(ratio(squares.tp + squares.fp, weights.tp + weights.fp))
        own = np.maximum(own, self.least_units)
        top = self._most(own)
        is_top = own == top[window]
        alone = is_top & (self.by_window(is_top.astype(float)) == 1)[window]
        others = np.where(alone, self._most(own * ~is_top)[window], top[window])
        if self.multilabel:
            others = np.nan_to_num(ratio(squares.fn + squares.tn, weights.fn + weights.tn))
        unseen = np.maximum(self.heaviest, self._pooled_unit)[window]
        return np.where(own > 0, own, unseen), np.where(others > 0, others, unseen)

    @cached_property
    def unit(self) -> Floats:
        """By window: the heaviest of `units`."""
        return np.maximum(self._pooled_unit, self._most(np.maximum(*self.units)))

    @cached_property
    def uneven(self) -> Bools:
        """By window: whether its pairs stand for different numbers of predictions."""
        uneven: Bools = self.unit * self.whole.pairs > self.whole.weight * (1 + 1e-9)
        return uneven

    @cached_property
    def _pooled_unit(self) -> Floats:
        return np.nan_to_num(ratio(self.whole.squares, self.whole.weight), nan=1)

    def _most(self, by_row: Floats) -> Floats:
        return greatest(self.rows.window, by_row, self.size)

    def by_window(self, by_row: Floats) -> Floats:
        return summed(self.rows.window, by_row, self.size)

    def largest(self, most: int, only_wrong: bool = False) -> Ints:
        """Each window's largest cells. A multi-label model has none: its classes do not pair
        off."""
        order = np.lexsort((self.prediction, self.answer, -self.weights, self.window))
        if only_wrong:
            order = order[self.answer[order] != self.prediction[order]]
        window = self.window[order]
        rank = np.arange(len(order)) - window.searchsorted(window)
        return order[(rank < most) & (not self.multilabel)]

    def _by_class(self, amounts: Floats, whole: Floats) -> Outcomes:
        rows = self.rows
        right = self.answer == self.prediction
        size = len(rows.window)
        total = whole[rows.window]
        tp = summed(rows.of_answer, amounts * right, size)[:size]
        fp = summed(rows.of_prediction, amounts * ~right, size)[:size]
        fn = summed(rows.of_answer, amounts * ~right, size)[:size]
        tn = total - tp - fp - fn
        # Weights leave rounding dust where TN is 0.
        return Outcomes(tp, fp, fn, np.where(tn > total * 1e-13, tn, 0))


def accuracy(matrices: Matrices) -> Floats:
    """The share of pairs whose prediction is exactly the answer.

    >>> accuracy(Matrices.of({("a", "a"): 3, ("a", "b"): 1}))
    array([0.75])
    """
    return ratio(matrices.right.weight, matrices.whole.weight)


def majority_accuracy(matrices: Matrices) -> Floats:
    """The accuracy of always guessing the commonest answer.

    >>> majority_accuracy(Matrices.of({("a", "b"): 3, ("b", "b"): 1}))
    array([0.75])
    """
    support = matrices.outcomes.tp + matrices.outcomes.fn
    return ratio(greatest(matrices.rows.window, support, matrices.size), matrices.whole.weight)


def balanced_accuracy(matrices: Matrices) -> Floats:
    """The mean recall of the classes that occur as answers.

    >>> balanced_accuracy(Matrices.of({("a", "a"): 98, ("b", "a"): 2}))
    array([0.5])
    """
    recalls = ratio(matrices.outcomes.tp, matrices.outcomes.tp + matrices.outcomes.fn)
    known = (~np.isnan(recalls)).astype(float)
    return ratio(matrices.by_window(np.nan_to_num(recalls)), matrices.by_window(known))


def _covariance(matrices: Matrices) -> Floats:
    tp, fp, fn, tn = matrices.outcomes
    return matrices.by_window(tp * tn - fp * fn)


def mcc(matrices: Matrices) -> Floats:
    """Matthews' correlation of answers and predictions, if both vary.

    >>> mcc(Matrices.of({("a", "a"): 3, ("a", "b"): 1, ("b", "a"): 1, ("b", "b"): 3}))
    array([0.5])
    """
    tp, fp, fn, tn = matrices.outcomes
    answers = matrices.by_window((tp + fn) * (fp + tn))
    listed = matrices.by_window(tp + fp)
    unlisted = (matrices.whole.weight - listed).round(9)
    predictions = matrices.by_window((tp + fp) * (fn + tn)) + unlisted * listed
    return ratio(_covariance(matrices), np.sqrt(answers * predictions))


def kappa(matrices: Matrices) -> Floats:
    """Cohen's kappa: how much of the room above chance agreement the model takes.

    >>> kappa(Matrices.of({("a", "a"): 98, ("b", "a"): 2}))
    array([0.])
    """
    tp, _, fn, tn = matrices.outcomes
    return ratio(_covariance(matrices), matrices.by_window((tp + fn) * (fn + tn)))


Formula = Callable[[Outcomes], Floats]


def macro(matrices: Matrices, formula: Formula) -> Floats:
    """The mean over the classes seen. An undefined term counts as 0, as in scikit-learn."""
    each = np.nan_to_num(formula(matrices.outcomes))
    return ratio(matrices.by_window(each), matrices.by_window(np.ones(len(each))))


def weighted(matrices: Matrices, formula: Formula) -> Floats:
    """The mean over classes, each weighed by how often it is the answer."""
    support = matrices.outcomes.tp + matrices.outcomes.fn
    each = np.nan_to_num(formula(matrices.outcomes))
    return ratio(matrices.by_window(each * support), matrices.by_window(support))


def micro(matrices: Matrices, formula: Formula) -> Floats:
    """The formula on the outcomes of all classes added up."""
    return formula(Outcomes(*map(matrices.by_window, matrices.outcomes)))


def cost(matrices: Matrices, prices: Mapping[tuple[str, str], float]) -> Floats:
    """The sum of each cell times its price. A cell with no price is free.

    >>> cost(Matrices.of({("fraud", "legit"): 2, ("legit", "legit"): 9}), {("fraud", "legit"): 50})
    array([100.])
    """
    names = matrices.names
    width = len(matrices.names)
    cells, cell = distinct(matrices.answer * width + matrices.prediction)
    price = np.array([prices.get((names[c // width], names[c % width]), 0) for c in cells.tolist()])
    return summed(matrices.window, matrices.weights * price[cell], matrices.size)
