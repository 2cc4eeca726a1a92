"""What a binary model's scores say, from histograms."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recalld.arrays import Floats, Ints, ratio
from recalld.counts.keys import lower_edges


class Curve(NamedTuple):
    """What each threshold would predict positive, from the highest threshold down."""

    thresholds: Floats
    tp: Floats
    fp: Floats


@dataclass(frozen=True)
class Histograms:
    """The scored pairs of several windows. All sums but `pairs` are weighted."""

    pairs: Floats
    """By window, and then by whether the answer is positive."""
    squared_error: Floats
    log_loss: Floats
    bucket_weights: Floats
    """By window, then by whether the answer is positive, then by bucket."""
    bucket_scores: Floats
    """By window and bucket."""
    window: Ints
    """This and the rest have an entry for each bin in use, by window and then by rising score."""
    bin: Ints
    negatives: Floats
    positives: Floats

    @cached_property
    def weight(self) -> Floats:
        return self.all_negatives + self.all_positives

    @cached_property
    def all_negatives(self) -> Floats:
        return self.by_window(self.negatives)

    @cached_property
    def all_positives(self) -> Floats:
        return self.by_window(self.positives)

    @cached_property
    def found(self) -> Floats:
        """For each bin, the positives in it and in its window's higher bins."""
        return self.down_to(self.positives, self.all_positives)

    @cached_property
    def starts(self) -> Ints:
        """Where each window's bins begin, and then where the last one's end."""
        return self.window.searchsorted(np.arange(len(self.pairs) + 1))

    def by_window(self, values: Floats) -> Floats:
        sums = np.zeros(len(self.pairs))
        has_bins = np.diff(self.starts) > 0
        sums[has_bins] = np.add.reduceat(values, self.starts[:-1][has_bins])
        return sums

    def down_to(self, weights: Floats, totals: Floats) -> Floats:
        """For each bin, the weight of it and of its window's higher bins. `totals` is by window."""
        # In whole numbers, so that one window's sums never depend on those beside it.
        sizes = np.diff(self.starts)
        unit = (2.0 ** (np.frexp(totals)[1] - 44)).repeat(sizes)
        below = np.append(0, np.rint(weights / unit).astype(np.int64).cumsum())
        above: Floats = (below[self.starts[1:]].repeat(sizes) - below[:-1]) * unit
        return above

    def curve(self, window: int, bins: int) -> Curve | None:
        """What each threshold would predict in one window. None unless both answers occur."""
        own = np.arange(*self.starts[window : window + 2])[::-1]
        positives, negatives = self.positives[own], self.negatives[own]
        if not (positives.any() and negatives.any()):
            return None
        return Curve(lower_edges(bins)[self.bin[own]], positives.cumsum(), negatives.cumsum())

    def reliability(self, window: int) -> list[tuple[float, float, float]]:
        """For each bucket in use: its mean score, its share of positives, and its weight."""
        weights = self.bucket_weights[window]
        rows = np.stack([self.bucket_scores[window], weights[1], weights.sum(axis=0)], axis=1)
        return [(s / w, found / w, w) for s, found, w in rows.tolist() if w > 0]

    @classmethod
    def of(cls, negatives: list[float], positives: list[float]) -> "Histograms":
        """One window with these bins and no other sums."""
        places = np.arange(len(negatives))
        none = np.zeros(1)
        bins = np.array(negatives, float), np.array(positives, float)
        return cls(none, none, none, none, none, places * 0, places, *bins)


def roc_auc(scored: Histograms) -> Floats:
    """The chance that a positive outscores a negative. Scores in one bin are a tie.

    >>> roc_auc(Histograms.of(negatives=[1, 1, 0], positives=[0, 1, 1]))
    array([0.875])
    """
    beaten = scored.negatives * (scored.found - scored.positives / 2)
    contests = scored.all_negatives * scored.all_positives
    return ratio(scored.by_window(beaten), contests).clip(0, 1)


def average_precision(scored: Histograms) -> Floats:
    """The mean, over positives, of the precision at the threshold that first finds each.

    >>> average_precision(Histograms.of(negatives=[2, 0], positives=[1, 1]))
    array([0.75])
    """
    flagged = scored.found + scored.down_to(scored.negatives, scored.all_negatives)
    precisions = scored.found / np.where(flagged > 0, flagged, 1)
    both = scored.all_negatives > 0
    return ratio(scored.by_window(scored.positives * precisions), scored.all_positives * both)


def brier(scored: Histograms) -> Floats:
    """The mean squared distance from score to answer."""
    return ratio(scored.squared_error, scored.weight)


def log_loss(scored: Histograms) -> Floats:
    """The mean of -ln(the probability given to the answer)."""
    return ratio(scored.log_loss, scored.weight)


def calibration_error(scored: Histograms) -> Floats:
    """The mean gap between a bucket's scores and its share of positives."""
    gaps = np.abs(scored.bucket_scores - scored.bucket_weights[:, 1])
    return ratio(gaps.sum(axis=1), scored.weight)


def threshold_for(curve: Curve, recall: float) -> tuple[float, float, float]:
    """The highest threshold that reaches a recall, with the recall and precision that it gives.

    >>> threshold_for(Curve(np.array([0.9, 0.1]), tp=np.array([1, 2]), fp=np.array([0, 2])), 0.8)
    (0.1, 1.0, 0.5)
    """
    at = int(np.argmax(curve.tp / curve.tp[-1] >= recall))
    tp, fp = float(curve.tp[at]), float(curve.fp[at])
    return float(curve.thresholds[at]), tp / float(curve.tp[-1]), tp / (tp + fp)
