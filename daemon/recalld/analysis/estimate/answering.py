"""How a model's answers come, and what that means for the pairs of any span.

For a span it gives a Reading: how likely each kind of pair is to be seen there, and the other
readings that the counts cannot rule out. Windows, the history, comparisons and objectives all
correct by the first, and leave out a ratio that the others would move. `signs.py` learns it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recalld.analysis.estimate.delays import Arrived, Delays, due, made_in
from recalld.analysis.estimate.evenness import Phase
from recalld.analysis.estimate.traffic import WRONG, Cohorts, Traffic, groups_by_age
from recalld.analysis.scores.cards import Uncovered, Why
from recalld.arrays import Bools, Floats, Ints, ratio, summed
from recalld.config.model import Model
from recalld.counts.keys import Scope

ALL_TIME = (-(2**61), 2**61)
MOVES = 0.01
"""A ratio is unknown if another reading would move it by more."""
FEWEST = 5
"""Fewer pairs are no sign of anything."""
_TRIFLE = 0.04
_HALF_BUCKET = 1.045
_DETAIL_OVER_FILES = 500

Ranges = Sequence[tuple[int, int]]


class Doubt(NamedTuple):
    """Another reading that the counts allow."""

    why: Uncovered
    factor: Floats
    """On how likely each kind is to be seen. NaN where nothing at all is known."""


class Reading(NamedTuple):
    """The last two axes of each array are the predicted class and the side."""

    seen: Floats
    """How likely a pair is to be in the span."""
    error: Floats
    """The relative standard error of that."""
    doubts: list[Doubt]

    def at(self, span: Ints, scope: Ints) -> "Reading":
        doubts = [Doubt(why, factor[span, scope]) for why, factor in self.doubts]
        return Reading(self.seen[span, scope], self.error[span, scope], doubts)


class Mix(NamedTuple):
    """By class and side: the share of each kind among a ratio's hits, and among its misses."""

    hits: Floats
    misses: Floats

    def odds(self, factor: Floats) -> Floats:
        """How far factors on the kinds move the odds of a hit. Their two axes go."""
        hits, misses = (np.where(each > 0, factor * each, 0).sum(axis=(-2, -1)) for each in self)
        is_told = self.hits.any(axis=(-2, -1)) & self.misses.any(axis=(-2, -1))
        odds = np.where(is_told, (hits + 1e-12) / (misses + 1e-12), 1)
        found: Floats = np.where(np.isnan(factor).any(axis=(-2, -1)), np.nan, odds)
        return found


def shift(share: Floats | float, odds: Floats) -> Floats:
    """How far a share moves, if its hits turn out to be seen `odds` times as often as its misses.

    >>> shift(0.5, np.array([3, 1, np.nan])).tolist()
    [0.25, 0.0, 1.0]
    """
    found: Floats = np.nan_to_num(abs(share / (share + (1 - share) * odds) - share), nan=1)
    return found


