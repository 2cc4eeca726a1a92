"""Finds the slices, of one feature or two, in which a ratio is surely worse than elsewhere.

Every candidate is tried, and the best must be too unlikely for all of them together. Its rows are
then set aside and the rest is searched again, so no twin of it can follow.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations
from math import log
from typing import NamedTuple

import numpy as np

from recalld.analysis.features.rows import TENTHS, Bins, FeatureRows, bins_of
from recalld.analysis.features.trials import FeatureTrials
from recalld.analysis.scores.changes import Shares, variance_of_part
from recalld.arrays import Bools, Floats, Ints, ratio, summed

_CHANCE = 0.05
"""Of reporting a slice where there is none."""
_MOST_SLICES = 5
_TRIED = 10
_SIMPLER = 2
"""In log likelihood: what one more condition, or one more bound, has to gain."""
_LEAST_GAP = 0.02
_CUTS = (0.03, *TENTHS, 0.97)
_FINE_CUTS = tuple(np.arange(1, 100) / 100)


class Clause(NamedTuple):
    """One condition of a slice: the feature's value lies in the chosen bins."""

    feature: int
    bins: Bins
    chosen: Bools
    """By bin, and one more for no bin."""

    def holds(self, rows: FeatureRows) -> Bools:
        return self.chosen[self.bins.of(rows.codes[self.feature])]


Conditions = Sequence[Clause]


class Slice(NamedTuple):
    """The cases that meet some conditions, with their hits and misses."""

    conditions: Conditions
    sides: Shares
    """Of the slice, and of all the rest."""

    @property
    def harm(self) -> float:
        """The misses that it would not have if it were like the rest."""
        return float(self.sides.size[0] * (self.sides.value[1] - self.sides.value[0]))


class _Binned(NamedTuple):
    bins: Bins
    bin: Ints
    """By row."""
    candidates: Floats
    """By condition and bin: 1 where it holds."""


def weak_slices(trials: FeatureTrials) -> list[Slice]:
    """The most harmful first."""
    found = list[Slice]()
    rest = trials
    while len(found) < _MOST_SLICES and (conditions := _weakest(rest)):
        own = Slice(conditions, _sides(trials, conditions))
        found.append(own)
        rest = rest.take(_outside(conditions, rest.rows) == 1)
    worse = (each for each in found if each.sides.value[1] - each.sides.value[0] > _LEAST_GAP)
    return sorted(worse, key=lambda each: -each.harm)


def _weakest(trials: FeatureTrials) -> Conditions | None:
    if not (trials.sums.hits.any() and trials.sums.misses.any()):
        return None
    rows = trials.rows
    features = []
    for codes in rows.codes:
        bins = bins_of(codes, rows.words, _CUTS)
        features.append(_Binned(bins, bins.of(codes), _candidates(bins)))
    sizes = np.array([len(each.candidates) for each in features])
    tries = {1: sizes.sum(), 2: (sizes.sum() ** 2 - (sizes**2).sum()) / 2}
    # Each kind has half of the chance. A likelihood ratio passes 1 / p at most p of the time.
    needed = {n: log(2 * max(1, many) / _CHANCE) for n, many in tries.items()}
    needed[2] = max(needed[2], needed[1] + _SIMPLER)
    search = _Search(trials.sums)
    leaders = [
        (found[0] - needed[len(some)], found[1])
        for some in (*combinations(range(len(features)), 1), *combinations(range(len(features)), 2))
        if (found := search.best({at: features[at] for at in some}, needed[len(some)]))
    ]
    leaders.sort(key=lambda each: -each[0])
    tested = [(_surprise_of(trials, c) - needed[len(c)], c) for _, c in leaders[:_TRIED]]
    beyond, best = max(tested, key=lambda each: each[0], default=(0, None))
    return _fitted(trials, list(best)) if best and beyond > 0 else None


def _candidates(bins: Bins, every_range: bool = False) -> Floats:
    """The sets of bins to try: each alone, and runs of numbers.

    Where the numbers are codes, only runs that reach an end are tried.
    """
    first, last = np.triu_indices(bins.ranges, 1)
    is_open = (first == 0) | (last == bins.ranges - 1)
    kept = is_open | every_range | bins.is_continuous
    place = np.arange(bins.size + 1)
    runs = (place >= first[kept, None]) & (place <= last[kept, None])
    return np.vstack([np.eye(bins.size, bins.size + 1), runs])


