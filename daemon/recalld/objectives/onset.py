"""When a drop most likely began, and when it was over: the maximum-likelihood splits."""

from collections.abc import Sequence

import numpy as np

from recalld.arrays import Floats
from recalld.objectives.cusum import Span
from recalld.objectives.trials import Trials
from recalld.scores.ratios import ratio

FEWEST_STEPS = 30


def first_step(span: Span) -> int:
    """From which on the trials are needed."""
    return span.rising - max(4 * FEWEST_STEPS, 5 * (span.start - span.rising))


def split(span: Span, trials: Sequence[tuple[int, Trials]], good: float) -> tuple[int, int]:
    """The first step of the drop, and the one after its last.

    `good` is the share of observed hits at the target.

    >>> hits = [9] * 20 + [5] * 10 + [9] * 20
    >>> split(Span(17, 27), [(n, Trials(h, h, 10 - h, 10 - h)) for n, h in enumerate(hits)], 0.8)
    (20, 30)
    """
    steps = np.array([step for step, _ in trials], np.int64)
    hits, hit_squares, misses, miss_squares = np.array([t for _, t in trials]).reshape(-1, 4).T
    found, missed = (
        np.nan_to_num(ratio(w**2, s)) for w, s in ((hits, hit_squares), (misses, miss_squares))
    )
    reach = span.start + max(FEWEST_STEPS, span.start - span.rising)
    rising, told, last = steps.searchsorted([span.rising, span.start - 1, reach], "right")
    if told <= rising:
        return span.rising + 1, span.end or span.start
    usual = max(
        good, (found[:rising].sum() + good) / (found[:rising].sum() + missed[:rising].sum() + 1)
    )
    over = told + int(
        _surprise(found[rising:], missed[rising:], usual)[told - rising - 1 :].argmax()
    )
    # Only its first stretch counts, so that a later, deeper drop does not take its place.
    last = min(over, last)
    backwards = _surprise(found[:last][::-1], missed[:last][::-1], usual)
    return int(steps[backwards[::-1][:told].argmax()]), int(steps[over - 1]) + 1


def _surprise(found: Floats, missed: Floats, usual: float) -> Floats:
    """For each stretch from the start: the log likelihood ratio of its own, lower share."""
    found, missed = found.cumsum(), missed.cumsum()
    share = np.nan_to_num(ratio(found, found + missed), nan=usual).clip(1e-12, usual)
    ratios: Floats = found * np.log(share / usual) + missed * np.log((1 - share) / (1 - usual))
    return ratios
