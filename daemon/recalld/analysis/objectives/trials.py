"""What an objective is about, its hits and misses, and the bets that every test here makes on them.

A miss multiplies a stake by 1 + bet * weight * ratio, and a hit by 1 - bet * weight * (1 - ratio).
While the ratio holds, that is a fair game whatever the weights are, so a large stake is evidence
that it has moved.
"""

from collections.abc import Iterator
from math import exp, log1p, sqrt
from typing import NamedTuple

from recalld.config.model import Model, Objective
from recalld.counts.keys import Scope
from recalld.names import OTHER

_ALL_BUT = -0.999
"""The most of a stake that one observation can lose."""


class Subject(NamedTuple):
    """The ratio that one detector watches.

    `class_` is empty for a ratio of all classes; `segment` for the whole model.
    """

    model: str
    metric: str
    class_: str
    kind: str
    segment: str = ""
    value: str = ""

    @property
    def scope(self) -> Scope:
        return Scope(self.model, self.segment, self.value)


class Trial(NamedTuple):
    """What one pair adds to the ratio of one class."""

    class_: str
    hit: bool
    weight: int = 1
    squares: int = 1


def trials_of(metric: str, answer: str, prediction: str) -> Iterator[Trial]:
    """The hits and misses that one cell, or one class of a multi-label pair, adds to a ratio.

    F1 is 2 TP / (2 TP + FP + FN), so its hits weigh double.

    >>> [trial.class_ for trial in trials_of("f1", "cat", "dog")]
    ['cat', 'dog']
    """
    hit = answer == prediction
    if metric in ("recall", "precision"):
        found = [Trial(answer if metric == "recall" else prediction, hit)]
    elif hit:
        found = [Trial(answer, True, 2, 4)]
    else:
        # Under macro F1 these two are one observation, which their squares allow for.
        squares = 2 if metric == "macro_f1" else 1
        found = [Trial(name, False, 1, squares) for name in (answer, prediction)]
    return (trial for trial in found if trial.class_ not in ("", OTHER))


def goal_of(settings: Model, subject: Subject) -> Objective | None:
    """The objective about a subject. One that names its class or value comes first."""
    fitting = [
        goal
        for goal in settings.objectives
        if (goal.metric, goal.kind) == (subject.metric, subject.kind)
        and (goal.segment or "") == subject.segment
        and goal.value in (None, subject.value)
        and (goal.class_ is None or settings.class_named(goal.class_) == subject.class_)
    ]
    return min(fitting, key=lambda g: (g.class_ is None, g.value is None), default=None)


def pages(about: Subject | Objective) -> bool:
    """The shipped rules page for these, and warn of the rest."""
    return about.metric == "recall" and not about.segment


class Trials(NamedTuple):
    """Sums of the weights of hits and of misses, and of their squares."""

    hits: float = 0
    hit_squares: float = 0
    misses: float = 0
    miss_squares: float = 0

    def plus(self, other: "Trials", fade: float = 1) -> "Trials":
        """The sum of both, after these have been multiplied by `fade`."""
        return Trials(
            self[0] * fade + other[0],
            self[1] * fade + other[1],
            self[2] * fade + other[2],
            self[3] * fade + other[3],
        )


class Units(NamedTuple):
    """What an observed hit, and an observed miss, typically weighs."""

    hit: float = 1
    miss: float = 1


def bet_on(other: float, ratio: float, units: Units) -> float:
    """The bet against `ratio` whose stake is the likelihood ratio for `other`.

    >>> round(log1p(bet_on(0.55, 0.825, Units()) * 0.825), 2)  # the evidence of one miss
    0.94
    """
    # The odds of an observed hit are the true odds, moved by how rarely each is observed.
    held, moved = (1 + each / (1 - each) * units.miss / units.hit for each in (ratio, other))
    return (held / moved - 1) / (units.miss * ratio)


def stakes(trials: Trials, ratio: float, bets: tuple[float, ...]) -> list[float]:
    """The log of what each bet makes of a stake of 1 in one step.

    The step's hits, and its misses, each count as observations of one weight.
    """
    hits, hit_squares, misses, miss_squares = trials
    hit = hit_squares / hits if hits else 1
    miss = miss_squares / misses if misses else 1
    found = hits / hit
    missed = misses / miss
    loss = hit * (1 - ratio)
    gain = miss * ratio
    return [
        missed * log1p(max(bet * gain, _ALL_BUT)) + found * log1p(max(-bet * loss, _ALL_BUT))
        for bet in bets
    ]


def moved(ratio: float, log_odds: float) -> float:
    odds = ratio / (1 - ratio) * exp(log_odds)
    return odds / (1 + odds)


def measured(trials: Trials, units: Units, doubt: float) -> tuple[float, float]:
    """The ratio and its standard error, with `doubt` more hits and as many more misses."""
    hits, misses = trials.hits + doubt * units.hit, trials.misses + doubt * units.miss
    share = hits / (hits + misses)
    whole = hits + misses
    variance = (trials.hit_squares + doubt * units.hit**2) * (1 - share) ** 2
    variance += (trials.miss_squares + doubt * units.miss**2) * share**2
    return share, sqrt(variance) / whole
