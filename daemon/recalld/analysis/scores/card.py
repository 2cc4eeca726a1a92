"""The scores of one window by name, for what shows only a few windows."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from recalld.analysis.scores.cards import Cards, Uncovered, Why
from recalld.analysis.scores.histogram import Curve
from recalld.analysis.scores.metrics import METRICS, each_checked_class, each_judged_class
from recalld.analysis.scores.series import each_class, each_k, each_window
from recalld.arrays import Ints
from recalld.counts.keys import BINS

Scores = dict[str, float]
"""What is undefined is left out."""


class Cell(NamedTuple):
    answer: str
    prediction: str
    weight: float


class PredictedClass(NamedTuple):
    """The predictions of one class."""

    class_: str
    predictions: float
    withheld: float
    pairs: float
    stands_for: float
    why: Why | None
    size: float


class _Values:
    """Every metric's values, worked out once for all the cards."""

    def __init__(self, cards: Cards, only: Collection[str] | None) -> None:
        self._cards = cards
        self._metrics = [
            m for m in METRICS if m.applies(cards.settings) and (not only or m.name in only)
        ]

    @cached_property
    def overall(self) -> dict[str, list[float]]:
        found = self._of(each_window)
        for metric in (each for each in self._metrics if each.series is each_k):
            values = metric.values(self._cards, each_k(self._cards)).reshape(self._cards.size, -1)
            for k, column in zip(self._cards.settings.top_k, values.T.tolist(), strict=True):
                found[metric.name.replace("_k_", f"_{k}_")] = column
        return found

    @cached_property
    def by_class(self) -> dict[str, list[float]]:
        return self._of(each_class)

    @cached_property
    def judged(self) -> dict[tuple[int, str], Scores]:
        """The judge's metrics that have a class, by window and class."""
        found = defaultdict[tuple[int, str], Scores](dict)
        for series_of in (each_judged_class, each_checked_class):
            window, (label,) = series_of(self._cards)
            values = self._of(series_of)
            for row, (at, which) in enumerate(
                zip(window.tolist(), label.which.tolist(), strict=True)
            ):
                found[at, label.texts[which]] |= _defined(values, row)
        return found

    @cached_property
    def whole(self) -> list[bool]:
        return list(self._cards.whole.tolist())

    def _of(self, series: object) -> dict[str, list[float]]:
        own = [metric for metric in self._metrics if metric.series is series]
        return {m.name: m.values(self._cards, m.series(self._cards)).tolist() for m in own}


def each_card(cards: Cards, only: Collection[str] | None = None) -> Iterator["Card"]:
    """A Card for each window. With `only`, no other metric is worked out."""
    values = _Values(cards, only)
    return (Card(cards, at, values) for at in range(cards.size))


class Card:
    """One window out of some Cards, with its ratios by name."""

    def __init__(self, cards: Cards, at: int, values: _Values) -> None:
        self.settings = cards.settings
        self.cards = cards
        self.at = at
        self._values = values

    @property
    def pairs(self) -> float:
        return float(self.cards.matrices.whole.pairs[self.at])

    @property
    def whole(self) -> bool:
        """Whether its pairs stand for all of its predictions."""
        return self._values.whole[self.at]

    @cached_property
    def overall(self) -> Scores:
        return _defined(self._values.overall, self.at)

    @cached_property
    def rows(self) -> dict[str, int]:
        """Each class's row in the matrices."""
        matrices = self.cards.matrices
        own = self._among(matrices.rows.window)
        names = map(matrices.names.__getitem__, matrices.rows.class_[own].tolist())
        return dict(zip(names, range(own.start, own.stop), strict=True))

    def of_class(self, name: str) -> Scores:
        return _defined(self._values.by_class, self.rows[name]) if name in self.rows else {}

    @property
    def judged(self) -> dict[str, Scores]:
        """By class: the `judged_` and `judge_` ratios."""
        return {name: each for (at, name), each in self._values.judged.items() if at == self.at}

    def outcomes(self, name: str) -> Scores:
        """A class's TP, FP, FN and TN. Empty if the pairs do not stand for all predictions."""
        matrices = self.cards.matrices
        if not self.whole:
            return {}
        if name not in self.rows:
            return {"tp": 0.0, "fp": 0.0, "fn": 0.0, "tn": float(matrices.whole.weight[self.at])}
        return {
            key: float(each[self.rows[name]]) for key, each in matrices.outcomes._asdict().items()
        }

    def cells(self, observed: bool = False) -> list[Cell]:
        """Largest first. With `observed`, a cell's weight is its number of pairs."""
        matrices = self.cards.matrices
        own = self._among(matrices.window)
        names = matrices.names
        columns = (
            matrices.answer,
            matrices.prediction,
            matrices.pairs if observed else matrices.weights,
        )
        found = zip(*(column[own].tolist() for column in columns), strict=True)
        return sorted((Cell(names[a], names[p], w) for a, p, w in found), key=lambda c: -c.weight)

    @cached_property
    def predicted(self) -> list[PredictedClass]:
        predicted = self.cards.predicted
        names = self.cards.matrices.names
        own = self._among(predicted.window)
        return [
            PredictedClass(
                names[class_], predictions, withheld, pairs, weight, Why(why) if why else None, size
            )
            for _, class_, predictions, withheld, pairs, weight, why, size, _ in zip(
                *(column[own].tolist() for column in predicted), strict=True
            )
        ]

    @property
    def uncovered(self) -> list[Uncovered]:
        return self.cards.uncovered.get(self.at, [])

    @cached_property
    def curve(self) -> Curve | None:
        """What each threshold would give. Ask only of a whole model: a segment has fewer bins."""
        usable = self.whole and not self.cards.ignored[self.at]
        return self.cards.scored.curve(self.at, BINS) if usable else None

    @property
    def reliability(self) -> list[tuple[float, float, float]]:
        """The calibration curve of the positive class's score, or else of the confidence."""
        cards = self.cards
        multiclass = self.cards.multiclass
        if not self.whole or cards.ignored[self.at]:
            return []
        top = (
            multiclass.top.reliability(self.at)
            if multiclass and not multiclass.ignored[self.at]
            else []
        )
        return cards.scored.reliability(self.at) or top

    def _among(self, windows: Ints) -> slice:
        return slice(*windows.searchsorted([self.at, self.at + 1]).tolist())


def _defined(values: dict[str, list[float]], at: int) -> Scores:
    return {name: each[at] for name, each in values.items() if each[at] == each[at]}
