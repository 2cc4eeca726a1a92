"""Sums by slice of time. Only what is not 0 is held."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recalld.arrays import Bools, Floats, Ints, once_each, sum_by, summed

Slots = NDArray[np.int32]


@dataclass(frozen=True, slots=True)
class Slices:
    """Never changed, so a view may read it while the loop goes on."""

    starts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """When each slice begins, in order."""
    bounds: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    """Where each slice begins in the next two, and where the last ends."""
    slots: Slots = field(default_factory=lambda: np.zeros(0, np.int32))
    values: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def size(self) -> int:
        return self.slots.nbytes + self.values.nbytes + 2 * self.starts.nbytes

    def times(self) -> Ints:
        """The start of each entry's slice."""
        return self.starts.repeat(np.diff(self.bounds))

    def plus(self, starts: Ints, slots: NDArray[Any], values: Floats) -> "Slices":
        """
        >>> one = Slices().plus(np.array([5, 0]), np.array([1, 1]), np.array([2.0, 3]))
        >>> one.plus(np.array([5]), np.array([1]), np.array([4.0])).values.tolist()
        [3.0, 6.0]
        """
        if not len(starts):
            return self
        earliest = int(starts.min())
        kept, touched = self.between(None, earliest), self.between(earliest, None)
        starts, slots = (
            np.concatenate([touched.times(), starts]),
            np.concatenate([touched.slots, slots]),
        )
        known, width = once_each(starts), int(slots.max()) + 1
        places, sums = sum_by(
            known.searchsorted(starts) * width + slots, np.concatenate([touched.values, values])
        )
        sizes = np.bincount(places // width, minlength=len(known))
        return Slices(
            np.concatenate([kept.starts, known[sizes > 0]]),
            np.concatenate([kept.bounds, kept.bounds[-1] + sizes[sizes > 0].cumsum()]),
            np.concatenate([kept.slots, (places % width).astype(np.int32)]),
            np.concatenate([kept.values, sums]),
        )

    def between(self, start: int | None, end: int | None) -> "Slices":
        """The slices that begin from `start` on and before `end`. They share this one's memory."""
        first = 0 if start is None else int(self.starts.searchsorted(start))
        last = max(first, len(self.starts) if end is None else int(self.starts.searchsorted(end)))
        held = slice(self.bounds[first], self.bounds[last])
        bounds = self.bounds[first : last + 1] - self.bounds[first]
        return Slices(self.starts[first:last], bounds, self.slots[held], self.values[held])

    def without_older(self, start: int) -> "Slices":
        """A copy, so that the older slices' memory goes back."""
        if not len(self.starts) or self.starts[0] >= start:
            return self
        return self.only(self.starts >= start)

    def only(self, kept: Bools) -> "Slices":
        """A copy of some of the slices."""
        sizes = np.diff(self.bounds)
        rows, bounds = kept.repeat(sizes), np.append(0, sizes[kept].cumsum())
        return Slices(self.starts[kept], bounds, self.slots[rows], self.values[rows])

    def moved(self, slots: Ints) -> "Slices":
        """With slot n at `slots[n]`, or left out where that is negative."""
        kept = slots[self.slots] >= 0
        return Slices().plus(self.times()[kept], slots[self.slots[kept]], self.values[kept])

    def total(self, size: int) -> Floats:
        # Summed afresh: a running sum would keep the rounding of weights and losses for ever.
        return summed(self.slots.astype(np.int64), self.values, size)
