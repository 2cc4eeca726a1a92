"""A window of event time: a running sum, and the slices that it is made of."""

from collections.abc import Iterable
from math import gcd

import numpy as np

from recalld.config.settings import Config
from recalld.config.values import HOUR, SECOND
from recalld.counting.sums import Dense, Sparse
from recalld.scores.matrix import Floats, Ints

_SLICES = 60

Slices = dict[int, tuple[Ints, Floats]]
"""Slots and their sums, by the time at which each slice starts."""


def slice_length(span: int) -> int:
    """At most a 60th of the window, and a round number so that windows share a grain.

    >>> slice_length(300_000), slice_length(100_000), slice_length(30_000)
    (5000, 1000, 500)
    """
    length = span // _SLICES
    return length - length % (SECOND if length >= SECOND else 10)


def grain(config: Config) -> int:
    """The coarsest rounding of time that keeps every slice and objective step exact."""
    steps: Iterable[int] = (goal.step for m in config.every_model for goal in m.objectives)
    return gcd(HOUR, *(slice_length(w.span) for w in config.windows if w.span), *steps)


class TimeWindow:
    def __init__(self, span: int) -> None:
        self._span = span
        self._length = slice_length(span)
        self._slices: dict[int, Sparse] = {}
        self._sum: Dense | None = Dense()

    def add(self, slots: Ints, times: Ints, values: Floats, now: int) -> None:
        oldest = self._advance(now)
        numbers = times // self._length
        for number in np.unique(numbers[numbers >= oldest]).tolist():
            inside = numbers == number
            entering = slots[inside], values[inside]
            self._slices.setdefault(number, Sparse()).add(*entering)
            if self._sum is not None:
                self._sum.add(*entering)

    def sums(self, size: int, now: int) -> Floats:
        self._advance(now)
        if self._sum is None:
            self._sum = Dense()
            for piece in self._slices.values():
                self._sum.add(*piece.merged())
        return self._sum.copy(size)

    def slices(self) -> Slices:
        return {n * self._length: self._slices[n].merged() for n in sorted(self._slices)}

    def restore(self, slices: Slices) -> None:
        self._slices = {start // self._length: Sparse(held) for start, held in slices.items()}
        self._sum = None

    def _advance(self, now: int) -> int:
        """Drop the slices that have left, and return the number of the oldest that may stay."""
        oldest = (now - self._span) // self._length
        for number in [number for number in self._slices if number < oldest]:
            del self._slices[number]
            # Subtracting would leave the rounding of weights and losses behind for ever.
            self._sum = None
        return oldest
