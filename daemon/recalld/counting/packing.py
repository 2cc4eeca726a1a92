"""A window's large slices, compressed without loss. Most of their sums are small whole numbers."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import zstandard

from recalld.arrays import Floats, Ints, sum_by
from recalld.compression import compressed
from recalld.counting.slices import Slices

FEWEST_PACKED = 256
_SLICE_BYTES = 200


class _Slice(NamedTuple):
    """Stored. `body` is a Zstandard frame of the gaps between rising slots, and then their sums.

    Each takes one byte. Where that is 0, it is the next of the little-endian doubles at the end.
    """

    start: int
    length: int
    end: int
    """Its last slot and 1."""
    body: bytes

    @classmethod
    def of(cls, start: int, slots: Ints, values: Floats) -> "_Slice":
        """
        >>> [c.tolist() for c in _Slice.of(0, np.array([2, 900]), np.array([3, -0.1])).entries()]
        [[2, 900], [3.0, -0.1]]
        """
        numbers = np.concatenate([np.diff(slots, prepend=-1), values])
        small = numbers.clip(0, 255).astype(np.uint8)
        small *= small == numbers
        rest = numbers[small == 0].astype("<f8")
        body = compressed(small.tobytes() + rest.tobytes())
        return cls(start, len(slots), int(slots.max(initial=-1)) + 1, body)

    def entries(self) -> tuple[Ints, Floats]:
        raw, length = zstandard.decompress(self.body), self.length
        small = np.frombuffer(raw, np.uint8, 2 * length)
        numbers = small.astype(np.float64)
        numbers[np.flatnonzero(small == 0)] = np.frombuffer(raw[2 * length :], "<f8")
        return numbers[:length].astype(np.int64).cumsum() - 1, numbers[length:]


@dataclass(frozen=True)
class Packed:
    """They add to the window's loose Slices, which take all new amounts. Never changed."""

    slices: tuple[_Slice, ...] = ()
    """In order of their starts."""

    @cached_property
    def size(self) -> int:
        return sum(_SLICE_BYTES + len(each.body) for each in self.slices)

    def taking(self, loose: Slices, tightly: bool = False) -> tuple["Packed", Slices]:
        """Pack the loose slices that are worth it. Returns what stays loose too.

        A slice is packed again only for a quarter more, so the work follows what is added.
        """
        if len(loose.slots) < FEWEST_PACKED // 4:
            return self, loose
        sizes, held = np.diff(loose.bounds), {each.start: each for each in self.slices}
        taken = np.zeros(len(sizes), bool)
        for at in np.flatnonzero(
            sizes >= (FEWEST_PACKED // 4 if tightly else FEWEST_PACKED)
        ).tolist():
            start, span = int(loose.starts[at]), slice(*loose.bounds[at : at + 2])
            slots, values = loose.slots[span].astype(np.int64), loose.values[span]
            if was := held.get(start):
                if 4 * sizes[at] < was.length:
                    continue
                slots, values = sum_by(*_joined([was.entries(), (slots, values)]))
            held[start], taken[at] = _Slice.of(start, slots, values), True
        if not taken.any():
            return self, loose
        return Packed(tuple(sorted(held.values()))), loose.only(~taken)

    def since(self, start: int) -> "Packed":
        if not self.slices or self.slices[0].start >= start:
            return self
        return Packed(tuple(each for each in self.slices if each.start >= start))

    def with_loose(self, loose: Slices) -> Slices:
        """All of the window, unpacked."""
        if not self.slices:
            return loose
        starts, lengths, *_ = zip(*self.slices, strict=True)
        slots, values = _joined(map(_Slice.entries, self.slices))
        unpacked = Slices(
            np.array(starts), np.cumsum([0, *lengths]), slots.astype(np.int32), values
        )
        return unpacked.plus(loose.times(), loose.slots, loose.values)

    def add_to(self, total: Floats) -> None:
        """Add each slot's sum over the slices."""
        if self.slices:
            np.add.at(total, *self._total.entries())

    @cached_property
    def _total(self) -> _Slice:
        """Kept, so that a scrape reads a long window's slices only when one comes or goes."""
        if len(self.slices) == 1:
            return self.slices[0]
        total = np.zeros(max(each.end for each in self.slices))
        for each in self.slices:
            np.add.at(total, *each.entries())
        return _Slice.of(0, slots := np.flatnonzero(total), total[slots])


def _joined(entries: Iterable[tuple[Ints, Floats]]) -> tuple[Ints, Floats]:
    slots, values = zip(*entries, strict=True)
    return np.concatenate(slots), np.concatenate(values)
