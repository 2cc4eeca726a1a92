"""All that the metrics are worked out from, for many windows of models with the same settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from recalld.analysis.scores.changes import Shares
from recalld.analysis.scores.histogram import Histograms
from recalld.analysis.scores.matrix import Amount, Cells, Matrices, Outcomes
from recalld.analysis.scores.multiclass import Multiclass
from recalld.arrays import Bools, Floats, Ints
from recalld.config.model import Model
from recalld.ingest.event import Stratum

_T = TypeVar("_T")


class Why(IntEnum):
    """Why the pairs of a window do not stand for all of its predictions. Values are stored."""

    ALL_WITHHELD = 1
    NONE_ANSWERED = 2
    TOO_YOUNG = 3
    LAST_PAIRS = 4
    NO_PICK_ANSWERED = 5
    ONLY_JUDGED = 6
    UNEVEN = 7
    ONLY_POSITIVES = 8
    ONLY_MISTAKES = 9
    DELAYS_UNSEEN = 10
    HORIZON_TOO_SHORT = 11
    NOT_DUE = 12
    DEFAULTS_WAIT = 13
    TWO_VOCABULARIES = 14


class Uncovered(NamedTuple):
    """Some predictions of one class that no pair stands for."""

    why: Why
    class_: str
    bands: tuple[int, int] | None = None
    """The first and last band of their scores, unless the whole class is meant."""
    acted: str = ""
    """For a shadow: what its baseline predicted for them."""
    judge: str = ""
    verdicts: tuple[str, ...] = ()
    beside: str = ""
    """A class that is answered more often."""
    horizon: int = 0
    """One that would do."""


class Unknown(NamedTuple):
    """The ratios that answers which are missing could move."""

    recall: Bools
    """By row of the matrices, like the next."""
    precision: Bools
    accuracy: Bools
    """By window, like the next."""
    window: Bools
    """Any of them."""

    @classmethod
    def none(cls, matrices: Matrices) -> "Unknown":
        rows = len(matrices.rows.window)
        size = matrices.size
        return cls(*(np.zeros(each, bool) for each in (rows, rows, size, size)))


class Predicted(NamedTuple):
    """A row for each class that was predicted in each window, answered or not."""

    window: Ints
    class_: Ints
    predictions: Floats
    withheld: Floats
    pairs: Floats
    stands_for: Floats
    """The weight of those pairs."""
    why: Ints
    """The value of a Why, or 0."""
    size: Floats
    """How many there were: `predictions`, or what the pairs stand for if that is all there
    is; 0 if it is not known."""
    unsure: Bools
    """Not even the class's precision is known."""


class Spread(NamedTuple):
    """Histograms of the predictions' scores, answered or not."""

    window: Ints
    bin: Ints
    weight: Floats


class Judge(NamedTuple):
    """How one judge has done. Each field has an entry for each window."""

    verdicts: Floats
    checked: Floats
    """Those that a person has answered too."""
    accuracy: Floats


class JudgeCards(NamedTuple):
    """The model as the judges see it, and the judges as people see them."""

    model: Matrices
    """The verdicts as if they were answers."""
    judge: Matrices
    """The verdicts as if they were predictions."""
    by_name: dict[str, Judge]


@dataclass(frozen=True)
class Cards:
    """The weighted matrices and histograms of many windows. Every formula reads these."""

    settings: Model
    matrices: Matrices
    cells: Cells
    observed: Amount
    """Of the same cells, as they were counted."""
    strata: list[Stratum]
    predicted: Predicted
    uncovered: Mapping[int, list[Uncovered]]
    """By window."""
    unknown: Unknown
    scored: Histograms
    ignored: Bools
    """By window: too many scores lay outside the scale for the rest to be a fair sample."""
    expected: Outcomes
    """By window; NaN where there is no estimate."""
    doubted: Bools
    """By window: the scores do not look like the positive class's."""
    predicted_scores: Spread
    multiclass: Multiclass | None
    past: Ints
    """By window: the one that holds all of its scope's past; -1 where no drift is measured."""
    unit: Floats
    """By window: the most that one prediction stands for."""
    judging: JudgeCards | None
    agreement: Floats
    """By window: of the ids that several people answered, the share on which all agree."""
    decisions: Shares
    """By window: the predictions that are decisions, as hits, and the abstentions."""
    most_cells: int = 0
    _worked_out: dict[Any, Any] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.matrices.size

    @cached_property
    def whole(self) -> Bools:
        """By window: whether its pairs stand for all of its predictions."""
        return self.covered & ~self.unknown.window

    @cached_property
    def covered(self) -> Bools:
        """By window: whether every stratum has pairs to stand for it."""
        found: Bools = np.bincount(self.predicted.window, self.predicted.why, self.size) == 0
        return found

    @property
    def has_cells(self) -> Bools:
        """By window: whether its cells may be shown.

        With two vocabularies the ratios are unknown. The cells are right, and show how to map them.
        """
        found = self.whole.copy()
        for window, own in self.uncovered.items():
            found[window] |= {each.why for each in own} == {Why.TWO_VOCABULARIES}
        return found

    def knows(self, metric: str) -> Bools:
        """Whether a ratio can be known.

        The result is by row of the matrices for recall, precision or F1, and else by window.
        """
        if metric == "precision":
            return ~self.unsure
        if metric == "coverage":
            return np.ones(self.size, bool)
        if metric not in ("recall", "f1"):
            return self.covered & ~self.unknown.accuracy if metric == "accuracy" else self.whole
        recall = self.covered[self.matrices.rows.window] & ~self.unknown.recall
        return recall if metric == "recall" else recall & ~self.unknown.precision

    def knows_of(self, metric: str, class_: str) -> Bools:
        """By window: whether one class's ratio can be known.

        A window that lacks the class only has to be covered.
        """
        if metric not in ("recall", "precision", "f1"):
            return self.knows(metric)
        own = np.array([name == class_ for name in self.matrices.names])[self.matrices.rows.class_]
        unknown = self.matrices.by_window(1.0 * (own & ~self.knows(metric))) > 0
        return ~unknown if metric == "precision" else ~unknown & self.covered

    @cached_property
    def unsure(self) -> Bools:
        """By row of the matrices: the pairs do not stand for all of the class's predictions."""
        rows = self.matrices.rows
        predicted = self.predicted
        width = len(self.matrices.names)
        unsure = (predicted.window * width + predicted.class_)[predicted.unsure]
        return np.isin(rows.window * width + rows.class_, unsure) | self.unknown.precision

    def once(self, work: Callable[[Matrices], _T]) -> _T:
        """`work` on the matrices, remembered for the other metrics that read it."""
        if work not in self._worked_out:
            self._worked_out[work] = work(self.matrices)
        result: _T = self._worked_out[work]
        return result
