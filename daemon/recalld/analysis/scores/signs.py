"""What differs between two stretches of time, and which kind of breach that points to.

A moved threshold and a worse model both move the outputs, and leave the answers' shares alone. The
ranking tells them apart. Changed answers leave the outputs alone. Each test must be sure, and
large beside the change of the pairs as a whole: with much traffic, everything differs a little.
"""

from math import sqrt
from typing import Literal, NamedTuple

import numpy as np

from recalld.analysis.scores import histogram
from recalld.analysis.scores.cards import Cards
from recalld.arrays import Floats, Ints, distinct, ratio, summed

Diagnosis = Literal["threshold", "model", "answers", "mix", "input", "unknown"]

SURE, _UNLIKELY = 3.2, 2.4
"""In standard deviations."""
_TRIFLE = 0.03
"""Of the change of the pairs."""
_PLAIN = 45
"""A change of the pairs with this chi-squared would show in the outputs, if they had made it."""
_QUANTILES = (0.02, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.98)
_FEWEST_EXPECTED = 4


class ShareChange(NamedTuple):
    """How far a split, such as that among predicted classes, differs between two times."""

    excess: float = 0
    """Chi-squared, less its degrees of freedom."""
    freedom: int = 0
    size: float = 0
    """The same for one observation, so it does not grow with the traffic."""

    @property
    def sureness(self) -> float:
        """How sure the change is, in standard deviations, after Wilson and Hilferty."""
        if not self.freedom:
            return 0
        spread = 2 / (9 * self.freedom)
        return float(np.cbrt(1 + self.excess / self.freedom) - 1 + spread) / sqrt(spread)


def change(window: Ints, kind: Ints, weight: Floats, squares: Floats) -> ShareChange:
    """How far the split among some kinds has moved from window 0 to window 1.

    >>> counts = np.array([500.0, 500, 600, 400])
    >>> round(change(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), counts, counts).sureness, 1)
    4.1
    """
    kinds, kind = distinct(kind)
    sums = [summed(window * len(kinds) + kind, each, 2 * len(kinds)) for each in (weight, squares)]
    weights, squared = (each.reshape(2, -1) for each in sums)
    totals = weights.sum(axis=1)
    if totals.min() <= 0:
        return ShareChange()
    expected = ratio(weights.sum(axis=0) ** 2, squared.sum(axis=0)) * totals.min() / totals.sum()
    rare = ~(expected >= _FEWEST_EXPECTED)
    weights, squared = (
        np.column_stack([e[:, ~rare], e[:, rare].sum(axis=1)]) for e in (weights, squared)
    )
    share, own = weights.sum(axis=0) / totals.sum(), squared.sum(axis=0) / totals.sum()
    spread = own * (1 - share) ** 2 + (own.sum() - own) * share**2
    apart = (weights[0] / totals[0] - weights[1] / totals[1]) ** 2
    each = ratio(apart * (1 - share), spread) / (1 / totals).sum()
    chi = float(np.nansum(each))
    freedom = int(np.count_nonzero(share)) - 1
    size = float(np.nansum(ratio(apart, share))) * max(0, 1 - freedom / chi) if chi else 0
    return ShareChange(chi - freedom, freedom, size)


