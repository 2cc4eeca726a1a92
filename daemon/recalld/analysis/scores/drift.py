"""How far a window's predictions are from the rest of the model's past."""

import numpy as np

from recalld.arrays import Floats, Ints, distinct, ratio, summed

_Z = 4.265
"""Noise alone passes it once in 100,000 readings."""
_FEWEST_BEFORE = 100
_SPARSE = 1.2
"""With a pair or two in each bin, the G statistic runs this much over its degrees of freedom."""


def drift(window: Ints, kind: Ints, amount: Floats, past: Ints, unit: Floats) -> Floats:
    """The Hellinger distance, from 0 to 1, less the part of it that noise could explain.

    `past` gives, for each window, the one that holds it and all before it; or -1. `unit` is what
    one observation weighs in each.

    >>> amounts = np.array([500.0, 0, 50_000, 5000])
    >>> window, kind = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
    >>> drift(window, kind, amounts, np.array([1, -1]), np.ones(2)).round(2)
    array([0.19,  nan])
    """
    size = len(past)
    width = int(kind.max(initial=0)) + 1
    places, at = distinct(window * width + kind)
    sums = summed(at, amount, len(places)).clip(min=0)
    own = np.flatnonzero(past >= 0)
    first, last = (places.searchsorted((past[own] + end) * width) for end in (0, 1))
    window = own.repeat(last - first)
    rows = np.arange(len(window)) + (last - (last - first).cumsum()).repeat(last - first)
    wanted = window * width + places[rows] % width
    found = places.searchsorted(wanted).clip(max=len(places) - 1)
    now = sums[found] * (places[found] == wanted) / unit[window]
    before = (sums[rows] / unit[window] - now).round(6).clip(min=0)
    n, m = summed(window, now, size), summed(window, before, size)
    p = ratio(now, n[window])
    q = ratio(before, m[window])
    both = ratio(now + before, (n + m)[window])
    squared = summed(window, np.nan_to_num(np.sqrt(p) - np.sqrt(q)) ** 2, size) / 2
    surprise = sum(
        np.nan_to_num(c * np.log(ratio(s + (s == 0), both))) for c, s in ((now, p), (before, q))
    )
    g = 2 * summed(window, np.asarray(surprise), size)
    freedom = (summed(window, both > 0, size) - 1).clip(min=1)
    # Wilson and Hilferty's form of the chi-squared quantile.
    noise = freedom * (1 - 2 / (9 * freedom) + _Z * np.sqrt(2 / (9 * freedom))) ** 3
    noise += (_SPARSE - 1) * (freedom - 1)
    distance = np.sqrt(squared * np.nan_to_num(1 - ratio(noise, g)).clip(min=0))
    return np.where((n > 0) & (m >= _FEWEST_BEFORE), distance, np.nan)
