"""What a review of each kind of prediction is worth: how far it is likely to move the ratios.

Sampling in proportion to that gives the narrowest interval (Sawade, Landwehr and Scheffer, 2010).
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from functools import cached_property
from math import exp, log, sqrt

import numpy as np

from recalld.config.model import Model
from recalld.ingest.sampler import Kind, Lesson
from recalld.ingest.strata import middle_of_band

_WITH_NO_SCORE = 0.1
_SUREST = 0.002
_FIRST_SLOPE, _FIRMNESS = 0.8, (0.4, 2.0)
"""The latter is for the line's height and slope: 1 over the variance of the first guess."""
_BY_VERDICT = {None: 0.0, True: -2.0, False: 2.5}
"""In log odds, by whether a judge agrees."""
_OWN_MISTAKES = 6.0
"""A kind's reviews count as much as the line once it expects so many mistakes among them."""
_FEW_CLASSES = 5
_FIRST_RATIO, _FIRST_PAIRS = 0.8, 10
"""What a ratio is taken to be before any review, and how many reviews that is worth."""


class MistakeRates:
    """How likely each kind of prediction is to be wrong, as the reviews so far tell.

    Scores are seldom calibrated, so they are only a first guess. A line through the log odds is
    fitted to the reviews, and then each kind's own reviews pull it further.
    """

    def __init__(self, settings: Model, lessons: Mapping[tuple[Kind, str], Lesson]) -> None:
        self._settings = settings
        self._reviews = defaultdict[Kind, list[float]](lambda: [0.0, 0.0])
        for (kind, answer), lesson in lessons.items():
            self._reviews[kind][answer != kind.prediction] += lesson.pairs
        classes = {kind.prediction for kind in self._reviews} | set(settings.classes)
        self._by_class = len(classes) <= _FEW_CLASSES
        self._is_binary = settings.is_scored(*classes) and len(classes) <= 2
        groups = defaultdict[Hashable, list[Kind]](list)
        for kind in self._reviews:
            groups[self._group(kind)].append(kind)
        self._lines = {group: self._fitted(kinds) for group, kinds in groups.items()}

    def chance(self, kind: Kind) -> float:
        height, slope = self._lines.get(self._group(kind), (_first_height(kind), _FIRST_SLOPE))
        on_line = 1 / (1 + exp(-max(-30, height + slope * self._guess(kind))))
        right, wrong = self._reviews.get(kind, (0, 0))
        return min(
            1, on_line * (wrong + _OWN_MISTAKES) / ((right + wrong) * on_line + _OWN_MISTAKES)
        )

    def _group(self, kind: Kind) -> Hashable:
        return kind.prediction if self._by_class else "", kind.agrees

    def _guess(self, kind: Kind) -> float:
        """The log odds of a mistake, if the score is to be believed."""
        wrong = 1 - middle_of_band(kind.band) if kind.band else _WITH_NO_SCORE
        if kind.band and self._is_binary and kind.prediction != self._settings.positive_class:
            wrong = 1 - wrong
        wrong = min(1 - _SUREST, max(_SUREST**2, wrong))
        return log(wrong / (1 - wrong))

    def _fitted(self, kinds: list[Kind]) -> tuple[float, float]:
        """Logistic regression, by Newton's method."""
        right, wrong = np.array([self._reviews[kind] for kind in kinds]).T
        inputs = np.array([(1, self._guess(kind)) for kind in kinds])
        first = np.array([_first_height(kinds[0]), _FIRST_SLOPE])
        firmness = np.diag(_FIRMNESS)
        line = np.zeros(2)
        for _ in range(12):
            chance = 1 / (1 + np.exp(-(inputs @ line).clip(-30, 30)))
            pull = inputs.T @ (wrong - (right + wrong) * chance) - firmness @ (line - first)
            curve = (inputs.T * (right + wrong) * chance * (1 - chance)) @ inputs + firmness
            line += np.linalg.solve(curve, pull)
        return float(line[0]), float(line[1])


def _first_height(kind: Kind) -> float:
    return _BY_VERDICT[kind.agrees]


class Importance:
    """How much the review of each kind of prediction would narrow the watched ratios.

    `predicted` are classes that have been predicted, beside those in the lessons.
    """

    def __init__(
        self, settings: Model, lessons: Mapping[tuple[Kind, str], Lesson], predicted: set[str]
    ) -> None:
        self._settings = settings
        self._mistakes = MistakeRates(settings, lessons)
        self._cells = Counter[tuple[str, str]]()
        self._answers = Counter[str]()
        self._predictions = Counter[str]()
        for (kind, answer), lesson in lessons.items():
            self._cells[kind.prediction, answer] += round(lesson.weight)
            self._answers[answer] += round(lesson.weight)
            self._predictions[kind.prediction] += round(lesson.weight)
        self._classes = {*settings.classes, *predicted, *self._answers, *self._predictions}
        pairs = sum(lesson.pairs for lesson in lessons.values())
        self._unit = max(1, self._predictions.total()) / max(1, pairs)
        self._whole = self._predictions.total() + _FIRST_PAIRS * self._unit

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
        sizes = {"recall": [self._answers], "precision": [self._predictions]}
        own = sizes.get(metric, [self._answers, self._predictions])
        first = _FIRST_PAIRS * self._unit / max(2, len(self._classes))
        size = sum(each[class_] + first for each in own)
        ratio = len(own) * (self._cells[class_, class_] + _FIRST_RATIO * first) / size
        ratio = min(0.95, max(0.05, ratio))
        share = size / self._whole
        return (len(own) * (1 - ratio) / share) ** 2, (ratio / share) ** 2

    def _usual_miss(self, metric: str, prediction: str) -> float:
        """The mean pull of a miss on the other classes, each as often as it is the answer."""
        if len(self._classes) > 20:
            return self._pulls(metric, prediction)[1]
        others = {name: self._answers[name] + self._unit for name in self._classes - {prediction}}
        pulls = sum(often * self._pulls(metric, name)[1] for name, often in sorted(others.items()))
        return pulls / sum(others.values()) if others else 0

    def _share_of_mistakes(self, kind: Kind, class_: str) -> float:
        """Of such a prediction's mistakes, those whose answer is the class."""
        predicted = kind.prediction
        others = len({*self._classes, class_}) - 1
        mistakes = self._predictions[predicted] - self._cells[predicted, predicted]
        return (self._cells[predicted, class_] + self._unit / max(1, others)) / (
            mistakes + self._unit
        )
