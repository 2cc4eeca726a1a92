"""The counts that a query found, by span, class and stratum."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recalld.analysis.scores.matrix import Amount, Cells, Matrices
from recalld.arrays import Bools, Floats, Ints, as_rows, distinct, summed
from recalld.config.model import Model
from recalld.counts.keys import NO_CLASS, Family, MeasureColumns, PairSum, PredictedSum

_NOT_ABOUT_CLASSES = (Family.ARRIVALS, Family.FEATURES)
_NEVER_SETTLED = (
    Family.PREDICTED,
    Family.PREDICTED_SCORES,
    Family.PREDICTED_TOP,
    Family.VOTES,
    Family.DECISIONS,
)


class Totals(NamedTuple):
    """Sums that are not 0. Those with the same window, measure and offset add up."""

    window: Ints
    measure: Ints
    offset: Ints
    value: Floats

    def take(self, which: Ints | Bools) -> "Totals":
        rows = as_rows(which)
        return Totals._make(column.take(rows) for column in self)

    @classmethod
    def joined(cls, parts: Sequence["Totals"]) -> "Totals":
        none = np.zeros(0, np.int64)
        columns = zip(cls(none, none, none, np.zeros(0)), *parts, strict=True)
        return cls(*map(np.concatenate, columns))


class Strata(NamedTuple):
    """A row for each stratum of each predicted class of each window, in that order."""

    window: Ints
    class_: Ints
    stratum: Ints
    predictions: Floats
    withheld: Floats
    with_weights: Floats
    young: Floats
    picked: Floats
    """This and the three before are parts of `predictions`."""
    observed: Amount


class WindowCounts:
    """`size` windows of models with the same settings. A class is a place in `names`.

    With `settled`, it has only the pairs whose horizon has passed. `also` are more classes to name.
    """

    def __init__(
        self,
        settings: Model,
        measures: MeasureColumns,
        totals: Totals,
        size: int,
        settled: bool = False,
        also: Iterable[str] = (),
    ) -> None:
        self.settings = settings
        self.measures = measures
        self.size = size
        self._totals = totals
        # Joint counts are a model's own, on the shared ids.
        family = np.where(measures.family == Family.JOINT, Family.CELL, measures.family)
        family[family == Family.JOINT_PREDICTED] = Family.PREDICTED
        family[family == Family.COHORT] = Family.CELL
        family[(measures.settled != settled) & ~np.isin(family, _NEVER_SETTLED)] = -1
        self._family = family.astype(np.int8).take(totals.measure)
        used = np.flatnonzero(np.bincount(totals.measure, minlength=len(family)))
        used = used[~np.isin(measures.family[used], _NOT_ABOUT_CLASSES)]
        stored = np.unique(
            [each[used] for each in (measures.answer, measures.prediction, measures.about)]
        )
        spelt = [settings.respelt(measures.names[at]) for at in stored.tolist()]
        strata = np.unique(measures.stratum[used]).tolist()
        verdicts = [settings.respelt(measures.strata[at].verdict) for at in strata]
        self.names = sorted({NO_CLASS, settings.positive_class, *spelt, *verdicts, *also})
        places = {name: at for at, name in enumerate(self.names)}
        self._class = np.zeros(len(measures.names), np.int64)
        self._class[stored] = [places[name] for name in spelt]
        self.verdict = np.zeros(len(measures.strata), np.int64)
        """By stratum: the class that a judge gave, or 0."""
        self.verdict[strata] = [places[name] for name in verdicts]
        self.positive = places[settings.positive_class]

    def has(self, family: Family) -> bool:
        return bool((self._family == int(family)).any())

    def of(self, family: Family) -> Totals:
        return self._totals.take(self._family == int(family))

    def class_of(self, names: Ints) -> Ints:
        """Turns places in the measures' names into places in `names`."""
        return self._class[names]

    def answer(self, totals: Totals) -> Ints:
        return self.class_of(self.measures.answer)[totals.measure]

    def prediction(self, totals: Totals) -> Ints:
        return self.class_of(self.measures.prediction)[totals.measure]

    def about(self, totals: Totals) -> Ints:
        return self.class_of(self.measures.about)[totals.measure]

    @cached_property
    def observed(self) -> Matrices:
        """The pairs as they were counted, with any weights that they came with."""
        return self.matrices(self.cells)

    @cached_property
    def cells(self) -> Cells:
        """The cells of the matrices, split by stratum. In order of window, answer, prediction."""
        totals = self.of(Family.MEMBER if self.settings.multilabel else Family.CELL)
        cell = (totals.window * len(self.names) + self.answer(totals)) * len(self.names)
        stratum = self.stratum(totals)
        strata, own = distinct(stratum)
        rows, amount = _amounts((cell + self.prediction(totals)) * len(strata) + own, totals)
        one = totals.take(rows)
        return Cells(
            one.window,
            self.answer(one),
            self.prediction(one),
            self.about(one),
            stratum[rows],
            amount,
        )

    def matrices(self, cells: Cells) -> Matrices:
        width = len(self.names)
        found, row = distinct((cells.window * width + cells.answer) * width + cells.prediction)
        amount = Amount(*(summed(row, each, len(found)) for each in cells.amount))
        rest, prediction = np.divmod(found, width)
        window, answer = np.divmod(rest, width)
        if self.settings.multilabel:
            totals = self.of(Family.MATCH)
            exact = self.measures.exact[totals.measure]
            rows, matches = _amounts(totals.window * 2 + exact, totals)
            sums = _whole_and_right(totals.window[rows], matches, exact[rows], self.size)
        else:
            sums = _whole_and_right(window, amount, answer == prediction, self.size)
        heaviest = np.zeros(self.size)
        multilabel = self.settings.multilabel
        return Matrices(
            self.names, window, answer, prediction, *amount, *sums, heaviest, multilabel
        )

    @cached_property
    def strata(self) -> Strata:
        """The predictions and pairs of each window, predicted class and stratum.

        Under `multilabel`, whose classes do not part the predictions, the class is none.
        """
        predictions = self.of(Family.PREDICTED)
        pairs = self.of(Family.MATCH if self.settings.multilabel else Family.CELL)
        keys = [
            self.key(each.window, self.prediction(each), self.stratum(each))
            for each in (predictions, pairs)
        ]
        rows, amount = _amounts(keys[1], pairs)
        found, row = distinct(np.concatenate([keys[0], keys[1][rows]]))
        of_prediction, of_pairs = row[: len(predictions.value)], row[len(predictions.value) :]
        sums = summed(
            of_prediction * len(PredictedSum) + predictions.offset,
            predictions.value,
            len(found) * len(PredictedSum),
        )
        by_offset = sums.reshape(-1, len(PredictedSum)).clip(min=0).T
        rest, stratum = np.divmod(found, len(self.measures.strata))
        window, class_ = np.divmod(rest, len(self.names))
        return Strata(
            window,
            class_,
            stratum,
            by_offset[PredictedSum.ALL],
            by_offset[PredictedSum.WITHHELD],
            by_offset[PredictedSum.WEIGHTED],
            by_offset[PredictedSum.YOUNG],
            by_offset[PredictedSum.PICKED],
            Amount(*(summed(of_pairs, each, len(found)) for each in amount)),
        )

    def stratum(self, totals: Totals) -> Ints:
        return self.measures.stratum[totals.measure]

    def key(self, window: Ints, class_: Ints, stratum: Ints) -> Ints:
        """One number for a window, class and stratum. It rises along the rows of `strata`."""
        return (window * len(self.names) + class_) * len(self.measures.strata) + stratum


def _amounts(places: Ints, totals: Totals) -> tuple[Ints, Amount]:
    """For each place that holds a pair, in order: one of its totals, and what its pairs come to."""
    found, row = distinct(places)
    sums = summed(row * len(PairSum) + totals.offset, totals.value, len(found) * len(PairSum))
    block = sums.reshape(-1, len(PairSum)).T
    weighted = block[PairSum.WEIGHTED :].clip(min=0) * (block[PairSum.WEIGHTED] > 0)
    amounts = block[PairSum.PLAIN] + weighted
    used = amounts[0] > 0
    one = np.zeros(len(found), np.int64)
    one[row] = np.arange(len(row))
    return one[used], Amount(*amounts[:, used])


def _whole_and_right(
    window: Ints, amount: Amount, right: Bools, size: int
) -> tuple[Amount, Amount]:
    whole = Amount(*(summed(window, each, size) for each in amount))
    return whole, Amount(*(summed(window, each * right, size) for each in amount))
