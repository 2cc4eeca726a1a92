"""The one form of counts: a table of rows for any number of models.

A batch becomes a block, the head is a few blocks, and so is each shard and each day of history in
the store. Every column but `offset` and `amount` holds places in one of the block's own lists.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntFlag
from functools import partial
from operator import itemgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recalld.arrays import (
    Bools,
    Floats,
    Ints,
    Numbering,
    distinct,
    group_numbers,
    groups,
    in_own_pages,
    sum_rows,
)
from recalld.counts.keys import BINS, SEGMENT_BINS, Family, Measure, Scope, ScoreSum

Codes = NDArray[Any]
"""Places in a list, in the smallest type that holds them."""
NO_VALUE = -1
_GLANCE = 31
"""One row in so many often shows that a block uses all of a list."""


class Use(IntFlag):
    """What a row counts toward. The values are stored."""

    TOTAL = 1
    """The window `all`."""
    FIRST = 2
    """Prometheus' counters, which leave corrections out so that they never go down."""
    WINDOWS = 4
    TRAIL = 8
    HISTORY = 16
    """It is still to be written to the history."""
    NEW = 32
    """It is still to be given to the trail. In the journal, to the objectives as well."""


class Stamps(NamedTuple):
    """When rows were counted, and what for."""

    time: Ints
    epoch: Ints
    """Only a window, trail or objective that the plan had by then takes the rows."""
    uses: Ints
    window: Ints
    """0, or the span of the only window that takes them."""
    predicted: Ints
    """When the period begins in which their predictions were made, for repairs. 0 if not kept."""

    @classmethod
    def of(
        cls,
        time: Ints,
        uses: Ints | int,
        epoch: Ints | int = 0,
        window: int = 0,
        predicted: Ints | int = 0,
    ) -> "Stamps":
        others = (np.zeros(len(time), np.int64) + each for each in (epoch, uses, window, predicted))
        return cls(time.astype(np.int64), *others)

    def have(self, use: Use) -> Bools:
        found: Bools = self.uses & int(use) > 0
        return found

    def take(self, which: Ints | Bools) -> "Stamps":
        return Stamps._make(column[which] for column in self)


def _no_codes() -> Codes:
    return np.zeros(0, np.int8)


