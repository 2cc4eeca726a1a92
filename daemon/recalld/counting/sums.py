"""Vectors of sums, dense and sparse."""

import numpy as np

from recalld.scores.matrix import Floats, Ints


def sum_by(places: Ints, values: Floats) -> tuple[Ints, Floats]:
    """The distinct places in order, and the sum at each. Sums of 0 are dropped.

    >>> [part.tolist() for part in sum_by(np.array([7, 2, 7, 5]), np.array([1.0, 2, 3, 0]))]
    [[2, 7], [2.0, 4.0]]
    """
    distinct = None
    if places.max(initial=0) > 8 * len(places) + 4096:
        distinct, places = np.unique(places, return_inverse=True)
    sums = np.bincount(places, values).astype(np.float64, copy=False)
    used = np.flatnonzero(sums)
    return used if distinct is None else distinct[used], sums[used]


class Dense:
    def __init__(self) -> None:
        self._sums = np.zeros(64)

    def add(self, slots: Ints, values: Floats) -> None:
        self._grow(int(slots.max(initial=0)) + 1)
        np.add.at(self._sums, slots, values)

    def copy(self, size: int) -> Floats:
        self._grow(size)
        return self._sums[:size].copy()

    def _grow(self, size: int) -> None:
        if size > len(self._sums):
            grown = np.zeros(size + size // 4)
            grown[: len(self._sums)] = self._sums
            self._sums = grown


class Sparse:
    """Takes additions as they come, and merges them when they outweigh what is merged."""

    def __init__(self, *merged: tuple[Ints, Floats]) -> None:
        self._parts = list(merged)
        self._unmerged = 0

    def add(self, slots: Ints, values: Floats) -> None:
        self._parts.append((slots, values))
        self._unmerged += len(slots) + 32
        if self._unmerged > max(1024, len(self._parts[0][0])):
            self.merged()

    def merged(self) -> tuple[Ints, Floats]:
        """The slots in order, and their sums. These arrays are never changed afterwards."""
        if self._unmerged:
            slots, values = zip(*self._parts, strict=True)
            self._parts = [sum_by(np.concatenate(slots), np.concatenate(values))]
            self._unmerged = 0
        return self._parts[0]