def diagnosis(pairs: Cards, of_predictions: Cards, feed_changed: bool, is_late: bool) -> Diagnosis:
    """Which kind of breach the differences point to.

    Each has a card for before, and one for during. `of_predictions` is read for all predictions.

    With `is_late`, answers take so long that those may not be the predictions that they answer.
    """
    cells = pairs.matrices
    width = len(pairs.matrices.names)
    if not (pairs.whole.all() and cells.whole.pairs.all()) or cells.multilabel:
        return "unknown"
    whole, answers, answered = (
        change(cells.window, kind, cells.weights, cells.squares)
        for kind in (cells.answer * width + cells.prediction, cells.answer, cells.prediction)
    )
    if not (outputs := [each for each in _outputs(of_predictions) if each.freedom]):
        return "unknown"
    large = [each for each in outputs if each.size > _TRIFLE * whole.size]
    sureness = max((each.sureness for each in large), default=0)
    if sureness < _UNLIKELY:
        if is_late and answered.sureness > _UNLIKELY:
            return "unknown"
        plain = (
            bool(len(of_predictions.predicted_scores.window))
            and whole.excess > _PLAIN
            and sureness < _UNLIKELY - 0.7
        )
        return "answers" if answers.sureness > SURE or feed_changed or plain else "unknown"
    if sureness < SURE:
        return "unknown"
    if answers.sureness > _UNLIKELY and answers.size > 0.25 * answered.size:
        # Both sides have moved. If each class's pairs are as they were, some of them went missing.
        alike = whole.excess - answered.excess < max(4, 0.1 * answered.excess)
        return "answers" if alike and feed_changed else "unknown"
    return _by_ranking(pairs) or _by_classes(pairs)


def _outputs(of_predictions: Cards) -> list[ShareChange]:
    predicted = of_predictions.predicted
    window, bins, weight = of_predictions.predicted_scores
    found = [
        change(
            predicted.window,
            predicted.class_,
            predicted.size,
            predicted.size * of_predictions.unit[predicted.window],
        )
    ]
    if len(bins):
        shares = summed(bins, weight, 0)
        kind = np.searchsorted(_QUANTILES, (shares.cumsum() - shares / 2) / shares.sum())[bins]
        found.append(change(window, kind, weight, weight * of_predictions.unit[window]))
    return found


def _by_ranking(pairs: Cards) -> Diagnosis | None:
    """Tells a moved threshold from a weaker model by the ROC AUC. None without scores."""
    areas = histogram.roc_auc(pairs.scored)
    matrices = pairs.matrices
    if np.isnan(areas).any() or pairs.ignored.any():
        return None
    own = matrices.rows.class_ == list(matrices.names).index(pairs.settings.positive_class)
    tp, fp, fn, tn = (each[own] for each in matrices.outcomes)
    squares = [each[own] for each in matrices.squared_outcomes]
    # If the ranking had caused the breach, it would have fallen by about this much.
    implied = max(abs(np.diff(tp / (tp + fn))[0]), abs(np.diff(fp / (fp + tn))[0])) / 2
    sides = (tp + fn) ** 2 / (squares[0] + squares[2]), (fp + tn) ** 2 / (squares[1] + squares[3])
    fall = areas[0] - areas[1]
    error = sqrt(_variance_of_area(areas.min(), *sides).sum())
    if fall > 0.15 * implied and fall > _UNLIKELY * error:
        return "model"
    return "threshold" if fall + error < 0.4 * implied else "unknown"


def _variance_of_area(area: float, positives: Floats, negatives: Floats) -> Floats:
    """Hanley and McNeil (1982)."""
    by_positives = area / (2 - area) - area**2
    by_negatives = 2 * area**2 / (1 + area) - area**2
    found: Floats = (
        area * (1 - area) + (positives - 1) * by_positives + (negatives - 1) * by_negatives
    )
    return ratio(found.clip(min=0), positives * negatives)


def _by_classes(pairs: Cards) -> Diagnosis:
    """A moved threshold trades recall against precision. It never costs a class both."""
    matrices = pairs.matrices
    for class_ in np.unique(matrices.rows.class_).tolist():
        falls = []
        for side in (matrices.answer, matrices.prediction):
            own = side == class_
            window = matrices.window[own]
            right = (matrices.answer == matrices.prediction)[own]
            weights = matrices.weights[own]
            shares = ratio(summed(window, weights * right, 2), summed(window, weights, 2))
            sure = change(window, right * 1, weights, matrices.squares[own]).sureness > _UNLIKELY
            falls.append(sure and shares[1] < shares[0])
        if all(falls):
            return "model"
    return "unknown"
