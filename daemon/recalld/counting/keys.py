"""What is counted. Each key names a block of numbers, and blocks with one key add up."""

from functools import lru_cache

from recalld.events.event import Combination
from recalld.scores.estimates import ESTIMATE_BINS
from recalld.scores.histogram import BINS, BUCKETS
from recalld.scores.matrix import NO_CLASS

Scope = tuple[str, str]
"""A segment and one of its values."""
WHOLE_MODEL: Scope = ("", "")

Key = tuple[str, str, str, str, str, str]
"""Model, segment, value, family, and two names whose meaning the family gives."""

# These families hold a block of counts.
CELL = "cell"  # by answer and prediction
MEMBER = "member"  # multi-label: by class or NO_CLASS, in the answer and in the prediction
MATCH = "match"  # multi-label: by whether the two sets are equal
COUNTS = (CELL, MEMBER, MATCH)
PLAIN_PAIRS, WEIGHTED_PAIRS, WEIGHT, SQUARES = range(4)

# These hold sums and a histogram of scores, by whether the answer is the positive class.
SCORES = "scores"
SETTLED_SCORES = "settled"
PAIRS, SQUARED_ERROR, LOG_LOSS, BUCKET_WEIGHTS = range(4)
BUCKET_SCORES = BUCKET_WEIGHTS + BUCKETS
HISTOGRAM = BUCKET_SCORES + BUCKETS
SEGMENT_BINS = 1024

# This holds a histogram of scores, answered or not, by whether the prediction is positive.
SAID = "said"

NO, YES = "0", "1"


def width(key: Key) -> int:
    family = key[3]
    if family in COUNTS:
        return 4
    return ESTIMATE_BINS if family == SAID else HISTOGRAM + (SEGMENT_BINS if key[1] else BINS)


@lru_cache(maxsize=2**16)
def count_keys(kind: Combination) -> list[Key]:
    answer, prediction = kind.answer, kind.prediction
    if isinstance(answer, str) and isinstance(prediction, str):
        names = [(CELL, answer, prediction)]
    elif isinstance(answer, tuple) and isinstance(prediction, tuple):
        true, said = set(answer), set(prediction)
        names = [
            (MEMBER, name if name in true else NO_CLASS, name if name in said else NO_CLASS)
            for name in sorted(true | said)
        ]
        names.append((MATCH, YES if true == said else NO, ""))
    else:
        return []
    return [(kind.model, *scope, *n) for scope in (WHOLE_MODEL, *kind.segments) for n in names]


@lru_cache(maxsize=2**16)
def score_keys(kind: Combination, family: str) -> list[Key]:
    name = kind.prediction if family == SAID else kind.answer
    if kind.positive is None or name is None:
        return []
    scopes = (WHOLE_MODEL,) if family == SETTLED_SCORES else (WHOLE_MODEL, *kind.segments)
    side = YES if name == kind.positive else NO
    return [(kind.model, *scope, family, side, kind.positive) for scope in scopes]
