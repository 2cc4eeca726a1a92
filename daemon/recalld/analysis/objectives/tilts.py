"""How far the way in which answers come moves the odds of a hit, at each step of a detector.

Say traffic triples, and mistakes are reported first. For some days a step holds three times its
usual misses, and as many hits as ever. Its tilt is a third, and the target's odds move with it.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from recalld.analysis.objectives.trials import Trials, Units
from recalld.arrays import Floats, Ints


@dataclass(frozen=True)
class Tilts:
    """Factors on the odds of a hit, which make up for late and missing answers.

    Each holds from its step until the next. It is stored, since old traffic grows coarse.
    """

    steps: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    odds: Floats = field(default_factory=lambda: np.zeros(0))
    """On the reading that is kindest to the model. 0 for a step that tells nothing."""
    whys: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Why the ratio is unknown there, or 0."""
    until: int = 0
    """The last step that they were worked out for."""
    young_from: int = 0
    """The steps from this one on may yet get other tilts."""
    overall: float = 1
    """On every step, for a difference of delays that may yet show."""

    @property
    def is_in_doubt(self) -> bool:
        return bool(self.whys[-1:].any())

    def at(self, steps: Ints) -> tuple[Floats, Ints]:
        place = self.steps.searchsorted(steps, "right")
        return np.append(1.0, self.odds)[place] * self.overall, np.append(0, self.whys)[place]

    def by_step(self, steps: Ints) -> dict[int, tuple[float, int]]:
        if not len(self.steps) and self.overall == 1:
            return {}
        columns = (each.tolist() for each in self.at(steps))
        return dict(zip(steps.tolist(), zip(*columns, strict=True), strict=True))

    def followed_by(self, later: "Tilts") -> "Tilts":
        kept = self.steps < later.steps[0]
        steps, odds, whys = (
            np.append(ours[kept], theirs)
            for ours, theirs in (
                (self.steps, later.steps),
                (self.odds, later.odds),
                (self.whys, later.whys),
            )
        )
        changes = (np.diff(odds, prepend=1) != 0) | (np.diff(whys, prepend=0) != 0)
        return replace(self, steps=steps[changes], odds=odds[changes], whys=whys[changes])

    def starting_at(self, step: int) -> "Tilts":
        first = max(0, int(self.steps.searchsorted(step, "right")) - 1)
        steps = self.steps[first:].clip(min=step)
        return replace(self, steps=steps, odds=self.odds[first:], whys=self.whys[first:])


def tilted(trials: Trials, units: Units, odds: float) -> tuple[Trials, Units]:
    """The side that is seen less often stands for more.

    >>> tilted(Trials(4, 4, 3, 3), Units(), 1 / 3)[0].hits
    12.0
    """
    if not odds:
        return Trials(), units
    hit = max(1, 1 / odds)
    miss = max(1, odds)
    hits, hit_squares, misses, miss_squares = trials
    weighed = Trials(hits * hit, hit_squares * hit**2, misses * miss, miss_squares * miss**2)
    return weighed, Units(units.hit * hit, units.miss * miss)
