"""How long each kind of pair takes to be answered, and so what share of it a span holds.

Say mistakes are reported after 3 days, and right predictions confirmed after 10. Last week's pairs
are then mostly mistakes. Insurers have this problem with claims that are not yet reported, and
solve it with the chain ladder: among the predictions that are old enough to show it, how many of
the answers that came by one age had come by the age before? A drop does not mislead it, since it
only compares answers to the same predictions.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from recalld.analysis.estimate.traffic import RIGHT, Cohorts, Entries, groups_by_age
from recalld.arrays import Floats, Ints, ratio, summed
from recalld.config.values import DAY
from recalld.counts.keys import EDGES, PER_DOUBLING

_FEWEST_OWN = 30
"""A kind with fewer pairs takes the delays of all on its side."""
_FEWEST_TESTED = 5
_SIDES_DIFFER, _KIND_DIFFERS = 3.3, 4.0
"""In standard deviations."""
_TRIFLE = 0.02
"""A difference of mean ranks, where all of one kind before all others is 0.5."""
_OLDEST_SHARE, _OLDEST_PAIRS = 0.05, 300
"""It takes so many of the oldest predictions, or pairs, to show how long answers go on coming."""
_LEAST_MEMORY = 60 * DAY
_FITTED = 3 * PER_DOUBLING
"""The tail is foretold from so many of the last buckets."""
_HIDDEN = 9
"""For log-normal delays, the log odds are off by about this, times the difference of ranks that
shows, times the logarithm of the share that has arrived."""


class Arrived(NamedTuple):
    """Of the answers that have come by the last edge, the share that had come by each."""

    edges: Floats
    shares: Floats
    """By class, side and edge."""

    def stretched(self, factor: float) -> "Arrived":
        return Arrived(self.edges * factor, self.shares)

    def age_at(self, share: float) -> Floats:
        """By class and side: the age by which this share of the answers has come."""
        found: Floats = self.edges[(self.shares >= share).argmax(axis=-1)]
        return found


@dataclass(frozen=True)
class Delays:
    """What a model's answers have shown by `as_of`. The arrays are by class and side."""

    as_of: int
    differ: bool
    """Some kinds are surely answered sooner than others."""
    own: Arrived
    high: Arrived
    """One standard error above `own`."""
    by_class: Arrived
    """Of both sides together."""
    pooled: Arrived
    """Of all kinds together."""
    pairs: Floats
    is_mature: bool
    """Enough predictions have passed their horizon."""
    arrived: Floats
    """Of the answers that will ever come, about the share that the curves account for."""
    hidden: float
    """While no difference is sure: how far one that has yet to show may move the log odds."""


