"""Makes one model's tallies ready to be added to its counts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from recalld.arrays import Numbering
from recalld.counting.addresses import Parts
from recalld.counting.keys import Scope
from recalld.counting.kind import Addition, Amounts
from recalld.counting.tally import Tally

_ADDED_AT_ONCE = 50_000
_T = TypeVar("_T")


def portions(things: Iterable[_T], size_of: Callable[[_T], int], most: int) -> Iterator[list[_T]]:
    """So that working on one takes little time and memory.

    >>> list(portions("abc", lambda letter: 2, most=3))
    [['a', 'b'], ['c']]
    """
    portion, size = [], 0
    for each in things:
        portion.append(each)
        if (size := size + size_of(each)) > most:
            yield portion
            portion, size = [], 0
    if portion:
        yield portion


def in_portions(tallies: Iterable[Tally]) -> Iterator[list[Tally]]:
    return portions(tallies, lambda tally: len(tally.counts or ()), _ADDED_AT_ONCE)


def addition_of(tallies: Sequence[Tally], parts: Parts) -> Addition:
    return Addition(
        _amounts(tallies, parts),
        [tally.tail for tally in tallies if tally.tail],
        [example for tally in tallies for example in tally.examples],
        max((time for tally in tallies for time in tally.newest.values()), default=0),
    )


def _amounts(tallies: Sequence[Tally], parts: Parts) -> Amounts | None:
    scopes, columns = Numbering[Scope](), []
    for tally in tallies:
        if counts := tally.counts:
            scope = scopes.of(counts.scopes)[counts.scope]
            part, offset = parts.number(counts.parts)[counts.part], counts.offset.astype(np.int64)
            epoch, amends = counts.epochs(tally.epoch), counts.amends > 0
            columns.append((scope, part, offset, counts.time, counts.value, epoch, amends))
    if not columns:
        return None
    return Amounts(list(scopes), *map(np.concatenate, zip(*columns, strict=True)))
