"""What an objective is about, and which pairs are its hits and misses."""

from collections.abc import Iterator
from typing import NamedTuple

from recalld.config.model import Model, Objective
from recalld.counts.keys import Scope
from recalld.names import OTHER


class Subject(NamedTuple):
    """`class_` is empty for a ratio of all classes; `segment` for the whole model."""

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
    """For a cell, or for one class of a multi-label pair. F1 is 2 TP / (2 TP + FP + FN).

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