@dataclass(frozen=True)
class Block:
    """Rows of model, segment value, measure, offset, stamp and amount, as columns.

    The lists hold each name once, and the columns hold places in them. A block is never changed, so
    any thread may read it.
    """

    models: list[str] = field(default_factory=list)
    """Sorted."""
    values: list[tuple[str, str]] = field(default_factory=list)
    """The segment and the value of a Scope."""
    measures: list[Measure] = field(default_factory=list)
    stamps: Stamps = field(default_factory=lambda: Stamps.of(_no_codes(), 0))
    model: Codes = field(default_factory=_no_codes)
    value: Codes = field(default_factory=_no_codes)
    measure: Codes = field(default_factory=_no_codes)
    offset: Codes = field(default_factory=_no_codes)
    stamp: Codes = field(default_factory=_no_codes)
    amount: Floats = field(default_factory=lambda: np.zeros(0))
    segments: list[Codes] = field(default_factory=list)
    """More values that each row counts for. So an event takes no more rows for having segments,
    until it is `spread` over them."""

    def __len__(self) -> int:
        return len(self.amount)

    @property
    def size(self) -> int:
        """In bytes, about."""
        columns = self.model, self.value, self.measure, self.offset, self.stamp, *self.segments
        return sum(each.nbytes for each in (*columns, self.amount, *self.stamps))

    @property
    def time(self) -> Ints:
        """Each row's time."""
        return self.stamps.time.take(self.stamp)

    def by_measure(self, holds: Callable[[Measure], object]) -> Bools:
        """For each row, whether its measure passes the test."""
        return np.array([bool(holds(each)) for each in self.measures], bool).take(self.measure)

    def families(self) -> Ints:
        """Each row's Family."""
        return np.array([each.family for each in self.measures], np.int64).take(self.measure)

    def scopes(self) -> tuple[list[Scope], Ints]:
        """The scopes of a spread block, and each row's place among them."""
        found, place = distinct(self.model.astype(np.int64) * len(self.values) + self.value)
        models, values = np.divmod(found, len(self.values) or 1)
        pairs = zip(models.tolist(), values.tolist(), strict=True)
        return [Scope(self.models[model], *self.values[value]) for model, value in pairs], place

    def series(self) -> tuple[Ints, Ints]:
        """Of a summed block: the first row of each series, and the series of each row.

        A series is one scope, measure and offset.
        """
        begins = np.zeros(len(self), bool)
        begins[:1] = True
        for column in (self.model, self.value, self.measure, self.offset):
            begins[1:] |= column[1:] != column[:-1]
        return np.flatnonzero(begins), begins.cumsum() - 1

    def take(self, rows: Ints | slice) -> "Block":
        if isinstance(rows, slice):
            return self._with_columns(itemgetter(rows))
        return self._with_columns(methodcaller("take", rows))

    def off_the_heap(self) -> "Block":
        """A copy in pages of its own, for a large block that lives for minutes.

        On the heap, it would leave holes when it is freed.
        """
        return self._with_columns(in_own_pages)

    def where(self, kept: Bools) -> "Block":
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def having(self, use: Use) -> "Block":
        """The rows that count toward any of these uses."""
        has = self.stamps.have(use)
        return self if has.all() else self.where(has.take(self.stamp))

    def between(self, first: str, last: str | None) -> "Block":
        """The rows of the models from `first` through `last`, of a block in order of model."""
        end = len(self.models) if last is None else bisect_right(self.models, last)
        codes = np.array([bisect_left(self.models, first), end], self.model.dtype)
        return self.take(slice(*self.model.searchsorted(codes)))

    def of_models(self, wanted: Callable[[str], bool]) -> "Block":
        if not len(self):
            return self
        first = int(self.model.min())
        kept = list(map(wanted, self.models[first : int(self.model.max()) + 1]))
        return self if all(kept) else self.where(np.array(kept)[self.model - first])

    def with_own_stamps(self) -> tuple["Block", Ints]:
        """The same rows, where no two models share a stamp; and each stamp's model."""
        width = len(self.stamps.time) or 1
        found, stamp = distinct(self.model.astype(np.int64) * width + self.stamp)
        return replace(self, stamps=self.stamps.take(found % width), stamp=stamp), found // width

    def spread(self, of_segments: bool) -> "Block":
        """The rows of the models as wholes, or else a row for each segment value."""
        is_wanted = [bool(segment) == of_segments for segment, _ in self.values]
        flat = replace(self, segments=[])
        is_own = np.array([*is_wanted, False]).take(self.value)
        if not (of_segments and self.segments):
            return flat.where(is_own)
        rows = [np.flatnonzero(each) for each in (is_own, *(c != NO_VALUE for c in self.segments))]
        values = self.value, *self.segments
        offsets = self.offset, *[self._offsets_in_segments()] * len(self.segments)
        return replace(
            flat.take(np.concatenate(rows)),
            value=np.concatenate(list(map(np.take, values, rows))),
            offset=np.concatenate(list(map(np.take, offsets, rows))),
        )

    def spread_out(self) -> list["Block"]:
        """Two spread blocks: the models as wholes, and their segment values."""
        return [self.spread(of_segments=False), self.spread(of_segments=True)]

    def summed(self) -> "Block":
        """Adds equal rows up, drops those of 0, and puts the rest in order, by model first."""
        key = self.model, self.value, *self.segments, self.measure, self.offset, self.stamp
        rows, sums = sum_rows(key, self.amount)
        return replace(self.take(rows), amount=sums)

    def by_model(self) -> "Block":
        """The rows in order of model, which takes far less work than to sum them."""
        return self.take(np.argsort(self.model, kind="stable"))

    def by_model_and(self, by_stamp: Ints) -> Iterator[tuple[str, int, "Block"]]:
        """Splits the rows by model and by a number that each stamp is given, such as its day."""
        values, value = np.unique(by_stamp, return_inverse=True)
        for number, rows in groups(self.model.astype(np.int64) * len(values) + value[self.stamp]):
            model, at = divmod(number, len(values))
            yield self.models[model], int(values[at]), self.take(rows)

    def _with_columns(self, change: Callable[[Codes], Codes]) -> "Block":
        return Block(
            self.models,
            self.values,
            self.measures,
            self.stamps,
            change(self.model),
            change(self.value),
            change(self.measure),
            change(self.offset),
            change(self.stamp),
            change(self.amount),
            list(map(change, self.segments)),
        )

    def _offsets_in_segments(self) -> Codes:
        """A segment keeps fewer bins of a score than its model, and none of a confidence."""
        merged = {Family.SCORES: BINS // SEGMENT_BINS, Family.TOP: BINS}
        width = np.array([merged.get(each.family, 1) for each in self.measures], np.int16)
        bins = (self.offset.astype(np.int16) - np.int16(ScoreSum.HISTOGRAM)).clip(min=0)
        offsets: Codes = self.offset - bins + bins // width.take(self.measure)
        return offsets


def merged(blocks: Iterable[Block]) -> Block:
    """The sum of some blocks."""
    return stacked(blocks).summed()


def spread_together(blocks: Iterable[Block], of_segments: bool) -> Block:
    """The blocks as one spread block. The two steps go in the order that copies less."""
    if of_segments:
        return stacked(blocks).spread(of_segments)
    return stacked(each.spread(of_segments) for each in blocks)


def stacked(blocks: Iterable[Block]) -> Block:
    """The blocks' rows one after another, not added up. Unused names and stamps are dropped."""
    given = [each for each in blocks if len(each)]
    if not given:
        return Block()
    models = Numbering[str]()
    values = Numbering[tuple[str, str]]()
    measures = Numbering[Measure]()
    by_model = [_numbered(each.models, [each.model], models) for each in given]
    by_value = [_numbered(each.values, [each.value, *each.segments], values) for each in given]
    by_measure = [_numbered(each.measures, [each.measure], measures) for each in given]
    names = sorted(models)
    rank = np.append(np.argsort(models.of(names)), NO_VALUE)
    stamps, by_stamp = _shared_stamps(given)

    def column(tables: Sequence[Ints], codes: Iterable[Codes], size: int) -> Codes:
        return np.concatenate(list(map(partial(_recoded, code_type(size)), tables, codes)))

    def segment(block: Block, at: int) -> Codes:
        return block.segments[at] if at < len(block.segments) else np.full(len(block), NO_VALUE)

    return Block(
        names,
        list(values),
        list(measures),
        stamps,
        column([rank[each] for each in by_model], (b.model for b in given), len(names)),
        column(by_value, (b.value for b in given), len(values)),
        column(by_measure, (b.measure for b in given), len(measures)),
        np.concatenate([b.offset.astype(np.int16, copy=False) for b in given]),
        column(by_stamp, (b.stamp for b in given), len(stamps.time)),
        np.concatenate([b.amount for b in given]),
        [
            column(by_value, (segment(b, at) for b in given), len(values))
            for at in range(max(len(b.segments) for b in given))
        ],
    )


def code_type(size: int) -> np.dtype[Any]:
    """The smallest integer type for the places in a list of this size, and for NO_VALUE."""
    return np.min_scalar_type(-size - 1)


def _recoded(kind: np.dtype[Any], table: Ints, codes: Codes) -> Codes:
    """Each code's entry in the table, whose last entry is for NO_VALUE."""
    if (table[:-1] == np.arange(len(table) - 1)).all():
        return codes.astype(kind, copy=False)
    return table.astype(kind).take(codes)


def _used(columns: Sequence[Codes]) -> Ints:
    """The codes that occur, in order."""
    least = max(0, min(int(codes.min()) for codes in columns))
    end = max(int(codes.max()) for codes in columns) + 1
    is_used = np.zeros(end + 1, bool)  # the last is for NO_VALUE
    for step in (_GLANCE, 1) if len(columns[0]) > _GLANCE * (end - least) else (1,):
        for codes in columns:
            is_used[codes[::step].astype(np.intp)] = True
        if is_used[least:end].all():
            break
    return np.flatnonzero(is_used[:end])


def _numbered(names: Sequence[Any], columns: Sequence[Codes], shared: Numbering[Any]) -> Ints:
    """A table from a block's own codes to those of the shared numbering."""
    used = _used(columns)
    table = np.full(len(names) + 1, NO_VALUE)
    table[used] = shared.of(map(names.__getitem__, used.tolist()))
    return table


def _shared_stamps(blocks: Sequence[Block]) -> tuple[Stamps, list[Ints]]:
    """Each distinct stamp, in order of time; and for each block, its stamps' places there."""
    used = [_used([each.stamp]) for each in blocks]
    parts = (each.stamps.take(own) for each, own in zip(blocks, used, strict=True))
    every = Stamps._make(map(np.concatenate, zip(*parts, strict=True)))
    is_in_order = (every.time[1:] > every.time[:-1]).all()
    place, one = [np.arange(len(every.time))] * 2 if is_in_order else group_numbers(every)
    tables = []
    start = 0
    for block, own in zip(blocks, used, strict=True):
        tables.append(np.full(len(block.stamps.time) + 1, NO_VALUE))
        tables[-1][own] = place[start : start + len(own)]
        start += len(own)
    return every if is_in_order else every.take(one), tables