def learn(
    delays: Entries, cohorts: Cohorts, as_of: int, now: int, horizon: int, within_class: bool
) -> Delays | None:
    """Estimates the delay of each kind of pair from the pairs so far.

    With `within_class`, only a difference between the two sides of one class counts.
    """
    first = max(as_of - max(3 * horizon, _LEAST_MEMORY), int(delays.time.min(initial=as_of)))
    cohorts = Cohorts._make(each[cohorts.starts >= first] for each in cohorts)
    delays = Entries._make(each[delays.time >= first] for each in delays)
    if not (len(cohorts.starts) and len(delays.time)):
        return None
    group = groups_by_age(cohorts.starts, as_of, PER_DOUBLING // 2)
    cohorts = cohorts.merged(group + (cohorts.ends > as_of - horizon))
    ages = as_of - cohorts.ends
    predictions = cohorts.predictions[:, 0]

    last = min(int(delays.offset.max()) + _FITTED, int(EDGES.searchsorted(horizon)) - 1)
    edges = EDGES[: last + 2].clip(max=horizon)
    cohort = (cohorts.starts.searchsorted(delays.time, "right") - 1).clip(min=0)
    kind = (cohort * predictions.shape[1] + delays.class_) * 2 + delays.side
    shape = len(ages), predictions.shape[1], 2, last + 1
    place = kind * shape[3] + delays.offset.clip(max=last)
    triangle = summed(place, delays.value, int(np.prod(shape))).reshape(shape).clip(min=0)
    answered = triangle.sum(axis=-1)

    oldest = _oldest(predictions.sum(axis=1), answered.sum(axis=(1, 2)))
    reach = min(horizon, int(ages[oldest]))
    is_complete = edges[1:] <= ages.clip(max=reach)[:, None]
    triangle *= is_complete[:, None, None]
    steps = np.stack([triangle, triangle.cumsum(axis=-1) * is_complete[:, None, None]]).sum(axis=1)
    pooled = np.broadcast_to(_ladder(steps.sum(axis=(1, 2)))[0], (*shape[1:3], last + 2))
    own = high = pooled
    differ, possible = _test(triangle, within_class)
    seen = np.broadcast_to(steps.sum(axis=(1, 2), keepdims=True), steps.shape)
    if differ:
        own, error = _ladder(seen := _with_thin_kinds_pooled(steps))
        high = np.maximum.accumulate((own * np.exp(error)).clip(max=1), axis=-1)

    # After a long silence, what has not come is taken never to come.
    has_ended = reach < horizon and now - cohorts.ends[oldest] > 2 * max(reach, edges[1])
    base = ages >= (horizon if reach == horizon else reach / 2**0.5)
    arrived = np.ones(shape[1:3])
    known = int(np.count_nonzero(edges[1:] <= reach))
    if known and not has_ended:
        pairs = answered[base].sum(axis=0)
        missing = (predictions[base].sum(axis=0) - pairs.sum(axis=1)).clip(min=0)[:, None]
        most = missing / (pairs + 1) if differ else missing.sum() / (pairs.sum() + 1)
        arrived = _arrived(own[..., : known + 1], seen[1, ..., known - 1], most)
    return Delays(
        as_of,
        differ,
        Arrived(edges, own),
        Arrived(edges, high),
        Arrived(edges, np.broadcast_to(_ladder(steps.sum(axis=2, keepdims=True))[0], own.shape)),
        Arrived(edges, pooled),
        answered.sum(axis=0),
        reach == horizon,
        arrived,
        0 if differ else _HIDDEN * possible * -float(np.log(arrived.min())),
    )


def due(curves: Arrived, cohorts: Cohorts, ranges: Ints, as_of: int, by_prediction: bool) -> Floats:
    """How many pairs each range of time would hold, if all predictions were of one kind.

    By range, scope, class and side.

    >>> curves = Arrived(np.array([0.0, 10]), np.array([[[0.0, 1], [1, 1]]]))
    >>> cohorts = Cohorts(np.array([0]), np.array([10]), np.array([[[100.0]]]))
    >>> due(curves, cohorts, np.array([[0, 10]]), 10, True).ravel().tolist()
    [50.0, 100.0]
    """
    starts, ends = cohorts.starts, cohorts.ends
    if by_prediction:
        ages = as_of - ranges.T[:, :, None].clip(starts, ends)

        def differences(areas: Floats) -> Floats:
            found: Floats = areas[0] - areas[1]
            return found
    else:
        times, time = np.unique(ranges.clip(starts.min(), as_of).T, return_inverse=True)
        bounds, bound = np.unique([starts, ends], return_inverse=True)
        ages = times[:, None] - bounds
        time = time.reshape(2, -1)
        bound = bound.reshape(2, -1)

        def differences(areas: Floats) -> Floats:
            by_then = areas[:, bound[0]] - areas[:, bound[1]]
            found: Floats = by_then[time[1]] - by_then[time[0]]
            return found

    # The share of a cohort that has come is the mean of a curve over its ages: an area under it.
    edges = curves.edges
    found = np.zeros((len(ranges), *cohorts.predictions.shape[1:], 2))
    within = ages.clip(0, edges[-1])
    at = edges.searchsorted(within, "right") - 1
    past = within - edges[at]
    beyond = differences((ages - edges[-1]).clip(min=0))
    worked_out: dict[bytes, Floats] = {}
    for class_ in np.flatnonzero(cohorts.predictions.any(axis=(0, 1))).tolist():
        for side, shares in enumerate(curves.shares[class_]):
            if shares.tobytes() not in worked_out:
                slope = np.append(np.diff(shares) / np.diff(edges), 0) / 2
                area = np.append(0, (np.diff(edges) * (shares[:-1] + shares[1:]) / 2).cumsum())
                areas = area[at] + past * (shares[at] + past * slope[at])
                share = (differences(areas) + beyond) / (ends - starts)
                worked_out[shares.tobytes()] = np.where(share > 1e-7, share, 0)
            found[:, :, class_, side] = (
                worked_out[shares.tobytes()] @ cohorts.predictions[:, :, class_]
            )
    return found


def made_in(cohorts: Cohorts, ranges: Ints) -> Floats:
    """The predictions of each range of time, by scope and class too."""
    starts, ends = cohorts.starts, cohorts.ends
    inside = ranges[:, 1:].clip(starts, ends) - ranges[:, :1].clip(starts, ends)
    found: Floats = np.tensordot(inside / (ends - starts), cohorts.predictions, 1)
    return found


def _oldest(predictions: Floats, pairs: Floats) -> int:
    """The youngest of the few oldest cohorts. One stray old prediction shows nothing."""
    enough = (predictions.cumsum() >= _OLDEST_SHARE * predictions.sum()) | (
        pairs.cumsum() >= _OLDEST_PAIRS
    )
    return int(enough.argmax())


def _ladder(steps: Floats) -> tuple[Floats, Floats]:
    """From the answers in each bucket, and those up to its end: the share that has come by each
    edge, and the standard error of its logarithm (Greenwood's).

    >>> _ladder(np.array([[600.0, 200], [600, 400]]))[0].round(2).tolist()
    [0.0, 0.5, 1.0]
    """
    new, so_far = steps
    late = np.nan_to_num(ratio(new, so_far + 0.5))
    variance = np.nan_to_num(ratio(late, (1 - late) * so_far))
    none = np.zeros_like(late[..., :1])
    shares = np.concatenate([(1 - late)[..., ::-1].cumprod(axis=-1)[..., ::-1], none + 1], -1)
    error = np.sqrt(np.concatenate([variance[..., ::-1].cumsum(axis=-1)[..., ::-1], none], -1))
    shares[..., 0] = 0
    return shares, error.clip(max=3)


def _with_thin_kinds_pooled(steps: Floats) -> Floats:
    sides = steps.sum(axis=1, keepdims=True)
    is_thin = steps[0].sum(axis=-1, keepdims=True) < _FEWEST_OWN
    return np.where(is_thin, sides, steps)


def _test(triangle: Floats, within_class: bool) -> tuple[bool, float]:
    """Wilcoxon's test within each cohort, of right against wrong and of each kind against all.

    Gives whether some differ, and how far apart the two sides' mean ranks may well be.
    """
    peers = triangle.sum(axis=2 if within_class else (1, 2), keepdims=True)
    everyone = peers.sum(axis=-1, keepdims=True)
    rank = np.nan_to_num(ratio(peers.cumsum(axis=-1) - peers / 2, everyone) - 0.5)
    # With heavy ties the ranks hardly vary, and one odd pair would look like a sign.
    spread = np.nan_to_num(ratio((peers * rank**2).sum(axis=-1), everyone[..., 0])).clip(min=0.02)
    sums = (triangle * rank).sum(axis=-1)
    pairs = triangle.sum(axis=-1)

    def against_peers(sums: Floats, pairs: Floats, axes: tuple[int, ...]) -> tuple[Floats, Floats]:
        """The difference of mean ranks, and its standard error."""
        both = pairs * (1 - np.nan_to_num(ratio(pairs, everyone[..., 0])))
        size = both.sum(axis=axes)
        error = np.nan_to_num(ratio(np.sqrt((both * spread).sum(axis=axes)), size), nan=0.3)
        apart = np.nan_to_num(ratio(abs(sums.sum(axis=axes)), size))
        return np.where(size >= _FEWEST_TESTED / 2, apart, 0), error.clip(max=0.3)

    right = [each[..., RIGHT:] for each in (sums, pairs)]
    if not within_class:
        right = [each.sum(axis=1, keepdims=True) for each in right]
    sides = against_peers(right[0], right[1], (0, 1))
    kinds = against_peers(sums, pairs, (0,))
    differ = any(
        (apart > np.maximum(limit * error, _TRIFLE)).any()
        for (apart, error), limit in ((sides, _SIDES_DIFFER), (kinds, _KIND_DIFFERS))
    )
    return differ, float(np.hypot(*sides)[0])


@cache
def _log_normals() -> tuple[Floats, Floats]:
    """For a grid of log-normal delays: each fitted bucket's log share, and the tail's share."""
    edges = np.linspace(-_FITTED / PER_DOUBLING, 0, _FITTED + 1)
    shares = []
    tails = []
    for width, beyond in product((0.15, 0.3, 0.5, 0.7, 1, 1.4, 2), np.arange(-6, 3.1, 0.25)):
        curve = np.array(list(map(NormalDist(beyond * width, width).cdf, edges)))
        if (inside := curve[-1] - curve[0]) > 1e-6:
            shares.append(np.log(np.diff(curve) / inside * 0.999 + 0.001 / _FITTED))
            tails.append((1 - curve[-1]) / inside)
    return np.array(shares), np.array(tails)


def _arrived(shares: Floats, pairs: Floats, most: Floats) -> Floats:
    """The share of all answers that has come by the end of the known curve.

    `shares` end where the curves stop knowing, and there rest on so many pairs.

    The tail is that of the log-normals which fit the last buckets. No more answers can come than
    there are predictions with none, which is `most` for each that has come.
    """
    last = np.diff(shares)[..., -_FITTED:]
    expected, tails = _log_normals()
    fit = (last[..., None, :] * expected[:, -last.shape[-1] :]).sum(axis=-1) * pairs[..., None]
    chances = np.exp(fit - fit.max(axis=-1, keepdims=True))
    tail = np.minimum(last.sum(axis=-1, keepdims=True) * tails, np.expand_dims(most, -1))
    found: Floats = np.exp(-(chances * np.log1p(tail)).sum(axis=-1) / chances.sum(axis=-1))
    return found
