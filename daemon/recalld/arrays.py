"""Sums and lookups over NumPy arrays."""

import mmap
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

_SPARSE = 6
"""Values that lie so far apart are sorted sooner than they are looked up in a table."""

_T = TypeVar("_T", bound=Hashable)
_Thing = TypeVar("_Thing")


def distinct(values: Ints) -> tuple[Ints, Ints]:
    """The distinct values in order, and the place of each value among them. None is negative.

    >>> [part.tolist() for part in distinct(np.array([7, 2, 7]))]
    [[2, 7], [1, 0, 1]]
    """
    bound = int(values.max(initial=0)) + 1
    if bound > _SPARSE * len(values) + 4096:
        order, ordered = _sorted(values, bound)
        begins = np.append(True, ordered[1:] != ordered[:-1])
        places = np.empty_like(order)
        places[order] = begins.cumsum() - 1
        return ordered[begins], places
    is_present = np.zeros(bound, bool)
    place = np.empty(bound, np.int64)
    is_present[values] = True
    found = np.flatnonzero(is_present)
    place[found] = np.arange(len(found))
    return found, place[values]


def once_each(values: Ints) -> Ints:
    """The distinct values in order. `np.unique` hashes them, which is several times as slow.

    >>> once_each(np.array([7, 2, 7])).tolist()
    [2, 7]
    """
    ordered = np.sort(values, kind="stable")
    found: Ints = ordered[np.diff(ordered, prepend=ordered[:1] - 1) != 0]
    return found


def as_rows(which: Ints | Bools) -> Ints:
    """A mask as row numbers, which are several times as quick to take."""
    return np.flatnonzero(which) if which.dtype == bool else which.astype(np.int64, copy=False)


def in_own_pages(array: NDArray[Any]) -> NDArray[Any]:
    """A copy whose memory goes back to the system as soon as it is dropped."""
    copy = np.frombuffer(mmap.mmap(-1, array.nbytes, access=mmap.ACCESS_COPY), array.dtype)
    copy[:] = array
    return copy


def summed(places: Ints, values: Floats | Bools, size: int) -> Floats:
    """The sum of the values at each place below `size`."""
    return np.bincount(places, values, size).astype(np.float64, copy=False)


def greatest(places: Ints, values: Floats, size: int) -> Floats:
    """The greatest of the values at each place below `size`, and at least 0."""
    found = np.zeros(size)
    np.maximum.at(found, places, values)
    return found


def sum_by(places: Ints, values: Floats) -> tuple[Ints, Floats]:
    """The distinct places in order, and the sum at each. Sums of 0 are dropped.

    >>> [part.tolist() for part in sum_by(np.array([7, 2, 7, 5]), np.array([1.0, 2, 3, 0]))]
    [[2, 7], [2.0, 4.0]]
    """
    found = None
    if places.max(initial=0) > 2 * len(places) + 4096:
        found, places = distinct(places)
    sums = summed(places, values, 0)
    used = np.flatnonzero(sums)
    return used if found is None else found[used], sums[used]


def sum_rows(key: Sequence[NDArray[Any]], amounts: Floats) -> tuple[Ints, Floats]:
    """For each distinct key in order: one row that has it, and its sum. Sums of 0 are dropped.

    >>> key = np.array([1, 0, 1, 0]), np.array([5, -1, 5, 2])
    >>> rows, sums = sum_rows(key, np.array([1.0, 2, 3, 0]))
    >>> key[1][rows].tolist(), sums.tolist()
    ([-1, 5], [2.0, 4.0])
    """
    size = len(amounts)
    if not size:
        return np.zeros(0, np.int64), amounts
    joined, bound = _joined(key)
    if bound <= 2 * size:
        rows = np.zeros(bound, np.int64)
        sums = summed(joined, amounts, bound)
        rows[joined] = np.arange(size)
    else:
        order, ordered = _sorted(joined, bound)
        begins = np.append(True, ordered[1:] != ordered[:-1])
        rows = order.compress(begins)
        sums = summed(begins.cumsum(), amounts.take(order), 0)[1:]
    kept = sums != 0
    return (rows, sums) if kept.all() else (rows.compress(kept), sums.compress(kept))


