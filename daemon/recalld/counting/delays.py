"""The buckets in which the delays of answers are counted. They are stored by number."""

import numpy as np

from recalld.arrays import Floats, Ints
from recalld.config.values import SECOND

PER_DOUBLING = 8
EDGES: Floats = np.append(0, SECOND * 2 ** (np.arange(29 * PER_DOUBLING) / PER_DOUBLING))
"""Bucket n holds the delays over `EDGES[n]`, up to `EDGES[n + 1]`. Each is 9% longer."""


def bucket_of(delays: Ints) -> Ints:
    """
    >>> bucket_of(np.array([0, 1000, 1001, 2000])).tolist()
    [0, 0, 1, 8]
    """
    return np.searchsorted(EDGES[1:-1], delays)
