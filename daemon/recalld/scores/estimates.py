"""Expected outcomes of predictions that have no answer yet."""

import numpy as np

from recalld.scores.histogram import Scored
from recalld.scores.matrix import Floats
from recalld.scores.ratios import Outcomes

ESTIMATE_BINS = 256
_FEWEST_PAIRS = 500
_FEWEST_OF_EACH_ANSWER = 50


def calibration(answered: Scored) -> Floats | None:
    """The chance of a positive answer in each bin; None with too few pairs to learn it."""
    sides = answered.negative, answered.positive
    pairs = [side.pairs if side.bins.any() else 0 for side in sides]
    if sum(pairs) < _FEWEST_PAIRS or min(pairs) < _FEWEST_OF_EACH_ANSWER:
        return None
    negatives, positives = (side.bins.reshape(ESTIMATE_BINS, -1).sum(axis=1) for side in sides)
    return isotonic(positives, positives + negatives)


def isotonic(hits: Floats, trials: Floats) -> Floats:
    """The rising shares nearest to hits / trials. Empty bins lie between their neighbours.

    >>> isotonic(np.array([0, 3, 1, 0, 4]), np.array([4, 4, 4, 0, 4])).tolist()
    [0.0, 0.5, 0.5, 0.75, 1.0]
    """
    used = np.flatnonzero(trials)
    pools: list[tuple[float, float, int]] = []
    for hit, tried in zip(hits[used].tolist(), trials[used].tolist(), strict=True):
        width = 1
        while pools and pools[-1][0] * tried >= hit * pools[-1][1]:
            before = pools.pop()
            hit, tried, width = hit + before[0], tried + before[1], width + before[2]
        pools.append((hit, tried, width))
    shares = [hit / tried for hit, tried, width in pools for _ in range(width)]
    return np.interp(np.arange(len(trials)), used, shares)


def expected_outcomes(chances: Floats, said_no: Floats, said_yes: Floats) -> Outcomes:
    """The positive class's outcomes, given histograms of the scores behind each prediction.

    >>> expected_outcomes(np.array([0.25, 0.75]), np.array([8, 0]), np.array([0, 4]))
    Outcomes(tp=3.0, fp=1.0, fn=2.0, tn=6.0)
    """
    return Outcomes(
        tp=float(said_yes @ chances),
        fp=float(said_yes @ (1 - chances)),
        fn=float(said_no @ chances),
        tn=float(said_no @ (1 - chances)),
    )
