"""Expected outcomes of predictions that have no answer yet."""

import numpy as np

from recalld.analysis.scores.histogram import Histograms
from recalld.analysis.scores.ratios import Outcomes
from recalld.arrays import Bools, Floats, Ints, greatest, summed
from recalld.counts.bins import BINS, ESTIMATE_BINS

_FEWEST_PAIRS = 500
_FEWEST_OF_EACH_ANSWER = 50


def calibration(answered: Histograms, window: int) -> Floats | None:
    """The chance of a positive answer in each bin; None with too few pairs to learn it."""
    own, pairs = slice(*answered.starts[window : window + 2]), answered.pairs[window]
    if pairs.sum() < _FEWEST_PAIRS or pairs.min() < _FEWEST_OF_EACH_ANSWER:
        return None
    bins = answered.bin[own] // (BINS // ESTIMATE_BINS)
    negatives, positives = (
        summed(bins, side[own], ESTIMATE_BINS) for side in (answered.negatives, answered.positives)
    )
    return (
        isotonic(positives, positives + negatives) if positives.any() and negatives.any() else None
    )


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
            hit = hit + before[0]
            tried = tried + before[1]
            width = width + before[2]
        pools.append((hit, tried, width))
    shares = [hit / tried for hit, tried, width in pools for _ in range(width)]
    return np.interp(np.arange(len(trials)), used, shares)


def expected_outcomes(
    window: Ints, said_yes: Bools, weight: Floats, chance: Floats, windows: int
) -> Outcomes:
    """The positive class's outcomes in each window, given predictions and their chances.

    >>> said = np.array([False, True]), np.array([8.0, 4]), np.array([0.25, 0.75])
    >>> np.hstack(expected_outcomes(np.array([0, 0]), *said, windows=1)).tolist()
    [3.0, 1.0, 2.0, 6.0]
    """
    true, false = weight * chance, weight * (1 - chance)
    parts = (true * said_yes, false * said_yes, true * ~said_yes, false * ~said_yes)
    return Outcomes(*(summed(window, part, windows) for part in parts))


def looks_like_confidence(
    window: Ints, said_yes: Bools, bin_: Ints, weight: Floats, windows: int
) -> Bools:
    """By window: nearly all negative predictions score over a half, and some outscore positive
    ones."""
    no, held = ~said_yes * weight, weight > 1e-9
    negatives = summed(window, no, windows)
    high = summed(window, no * (bin_ >= ESTIMATE_BINS // 2), windows)
    doubted: Bools = (negatives >= 5) & (high >= 0.95 * negatives)
    if doubted.any():
        highest_no = greatest(window, bin_ * 1.0 * (~said_yes & held), windows)
        lowest_yes = ESTIMATE_BINS - greatest(
            window, (ESTIMATE_BINS - bin_) * 1.0 * (said_yes & held), windows
        )
        doubted &= highest_no > lowest_yes
    return doubted
