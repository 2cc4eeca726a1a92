"""Counts when joined answers came, how late, and from whom. A breach's diagnosis reads them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from recalld.counting.keys import ArrivalSum, Family, Part, Scope
from recalld.counting.tally import Counts


class Arrival(NamedTuple):
    model: str
    reviewer: str
    time: int
    """That of its pair, rounded down."""


def count_arrivals(arrivals: Mapping[Arrival, list[float]]) -> Counts:
    """Each arrival has the sums of ArrivalSum."""
    width = len(ArrivalSum)
    place = np.arange(len(arrivals), dtype=np.int32).repeat(width)
    return Counts(
        [Scope(each.model) for each in arrivals],
        [Part(Family.ARRIVALS, about=each.reviewer) for each in arrivals],
        place,
        place,
        np.tile(np.arange(width, dtype=np.int16), len(arrivals)),
        np.array([each.time for each in arrivals], np.int64).repeat(width),
        np.ravel(list(arrivals.values())),
        np.zeros(len(place), np.int32),
    )