@dataclass(frozen=True)
class Answering:
    """What has been learned of how one model's answers come: how late, and how evenly."""

    settings: Model
    traffic: Traffic
    now: int
    by_prediction: bool
    """How its pairs are dated."""
    sampled: bool
    """Each predicted class is scaled to its predictions, however often it is answered."""
    exact: bool
    """Its whole past is at hand in full detail, as it is over files."""
    delays: Delays | None = None
    periods: Sequence[Phase] = ()
    """There are none if every class was always answered alike."""
    always: Sequence[Doubt] = ()
    """The doubts that hold in every span."""
    unreported: str | None = None
    """A class that is never an answer, though it should often be."""

    @property
    def has_signs(self) -> bool:
        """Whether anything suggests that the answered predictions are unlike the rest."""
        silent = self.unreported or self.settings.default_answer
        return bool(self.delays_differ or self.hidden or self.periods or self.always or silent)

    def hides_recall_of(self, class_: str) -> bool:
        """Whether this class's misses may never be reported, so that its recall is unknown.

        That holds for the class that is never an answer. It holds for every class if no prediction
        of that one has an answer.
        """
        if not self.unreported:
            return False
        answered = self.traffic.pairs_ever[self.traffic.place(self.unreported)]
        return class_ == self.unreported or not answered.any()

    @property
    def delays_differ(self) -> bool:
        return bool(self.delays and self.delays.differ)

    @property
    def hidden(self) -> float:
        """How far a difference of delays that has yet to show may move the log odds."""
        return self.delays.hidden if self.delays and self.delays.hidden > _TRIFLE else 0

    @property
    def as_of(self) -> int:
        """When the latest answer came."""
        return self.delays.as_of if self.delays else self.now

    def slowest(self, share: float) -> int:
        """The age by which so much of the slowest kind has come."""
        if not self.delays:
            return 0
        curves = self.delays.by_class if self.sampled else self.delays.own
        return int(curves.age_at(share)[self.common].max())

    @cached_property
    def common(self) -> Bools:
        """By class and side: the kinds that have had a few pairs."""
        pairs = self.delays.pairs if self.delays else self.traffic.pairs_ever
        found: Bools = pairs >= min(FEWEST, pairs.max())
        return found

    @cached_property
    def young_since(self) -> int:
        """Where answers are sampled, the predictions from this time on mostly lack theirs."""
        if not (self.sampled and self.delays):
            return ALL_TIME[1]
        starts, _, pairs = self.traffic.pairs()
        cohorts = self.traffic.cohorts()
        predictions = cohorts.predictions[:, 0]
        answered = np.zeros(cohorts.predictions[:, 0].shape)
        np.add.at(answered, cohorts.starts.searchsorted(starts, "right") - 1, pairs.sum(axis=2))
        made_since, since = (each[::-1].cumsum(axis=0)[::-1] for each in (predictions, answered))
        expected = made_since * np.nan_to_num(ratio(since[0] - since, made_since[0] - made_since))
        is_short = (since < expected / 2) & (expected >= FEWEST)
        is_short &= (cohorts.ends > self.as_of - 2 * self.slowest(0.99))[:, None]
        if not is_short.any():
            return ALL_TIME[1]
        shortness = np.where(is_short, ratio(expected - since, np.sqrt(expected)), 0).max(axis=1)
        return min(int(cohorts.starts[shortness.argmax()]), self.now - 1)

    def reading(
        self,
        spans: Sequence[Ranges],
        by_prediction: Bools | None = None,
        scopes: Sequence[Scope] = (),
    ) -> Reading:
        """What share of its pairs each span has seen so far, and the doubts about that.

        The result is by span and scope. With no scopes, it is for the whole model. `by_prediction`
        says how each span's pairs are dated, unless as the model's are.
        """
        ranges = np.array([each for span in spans for each in span], np.int64).reshape(-1, 2)
        ranges = ranges.clip(*ALL_TIME)
        span = np.arange(len(spans)).repeat([len(each) for each in spans])
        shape = len(spans), len(scopes) or 1, self.traffic.size, 2
        seen = np.ones(shape)
        error = np.zeros(shape)
        if self.delays and (self.delays.differ or self.settings.default_answer):
            cohorts = self._thinned(self.traffic.cohorts(scopes)) if scopes else self.cohorts
            dated = (
                np.full(len(spans), self.by_prediction) if by_prediction is None else by_prediction
            )
            for each in np.unique(dated).tolist():
                own = (dated == each)[span]
                found = _seen(self.delays, cohorts, ranges[own], span[own], len(spans), each)
                seen[dated == each], error[dated == each] = (f[dated == each] for f in found)
        error = np.hypot(error, self.hidden / 2**0.5)
        if self.sampled:
            seen = np.nan_to_num(ratio(seen, seen.max(axis=-1, keepdims=True)), nan=1)
        doubts = [*self.always, *self._uneven(ranges, span, len(spans))]
        return Reading(seen, error, [Doubt(why, np.broadcast_to(f, shape)) for why, f in doubts])

    def mix(self, metric: str, class_: str) -> Mix:
        """Which kinds of pair make up a ratio's hits and misses.

        `class_` is empty for a ratio of all classes.
        """
        if class_ and not self.settings.multilabel:
            return Mix(*(each[self.traffic.place(class_)] for each in self.mixes(metric)))
        predictions = self.traffic.predictions_ever
        pairs = self.traffic.pairs_ever + (predictions / max(1, predictions.sum()))[:, None]
        shares = np.nan_to_num(ratio(pairs, pairs.sum(axis=0)))
        return Mix(shares * [0, 1], shares * [1, 0])

    def mixes(self, metric: str) -> Mix:
        """The Mix of each class's recall, precision or F1."""
        own = np.eye(self.traffic.size)
        missed = self._confused * (metric != "precision")
        false = own * (self.traffic.pairs_ever[:, WRONG] + 1) * (metric != "recall")
        return Mix(np.stack([0 * own, own], -1), np.stack([_shares(missed + false), 0 * own], -1))

    @cached_property
    def cohorts(self) -> Cohorts:
        return self._thinned(self.traffic.cohorts())

    @cached_property
    def soonest(self) -> int:
        """Next to no answer comes before this age, so finer times make no difference."""
        return int(self.delays.own.age_at(0.05)[self.common].min()) if self.delays else 0

    def groups(self, times: Ints, sizes: Floats, per_doubling: int, blur: int = 0) -> Ints:
        """Numbers rising times, so that few enough are told apart. None is younger than `blur`."""
        groups = groups_by_age(times, self.now + blur, per_doubling)
        if self.exact and sizes.any():
            groups += (_DETAIL_OVER_FILES * (sizes.cumsum() - sizes) / sizes.sum()).astype(int)
        return groups

    def _thinned(self, cohorts: Cohorts) -> Cohorts:
        per_doubling = 16 if self.delays_differ else 8
        sizes = cohorts.predictions.sum(axis=(1, 2))
        blur = 0 if self.by_prediction else self.soonest
        return cohorts.merged(self.groups(cohorts.starts, sizes, per_doubling, blur))

    @cached_property
    def _confused(self) -> Floats:
        """Mistakes, by the answer and the prediction. Each answer has one more, shared out."""
        traffic = self.traffic
        size = self.traffic.size
        answer, prediction, pairs = traffic.cells()
        cell = traffic.class_of_name[answer] * size + traffic.class_of_name[prediction]
        found = summed(cell, pairs * (answer != prediction), size**2).reshape(size, size)
        is_same = np.diag(np.arange(size) < size - 1)
        guess: Floats = found + _shares(np.where(is_same, 0, traffic.predictions_ever))
        return guess

    def _uneven(self, ranges: Ints, span: Ints, size: int) -> list[Doubt]:
        """Two readings: answers were chosen by the prediction, or by what was true."""
        if not self.periods:
            return []
        starts, ends, pairs, rates, is_complete = map(np.array, zip(*self.periods, strict=True))
        inside = ranges[:, 1:].clip(starts, ends) - ranges[:, :1].clip(starts, ends)
        shares = inside / (ends - starts) * pairs
        nearest = (starts.searchsorted(ranges[:, 0], "right") - 1).clip(min=0)
        shares[np.arange(len(ranges)), nearest] += 1e-9
        weights = np.zeros((size, len(starts)))
        np.add.at(weights, span, shares)
        weights[~weights.any(axis=1), -1] = 1

        of_answers = rates @ _shares(self._confused.T).T
        by_truth = np.stack([np.where(is_complete, rates, of_answers), rates], -1)
        by_prediction = np.stack([rates, rates], -1)
        worst = rates[np.ptp(rates, axis=1).argmax()]
        ranked = [self.traffic.classes[at] for at in np.argsort(worst[:-1]).tolist()]
        why = Uncovered(Why.UNEVEN, ranked[0], beside=ranked[-1])
        return [
            Doubt(why, np.tensordot(_shares(weights), each, 1)[:, None])
            for each in (by_prediction, by_truth)
        ]


