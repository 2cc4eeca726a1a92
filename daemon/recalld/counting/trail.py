"""A model's pairs and predictions through its whole past, in slices that grow with age."""

from math import gcd
from typing import NamedTuple

import numpy as np

from recalld.arrays import Bools, Ints
from recalld.config.model import Model
from recalld.config.values import MINUTE
from recalld.counting.keys import Family, ScoreSum
from recalld.counting.slices import Slices

_SCORE_BINS, _SAID_BINS = 32, 8
"""So many bins of a histogram are one in the trail."""
_DETAIL = 16
"""A slice is at most this part of its age."""


class Exactness(NamedTuple):
    cuts: list[int]
    """No slice is merged across one of these times."""
    as_of: int
    """The trail does not age beyond this time."""


def trail_grain(settings: Model) -> int:
    return gcd(MINUTE, *(goal.step for goal in settings.objectives))


def trail_offsets(family: Ints, offset: Ints, explains: Bools) -> Ints:
    """Where each amount goes in the trail; -1 for nowhere.

    `explains` marks those that may have to explain a breach, whose scores are kept coarsely.
    """
    whole = (family <= Family.MADE) | (family == Family.JOINT_MADE) | (family >= Family.DECISIONS)
    found = np.where(whole, offset, -1)
    if explains.any():
        bin_ = offset - ScoreSum.HISTOGRAM
        scores, sizes = family == Family.SCORES, np.isin(offset, (ScoreSum.PAIRS, ScoreSum.IGNORED))
        kinds = [
            scores & (bin_ >= 0),
            family == Family.SAID,
            (scores & sizes) | (family == Family.ARRIVALS),
        ]
        coarse = np.select(
            kinds, [offset - bin_ % _SCORE_BINS, offset - offset % _SAID_BINS, offset], found
        )
        found = np.where(explains, coarse, found)
    return found


def _slice_lengths(times: Ints, newest: int, grain: int) -> Ints:
    """They double with age, and each slice lies whole in the one that replaces it.

    >>> _slice_lengths(np.array([1000, 960, 0]), newest=1000, grain=1).tolist()
    [1, 2, 32]
    """
    grains, now, doublings = times // grain, newest // grain, np.zeros(len(times), np.int64)
    level = 1
    while (old := (now >> level) - (grains >> level) > _DETAIL).any():
        doublings += old
        level += 1
    return grain << doublings


def slice_ends(starts: Ints, newest: int, grain: int) -> Ints:
    """The latest at which each of some slices, in order, may end.

    >>> slice_ends(np.array([0, 64, 96, 1000]), newest=1000, grain=1).tolist()
    [32, 96, 128, 1001]
    """
    grains = starts // grain
    aligned = np.where(grains > 0, grains & -grains, 2**20) * grain
    ends = starts + np.minimum(aligned, _slice_lengths(starts, newest, grain))
    found: Ints = np.minimum(ends, np.append(starts[1:], ends[-1:]))
    return found


def slice_around(time: int, newest: int, grain: int) -> tuple[int, int]:
    """The start and end of the slice that holds a time, at its coarsest by `newest`."""
    length = int(_slice_lengths(np.array([time]), newest, grain)[0])
    return time - time % length, time - time % length + length


def coarsened(trail: Slices, newest: int, grain: int, exactness: Exactness) -> Slices:
    newest = min(newest, exactness.as_of)
    starts = trail.starts - trail.starts % _slice_lengths(trail.starts, newest, grain)
    kept = np.sort([0, *exactness.cuts])
    starts = np.maximum(starts, kept[kept.searchsorted(trail.starts, "right") - 1])
    if (starts == trail.starts).all():
        return trail
    return Slices().plus(starts.repeat(np.diff(trail.bounds)), trail.slots, trail.values)
