"""Which part of the traffic explains the change of a ratio between two stretches of time."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from recalld.analysis.scores.matrix import Matrices
from recalld.arrays import Bools, Floats, ratio, summed

_CHANCE = 0.005
"""Of naming some value when all fell alike."""
_LEAST_SHARE = 0.05
_SURE = 3


class Shares(NamedTuple):
    """A ratio's weighted hits and misses, and their squares, in each of some windows."""

    hits: Floats
    misses: Floats
    hit_squares: Floats
    miss_squares: Floats

    @classmethod
    def of(cls, matrices: Matrices, metric: str, class_: str) -> "Shares":
        """Macro F1 is no share of anything, so accuracy stands in for it."""
        if not class_:
            whole, right = matrices.whole, matrices.right
            return cls(
                right.weight,
                whole.weight - right.weight,
                right.squares,
                whole.squares - right.squares,
            )
        names = list(matrices.names)
        rows = matrices.rows
        own = rows.class_ == (names.index(class_) if class_ in names else -1)
        sums = []
        for each, twice in ((matrices.outcomes, 2), (matrices.squared_outcomes, 4)):
            misses = each.fn * (metric != "precision") + each.fp * (metric != "recall")
            sums += [each.tp * (twice if metric == "f1" else 1), misses]
        return cls(*(summed(rows.window, each * own, matrices.size) for each in sums))

    def take(self, which: slice | Bools) -> "Shares":
        return Shares(*(each[which] for each in self))

    def total(self) -> "Shares":
        return Shares(*(each.sum(keepdims=True) for each in self))

    @property
    def size(self) -> Floats:
        return self.hits + self.misses

    @property
    def value(self) -> Floats:
        return ratio(self.hits, self.size)

    @property
    def noise(self) -> Floats:
        """The variance of the value, times the size."""
        value = self.value
        return ratio(self.hit_squares * (1 - value) ** 2 + self.miss_squares * value**2, self.size)

    @property
    def variance(self) -> Floats:
        """A small window may hold no miss, so it is taken to be as noisy as all together."""
        return ratio(np.fmax(self.noise, self.total().noise), self.size)


class ValueChanges(NamedTuple):
    """How each value of one segment did before a breach and during it."""

    before: Floats
    during: Floats
    traffic_before: Floats
    traffic: Floats
    explains: Floats
    """The share of the whole change that is the value's own change."""
    by_mix: Floats
    """The share that is only its part of the traffic having changed."""
    stands_out: Bools
    grew: Bools
    """Its part of the traffic rose by more than noise."""


def variance_of_part(part: Floats, squares: Floats, whole: float, all_squares: float) -> Floats:
    """The variance of a weighted part's share of a whole."""
    share = ratio(part, np.array(whole))
    noise = squares * (1 - share) ** 2 + (all_squares - squares).clip(min=0) * share**2
    return ratio(noise, np.array(whole**2))


def _traffic_variance(shares: Shares) -> Floats:
    squares = shares.hit_squares + shares.miss_squares
    return variance_of_part(shares.size, squares, shares.size.sum(), squares.sum())


def parts_of_drop(
    before: Shares, during: Shares, tries: int, new_is_mix: bool = False
) -> ValueChanges:
    """Splits a drop among one segment's values, into their own change and that of the mix.

    `tries` is how many values of all segments are being looked at.

    A new value has no past. It is held against the usual ratio, as a new version must be, unless
    `new_is_mix`: a new kind of input is taken to have always been as hard.

    >>> def shares(hits, misses): return Shares(*np.array([hits, misses, hits, misses], float))
    >>> parts = parts_of_drop(shares([500, 900], [500, 100]), shares([100, 100], [100, 100]), 2)
    >>> parts.explains.round(2).tolist(), parts.stands_out.tolist()
    ([0.0, 1.0], [False, True])
    """
    usual = before.total().value
    drop = before.total().value - during.total().value
    was, now = (ratio(each.size, each.total().size) for each in (before, during))
    own_past = np.where(during.size * new_is_mix > 0, during.value, usual)
    own_past = np.where(before.size > 0, before.value, own_past)
    fell = np.nan_to_num(own_past - during.value)
    noise = np.nan_to_num(during.variance + np.nan_to_num(before.variance))
    others = np.nan_to_num(ratio((now * fell).sum() - now * fell, (1 - now).round(12)))
    others_noise = ratio((now**2 * noise).sum() - now**2 * noise, (1 - now).round(12) ** 2)
    explains = ratio(now * fell, drop)
    sure = ratio(fell - others, np.sqrt(noise + np.nan_to_num(others_noise).clip(min=0)))
    # A value that is, and was, nearly all of the traffic says nothing of where.
    stands_out = (sure > NormalDist().inv_cdf(1 - _CHANCE / tries)) & (fell > 2 * others)
    stands_out &= (explains > _LEAST_SHARE) & (np.minimum(was, now) < 1 - _LEAST_SHARE)
    # A value that was rare has a noisy past. Unless it has surely moved, its present says more.
    is_as_ever = (before.size > 0) & (during.size > 0) & (abs(fell) < 2 * np.sqrt(noise))
    by_mix = ratio((now - was) * (usual - np.where(is_as_ever, during.value, own_past)), drop)
    grew = now - was > _SURE * np.sqrt(_traffic_variance(before) + _traffic_variance(during))
    return ValueChanges(before.value, during.value, was, now, explains, by_mix, stands_out, grew)
