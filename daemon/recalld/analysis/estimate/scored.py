"""The histograms of some windows' scores, and what they foretell of predictions with no answer."""

import numpy as np

from recalld.analysis.estimate.counts import Totals, WindowCounts
from recalld.analysis.estimate.weights import Weights
from recalld.analysis.scores.histogram import Histograms
from recalld.analysis.scores.matrix import Outcomes
from recalld.analysis.scores.multiclass import STRAY, Multiclass, Ranking, Ranks
from recalld.arrays import Bools, Floats, Ints, distinct, greatest, summed
from recalld.counts.keys import BINS, BUCKETS, ESTIMATE_BINS, UNRANKED, Family, ScoreSum

_FEWEST_PAIRS = 500
_FEWEST_OF_EACH_ANSWER = 50


def about_positive(counts: WindowCounts, totals: Totals) -> Totals:
    own = (counts.class_of(counts.measures.about) == counts.positive)[totals.measure]
    return totals if own.all() else totals.take(own)


def histograms(
    counts: WindowCounts, weights: Weights, family: Family, fair: Bools
) -> tuple[Histograms, Bools]:
    """The weighted histograms of the `fair` windows' scores.

    It also says, by window, whether too many scores lay outside the scale.
    """
    size = counts.size
    totals = counts.of(family)
    if family is Family.TOP:
        is_positive = counts.measures.exact
    else:
        totals = about_positive(counts, totals)
        is_positive = counts.class_of(counts.measures.answer) == counts.positive
    is_bin = totals.offset >= ScoreSum.HISTOGRAM
    sums = totals.take(~is_bin)
    binned = totals.take(is_bin)
    window, _, offset, value = sums
    side = window * 2 + is_positive[sums.measure]
    pairs = summed(side, value * (offset == ScoreSum.PAIRS), 2 * size)
    left_out = summed(window, value * (offset == ScoreSum.IGNORED), size)
    ignored = left_out > np.maximum(1, STRAY * (pairs.reshape(-1, 2).sum(axis=1) + left_out))
    in_bins = binned.value
    bin_side = is_positive[binned.measure]
    if weights.scales:
        each = weights.of(sums)
        fair = fair & (summed(window, np.isnan(each) & (offset == ScoreSum.PAIRS), size) == 0)
        value = value * np.nan_to_num(each)
        in_bins = in_bins * np.nan_to_num(weights.of(binned))
    is_read = (pairs > 0) & fair.repeat(2)
    value = value * is_read[side]
    if not is_read.all():
        in_bins = in_bins * is_read[binned.window * 2 + bin_side]

    def run(first: int, length: int, by: Ints, places: int) -> Floats:
        own = (offset >= first) & (offset < first + length)
        sums = summed(by[own] * length + offset[own] - first, value[own], places * length)
        return sums.clip(min=0)

    bins, at = distinct(binned.window * BINS + (binned.offset - ScoreSum.HISTOGRAM))
    sides = summed(at + len(bins) * bin_side, in_bins, 2 * len(bins))
    negatives, positives = sides.reshape(2, -1).clip(min=0)
    if not (used := negatives + positives > 0).all():
        bins = bins[used]
        negatives = negatives[used]
        positives = positives[used]
    of_window = bins // BINS
    scored = Histograms(
        pairs.reshape(-1, 2) * fair[:, None],
        run(ScoreSum.SQUARED_ERROR, 1, window, size),
        run(ScoreSum.LOG_LOSS, 1, window, size),
        run(ScoreSum.BUCKET_WEIGHTS, BUCKETS, side, 2 * size).reshape(size, 2, BUCKETS),
        run(ScoreSum.BUCKET_SCORES, BUCKETS, window, size).reshape(size, BUCKETS),
        of_window,
        bins - of_window * BINS,
        negatives,
        positives,
    )
    return scored, ignored


def multiclass_scores(
    counts: WindowCounts, weights: Weights, predicted_top: Totals, chance: Floats
) -> Multiclass:
    """Gathers the sums of class probabilities for some windows.

    `chance` is, for each of the PREDICTED_TOP totals, how often such a prediction is right.
    """
    top, ignored = histograms(counts, weights, Family.TOP, np.ones(counts.size, bool))
    ranks, ranking = counts.of(Family.RANKS), counts.of(Family.RANKING)
    return Multiclass(
        top,
        ignored,
        Ranks(
            ranks.window,
            ranks.offset % UNRANKED,
            ranks.offset < UNRANKED,
            ranks.value * weights.of(ranks),
        ),
        Ranking(
            ranking.window,
            counts.about(ranking),
            counts.measures.exact[ranking.measure],
            ranking.offset,
            ranking.value * weights.of(ranking),
        ),
        summed(predicted_top.window, predicted_top.value, counts.size).round(6),
        summed(predicted_top.window, predicted_top.value * chance, counts.size),
    )


def calibration(answered: Histograms, window: int) -> Floats | None:
    """The chance of a positive answer in each bin; None with too few pairs to learn it."""
    own = slice(*answered.starts[window : window + 2])
    pairs = answered.pairs[window]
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
    window: Ints, is_flagged: Bools, weight: Floats, chance: Floats, windows: int
) -> Outcomes:
    """The positive class's outcomes in each window, given predictions and their chances.

    >>> scored = np.array([False, True]), np.array([8.0, 4]), np.array([0.25, 0.75])
    >>> np.hstack(expected_outcomes(np.array([0, 0]), *scored, windows=1)).tolist()
    [3.0, 1.0, 2.0, 6.0]
    """
    true = weight * chance
    false = weight * (1 - chance)
    parts = (true * is_flagged, false * is_flagged, true * ~is_flagged, false * ~is_flagged)
    return Outcomes(*(summed(window, part, windows) for part in parts))


def looks_like_confidence(
    window: Ints, is_flagged: Bools, bin_: Ints, weight: Floats, windows: int
) -> Bools:
    """By window: whether the scores seem to be the predicted class's, not the positive one's.

    Then nearly all negative predictions score over a half, and some outscore positive ones.
    """
    no = ~is_flagged * weight
    held = weight > 1e-9
    negatives = summed(window, no, windows)
    high = summed(window, no * (bin_ >= ESTIMATE_BINS // 2), windows)
    doubted: Bools = (negatives >= 5) & (high >= 0.95 * negatives)
    if doubted.any():
        highest_no = greatest(window, bin_ * 1.0 * (~is_flagged & held), windows)
        lowest_yes = ESTIMATE_BINS - greatest(
            window, (ESTIMATE_BINS - bin_) * 1.0 * (is_flagged & held), windows
        )
        doubted &= highest_no > lowest_yes
    return doubted