class _Search:
    """Counts every row as if it weighed what its kind does on average, which is quick."""

    def __init__(self, sums: Shares) -> None:
        self._is_miss = (sums.misses > 0).astype(np.int64)
        units = (
            sums.hit_squares.sum() / sums.hits.sum(),
            sums.miss_squares.sum() / sums.misses.sum(),
        )
        self._weight = sums.hits / units[0] + sums.misses / units[1]
        self._hits, self._misses = summed(self._is_miss, self._weight, 2)

    def counts(self, place: Ints, size: int, among: Bools | int = 1) -> Floats:
        """The hits, and the misses, at each place."""
        return summed(self._is_miss * size + place, self._weight * among, 2 * size).reshape(2, -1)

    def surprise(self, hits: Floats, misses: Floats) -> Floats:
        return _surprise(hits, misses, self._hits, self._misses)

    def best(self, features: dict[int, _Binned], needed: float) -> tuple[float, Conditions] | None:
        """The highest-scoring condition on one feature, or pair of conditions on two."""
        first, *second = features.values()
        if second:
            width = second[0].bins.size + 1
            counts = self.counts(first.bin * width + second[0].bin, (first.bins.size + 1) * width)
            counts = first.candidates @ counts.reshape(2, -1, width) @ second[0].candidates.T
        else:
            counts = self.counts(first.bin, first.bins.size + 1) @ first.candidates.T
        hits, misses = counts.reshape(2, -1)
        whole = self._hits + self._misses
        # Pearson's statistic bounds the likelihood ratio, and takes no logarithm.
        size = hits + misses
        excess = misses * self._hits - hits * self._misses
        bound = needed * size * (whole - size) * self._hits * self._misses / whole
        if not len(hopeful := np.flatnonzero((excess > 0) & (excess**2 > bound))):
            return None
        surprise = self.surprise(hits[hopeful], misses[hopeful])
        chosen = np.unravel_index(hopeful[surprise.argmax()], counts.shape[1:])
        return float(surprise.max()), [
            Clause(at, each.bins, each.candidates[which] > 0)
            for (at, each), which in zip(features.items(), chosen, strict=True)
        ]


def _fitted(trials: FeatureTrials, conditions: list[Clause]) -> Conditions:
    """The conditions with finer bounds, and with the other categories that are as weak."""
    search = _Search(trials.sums)
    rows = trials.rows
    for at in [*range(len(conditions))] * len(conditions):
        feature, bins, chosen = conditions[at]
        among = _outside(conditions[:at] + conditions[at + 1 :], rows) == 0
        is_range = chosen[: bins.ranges].any() and (bins.is_continuous or _is_run(chosen))
        if is_range:
            bins = bins_of(rows.codes[feature], rows.words, _FINE_CUTS)
        counts = search.counts(bins.of(rows.codes[feature]), bins.size + 1, among)
        if is_range:
            options = _candidates(bins, every_range=True)
            options = options[options[:, : bins.ranges].any(axis=1)]
            bounds = 2 - options[:, 0] - options[:, bins.ranges - 1]
            gain = search.surprise(*(counts @ options.T)) - _SIMPLER * bounds
            chosen = options[gain.argmax()] > 0
        else:
            *_, chosen = _widened(search, counts, chosen, bins)
        conditions[at] = Clause(feature, bins, chosen)
    return conditions


def _is_run(chosen: Bools) -> bool:
    places = np.flatnonzero(chosen)
    return len(places) > 1 and places[-1] - places[0] == len(places) - 1


def _widened(search: _Search, counts: Floats, chosen: Bools, bins: Bins) -> Iterator[Bools]:
    """Gives the chosen bins again each time that one more is worth adding."""
    is_free = (np.arange(bins.size + 1) >= bins.ranges * bins.is_continuous)[: bins.size]
    while True:
        yield chosen
        options = np.vstack(
            [chosen, chosen | np.eye(bins.size, bins.size + 1, dtype=bool)[is_free]]
        )
        gain = search.surprise(*(counts @ options.T))
        if gain.max() < gain[0] + _SIMPLER + log(bins.size):
            return
        chosen = options[gain.argmax()]


def _outside(conditions: Conditions, rows: FeatureRows) -> Ints:
    """0 for a row of the slice, and 1 for any other."""
    inside = np.ones(len(rows), bool)
    for each in conditions:
        inside &= each.holds(rows)
    return (~inside).astype(np.int64)


def _sides(trials: FeatureTrials, conditions: Conditions) -> Shares:
    return trials.by(partial(_outside, conditions), 2)


def _surprise_of(trials: FeatureTrials, conditions: Conditions) -> float:
    """How surprising a slice is under its own rows' weights, which may make it less sure."""
    sides = _sides(trials, conditions)
    counts = []
    for weights, squares in ((sides.hits, sides.hit_squares), (sides.misses, sides.miss_squares)):
        if not (weights.sum() and sides.size.all()):
            return 0
        share = weights[:1] / weights.sum()
        variance = variance_of_part(weights[:1], squares[:1], weights.sum(), squares.sum())
        size = np.fmin(ratio(share * (1 - share), variance), weights.sum() ** 2 / squares.sum())
        counts.append((share * size, float(size[0])))
    (hits, all_hits), (misses, all_misses) = counts
    return float(_surprise(hits, misses, all_hits, all_misses)[0])


def _surprise(hits: Floats, misses: Floats, all_hits: float, all_misses: float) -> Floats:
    """The log likelihood ratio of a slice having its own, lower share of hits; else 0.

    >>> _surprise(np.array([5.0, 9]), np.array([5.0, 1]), 900, 100).round(1).tolist()
    [5.2, 0.0]
    """

    def own(*cells: Floats | float) -> Floats:
        counts = np.maximum(np.array(cells), 1e-9)
        found: Floats = (counts * np.log(counts / counts.sum(axis=0))).sum(axis=0)
        return found

    apart = own(hits, misses) + own(all_hits - hits, all_misses - misses)
    return np.where(misses * all_hits > hits * all_misses, apart - own(all_hits, all_misses), 0)
