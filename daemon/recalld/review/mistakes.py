"""How likely each kind of prediction is to be wrong, as the reviews so far tell.

Scores are seldom calibrated, so they are only a first guess. A line through the log odds is fitted
to the reviews, and then each kind's own reviews pull it further.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from math import exp, log

import numpy as np

from recalld.config.model import Model
from recalld.events.experience import Kind, Lesson
from recalld.events.strata import middle_of_band

_WITH_NO_SCORE = 0.1
_SUREST = 0.002
_FIRST_SLOPE, _FIRMNESS = 0.8, (0.4, 2.0)
"""The latter is for the line's height and slope: 1 over the variance of the first guess."""
_BY_VERDICT = {None: 0.0, True: -2.0, False: 2.5}
"""In log odds, by whether a judge agrees."""
_OWN_MISTAKES = 6.0
"""A kind's reviews count as much as the line once it expects so many mistakes among them."""
_FEW_CLASSES = 5


class MistakeRates:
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
        first, firmness = np.array([_first_height(kinds[0]), _FIRST_SLOPE]), np.diag(_FIRMNESS)
        line = np.zeros(2)
        for _ in range(12):
            chance = 1 / (1 + np.exp(-(inputs @ line).clip(-30, 30)))
            pull = inputs.T @ (wrong - (right + wrong) * chance) - firmness @ (line - first)
            curve = (inputs.T * (right + wrong) * chance * (1 - chance)) @ inputs + firmness
            line += np.linalg.solve(curve, pull)
        return float(line[0]), float(line[1])


def _first_height(kind: Kind) -> float:
    return _BY_VERDICT[kind.agrees]
