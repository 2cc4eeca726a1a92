"""All that the metrics are worked out from, for many windows of models with the same settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

import numpy as np

from recalld.arrays import Bools, Floats, Ints
from recalld.config.model import Model
from recalld.scores.histogram import Histograms
from recalld.scores.matrix import Cells, Matrices
from recalld.scores.multiclass import Multiclass
from recalld.scores.ratios import Outcomes

_T = TypeVar("_T")


class Why(IntEnum):
    """Why the pairs of a window do not stand for all of its predictions."""

    ALL_WITHHELD = 1
    NONE_ANSWERED = 2
    TOO_YOUNG = 3
    LAST_PAIRS = 4
    NO_PICK_ANSWERED = 5
    ONLY_JUDGED = 6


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


class Predicted(NamedTuple):
    """A row for each class that was predicted in each window, answered or not."""

    window: Ints
    class_: Ints
    made: Floats
    withheld: Floats
    pairs: Floats
    stands_for: Floats
    """The weight of those pairs."""
    why: Ints
    """The value of a Why, or 0."""
    size: Floats
    """How many predictions there were: `made`, or what the pairs stand for if that is all there
    is; 0 if it is not known."""
    unsure: Bools
    """Not even the class's precision is known."""


class Spread(NamedTuple):
    """Histograms of the predictions' scores, answered or not."""

    window: Ints
    bin: Ints
    weight: Floats


class Judge(NamedTuple):
    """Each is by window."""

    verdicts: Floats
    checked: Floats
    """Those that a person has answered too."""
    accuracy: Floats


class JudgeCards(NamedTuple):
    model: Matrices
    """The verdicts as if they were answers."""
    judge: Matrices
    """The verdicts as if they were predictions."""
    by_name: dict[str, Judge]


@dataclass(frozen=True)
class Cards:
    settings: Model
    matrices: Matrices
    cells: Cells
    predicted: Predicted
    uncovered: Mapping[int, list[Uncovered]]
    """By window."""
    scored: Histograms
    ignored: Bools
    """By window: too many scores lay outside the scale for the rest to be a fair sample."""
    expected: Outcomes
    """By window; NaN where there is no estimate."""
    doubted: Bools
    """By window: the scores do not look like the positive class's."""
    said: Spread
    multiclass: Multiclass | None
    past: Ints
    """By window: the one that holds all of its scope's past; -1 where no drift is measured."""
    unit: Floats
    """By window: the most that one prediction stands for."""
    judging: JudgeCards | None
    agreement: Floats
    """By window: of the ids that several people answered, the share on which all agree."""
    most_cells: int = 0
    _worked_out: dict[Any, Any] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.matrices.size

    @property
    def whole(self) -> Bools:
        """By window: whether its pairs stand for all of its predictions."""
        whole: Bools = np.bincount(self.predicted.window, self.predicted.why, self.size) == 0
        return whole

    @property
    def unsure(self) -> Bools:
        """By row of the matrices: the pairs do not stand for all of the class's predictions."""
        rows, said, width = self.matrices.rows, self.predicted, len(self.matrices.names)
        unsure = (said.window * width + said.class_)[said.unsure]
        return np.isin(rows.window * width + rows.class_, unsure)

    def once(self, work: Callable[[Matrices], _T]) -> _T:
        """For a result that several metrics read."""
        if work not in self._worked_out:
            self._worked_out[work] = work(self.matrices)
        result: _T = self._worked_out[work]
        return result
