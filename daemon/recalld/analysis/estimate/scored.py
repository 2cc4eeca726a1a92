"""The histograms of some windows' scores, with each pair weighing what it stands for."""

import numpy as np

from recalld.analysis.estimate.counts import Totals, WindowCounts
from recalld.analysis.estimate.weights import Weights
from recalld.analysis.scores.histogram import Histograms
from recalld.analysis.scores.multiclass import STRAY, Multiclass, Ranking, Ranks
from recalld.arrays import Bools, Floats, Ints, distinct, summed
from recalld.counts.bins import BINS, BUCKETS
from recalld.counts.keys import UNRANKED, Family, ScoreSum


def about_positive(counts: WindowCounts, family: Family) -> Totals:
    totals = counts.of(family)
    own = counts.about(totals) == counts.positive
    return totals if own.all() else totals.take(own)


def histograms(
    counts: WindowCounts, weights: Weights, family: Family, fair: Bools
) -> tuple[Histograms, Bools]:
    """Of the `fair` windows; and by window, whether too many scores lay outside the scale."""
    size = counts.size
    if family is Family.TOP:
        totals = counts.of(family)
        positive = counts.measures.exact[totals.measure]
    else:
        totals = about_positive(counts, family)
        positive = counts.answer(totals) == counts.positive
    window, _, offset, value = totals
    side = window * 2 + positive
    pairs = summed(side, value * (offset == ScoreSum.PAIRS), 2 * size)
    left_out = summed(window, value * (offset == ScoreSum.IGNORED), size)
    ignored = left_out > np.maximum(1, STRAY * (pairs.reshape(-1, 2).sum(axis=1) + left_out))
    if weights.scales:
        each = weights.of(totals)
        fair = fair & (summed(window, np.isnan(each) & (offset == ScoreSum.PAIRS), size) == 0)
        value = value * np.nan_to_num(each)
    value = value * ((pairs[side] > 0) & fair[window])

    def run(first: int, length: int, by: Ints, places: int) -> Floats:
        own = (offset >= first) & (offset < first + length)
        sums = summed(by[own] * length + offset[own] - first, value[own], places * length)
        return sums.clip(min=0)

    binned = offset >= ScoreSum.HISTOGRAM
    bins, at = distinct(window[binned] * BINS + offset[binned] - ScoreSum.HISTOGRAM)
    sides = summed(at * 2 + side[binned] % 2, value[binned], 2 * len(bins))
    negatives, positives = sides.reshape(-1, 2).clip(min=0).T
    used = negatives + positives > 0
    scored = Histograms(
        pairs.reshape(-1, 2) * fair[:, None],
        run(ScoreSum.SQUARED_ERROR, 1, window, size),
        run(ScoreSum.LOG_LOSS, 1, window, size),
        run(ScoreSum.BUCKET_WEIGHTS, BUCKETS, side, 2 * size).reshape(size, 2, BUCKETS),
        run(ScoreSum.BUCKET_SCORES, BUCKETS, window, size).reshape(size, BUCKETS),
        bins[used] // BINS,
        bins[used] % BINS,
        negatives[used],
        positives[used],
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
