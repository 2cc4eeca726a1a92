"""What is counted, and in which bins. A scope, a measure and an offset name one series of sums."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from recalld.arrays import Bools, Floats, Ints, Numbering
from recalld.config.values import SECOND
from recalld.ingest.event import NO_STRATUM, Stratum, Value

BINS = 4096
ESTIMATE_BINS = 256
"""For the scores of predictions that may have no answer."""
BUCKETS = 10
"""Calibration is judged in this many even ranges of the score."""

# Bins are even in asinh(logit): narrow near 0.5, and still distinct at 1e-15 from either end.
_TINY = float(np.finfo(float).eps)
_KNEE = 0.5
_REACH = float(np.arcsinh(-np.log(_TINY) / _KNEE))

PER_DOUBLING = 8
EDGES: Floats = np.append(0, SECOND * 2 ** (np.arange(29 * PER_DOUBLING) / PER_DOUBLING))
"""Bucket n holds the delays over `EDGES[n]`, up to `EDGES[n + 1]`. Each is 9% longer."""
NO_CLASS = ""
"""Under `multilabel`, the other side of a class that only the answer or the prediction holds."""
SEGMENT_BINS = 1024
UNRANKED = 128
"""In RANKS, this plus n stands for an answer that is not among the n classes that were kept."""


def bin_of(scores: Floats) -> Ints:
    """
    >>> bin_of(np.array([0, 1e-6, 2e-6, 0.5, 1])).tolist()
    [0, 394, 416, 2048, 4095]
    """
    inside = scores.clip(_TINY, 1 - _TINY)
    spread = np.arcsinh(np.log(inside / (1 - inside)) / _KNEE) / _REACH
    bins: Ints = ((spread + 1) * (BINS / 2)).astype(np.int64).clip(0, BINS - 1)
    return bins


def lower_edges(bins: int) -> Floats:
    """The least score of each bin."""
    logits = np.sinh(np.linspace(-_REACH, _REACH, bins + 1)[:-1]) * _KNEE
    return np.concatenate([[0], 1 / (1 + np.exp(-logits[1:]))])


def bucket_of(scores: Floats) -> Ints:
    return np.minimum(scores * BUCKETS, BUCKETS - 1).astype(np.int64)


def surprise(scores: Floats, positive: Bools) -> Floats:
    """Each pair's log loss. A certain, wrong score is clipped as scikit-learn clips it."""
    losses: Floats = -np.log(np.where(positive, scores, 1 - scores).clip(_TINY, 1 - _TINY))
    return losses


def delay_bucket(delays: Ints) -> Ints:
    """
    >>> delay_bucket(np.array([0, 1000, 1001, 2000])).tolist()
    [0, 0, 1, 8]
    """
    return np.searchsorted(EDGES[1:-1], delays)


class Scope(NamedTuple):
    """A model's whole traffic, or one value of one of its segments.

    A value with no segment is a baseline: the scope holds the ids that both models predicted.
    """

    model: str
    segment: str = ""
    value: str = ""


class Classes(NamedTuple):
    """The classes that a model has had."""

    answers: frozenset[str] = frozenset()
    paired: frozenset[str] = frozenset()
    """The predictions that have had an answer."""
    predictions: frozenset[str] = frozenset()

    def with_those_of(self, measures: Sequence["Measure"]) -> "Classes":
        pairs = [each for each in measures if each.family < Family.MATCH]
        return Classes(
            self.answers.union(each.answer for each in pairs if each.answer),
            self.paired.union(each.prediction for each in pairs if each.prediction),
            self.predictions.union(each.prediction for each in measures if each.prediction),
        )


class Family(IntEnum):
    """What a measure counts. The values are stored."""

    CELL = 0
    """Pairs, by answer and prediction."""
    MEMBER = 1
    """Multi-label pairs, by a class or NO_CLASS in the answer and in the prediction."""
    MATCH = 2
    """Multi-label pairs, by whether the two sets are equal."""
    PREDICTED = 3
    """Predictions, answered or not. Only models that join or withhold need it."""
    SCORES = 4
    """Sums and a histogram of pairs' scores."""
    PREDICTED_SCORES = 5
    """A histogram of predictions' scores, answered or not."""
    JOINT = 6
    """Like CELL, and by the baseline's prediction."""
    JOINT_PREDICTED = 7
    """Like PREDICTED, and by the baseline's prediction."""
    TOP = 8
    """Like SCORES, for the probability that was given to the prediction among several classes."""
    PREDICTED_TOP = 9
    """Like PREDICTED_SCORES, for the same."""
    RANKS = 10
    """Pairs, by how many classes were likelier than the answer."""
    RANKING = 11
    """A histogram of one class's probabilities, where it was the answer or where it was not."""
    VOTES = 12
    """Ids that several people answered, by whether all agree."""
    ARRIVALS = 13
    """First answers to joined predictions, by who gave them."""
    DECISIONS = 14
    """Predictions of a model that may abstain, by whether they are decisions."""
    DELAYS = 15
    """Pairs by the time of their prediction, and the bucket of their delay. Only the trail holds
    this and the next."""
    COHORT = 16
    """Like CELL, by the time of the prediction. It is for models that are compared."""
    FEATURES = 17
    """Predictions with a layout of features, at offset 0; then those that lack each feature."""
    LATE = 18
    """Only in the history: predictions that came when their day was complete."""


