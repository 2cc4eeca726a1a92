"""When a model predicted, and when those predictions were answered, as its trail has it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recalld.arrays import Bools, Floats, Ints, summed
from recalld.config.model import Model, Sampling
from recalld.config.values import MINUTE
from recalld.counts.downsampling import slice_ends, slice_starts, trail_resolution
from recalld.counts.keys import Family, PairSum, PredictedSum, Scope
from recalld.counts.table import Table

WRONG, RIGHT = 0, 1
"""The two sides of a predicted class. A class and a side make a kind of pair."""
_MOST_CLASSES = 12


class Cohorts(NamedTuple):
    """Predictions, by when they were made. Those of a cohort are taken to be evenly spread."""

    starts: Ints
    ends: Ints
    predictions: Floats
    """By cohort, scope and class."""

    def merged(self, group: Ints) -> "Cohorts":
        """Adds up neighbouring cohorts that have the same number in `group`, which must rise."""
        first = np.flatnonzero(np.diff(group, prepend=-1))
        if len(first) == len(group):
            return self
        ends = np.maximum.reduceat(self.ends, first)
        return Cohorts(self.starts[first], ends, np.add.reduceat(self.predictions, first))


class Entries(NamedTuple):
    """Some of the trail's entries."""

    time: Ints
    scope: Ints
    class_: Ints
    """The predicted one."""
    side: Ints
    offset: Ints
    value: Floats


def groups_by_age(times: Ints, now: int, per_doubling: int) -> Ints:
    """Numbers rising times so that old ones share a number.

    >>> groups_by_age(np.array([0, 10, 60, 99]), now=100, per_doubling=1).tolist()
    [0, 0, 1, 2]
    """
    level = np.floor(np.log2((now - times).clip(min=1)) * per_doubling)
    found: Ints = (np.diff(level, prepend=level[:1]) != 0).cumsum()
    return found