def group_numbers(key: Sequence[NDArray[Any]]) -> tuple[Ints, Ints]:
    """Each row's place among the distinct keys; and for each of those, one row that has it."""
    found, place = distinct(_joined(key)[0])
    one = np.zeros(len(found), np.int64)
    one[place] = np.arange(len(place))
    return place, one


def _joined(key: Sequence[NDArray[Any]]) -> tuple[Ints, int]:
    """Columns of whole numbers as one that has the same order; and a bound above it."""
    joined = np.zeros(len(key[0]), np.int64)
    bound = 1
    for column in key:
        least, most = int(column.min()), int(column.max())
        if least == most:
            continue
        if bound * (most - least + 1) > 2**62:
            found, joined = distinct(joined)
            bound = len(found)
        joined *= most - least + 1
        joined += column
        joined -= least
        bound *= most - least + 1
    return joined, bound


def _sorted(values: Ints, bound: int) -> tuple[Ints, Ints]:
    """The order, and the values in it. Sorting them with their rows beats `argsort` threefold."""
    bits = len(values).bit_length()
    if bound << bits > 2**62:
        order = values.argsort()
        return order, values[order]
    both = values.astype(np.int64, copy=False) << bits | np.arange(len(values))
    both.sort()
    return both & (1 << bits) - 1, both >> bits


def portions(
    things: Iterable[_Thing], size_of: Callable[[_Thing], float], most: int
) -> Iterator[list[_Thing]]:
    """Splits things into lists, each of which ends once its size reaches `most`.

    So the work on one takes little time and memory.

    >>> list(portions("abc", lambda letter: 2, most=3))
    [['a', 'b'], ['c']]
    """
    portion = []
    size = 0.0
    for each in things:
        portion.append(each)
        if (size := size + size_of(each)) >= most:
            yield portion
            portion = []
            size = 0
    if portion:
        yield portion


def looked_up(keys: Ints, values: Floats, wanted: Ints) -> Floats:
    """The value of each wanted key; NaN for one that the sorted keys lack.

    >>> looked_up(np.array([2, 7]), np.array([0.5, 3]), np.array([7, 9, 1])).tolist()
    [3.0, nan, nan]
    """
    at = keys.searchsorted(wanted)
    return np.where(np.append(keys, -1)[at] == wanted, np.append(values, 0)[at], np.nan)


def runs(ordered: Ints) -> Iterable[tuple[int, slice]]:
    """Each value of a sorted array, and where it stands.

    >>> list(runs(np.array([3, 3, 8])))
    [(3, slice(0, 2, None)), (8, slice(2, 3, None))]
    """
    starts = np.flatnonzero(np.diff(ordered, prepend=ordered[:1] - 1)).tolist()
    spans = map(slice, starts, [*starts[1:], len(ordered)])
    return zip(ordered[starts].tolist(), spans, strict=False)


def groups(codes: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct value in order, with the rows that have it.

    >>> [(code, rows.tolist()) for code, rows in groups(np.array([8, 3, 8]))]
    [(3, [1]), (8, [0, 2])]
    """
    order = np.argsort(codes, kind="stable")
    return ((code, order[span]) for code, span in runs(codes[order]))


def newest_of_each(group: Ints, order: Ints, most: int) -> Ints:
    """The rows, in order, that are among the last few of their group.

    >>> newest_of_each(np.array([7, 7, 2, 7]), np.array([3, 1, 0, 2]), 2).tolist()
    [0, 2, 3]
    """
    rows = np.lexsort((order, group))
    from_end = group[rows].searchsorted(group[rows], "right") - np.arange(len(rows))
    return np.sort(rows[from_end <= most])


class Numbering(defaultdict[_T, int]):
    """Numbers things in the order in which they are first looked up, after those in `first`.

    >>> Numbering(["a"]).of("bab").tolist()
    [1, 0, 1]
    """

    def __init__(self, first: Iterable[_T] = ()) -> None:
        super().__init__(count().__next__)
        self.of(first)

    def of(self, things: Iterable[_T]) -> Ints:
        return np.fromiter(map(self.__getitem__, things), np.int64)


def ratio(part: Floats, whole: Floats) -> Floats:
    """NaN, which is never shown, where the whole is 0."""
    # An absent series cannot page anyone; a recall of 0 on an idle model would.
    divided: Floats = part / np.where(whole > 0, whole, np.nan)
    return divided
