"""What the probabilities of several classes say."""

from typing import NamedTuple

import numpy as np

from recalld.analysis.scores.histogram import Histograms
from recalld.arrays import Bools, Floats, Ints, distinct, groups, ratio, summed
from recalld.counts.keys import ESTIMATE_BINS

STRAY = 0.01
"""The share of a window's scores that may be unusable."""


class Ranks(NamedTuple):
    """The weight of the pairs whose answer had each rank, from 0."""

    window: Ints
    rank: Ints
    exact: Bools
    """Else the rank is only known to be at least that."""
    weight: Floats


class Ranking(NamedTuple):
    """Histograms of each class's probability. The class 0 stands for every class."""

    window: Ints
    class_: Ints
    is_answer: Bools
    bin: Ints
    weight: Floats


class Multiclass(NamedTuple):
    """The sums of some windows' class probabilities."""

    top: Histograms
    """Of the prediction's probability, with a right prediction as the positive. `log_loss` is of
    the answer's, and `squared_error` is the weight of the pairs that had none for their answer."""
    ignored: Bools
    ranks: Ranks
    ranking: Ranking
    predictions: Floats
    """By window, like the next: the weight of the predictions, answered or not."""
    expected_right: Floats

    @property
    def complete(self) -> Bools:
        """By window: whether every class had a probability."""
        complete: Bools = self.top.squared_error <= STRAY * self.top.weight
        return complete


def log_loss(multiclass: Multiclass) -> Floats:
    top = multiclass.top
    return ratio(top.log_loss, (top.weight - top.squared_error) * multiclass.complete)


def estimated_samples(multiclass: Multiclass) -> Floats:
    known = (multiclass.predictions > 0) & ~np.isnan(multiclass.expected_right)
    return np.where(known, multiclass.predictions, np.nan)


def top_k_accuracy(ranks: Ranks, k: int, windows: int) -> Floats:
    """The share of pairs whose answer is among the k likeliest classes.

    >>> ranks = Ranks(np.zeros(3, int), np.array([0, 2, 5]), np.ones(3, bool), np.array([6, 3, 1]))
    >>> top_k_accuracy(ranks, k=3, windows=1)
    array([0.9])
    """
    within = ranks.rank < k
    hits, unknown, whole = (
        summed(ranks.window, ranks.weight * which, windows)
        for which in (within & ranks.exact, within & ~ranks.exact, True)
    )
    return ratio(hits, (whole - unknown).round(9) * (unknown <= STRAY * whole)).clip(0, 1)


def macro_roc_auc(multiclass: Multiclass) -> Floats:
    """The mean, over the classes that occur as answers, of each one's AUC against the rest."""
    ranking = multiclass.ranking
    found = np.full(len(multiclass.predictions), np.nan)
    for window, rows in groups(ranking.window):
        _, class_, is_answer, bin_, weight = Ranking._make(c[rows] for c in ranking)
        classes, row = distinct(np.append(class_, 0).astype(np.int64))
        places = (row[:-1] * 2 + is_answer) * ESTIMATE_BINS + bin_
        sums = summed(places, weight, len(classes) * 2 * ESTIMATE_BINS).round(12).clip(min=0)
        negatives, positives = sums.reshape(-1, 2, ESTIMATE_BINS).transpose(1, 0, 2)
        negatives = negatives[1:] + negatives[0]
        positives = positives[1:]
        beaten = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
        each = ratio(beaten, positives.sum(axis=1) * negatives.sum(axis=1))
        if np.count_nonzero(~np.isnan(each)) > 1:
            found[window] = np.nanmean(each)
    return np.where(multiclass.complete, found, np.nan)
