"""The times that a breach is explained from.

They begin and end where a slice of the trail did when the breach was found. So a daemon, whose
trail has grown coarse, gives the same figures as `backtest`, whose trail has not.
"""

from collections.abc import Sequence
from typing import NamedTuple

from recalld.analysis.objectives.detector import FEWEST_STEPS
from recalld.analysis.objectives.verdicts import Breach
from recalld.config.values import DAY
from recalld.counts.downsampling import slice_around

_MOST_EXPLAINED = 100
_EVER = 2**62

Ranges = list[tuple[int, int]]


class Stretches(NamedTuple):
    before: Ranges
    """At least a day, without earlier breaches."""
    during: Ranges


def stretches(breach: Breach, others: Sequence[Breach], grain: int) -> Stretches:
    """`others` are those of its subject, in order."""
    before, end = [], _around_onset(breach, grain)[0]
    since = _since(breach, grain)
    for earlier in reversed([each for each in others if each.onset < breach.onset]):
        if earlier.over <= since:
            break
        if earlier.over < end:
            before.append((earlier.over, end))
        end = min(end, _around_onset(earlier, grain)[0])
        if end <= since and not before:
            since = _since(earlier, grain)  # that breach fills the whole stretch
    before.append((since, end))
    during = _around_onset(breach, grain)[1], breach.over if breach.end else _EVER
    return Stretches(before, [during])


def well_before(breach: Breach, grain: int) -> int:
    """A time that is before the drop even if the onset was put a little late."""
    margin = max(FEWEST_STEPS * grain, breach.start - breach.onset)
    return slice_around(breach.onset - margin, breach.start, grain)[0]


def exactness(breaches: Sequence[Breach], grain: int, now: int) -> tuple[list[int], int]:
    """The times that the trail must not merge across, and the time beyond which it must not age."""
    cuts, as_of = [], _EVER
    for breach in sorted(breaches, key=lambda each: each.start)[-_MOST_EXPLAINED:]:
        cuts += [_since(breach, grain), well_before(breach, grain)]
        cuts += [*_around_onset(breach, grain), breach.over]
        if now < breach.start + 2 * max(FEWEST_STEPS * grain, breach.start - breach.onset):
            as_of = min(as_of, breach.start)  # its onset may still move
    return cuts, as_of


def _since(breach: Breach, grain: int) -> int:
    length = max(DAY, 10 * (breach.start - breach.onset))
    return slice_around(breach.onset - length, breach.start + length, grain)[0]


def _around_onset(breach: Breach, grain: int) -> tuple[int, int]:
    """A slice that lies across the onset is neither before the drop nor in it."""
    start, end = slice_around(breach.onset, breach.start, grain)
    return (start, start) if start == breach.onset else (start, end)