SCORE_FAMILIES = frozenset(
    (
        Family.SCORES,
        Family.PREDICTED_SCORES,
        Family.TOP,
        Family.PREDICTED_TOP,
        Family.RANKS,
        Family.RANKING,
    )
)
"""They take most of the rows, and many questions need none of them."""


class Measure(NamedTuple):
    """One kind of pair or prediction, such as a cell of the confusion matrix."""

    family: Family
    answer: str = NO_CLASS
    prediction: str = NO_CLASS
    about: str = NO_CLASS
    """The class that a score is the probability of; or the baseline's prediction; or a reviewer."""
    settled: bool = False
    """Counted when the horizon passed, if the model has a default answer."""
    exact: bool = False
    """For MATCH, VOTES and DELAYS: all are equal. For TOP and RANKING: the class is the answer.
    For PREDICTED_SCORES and PREDICTED_TOP: the prediction was withheld.
    For DECISIONS: it is one."""
    stratum: Stratum = NO_STRATUM


class PairSum(IntEnum):
    """The offsets of a family of pairs."""

    PLAIN = 0
    WEIGHTED = 1
    WEIGHT = 2
    SQUARES = 3


class PredictedSum(IntEnum):
    """The offsets of a family of predictions."""

    ALL = 0
    WITHHELD = 1
    WEIGHTED = 2
    YOUNG = 3
    """Those of ALL that are too young for an answer. It is never stored: a query adds it."""
    GIVEN_UP = 4
    """Only in the history: its horizon passed with no answer."""
    PICKED = 5


class ArrivalSum(IntEnum):
    """The offsets of Family.ARRIVALS."""

    ANSWERS = 0
    SECONDS = 1
    """Their delays."""


class ScoreSum(IntEnum):
    """The offsets of a family of scores. Each of the last three begins a run of offsets."""

    PAIRS = 0
    SQUARED_ERROR = 1
    LOG_LOSS = 2
    IGNORED = 3
    BUCKET_WEIGHTS = 4
    BUCKET_SCORES = BUCKET_WEIGHTS + BUCKETS
    HISTOGRAM = BUCKET_SCORES + BUCKETS


def pair_measures(
    answer: Value | None, prediction: Value | None, settled: bool, stratum: Stratum
) -> list[Measure]:
    if isinstance(answer, str) and isinstance(prediction, str):
        return [Measure(Family.CELL, answer, prediction, settled=settled, stratum=stratum)]
    if not (isinstance(answer, tuple) and isinstance(prediction, tuple)):
        return []
    true, predicted = set(answer), set(prediction)
    members = [
        Measure(
            Family.MEMBER,
            name if name in true else NO_CLASS,
            name if name in predicted else NO_CLASS,
            settled=settled,
            stratum=stratum,
        )
        for name in sorted(true | predicted)
    ]
    return [
        *members,
        Measure(Family.MATCH, settled=settled, exact=true == predicted, stratum=stratum),
    ]


class MeasureColumns(NamedTuple):
    """The measures by number. A class is a place in `names`, and a stratum a place in `strata`."""

    listed: list[Measure]
    names: list[str]
    strata: list[Stratum]
    family: Ints
    answer: Ints
    prediction: Ints
    about: Ints
    settled: Bools
    exact: Bools
    stratum: Ints


class Measures:
    """Numbers the measures that one reader meets. A number never moves."""

    def __init__(self) -> None:
        self._numbers = Numbering[Measure]()
        self._names = Numbering[str]([""])
        self._strata = Numbering[Stratum]([NO_STRATUM])
        self._table = np.zeros((0, len(Measure._fields)), np.int64)
        self._columns: MeasureColumns | None = None

    def number(self, measures: list[Measure]) -> Ints:
        return self._numbers.of(measures)

    def columns(self) -> MeasureColumns:
        if self._columns is None or len(self._table) < len(self._numbers):
            listed = list(self._numbers)
            rows = np.array(list(map(self._row, listed[len(self._table) :])), np.int64)
            self._table = np.concatenate([self._table, rows.reshape(-1, len(Measure._fields))])
            family, answer, prediction, about, settled, exact, stratum = self._table.T
            classes = answer, prediction, about
            names, strata = list(self._names), list(self._strata)
            self._columns = MeasureColumns(
                listed, names, strata, family, *classes, settled > 0, exact > 0, stratum
            )
        return self._columns

    def _row(self, measure: Measure) -> tuple[int, ...]:
        family, answer, prediction, about, settled, exact, stratum = measure
        if family in (Family.JOINT, Family.JOINT_PREDICTED):
            stratum = stratum._replace(acted=about)
        classes = self._names[answer], self._names[prediction], self._names[about]
        return family, *classes, settled, exact, self._strata[stratum]
