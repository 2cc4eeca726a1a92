"""What a model's picking has learned. It is stored, and adds up like the rest of a delta."""

from typing import NamedTuple

from msgspec import Struct

from recalld.config.values import EVER

HOURS_KEPT = 7 * 24
_MOST_LESSONS = 6000
_MOST_DECIDED = 4000

AGREEMENTS = (None, True, False)
"""Whether a judge agrees with a prediction. None is for no verdict."""


class Offer(Struct, array_like=True, gc=False):
    """A prediction whose coin may make it a pick."""

    weights: tuple[float | None, ...]
    """For each of AGREEMENTS, what it then weighs; None if it is then no pick."""
    until: int | None = None
    """Till when it waits for a verdict, if it does."""
    shown: bytes = b""


class Hour(NamedTuple):
    """Sums over the predictions of an hour."""

    seen: float = 0
    importance: float = 0
    picked: float = 0
    chances: float = 0
    rates: float = 0
    """What the chances would add up to if none were cut off at 1."""


class Kind(NamedTuple):
    """Predictions that get the same chance."""

    prediction: str
    band: int
    agrees: bool | None = None


class Lesson(NamedTuple):
    """The reviews of one kind of prediction that gave one answer, and the sum of their weights."""

    pairs: float = 0
    weight: float = 0


class SamplerState(Struct, frozen=True):
    """What one model's picking has spent by the hour, and learned from its reviews."""

    first: int = EVER
    latest: int = 0
    hours: dict[int, Hour] = {}
    lessons: dict[tuple[Kind, str], Lesson] = {}
    """By the answer too."""
    decided: dict[Kind, float] = {}
    """The offers that waited for a verdict, by what they got."""

    def plus(self, other: "SamplerState") -> "SamplerState":
        """Old hours go, and old lessons fade."""
        hours = dict(self.hours)
        for at, hour in other.hours.items():
            hours[at] = Hour(*map(sum, zip(hours.get(at, Hour()), hour, strict=True)))
        oldest = max(hours, default=0) - HOURS_KEPT
        lessons = dict(self.lessons) if other.lessons else self.lessons
        for key, (pairs, weight) in other.lessons.items():
            was = lessons.get(key, Lesson())
            lessons[key] = Lesson(max(0, was.pairs + pairs), max(0, was.weight + weight))
        if other.lessons and sum(each.pairs for each in lessons.values()) > _MOST_LESSONS:
            lessons = {k: Lesson(n / 2, w / 2) for k, (n, w) in lessons.items() if n >= 0.5}
        decided = self.decided | {k: self.decided.get(k, 0) + n for k, n in other.decided.items()}
        if sum(decided.values()) > _MOST_DECIDED:
            decided = {kind: n / 2 for kind, n in decided.items() if n >= 0.5}
        return SamplerState(
            min(self.first, other.first),
            max(self.latest, other.latest),
            {at: hour for at, hour in hours.items() if at >= oldest},
            lessons,
            decided,
        )
