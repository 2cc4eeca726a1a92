"""What a review of each kind of prediction is worth: how far it is likely to move the ratios.

Sampling in proportion to that gives the narrowest interval (Sawade, Landwehr and Scheffer, 2010).
"""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from math import sqrt

from recalld.config.model import Model
from recalld.events.experience import Kind, Lesson
from recalld.review.mistakes import MistakeRates

_FIRST_RATIO, _FIRST_PAIRS = 0.8, 10
"""What a ratio is taken to be before any review, and how many reviews that is worth."""


class Worth:
    """`predicted` are classes that have been predicted, beside those in the lessons."""

    def __init__(
        self, settings: Model, lessons: Mapping[tuple[Kind, str], Lesson], predicted: set[str]
    ) -> None:
        self._settings, self._mistakes = settings, MistakeRates(settings, lessons)
        self._cells, self._answers, self._said = (
            Counter[tuple[str, str]](),
            Counter[str](),
            Counter[str](),
        )
        for (kind, answer), lesson in lessons.items():
            self._cells[kind.prediction, answer] += round(lesson.weight)
            self._answers[answer] += round(lesson.weight)
            self._said[kind.prediction] += round(lesson.weight)
        self._classes = {*settings.classes, *predicted, *self._answers, *self._said}
        pairs = sum(lesson.pairs for lesson in lessons.values())
        self._unit = max(1, self._said.total()) / max(1, pairs)
        self._whole = self._said.total() + _FIRST_PAIRS * self._unit

    def of(self, kind: Kind) -> float:
        if self._settings.multilabel:
            return 1
        wrong = self._mistakes.chance(kind)
        return sqrt(sum(self._square(metric, class_, kind, wrong) for metric, class_ in self._aims))

    @cached_property
    def _aims(self) -> list[tuple[str, str | None]]:
        """A class of None stands for all of them."""
        settings = self._settings
        named = {
            (goal.metric.removeprefix("macro_"), goal.class_ and settings.listed(goal.class_))
            for goal in settings.objectives
        }
        usual = (
            ("recall", settings.positive_class)
            if settings.is_scored(*self._classes)
            else ("f1", None)
        )
        return sorted(named, key=str) or [usual]

    def _square(self, metric: str, class_: str | None, kind: Kind, wrong: float) -> float:
        """The mean square of what such a prediction's answer does to a ratio."""
        if metric == "accuracy":
            return wrong * (1 - wrong)
        found = 0.0
        # How many the judge disputes is known, so there only the doubt about each is left.
        missed = wrong * (1 - wrong / 2) if kind.agrees is False else wrong
        if class_ in (None, kind.prediction):
            hit, miss = self._pulls(metric, kind.prediction)
            # The class's size is known, so a hit tells nothing where a miss is out of the question.
            found += (
                wrong * (1 - wrong) * (sqrt(hit) + (sqrt(miss) if metric != "recall" else 0)) ** 2
            )
        if metric != "precision" and class_ is None:
            found += missed * self._usual_miss(metric, kind.prediction)
        elif metric != "precision" and class_ and class_ != kind.prediction:
            found += missed * self._share_of_mistakes(kind, class_) * self._pulls(metric, class_)[1]
        return found if class_ else found / len(self._classes) ** 2

    def _pulls(self, metric: str, class_: str) -> tuple[float, float]:
        """The squares of what a hit, and a miss, do to the class's ratio."""
        sizes = {"recall": [self._answers], "precision": [self._said]}
        own = sizes.get(metric, [self._answers, self._said])
        first = _FIRST_PAIRS * self._unit / max(2, len(self._classes))
        size = sum(each[class_] + first for each in own)
        ratio = len(own) * (self._cells[class_, class_] + _FIRST_RATIO * first) / size
        ratio, share = min(0.95, max(0.05, ratio)), size / self._whole
        return (len(own) * (1 - ratio) / share) ** 2, (ratio / share) ** 2

    def _usual_miss(self, metric: str, prediction: str) -> float:
        """For the other classes, each as often as it is the answer."""
        if len(self._classes) > 20:
            return self._pulls(metric, prediction)[1]
        others = {name: self._answers[name] + self._unit for name in self._classes - {prediction}}
        pulls = sum(often * self._pulls(metric, name)[1] for name, often in sorted(others.items()))
        return pulls / sum(others.values()) if others else 0

    def _share_of_mistakes(self, kind: Kind, class_: str) -> float:
        """Of such a prediction's mistakes, those whose answer is the class."""
        said, others = kind.prediction, len({*self._classes, class_}) - 1
        mistakes = self._said[said] - self._cells[said, said]
        return (self._cells[said, class_] + self._unit / max(1, others)) / (mistakes + self._unit)
