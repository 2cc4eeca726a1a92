"""Numbers for what is counted. An address is a scope's number, a part's number and an offset."""

from typing import Any, NamedTuple

import numpy as np

from recalld.arrays import Bools, Ints, Numbering
from recalld.counting.keys import Family, Part
from recalld.events.event import NO_STRATUM, Stratum

_OFFSET_BITS, _PART_BITS = 13, 27


def address(scope: Any, part: Any, offset: Any) -> Ints:
    joined: Ints = (scope << _PART_BITS | part) << _OFFSET_BITS | offset
    return joined


def scope_of(addresses: Ints) -> Ints:
    return addresses >> _PART_BITS + _OFFSET_BITS


def part_of(addresses: Ints) -> Ints:
    return addresses >> _OFFSET_BITS & (1 << _PART_BITS) - 1


def offset_of(addresses: Ints) -> Ints:
    return addresses & (1 << _OFFSET_BITS) - 1


class PartColumns(NamedTuple):
    """The parts by number. A class is a place in `names`, and a stratum a place in `strata`."""

    listed: list[Part]
    names: list[str]
    strata: list[Stratum]
    family: Ints
    answer: Ints
    prediction: Ints
    about: Ints
    settled: Bools
    exact: Bools
    stratum: Ints


class Parts:
    """Every model shares one numbering, so a tally's parts are looked up once. Numbers never move.

    One thread at a time may add. Any may read what it saw added.
    """

    def __init__(self) -> None:
        self.listed: list[Part] = []
        self.numbers = Numbering[Part]()
        self._names = Numbering[str]({"": 0})
        self._strata = Numbering[Stratum]({NO_STRATUM: 0})
        self._table = np.zeros((0, len(Part._fields)), np.int64)
        self._columns: PartColumns | None = None
        self.latest: PartColumns = self.columns()
        """What `columns` last gave."""

    def number(self, parts: list[Part]) -> Ints:
        numbers = self.numbers.of(parts)
        if len(self.numbers) > (known := len(self.listed)):
            self.listed += dict.fromkeys(parts[at] for at in np.flatnonzero(numbers >= known))
            self._columns = None
        return numbers

    def columns(self) -> PartColumns:
        if self._columns is None:
            rows = list(map(self._row, self.listed[len(self._table) :]))
            added = np.array(rows, np.int64).reshape(-1, len(Part._fields))
            self._table = np.concatenate([self._table, added])
            family, answer, prediction, about, settled, exact, stratum = self._table.T
            self._columns = self.latest = PartColumns(
                self.listed,
                list(self._names),
                list(self._strata),
                family,
                answer,
                prediction,
                about,
                settled > 0,
                exact > 0,
                stratum,
            )
        return self._columns

    def _row(self, part: Part) -> tuple[int, ...]:
        stratum = part.stratum
        if part.family in (Family.JOINT, Family.JOINT_MADE):
            stratum = stratum._replace(acted=part.about)
        classes = (self._names[name] for name in (part.answer, part.prediction, part.about))
        return part.family, *classes, part.settled, part.exact, self._strata[stratum]
