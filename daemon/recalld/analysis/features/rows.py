"""A model's sample, unpacked: its rows, and the bins of each feature."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recalld.analysis.query.view import View
from recalld.arrays import Bools, Floats, Ints
from recalld.counts.sample import are_pairs
from recalld.ingest.event import Combination
from recalld.ingest.features import (
    FIRST_CATEGORY,
    HEADER,
    MISSING,
    ODD,
    UNWATCHED,
    Codes,
    Words,
    layout_names,
    numbers_of,
    unpacked,
)
from recalld.ingest.ledger import Stat
from recalld.ingest.parsing.known_names import NO_VALUE
from recalld.names import OTHER

FEW_VALUES = 24
"""A feature with no more numbers than this has a bin for each: they may well be codes."""
_MOST_CATEGORIES = 40
_COMMON = 0.05
FIFTHS = (0.02, 0.2, 0.4, 0.6, 0.8, 0.98)
TENTHS = tuple(np.arange(1, 10) / 10)


class Bins(NamedTuple):
    """Ranges of numbers in order, then categories, then all other values, and then the missing."""

    lows: Ints
    highs: Ints
    """The codes of each bin's least and greatest value."""
    ranges: int
    is_continuous: bool
    words: Words

    @property
    def size(self) -> int:
        return len(self.lows)

    def of(self, codes: Codes) -> Ints:
        """A value that was not watched is in no bin, and gets `size`."""
        place = (self.lows.searchsorted(codes, "right") - 1).clip(min=0)
        is_other = (codes >= FIRST_CATEGORY) & (codes != self.lows[place])
        return np.where(codes == UNWATCHED, self.size, np.where(is_other, self.size - 2, place))

    def name(self, at: int) -> str:
        if at < self.ranges:
            return self.span(at, at)
        code = int(self.lows[at])
        return NO_VALUE if code == MISSING else self.words.get(code, OTHER)

    def span(self, first: int, last: int) -> str:
        """Some ranges in a row, in words."""
        low, high = spelt(self.lows[first]), spelt(self.highs[last])
        if low == high:
            return low
        if (first == 0) != (last == self.ranges - 1):
            return f"{low} and over" if first else f"up to {high}"
        return f"{low} to {high}"


def number_of(code: int | np.integer) -> float:
    value = float(numbers_of(np.array([code]))[0])
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


def spelt(code: int | np.integer) -> str:
    return str(number_of(code))


def bins_of(codes: Codes, words: Words, cuts: tuple[float, ...]) -> Bins:
    """Sorts one feature's values into bins.

    `cuts` are the quantiles at which numbers are parted. A common number has its own bin.
    """
    values, times = np.unique(codes, return_counts=True)
    is_number = values < FIRST_CATEGORY
    numbers = values[is_number]
    starts = np.arange(is_number.sum())
    if is_continuous := len(numbers) > FEW_VALUES:
        shares = times[is_number] / times[is_number].sum()
        common = np.flatnonzero(shares > max(_COMMON, np.diff(cuts).max()))
        starts = np.unique([0, *(shares.cumsum().searchsorted(cuts) + 1), *common, *(common + 1)])
        starts = starts[starts < len(numbers)]
    named = [at for at in np.flatnonzero(~is_number).tolist() if values[at] in words]
    named = sorted(sorted(named, key=lambda at: -times[at])[:_MOST_CATEGORIES])
    rest = [*values[named], ODD, MISSING]
    lasts = np.append(starts[1:], len(numbers))[: len(starts)] - 1
    lows, highs = (np.array([*numbers[each], *rest], np.int64) for each in (starts, lasts))
    return Bins(lows, highs, len(starts), is_continuous, words)


@dataclass(frozen=True)
class FeatureRows:
    """Predictions, or pairs, in order of time."""

    features: list[str]
    words: Words
    kinds: list[Combination]
    codes: Codes
    """By feature and row."""
    kind: Ints
    time: Ints
    predicted: Ints
    weight: Floats
    """How many each stands for, before the estimator has had its say."""

    def __len__(self) -> int:
        return len(self.time)

    def take(self, which: Ints | Bools | slice) -> "FeatureRows":
        columns = {n: getattr(self, n)[which] for n in ("kind", "time", "predicted", "weight")}
        return replace(self, codes=self.codes[:, which], **columns)

    def within(
        self, ranges: Sequence[tuple[int, int]], by_prediction: bool = False
    ) -> "FeatureRows":
        time = self.predicted if by_prediction else self.time
        inside = np.zeros(len(self), bool)
        for start, end in ranges:
            inside |= (time >= start) & (time < end)
        return self.take(inside)


class Inputs(NamedTuple):
    predictions: FeatureRows
    pairs: FeatureRows


def inputs_of(view: View, model: str) -> Inputs | None:
    """A model's sample as columns. None if it watches no feature, or has had no value of one."""
    settings = view.config.model(model)
    sample = view.model(model).sample
    if not (settings.features and len(sample.rows)):
        return None
    rows = sample.rows.take(np.argsort(sample.rows.time, kind="stable"))
    tables = [
        (layout_names(sample.words.get(layout, "")), places, table)
        for layout, places, table in unpacked(rows.column("features").tolist())
    ]
    features = sorted(
        name
        for name in {name for names, _, _ in tables for name in names}
        if settings.watches(name) and not view.ledger.of(Stat.NO_FEATURE, model, name)
    )
    codes = np.full((len(features), len(rows)), UNWATCHED, np.int32)
    for names, places, table in tables:
        for name, column in zip(names, table.T[HEADER:], strict=False):
            if name in features:
                codes[features.index(name), places] = column
    weight = np.nan_to_num(rows.column("weight"), nan=1) / rows.column("inclusion")
    every = FeatureRows(
        features,
        sample.words,
        rows.combinations,
        codes,
        rows.code,
        rows.time,
        rows.predicted,
        weight,
    )
    is_pair = are_pairs(rows)
    return Inputs(every.take(~is_pair), every.take(is_pair)) if features else None
