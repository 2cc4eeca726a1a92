"""What is counted. A scope and a part name a block of numbers, and equal blocks add up."""

from enum import IntEnum
from typing import NamedTuple

from recalld.events.event import NO_STRATUM, Stratum, Value
from recalld.scores.histogram import BUCKETS
from recalld.scores.matrix import NO_CLASS


class Scope(NamedTuple):
    """A model's whole traffic, or one value of one of its segments.

    A value with no segment is a baseline: the scope holds the ids that both models predicted.
    """

    model: str
    segment: str = ""
    value: str = ""


class Family(IntEnum):
    """The values are stored."""

    CELL = 0
    """Pairs, by answer and prediction."""
    MEMBER = 1
    """Multi-label pairs, by a class or NO_CLASS in the answer and in the prediction."""
    MATCH = 2
    """Multi-label pairs, by whether the two sets are equal."""
    MADE = 3
    """Predictions, answered or not. Only models that join or withhold need it."""
    SCORES = 4
    """Sums and a histogram of pairs' scores."""
    SAID = 5
    """A histogram of predictions' scores, answered or not."""
    JOINT = 6
    """Like CELL, and by the baseline's prediction."""
    JOINT_MADE = 7
    """Like MADE, and by the baseline's prediction."""
    TOP = 8
    """Like SCORES, for the probability that was given to the prediction among several classes."""
    TOP_SAID = 9
    """Like SAID, for the same."""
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


class Part(NamedTuple):
    family: Family
    answer: str = NO_CLASS
    prediction: str = NO_CLASS
    about: str = NO_CLASS
    """The class that a score is the probability of; or the baseline's prediction; or a reviewer."""
    settled: bool = False
    """Counted when the horizon passed, if the model has a default answer."""
    exact: bool = False
    """For MATCH, VOTES and DELAYS: all are equal. For TOP and RANKING: the class is the answer.
    For SAID and TOP_SAID: the prediction was withheld. For DECISIONS: it is one."""
    stratum: Stratum = NO_STRATUM


class PairSum(IntEnum):
    """The block of a family of pairs."""

    PLAIN = 0
    WEIGHTED = 1
    WEIGHT = 2
    SQUARES = 3


class MadeSum(IntEnum):
    ALL = 0
    WITHHELD = 1
    WEIGHTED = 2
    YOUNG = 3
    """Those of ALL that are too young for an answer. It is never stored: a query adds it."""
    GIVEN_UP = 4
    """Only in the history: its horizon passed with no answer."""
    PICKED = 5


class ArrivalSum(IntEnum):
    ANSWERS = 0
    SECONDS = 1
    """Their delays."""


class ScoreSum(IntEnum):
    """The last three each begin a run of numbers."""

    PAIRS = 0
    SQUARED_ERROR = 1
    LOG_LOSS = 2
    IGNORED = 3
    BUCKET_WEIGHTS = 4
    BUCKET_SCORES = BUCKET_WEIGHTS + BUCKETS
    HISTOGRAM = BUCKET_SCORES + BUCKETS


SEGMENT_BINS = 1024
UNRANKED = 128
"""In RANKS, this plus n stands for an answer that is not among the n classes that were kept."""


def pair_parts(
    answer: Value | None, prediction: Value | None, settled: bool, stratum: Stratum
) -> list[Part]:
    if isinstance(answer, str) and isinstance(prediction, str):
        return [Part(Family.CELL, answer, prediction, settled=settled, stratum=stratum)]
    if not (isinstance(answer, tuple) and isinstance(prediction, tuple)):
        return []
    true, said = set(answer), set(prediction)
    members = [
        Part(
            Family.MEMBER,
            name if name in true else NO_CLASS,
            name if name in said else NO_CLASS,
            settled=settled,
            stratum=stratum,
        )
        for name in sorted(true | said)
    ]
    return [*members, Part(Family.MATCH, settled=settled, exact=true == said, stratum=stratum)]
