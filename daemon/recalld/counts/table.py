"""One model's pairs and predictions, without its scores, as series that are easy to ask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recalld.arrays import Bools, Floats, Ints, distinct, once_each, sum_rows, summed
from recalld.config.model import Sampling
from recalld.counts.block import Block, Use
from recalld.counts.keys import Family, MeasureColumns, Measures, PairSum, PredictedSum, Scope


class Samples(NamedTuple):
    """The sums of a Table's series by slice of time, in order of time. None is 0."""

    time: Ints
    series: Ints
    amount: Floats

    def in_slices(self, starts_of: Callable[[Ints], Ints]) -> "Samples":
        """Added up by the start of the slice that each time lies in."""
        times, time = np.unique(self.time, return_inverse=True)
        starts = starts_of(times)[time]
        rows, sums = sum_rows([starts, self.series], self.amount)
        return Samples(starts[rows], self.series[rows], sums)


def samples(block: Block, series: Ints, chosen: Bools, length: int = 1) -> Samples:
    """A summed block's rows with the chosen stamps, added up in slices of this length.

    `series` is each row's, as `Block.series` gives it.
    """
    rows = np.flatnonzero(chosen[block.stamp])
    found = Samples(block.time[rows], series[rows], block.amount[rows])
    return found.in_slices(lambda times: times - times % length)


@dataclass(frozen=True)
class Table:
    """A series is one scope, measure and offset. The four arrays are by series."""

    scopes: list[Scope]
    measures: MeasureColumns
    scope: Ints
    measure: Ints
    offset: Ints
    all: Floats
    trail: Samples
    newest: int
    """The time of the model's newest count."""

    @classmethod
    def of(cls, block: Block, numbering: Measures, newest: int) -> "Table":
        """The table of one model's summed block, which must hold its trail."""
        starts, series = block.series()
        first = block.take(starts)
        scopes, scope = first.scopes()
        used, place = distinct(first.measure.astype(np.int64))
        measure = numbering.number([block.measures[at] for at in used.tolist()])[place]
        in_total = block.stamps.have(Use.TOTAL)[block.stamp]
        return cls(
            scopes,
            numbering.columns(),
            scope,
            measure,
            first.offset.astype(np.int64),
            summed(series, block.amount * in_total, len(first)),
            samples(block, series, block.stamps.have(Use.TRAIL)),
            newest,
        )

    @property
    def family(self) -> Ints:
        """Each series' Family."""
        return self.measures.family[self.measure]

    def places(self, scopes: Sequence[Scope]) -> Ints:
        """For each series, its scope's place among these, or -1."""
        places = {scope: at for at, scope in enumerate(scopes)}
        return np.array([places.get(scope, -1) for scope in self.scopes], np.int64)[self.scope]

    def sampling(self) -> Sampling:
        """Every way in which the model's answers have been chosen."""
        family = self.family
        found = Sampling.NONE
        for at in once_each(self.measures.stratum[self.measure]).tolist():
            found |= self.measures.strata[at].sampling
        if ((family == Family.PREDICTED) & (self.offset == PredictedSum.WITHHELD)).any():
            found |= Sampling.WITHHELD
        if ((family <= Family.MATCH) & (self.offset == PairSum.WEIGHTED)).any():
            found |= Sampling.WEIGHTED
        return found

    def edges(self, segment: str, resolution: int) -> list[int]:
        """When the pairs and predictions of the model, and of each value, began and ended."""
        wanted = np.array([each.segment in ("", segment) for each in self.scopes], bool)[self.scope]
        is_prediction = self.family == Family.PREDICTED
        rows = (wanted & (is_prediction | (self.family == Family.CELL)))[self.trail.series]
        kind = self.scope * 3 + np.where(is_prediction, 2, self.measures.settled[self.measure])
        kind = kind[self.trail.series[rows]]
        times = self.trail.time[rows]
        firsts = times[np.unique(kind, return_index=True)[1]]
        lasts = times[::-1][np.unique(kind[::-1], return_index=True)[1]]
        return [*firsts.tolist(), *lasts.tolist(), *(lasts + resolution).tolist()]
