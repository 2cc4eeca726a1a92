"""Breaches in time: which of them are one drop, and the stretches that each is explained from.

A stretch begins and ends where a slice of the trail did when the breach was found. So a daemon,
whose trail has grown coarse, gives the same figures as `backtest`, whose trail has not.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from recalld.analysis.objectives.detector import FEWEST_STEPS
from recalld.analysis.objectives.trials import Subject, goal_of, pages
from recalld.analysis.objectives.verdicts import Breach, Verdict
from recalld.config.model import Model
from recalld.config.values import DAY, EVER
from recalld.counts.downsampling import slice_around

_MOST_EXPLAINED = 100
Ranges = list[tuple[int, int]]


@dataclass
class Incident:
    """The breaches that one drop has caused."""

    breaches: list[Breach]
    """The first leads it, and may itself have ended."""

    @property
    def end(self) -> int:
        """When the last of its breaches ended."""
        return max(each.end or EVER for each in self.breaches)

    @property
    def is_open(self) -> bool:
        return self.end == EVER


def incidents_of(settings: Model, verdicts: Sequence[Verdict]) -> list[Incident]:
    """One model's, in order.

    A breach joins an incident that is open, that its own drop may be as old as, and that has
    reached those whom it would.
    """
    found = list[Incident]()
    running = list[tuple[Incident, int]]()
    breaches = (breach for verdict in verdicts for breach in verdict.breaches)
    for breach in sorted(breaches, key=lambda b: (b.start, not pages(b.subject), b.subject)):
        # An onset is unsure by about as long as the drop took to find.
        earliest = 2 * breach.onset - breach.start
        own = own_labels(settings, breach.subject)
        running = [(each, end) for each, end in running if end > breach.start]
        for at, (incident, end) in enumerate(running):
            lead = incident.breaches[0]
            is_heard = pages(lead.subject) >= pages(breach.subject)
            if is_heard and own_labels(settings, lead.subject) == own and earliest <= lead.start:
                incident.breaches.append(breach)
                running[at] = incident, max(end, breach.end or EVER)
                break
        else:
            found.append(Incident([breach]))
            running.append((found[-1], breach.end or EVER))
    return found


def own_labels(settings: Model, subject: Subject) -> dict[str, str]:
    goal = goal_of(settings, subject)
    return dict(sorted(goal.labels.items())) if goal else {}


class Stretches(NamedTuple):
    """The two times that are compared to explain a breach."""

    before: Ranges
    """At least a day, without earlier breaches."""
    during: Ranges


def stretches(breach: Breach, others: Sequence[Breach], resolution: int) -> Stretches:
    """The times before and during a breach. `others` are its subject's breaches, in order."""
    before = []
    end = _around_onset(breach, resolution)[0]
    since = _since(breach, resolution)
    for earlier in reversed([each for each in others if each.onset < breach.onset]):
        if earlier.over <= since:
            break
        if earlier.over < end:
            before.append((earlier.over, end))
        end = min(end, _around_onset(earlier, resolution)[0])
        if end <= since and not before:
            since = _since(earlier, resolution)  # that breach fills the whole stretch
    before.append((since, end))
    during = _around_onset(breach, resolution)[1], breach.over if breach.end else EVER
    return Stretches(before, [during])


def well_before(breach: Breach, resolution: int) -> int:
    """A time that is before the drop even if the onset was put a little late."""
    margin = max(FEWEST_STEPS * resolution, breach.start - breach.onset)
    return slice_around(breach.onset - margin, breach.start, resolution)[0]


def exactness(breaches: Sequence[Breach], resolution: int, now: int) -> tuple[list[int], int]:
    """The times that the trail must not merge across, and the time beyond which it must not age."""
    cuts = []
    as_of = EVER
    for breach in sorted(breaches, key=lambda each: each.start)[-_MOST_EXPLAINED:]:
        cuts += [_since(breach, resolution), well_before(breach, resolution)]
        cuts += [*_around_onset(breach, resolution), breach.over]
        if now < breach.start + 2 * max(FEWEST_STEPS * resolution, breach.start - breach.onset):
            as_of = min(as_of, breach.start)  # its onset may still move
    return cuts, as_of


def _since(breach: Breach, resolution: int) -> int:
    length = max(DAY, 10 * (breach.start - breach.onset))
    return slice_around(breach.onset - length, breach.start + length, resolution)[0]


def _around_onset(breach: Breach, resolution: int) -> tuple[int, int]:
    """A slice that lies across the onset is neither before the drop nor in it."""
    start, end = slice_around(breach.onset, breach.start, resolution)
    return (start, start) if start == breach.onset else (start, end)
