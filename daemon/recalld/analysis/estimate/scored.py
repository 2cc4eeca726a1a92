"""The histograms of some windows' scores, with each pair weighing what it stands for."""

import numpy as np

from recalld.analysis.estimate.counts import Totals, WindowCounts
from recalld.analysis.estimate.weights import Weights
from recalld.analysis.scores.histogram import Histograms
from recalld.analysis.scores.multiclass import STRAY, Multiclass, Ranking, Ranks
from recalld.arrays import Bools, Floats, Ints, distinct, summed
from recalld.counts.bins import BINS, BUCKETS
from recalld.counts.keys import UNRANKED, Family, ScoreSum


def about_positive(counts: WindowCounts, totals: Totals) -> Totals:
    own = (counts.class_of(counts.measures.about) == counts.positive)[totals.measure]
    return totals if own.all() else totals.take(own)


def histograms(
    counts: WindowCounts, weights: Weights, family: Family, fair: Bools
) -> tuple[Histograms, Bools]:
    """Of the `fair` windows; and by window, whether too many scores lay outside the scale."""
    size, totals = counts.size, counts.of(family)
    if family is Family.TOP:
        is_positive = counts.measures.exact
    else:
        totals = about_positive(counts, totals)
        is_positive = counts.class_of(counts.measures.answer) == counts.positive
    is_bin = totals.offset >= ScoreSum.HISTOGRAM
    sums, binned = totals.take(~is_bin), totals.take(is_bin)
    window, _, offset, value = sums
    side = window * 2 + is_positive[sums.measure]
    pairs = summed(side, value * (offset == ScoreSum.PAIRS), 2 * size)
    left_out = summed(window, value * (offset == ScoreSum.IGNORED), size)
    ignored = left_out > np.maximum(1, STRAY * (pairs.reshape(-1, 2).sum(axis=1) + left_out))
    in_bins, bin_side = binned.value, is_positive[binned.measure]
    if weights.scales:
        each = weights.of(sums)
        fair = fair & (summed(window, np.isnan(each) & (offset == ScoreSum.PAIRS), size) == 0)
        value, in_bins = value * np.nan_to_num(each), in_bins * np.nan_to_num(weights.of(binned))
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
        bins, negatives, positives = bins[used], negatives[used], positives[used]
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
    counts: WindowCounts, weights: Weights, said: Totals, chance: Floats
) -> Multiclass:
    """`chance` is, for each of the TOP_SAID totals, how often such a prediction is right."""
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
        summed(said.window, said.value, counts.size).round(6),
        summed(said.window, said.value * chance, counts.size),
    )
