"""Counts when joined answers came, how late, and from whom. A breach's diagnosis reads them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recalld.counting.keys import ArrivalSum, Family, Part, Scope
from recalld.counting.tally import Counts


class Arrival(NamedTuple):
    model: str
    reviewer: str
    time: int
    """That of its pair, rounded down."""


def with_arrivals(counts: Counts | None, arrivals: Mapping[Arrival, list[float]]) -> Counts | None:
    """Each arrival has the sums of ArrivalSum. They come with pairs, so there are counts."""
    if not (counts and arrivals):
        return counts
    place, width = np.arange(len(arrivals), dtype=np.int32), len(ArrivalSum)
    times = np.array([each.time for each in arrivals], np.int64)
    return replace(
        counts,
        scopes=counts.scopes + [Scope(each.model) for each in arrivals],
        parts=counts.parts + [Part(Family.ARRIVALS, about=each.reviewer) for each in arrivals],
        scope=np.append(counts.scope, (place + len(counts.scopes)).repeat(width)),
        part=np.append(counts.part, (place + len(counts.parts)).repeat(width)),
        offset=np.append(counts.offset, np.tile(np.arange(width, dtype=np.int16), len(place))),
        time=np.append(counts.time, times.repeat(width)),
        value=np.append(counts.value, np.ravel(list(arrivals.values()))),
        amends=np.append(counts.amends, np.zeros(width * len(place), np.int32)),
    )
