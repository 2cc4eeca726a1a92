"""The ratios of one class against the rest."""

from math import sqrt
from typing import NamedTuple

_Z = 1.959963984540054


class Outcomes(NamedTuple):
    tp: float
    fp: float
    fn: float
    tn: float


def ratio(part: float, whole: float) -> float | None:
    # An absent series cannot page anyone; a recall of 0 on an idle model would.
    return part / whole if whole > 0 else None


def precision(outcomes: Outcomes) -> float | None:
    """The share of a class's predictions that were right; None if it was never predicted.

    >>> precision(Outcomes(tp=3, fp=1, fn=2, tn=2))
    0.75
    """
    return ratio(outcomes.tp, outcomes.tp + outcomes.fp)


def recall(outcomes: Outcomes) -> float | None:
    """The share of a class's members that the model found; None if it has none.

    >>> recall(Outcomes(tp=3, fp=1, fn=2, tn=2))
    0.6
    """
    return ratio(outcomes.tp, outcomes.tp + outcomes.fn)


def specificity(outcomes: Outcomes) -> float | None:
    """The share of everything else that the model kept out of the class.

    >>> specificity(Outcomes(tp=3, fp=1, fn=2, tn=3))
    0.75
    """
    return ratio(outcomes.tn, outcomes.tn + outcomes.fp)


def fbeta(outcomes: Outcomes, beta: float = 1) -> float | None:
    """The harmonic mean of precision and recall, where recall matters `beta` times as much.

    >>> fbeta(Outcomes(tp=3, fp=1, fn=1, tn=2)), fbeta(Outcomes(tp=2, fp=2, fn=2, tn=0), beta=2)
    (0.75, 0.5)
    """
    found = (1 + beta**2) * outcomes.tp
    return ratio(found, found + beta**2 * outcomes.fn + outcomes.fp)


def effective_size(weight: float, squares: float) -> float:
    """How many unweighted pairs would tell as much as pairs with these sums of w and w² (Kish).

    >>> effective_size(weight=30, squares=300)  # three pairs of weight 10
    3.0
    """
    return ratio(weight * weight, squares) or 0.0


def wilson(share: float, size: float) -> tuple[float, float]:
    """The 95% Wilson interval of a share seen in `size` trials.

    >>> [round(bound, 3) for bound in wilson(0.8, 10)]
    [0.49, 0.943]
    """
    centre = share * size + _Z**2 / 2
    spread = _Z * sqrt(max(0.0, share * (1 - share)) * size + _Z**2 / 4)
    scale = size + _Z**2
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)
