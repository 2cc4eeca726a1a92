"""95% intervals. With no weights, those of a share are Wilson's.

A weight says how an answer was sampled, and is no evidence: a miss of weight 100 is one
observation. So the interval is taken on the share that was observed, and then moved back by what
a hit and a miss each stand for.
"""

from typing import NamedTuple

import numpy as np

from recalld.analysis.scores import matrix
from recalld.analysis.scores.matrix import Matrices
from recalld.arrays import Bools, Floats, ratio, summed

_Z = 1.959963984540054
_FEW = 4


class Bounds(NamedTuple):
    lower: Floats
    upper: Floats


class Seen(NamedTuple):
    """The hits, or the misses, of a share."""

    weight: Floats
    squares: Floats
    unit: Floats
    """What one more would weigh. It is learned from every pair that might have been one, since a
    window often holds no miss at all."""


def wilson_lower(hits: Floats, size: Floats) -> Floats:
    """
    >>> round(float(wilson_lower(np.array(8.0), np.array(10.0))), 3)
    0.49
    """
    spread = _Z * np.sqrt((hits * (1 - ratio(hits, size))).clip(min=0) + _Z**2 / 4)
    lower: Floats = ((hits + _Z**2 / 2 - spread) / (size + _Z**2)).clip(min=0)
    return lower * (hits > 0)


def of_share(hits: Seen, misses: Seen, uneven: Bools, gain: Floats | float = 1.0) -> Bounds:
    return Bounds(_lower(hits, misses, uneven, gain), 1 - _lower(misses, hits, uneven, gain))


def _bounds(hits: Seen, misses: Seen, matrices: Matrices, name: str) -> Bounds:
    uneven = matrices.uneven if name == "accuracy" else matrices.uneven[matrices.rows.window]
    return of_share(hits, misses, uneven, matrices.gains.get(name, 1.0))


def _lower(hits: Seen, misses: Seen, uneven: Bools, gain: Floats | float) -> Floats:
    hit = np.nan_to_num(ratio(hits.squares, hits.weight), nan=1)
    miss = ratio(misses.squares + misses.unit**2, misses.weight + misses.unit)
    found, missed = hits.weight / hit, misses.weight / miss
    # Wilson's interval is too short around a few observations, and under sampling those few decide.
    few = (np.minimum(found, missed) < _FEW) & ((hit != 1) | (miss != 1))
    seen = wilson_lower((gain * found - 0.5 * (uneven | few)).clip(min=0), gain * (found + missed))
    return ratio(seen * hit, seen * hit + (1 - seen) * miss)


def accuracy(matrices: Matrices) -> Bounds:
    whole = matrices.whole
    right = matrices.right
    unit = matrices.unit
    wrong = ((whole.weight - right.weight).clip(min=0), (whole.squares - right.squares).clip(min=0))
    return _bounds(Seen(*right[1:], unit), Seen(*wrong, unit), matrices, "accuracy")


def recall(matrices: Matrices) -> Bounds:
    weights = matrices.outcomes
    squares = matrices.squared_outcomes
    own, others = matrices.units
    hits = Seen(weights.tp, squares.tp, own)
    misses = Seen(weights.fn, squares.fn, others)
    return _bounds(hits, misses, matrices, "recall")


def precision(matrices: Matrices) -> Bounds:
    weights = matrices.outcomes
    squares = matrices.squared_outcomes
    own, _ = matrices.units
    hits = Seen(weights.tp, squares.tp, own)
    misses = Seen(weights.fp, squares.fp, own)
    return _bounds(hits, misses, matrices, "precision")


def f1(matrices: Matrices) -> Bounds:
    """F1 rises with TP / (TP + FP + FN), which is a plain share."""
    weights = matrices.outcomes
    squares = matrices.squared_outcomes
    own, others = matrices.units
    misses = Seen(weights.fp + weights.fn, squares.fp + squares.fn, np.maximum(own, others))
    hits = Seen(weights.tp, squares.tp, own)
    shares = _bounds(hits, misses, matrices, "f1")
    return Bounds(*(2 * share / (1 + share) for share in shares))


def macro_precision(matrices: Matrices) -> Bounds:
    return _macro(matrices, matrix.precision(matrices.outcomes), precision(matrices), 1)


def macro_recall(matrices: Matrices) -> Bounds:
    return _macro(matrices, matrix.recall(matrices.outcomes), recall(matrices), 1)


def macro_f1(matrices: Matrices) -> Bounds:
    """One mistake harms the F1 of two classes, which widens it."""
    scores = np.nan_to_num(matrix.fbeta(matrices.outcomes))
    widening = 1 if matrices.multilabel else _widening(matrices, scores)
    return _macro(matrices, scores, f1(matrices), widening)


def _macro(matrices: Matrices, scores: Floats, each: Bounds, widening: Floats | float) -> Bounds:
    """The classes' own margins, added in squares."""
    margins = np.nan_to_num(scores - each.lower), np.nan_to_num(each.upper - scores)
    classes = matrices.by_window(np.ones(len(scores)))
    mean = matrices.by_window(np.nan_to_num(scores))
    if matrices.multilabel:  # how its classes move together is not known
        below, above = map(matrices.by_window, margins)
    else:
        below, above = (np.sqrt(matrices.by_window(m**2) * widening) for m in margins)
    return Bounds(ratio(mean - below, classes).clip(0, 1), ratio(mean + above, classes).clip(0, 1))


def _widening(matrices: Matrices, scores: Floats) -> Floats:
    """The variance of the sum of F1s, over the sum of their variances."""
    weights = matrices.outcomes
    squares = matrices.squared_outcomes
    rows = matrices.rows
    slots = 2 * weights.tp + weights.fp + weights.fn
    hit, miss = (np.nan_to_num(ratio(pull, slots)) for pull in (2 * (1 - scores), scores))
    apart = matrices.by_window(squares.tp * hit**2 + (squares.fp + squares.fn) * miss**2)
    wrong = matrices.answer != matrices.prediction
    miss = np.append(miss, 0)  # for a prediction that is no class
    shared = 2 * matrices.squares * wrong * miss[rows.of_answer] * miss[rows.of_prediction]
    together = summed(matrices.window, shared, matrices.size)
    widening: Floats = 1 + np.nan_to_num(ratio(together, apart), nan=1)
    return widening
