"""The ratios of one class against the rest. Each works on many classes and windows at once."""

from typing import NamedTuple

import numpy as np

from recalld.arrays import Floats


class Outcomes(NamedTuple):
    tp: Floats
    fp: Floats
    fn: Floats
    tn: Floats


def ratio(part: Floats, whole: Floats) -> Floats:
    """NaN, which is never shown, where the whole is 0."""
    # An absent series cannot page anyone; a recall of 0 on an idle model would.
    divided: Floats = part / np.where(whole > 0, whole, np.nan)
    return divided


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
