"""What a binary model's scores say, from histograms of a fixed size."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recalld.scores.matrix import Floats, Ints
from recalld.scores.ratios import ratio

BINS = 4096
BUCKETS = 10
"""Calibration is judged in this many even ranges of the score."""

# Bins are even in asinh(logit): narrow near 0.5, and still distinct at 1e-15 from either end.
_TINY = float(np.finfo(float).eps)
_KNEE = 0.5
_REACH = float(np.arcsinh(-np.log(_TINY) / _KNEE))


def bin_of(scores: Floats) -> Ints:
    """
    >>> bin_of(np.array([0, 1e-6, 2e-6, 0.5, 1])).tolist()
    [0, 394, 416, 2048, 4095]
    """
    inside = scores.clip(_TINY, 1 - _TINY)
    spread = np.arcsinh(np.log(inside / (1 - inside)) / _KNEE) / _REACH
    bins: Ints = ((spread + 1) * (BINS / 2)).astype(np.int64).clip(0, BINS - 1)
    return bins


def lower_edges(bins: int) -> Floats:
    """The least score of each bin."""
    logits = np.sinh(np.linspace(-_REACH, _REACH, bins + 1)[:-1]) * _KNEE
    return np.concatenate([[0], 1 / (1 + np.exp(-logits[1:]))])


def bucket_of(scores: Floats) -> Ints:
    return np.minimum(scores * BUCKETS, BUCKETS - 1).astype(np.int64)


def surprise(scores: Floats, positive: Floats) -> Floats:
    """Each pair's log loss. A certain, wrong score is clipped as scikit-learn clips it."""
    losses: Floats = -np.log(np.where(positive, scores, 1 - scores).clip(_TINY, 1 - _TINY))
    return losses


class Side(NamedTuple):
    """The scored pairs whose answer is, or is not, the positive class. All sums are weighted."""

    pairs: float
    squared_error: float
    log_loss: float
    bucket_weights: Floats
    bucket_scores: Floats
    bins: Floats


class Curve(NamedTuple):
    """What each threshold would predict positive, from the highest threshold down."""

    thresholds: Floats
    tp: Floats
    fp: Floats


@dataclass(frozen=True)
class Scored:
    negative: Side
    positive: Side

    @property
    def weight(self) -> float:
        return float(self.negative.bins.sum() + self.positive.bins.sum())

    def curve(self) -> Curve | None:
        """None unless both answers occur."""
        positives, negatives = self.positive.bins[::-1], self.negative.bins[::-1]
        if not (positives.any() and negatives.any()):
            return None
        used = positives + negatives > 0
        edges = lower_edges(len(used))[::-1]
        return Curve(edges[used], positives.cumsum()[used], negatives.cumsum()[used])

    def reliability(self) -> list[tuple[float, float, float]]:
        """For each bucket in use: its mean score, its share of positives, and its weight."""
        weights = self.negative.bucket_weights + self.positive.bucket_weights
        scores = self.negative.bucket_scores + self.positive.bucket_scores
        rows = np.stack([scores, self.positive.bucket_weights, weights], axis=1).tolist()
        return [(s / w, found / w, w) for s, found, w in rows if w > 0]


def roc_auc(curve: Curve) -> float:
    """The chance that a positive outscores a negative. Scores in one bin are a tie.

    >>> roc_auc(Curve(np.array([0.9, 0.5, 0.1]), tp=np.array([1, 2, 2]), fp=np.array([0, 1, 2])))
    0.875
    """
    area = np.trapezoid(np.r_[0, curve.tp], np.r_[0, curve.fp])
    return float(area / (curve.tp[-1] * curve.fp[-1]))


def average_precision(curve: Curve) -> float:
    """The mean, over positives, of the precision at the threshold that first finds each.

    >>> average_precision(Curve(np.array([0.9, 0.1]), tp=np.array([1, 2]), fp=np.array([0, 2])))
    0.75
    """
    precisions = curve.tp / (curve.tp + curve.fp)
    return float((np.diff(curve.tp, prepend=0) * precisions).sum() / curve.tp[-1])


def brier(scored: Scored) -> float | None:
    """The mean squared distance from score to answer."""
    return ratio(scored.negative.squared_error + scored.positive.squared_error, scored.weight)


def log_loss(scored: Scored) -> float | None:
    """The mean of -ln(the probability given to the answer)."""
    return ratio(scored.negative.log_loss + scored.positive.log_loss, scored.weight)


def calibration_error(scored: Scored) -> float | None:
    """The mean gap between a bucket's scores and its share of positives."""
    return ratio(sum(abs(s - share) * w for s, share, w in scored.reliability()), scored.weight)


def threshold_for(curve: Curve, recall: float) -> tuple[float, float, float]:
    """The highest threshold that reaches a recall, with the recall and precision that it gives.

    >>> threshold_for(Curve(np.array([0.9, 0.1]), tp=np.array([1, 2]), fp=np.array([0, 2])), 0.8)
    (0.1, 1.0, 0.5)
    """
    at = int(np.argmax(curve.tp / curve.tp[-1] >= recall))
    tp, fp = float(curve.tp[at]), float(curve.fp[at])
    return float(curve.thresholds[at]), tp / float(curve.tp[-1]), tp / (tp + fp)