class Learned(NamedTuple):
    """What is kept of it between readings."""

    answering: Answering | None = None
    """None where there is no sign."""
    young_since: int = ALL_TIME[1]

    @property
    def is_plain(self) -> bool:
        return self.answering is None and self.young_since == ALL_TIME[1]


def _seen(
    delays: Delays, cohorts: Cohorts, ranges: Ints, span: Ints, size: int, by_prediction: bool
) -> tuple[Floats, Floats]:
    """Against the span's predictions or, where it goes by the answer's time, the average kind."""

    def by_span(by_range: Floats) -> Floats:
        sums = np.zeros((size, *by_range.shape[1:]))
        np.add.at(sums, span, by_range)
        return sums

    def due_by(curves: Arrived) -> Floats:
        return by_span(due(curves, cohorts, ranges, delays.as_of, by_prediction))

    whole = by_span(made_in(cohorts, ranges))[..., None] if by_prediction else due_by(delays.pooled)
    own = due_by(delays.own)
    # An open tail that moves no ratio far enough to leave it out still widens the intervals.
    variance = ((1 - delays.arrived) / 2) ** 2 * delays.differ
    for other in (delays.high, delays.own.stretched(_HALF_BUCKET)):
        variance = variance + np.nan_to_num(ratio(due_by(other) - own, own)) ** 2
    return np.nan_to_num(ratio(own, whole), nan=1), np.sqrt(variance).clip(max=3)


def _shares(rows: Floats) -> Floats:
    return np.nan_to_num(ratio(rows, rows.sum(axis=1, keepdims=True)))
