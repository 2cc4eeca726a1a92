"""Finds the times in which some predicted classes were answered more often than others.

Say all that is flagged is answered, and 5% of the rest. Reviewers may have chosen by the
prediction, or true positives may be reported more. The first needs reweighting and the second
none, and the counts cannot tell them apart.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recalld.arrays import Bools, Floats, Ints, ratio

_SURE = 4.2
"""In standard deviations. Every reading looks at many stretches of time."""
_TRIFLE = 1.04
"""Rates that differ by less move no ratio by 0.01."""
_FEWEST_EXPECTED = 5


class Slices(NamedTuple):
    """The arrays of counts are by slice of time and predicted class."""

    starts: Ints
    ends: Ints
    pairs: Floats
    due: Floats
    """How many there would be if every prediction were answered."""
    unit: Floats
    """By slice: the most that one observed pair counts for."""

    def take(self, which: slice | Bools) -> "Slices":
        return Slices._make(each[which] for each in self)


class Phase(NamedTuple):
    """A stretch of time in which each predicted class was answered at a steady rate."""

    start: int
    end: int
    pairs: float
    rates: Floats
    """By class: how often it was answered, where the average is 1."""
    is_complete: Bools
    """By class: every prediction of it was answered, as far as can be told."""

    @property
    def is_even(self) -> bool:
        return bool((self.rates == 1).all())

    def as_even(self) -> "Phase":
        return self._replace(rates=np.ones(len(self.rates)))

    def lies_in(self, other: "Phase") -> bool:
        """Whether nine tenths of it lie in the other."""
        shared = min(self.end, other.end) - max(self.start, other.start)
        return shared > 0.9 * (self.end - self.start)


def periods(slices: Slices, blur: float) -> list[Phase]:
    """Splits the slices, in order, into phases of steady rates of answering.

    A pair may be dated up to `blur` after its prediction.

    >>> pairs = np.array([[900.0, 100], [905, 95], [45, 100]])
    >>> times, due = np.arange(4), np.array([[900.0, 100]] * 3)
    >>> found = periods(Slices(times[:-1], times[1:], pairs, due, np.ones(3)), blur=0)
    >>> [(each.start, each.rates.round(1).tolist()) for each in found]
    [(0, [1.0, 1.0]), (2, [0.3, 6.9])]
    """
    slices = slices.take((slices.due.sum(axis=1) > 0) & (slices.pairs.sum(axis=1) > 0))
    return [_period(each, blur) for each in _stretches(slices)] if len(slices.starts) else []


def _stretches(slices: Slices) -> Iterator[Slices]:
    """Part them where the classes' rates change most, for as long as they surely change."""
    if len(slices.starts) > 1:
        excess, variance, _ = _against(slices, _rates(slices))
        excess = excess.cumsum(axis=0)[:-1]
        variance = variance.cumsum(axis=0)
        before = variance[:-1]
        after = variance[-1] - variance[:-1]
        # Counts are not normal around a few, so that side is taken to be noisier.
        sureness = ratio(abs(excess) - 0.5, np.sqrt(1 + ratio(before * after, before + after)))
        sureness = np.nan_to_num(sureness).max(axis=1)
        if sureness.max() > _SURE:
            at = int(sureness.argmax()) + 1
            yield from _stretches(slices.take(slice(at)))
            yield from _stretches(slices.take(slice(at, None)))
            return
    yield slices


def _against(slices: Slices, rates: Floats) -> tuple[Floats, Floats, Floats]:
    """The pairs beyond those that these rates expect, the variance of that, and the expected.

    Each slice's total is taken as given, so answers that come in bursts are no sign.
    """
    share = np.nan_to_num(ratio(slices.due * rates, (slices.due @ rates)[:, None]))
    expected = slices.pairs.sum(axis=1, keepdims=True) * share
    return slices.pairs - expected, expected * (1 - share) * slices.unit[:, None], expected


def _rates(slices: Slices) -> Floats:
    rates = np.ones(slices.due.shape[1])
    pairs = slices.pairs.sum(axis=0)
    for _ in range(3):
        rates = rates * np.nan_to_num(ratio(pairs, _against(slices, rates)[2].sum(axis=0)), nan=1)
    return rates


def _period(slices: Slices, blur: float) -> Phase:
    start = int(slices.starts[0])
    end = int(slices.ends[-1])
    even = np.ones(slices.due.shape[1])
    pairs = slices.pairs.sum(axis=0)
    due = slices.due.sum(axis=0)
    excess, variance, expected = (each.sum(axis=0) for each in _against(slices, even))
    # Once nearly every prediction has had its turn, only the few with no answer are chance.
    unsettled = min(1, max(0.1, 1 - pairs.sum() / due.sum() + 2 * blur / (end - start)))
    error = np.sqrt(1 + variance * unsettled)
    is_sure = (abs(excess) - 0.5 > _SURE * error) & (expected >= _FEWEST_EXPECTED)
    rates = np.where(is_sure | (expected >= 4 * _FEWEST_EXPECTED), _rates(slices), 1)
    others = ratio(pairs.sum() - pairs, expected.sum() - expected)
    is_sure &= (rates > _TRIFLE * others) | (others > _TRIFLE * rates)
    is_complete = pairs + 2 * np.sqrt(pairs * min(1, blur / (end - start))) >= 0.99 * due
    return Phase(start, end, float(pairs.sum()), rates if is_sure.any() else even, is_complete)