class Traffic:
    """A class is a place in `classes`, the commonest predictions. All others share the next.

    `ages` says whether the trail's slices grow longer with age.
    """

    def __init__(self, model: str, settings: Model, table: Table, ages: bool) -> None:
        measures = table.measures
        self._own = Scope(model)
        self._table = table
        self._measures = measures
        self._ages = ages
        self._grain = trail_resolution(settings)
        self._trail = table.trail
        if ages:  # as coarse as it may be, so that no figure depends on when checkpoints came
            self._trail = table.trail.in_slices(
                lambda t: slice_starts(t, table.newest, self._grain)
            )
        self._measure = table.measure
        self._offset = table.offset
        self._family = measures.family[self._measure]
        self._pair_family = Family.MATCH if settings.multilabel else Family.CELL
        self._is_own = table.places([self._own]) == 0

        stored = np.union1d(measures.answer[self._measure], measures.prediction[self._measure])
        spelt = [settings.respelt(measures.names[at]) for at in stored.tolist()]
        self.names = sorted(set(spelt))
        """Every class of the model."""
        number = np.zeros(len(measures.names), np.int64)
        number[stored] = np.array(self.names, object).searchsorted(spelt)
        self._answer = number[measures.answer[self._measure]]
        self._prediction = number[measures.prediction[self._measure]]
        is_cell = self._family == Family.CELL
        self._side = np.where(
            is_cell, self._answer == self._prediction, measures.exact[self._measure]
        )

        predictions = summed(
            self._prediction, table.all * self._is_prediction * self._is_own, len(self.names)
        )
        commonest = np.argsort(-predictions, kind="stable")[:_MOST_CLASSES]
        commonest = np.sort(commonest[predictions[commonest] > 0])
        self.classes = [self.names[at] for at in commonest.tolist()]
        self.size = len(self.classes) + 1
        self.class_of_name = np.full(len(self.names), len(self.classes))
        self.class_of_name[commonest] = np.arange(len(commonest))

    def place(self, name: str) -> int:
        return self.classes.index(name) if name in self.classes else len(self.classes)

    def cells(self) -> tuple[Ints, Ints, Floats]:
        """All of the model's pairs: answer and prediction as places in `names`, and how many."""
        is_cell = (self._family == Family.CELL) & self._is_pair
        series = np.flatnonzero(is_cell & self._is_own & (self._table.all > 0))
        return self._answer[series], self._prediction[series], self._table.all[series]

    def has(self, scope: Scope) -> bool:
        return scope in self._table.scopes

    @cached_property
    def predictions_ever(self) -> Floats:
        """The number of predictions of each class, without the withheld."""
        return self._predictions_ever([self._own]).ravel()

    @cached_property
    def pairs_ever(self) -> Floats:
        """The number of pairs, by predicted class and by whether they are right."""
        kind = self.class_of_name[self._prediction] * 2 + self._side
        pairs = self._table.all * (self._is_own & self._is_pair)
        return summed(kind, pairs, 2 * self.size).reshape(-1, 2)

    @cached_property
    def has_stated_sampling(self) -> bool:
        """Whether some of its pairs say what they stand for, or were counted as sampled."""
        stated = Sampling.SAMPLED | Sampling.WEIGHTED
        strata = np.unique(self._measures.stratum[self._measure]).tolist()
        weighted = (self._family == self._pair_family) & (self._offset == PairSum.WEIGHTED)
        return weighted.any() or any(self._measures.strata[at].sampling & stated for at in strata)

    def cohorts(self, scopes: Sequence[Scope] = ()) -> Cohorts:
        """The predictions of these scopes, or else of the model, by when they were made.

        Withheld predictions expect no answer, and are left out.
        """
        scopes = scopes or [self._own]
        predictions = self._amounts(self._prediction_sign, scopes)
        starts, cohort = np.unique(predictions.time, return_inverse=True)
        place = (cohort * len(scopes) + predictions.scope) * self.size + predictions.class_
        sums = summed(place, predictions.value, len(starts) * len(scopes) * self.size).clip(min=0)
        sums = sums.reshape(len(starts), len(scopes), self.size)
        # The first cohort, at the dawn of time, is for those that are older than the trail.
        older = (self._predictions_ever(scopes) - sums.sum(axis=0)).clip(min=0)
        return Cohorts(
            np.append(0, starts), np.append(MINUTE, self._ends(starts)), np.vstack([[older], sums])
        )

    def pairs(self) -> tuple[Ints, Ints, Floats]:
        """The starts and ends of the slices that hold pairs; and those, by class and side too."""
        found = self._amounts(self._is_pair, [self._own])
        starts, at = np.unique(found.time, return_inverse=True)
        place = (at * self.size + found.class_) * 2 + found.side
        sums = summed(place, found.value, len(starts) * self.size * 2).clip(min=0)
        return starts, self._ends(starts), sums.reshape(len(starts), self.size, 2)

    def delays(self) -> Entries:
        """Pairs by the time of their prediction. The offset is the bucket of their delay."""
        return self._amounts(self._family == Family.DELAYS, [self._own])

    def _ends(self, starts: Ints) -> Ints:
        newest = self._table.newest if self._ages else 0
        return slice_ends(starts, newest, self._grain)

    def _predictions_ever(self, scopes: Sequence[Scope]) -> Floats:
        place = self._table.places(scopes)
        own = place >= 0
        kind = (place * self.size + self.class_of_name[self._prediction])[own]
        predictions = summed(
            kind, (self._table.all * self._prediction_sign)[own], len(scopes) * self.size
        )
        return predictions.reshape(len(scopes), self.size)

    @property
    def _is_prediction(self) -> Bools:
        found: Bools = (self._family == Family.PREDICTED) & (self._offset == PredictedSum.ALL)
        return found

    @property
    def _prediction_sign(self) -> Floats:
        withheld = (self._family == Family.PREDICTED) & (self._offset == PredictedSum.WITHHELD)
        found: Floats = self._is_prediction * 1.0 - withheld
        return found

    @property
    def _is_pair(self) -> Bools:
        counting = (self._offset <= PairSum.WEIGHTED) & ~self._measures.settled[self._measure]
        found: Bools = (self._family == self._pair_family) & counting
        return found

    def _amounts(self, factor: Floats | Bools, scopes: Sequence[Scope]) -> Entries:
        """The trail's rows of some scopes, times a factor by series. A factor of 0 drops them."""
        trail = self._trail
        place = self._table.places(scopes)
        rows = np.flatnonzero(((factor != 0) & (place >= 0))[trail.series])
        series = trail.series[rows]
        return Entries(
            trail.time[rows],
            place[series],
            self.class_of_name[self._prediction[series]],
            self._side[series],
            self._offset[series],
            trail.amount[rows] * factor[series],
        )
