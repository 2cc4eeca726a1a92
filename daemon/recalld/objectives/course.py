"""What becomes of an open breach: one test for its recovery, and one for a deeper drop.

Each weighs new trials against the ratio that the breach itself has shown. So a deep drop ends after
a few good pairs, about as soon as it was found.
"""

from math import log1p
from typing import NamedTuple

from recalld.objectives.trials import Trials, Units, bet_on, measured, moved, stakes

_DEEPER = 13.0
"""The limit of that test, in log odds."""
_FURTHER = -1.2
_LEAST = 0.01


class Shift(NamedTuple):
    level: Trials = Trials()
    since: Trials = Trials()
    """Those since the evidence left 0. They join `level` if it returns there."""
    evidence: float = 0
    """As a share of the limit."""

    def after(self, trials: Trials, more: float) -> "Shift":
        since, evidence = self.since.plus(trials), min(2.0, self.evidence + more)
        return Shift(self.level, since, evidence) if evidence > 0 else Shift(self.level.plus(since))


NO_SHIFT = Shift()


class Levels(NamedTuple):
    """The ratios around a target that the tests weigh."""

    target: float
    good: float
    bad: float
    """The highest that a breach is taken to be."""


def toward_recovery(
    shift: Shift, trials: Trials, units: Units, levels: Levels, a_day: float
) -> tuple[Shift, bool]:
    """And whether the ratio is back. It never is under the target, however far it has risen."""
    level, error = measured(shift.level, units, 0.5)
    bad = min(levels.bad, level + error) if any(shift.level) else levels.bad
    [stake] = stakes(trials, bad, (bet_on(levels.good, bad, units),))
    # The more observations a day, the more chances a lasting drop has to look recovered.
    shift = shift.after(trials, stake / min(14, max(9, 5 + log1p(a_day))))
    if shift.evidence < 1:
        return shift, False
    lately, error = measured(shift.since, units, 1e-9)
    if lately + 2 * error < levels.target:
        return Shift(shift.since), False
    return shift, lately >= levels.target


def toward_worse(shift: Shift, trials: Trials, units: Units) -> Shift:
    level, error = measured(shift.level, units, 1)
    held = level - 2 * error
    if held < _LEAST or not any(shift.level):
        return Shift(shift.level.plus(shift.since).plus(trials))
    [stake] = stakes(trials, held, (bet_on(moved(held, _FURTHER), held, units),))
    return shift.after(trials, stake / _DEEPER)
