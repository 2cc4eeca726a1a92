"""The bins in which scores, and the delays of answers, are counted. They are stored by number."""

import numpy as np

from recalld.arrays import Bools, Floats, Ints
from recalld.config.values import SECOND

BINS = 4096
ESTIMATE_BINS = 256
"""For the scores of predictions that may have no answer."""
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


def surprise(scores: Floats, positive: Bools) -> Floats:
    """Each pair's log loss. A certain, wrong score is clipped as scikit-learn clips it."""
    losses: Floats = -np.log(np.where(positive, scores, 1 - scores).clip(_TINY, 1 - _TINY))
    return losses


PER_DOUBLING = 8
EDGES: Floats = np.append(0, SECOND * 2 ** (np.arange(29 * PER_DOUBLING) / PER_DOUBLING))
"""Bucket n holds the delays over `EDGES[n]`, up to `EDGES[n + 1]`. Each is 9% longer."""


def delay_bucket(delays: Ints) -> Ints:
    """
    >>> delay_bucket(np.array([0, 1000, 1001, 2000])).tolist()
    [0, 0, 1, 8]
    """
    return np.searchsorted(EDGES[1:-1], delays)
