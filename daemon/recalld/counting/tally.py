"""The result of one batch. Tallies add, in the order of the journal."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recalld.counting import keys
from recalld.counting.keys import Key
from recalld.counting.sums import sum_by
from recalld.events.event import FIRST, PAIR, PREDICTED, RETRACT, SETTLED, Combination, Events
from recalld.scores import histogram
from recalld.scores.estimates import ESTIMATE_BINS
from recalld.scores.matrix import Floats, Ints

Ledger = Counter[tuple[str, ...]]
"""Plain counters, each by a name and its label values."""


@dataclass
class Counts:
    """Amounts to add: to the block of `keys[key]`, at `offset`, as of `time`."""

    keys: list[Key]
    key: Ints
    offset: Ints
    time: Ints
    value: Floats
    amends: NDArray[np.bool_]
    """Part of a correction, which windows follow and counters do not."""


class Note(NamedTuple):
    """A refusal, as the status page shows it."""

    time: int
    place: str
    reason: str
    message: str


@dataclass
class Tally:
    counts: Counts | None = None
    ledger: dict[tuple[str, ...], float] = field(default_factory=dict)
    newest: dict[tuple[str, str], int] = field(default_factory=dict)
    """The time of the latest event, by model and half."""
    notes: list[Note] = field(default_factory=list)
    tail: Events | None = None
    """What `lastN` windows need of the batch."""


def newest_times(events: Events) -> dict[tuple[str, str], int]:
    latest = np.full(len(events.kinds), -1)
    np.maximum.at(latest, events.code, events.time)
    used = np.flatnonzero(latest >= 0)
    used = used[np.argsort(latest[used])]
    predicted, answered = dict[str, int](), dict[str, int]()
    for code, time in zip(used.tolist(), latest[used].tolist(), strict=True):
        model, answer, prediction, _, _ = events.kinds[code]
        if prediction is not None:
            predicted[model] = time
        if answer is not None:
            answered[model] = time
    halves = {"prediction": predicted, "answer": answered}
    return {(model, half): time for half in halves for model, time in halves[half].items()}


def count(events: Events, grain: int) -> Counts | None:
    """Sum events, with their times rounded down to `grain`."""
    if not len(events):
        return None
    counter = _Counter(events.compact(), grain)
    counter.count_pairs()
    if events.score is not None:
        counter.count_scores(keys.SCORES, PAIR)
        counter.count_scores(keys.SETTLED_SCORES, SETTLED)
        counter.count_predictions()
    return counter.result()


class _Counter:
    """Spreads each event over its keys, and sums by key, moment and offset.

    A moment is a grain of time, doubled, plus 1 for a correction.
    """

    def __init__(self, events: Events, grain: int) -> None:
        self._events = events
        grains = events.time // grain
        first, last = int(grains.min()), int(grains.max())
        if last - first < 64:
            distinct, moment = np.arange(first, last + 1), grains - first
        else:
            distinct, moment = np.unique(grains, return_inverse=True)
        self._times = distinct * grain
        self._moment = moment * 2
        self._role = events.column("role")
        self._sign = np.ones(len(events))
        if events.role is not None:
            self._moment += events.role & FIRST == 0
            self._sign[events.role & RETRACT != 0] = -1
        self._keys: dict[Key, int] = {}
        self._parts: list[tuple[Ints, Ints, Floats]] = []

    def count_pairs(self) -> None:
        rows, cells = self._spread(self._role & PAIR != 0, keys.count_keys)
        sign = self._sign[rows]
        if self._events.weight is None:
            self._add(cells, keys.PLAIN_PAIRS, sign)
            return
        plain = np.isnan(self._events.weight[rows])
        weight = np.nan_to_num(self._events.weight[rows])
        self._add(cells, keys.PLAIN_PAIRS, sign * plain)
        self._add(cells, keys.WEIGHTED_PAIRS, sign * ~plain)
        self._add(cells, keys.WEIGHT, sign * weight)
        self._add(cells, keys.SQUARES, sign * weight**2)

    def count_scores(self, family: str, role: int) -> None:
        rows, cells, weight = self._spread_scored(family, role)
        if not len(rows):
            return
        events = self._events
        score = np.nan_to_num(events.column("score"))
        positive = np.array([names.answer == names.positive for names in events.kinds])[events.code]
        self._add(cells, keys.PAIRS, self._sign[rows])
        self._add(cells, keys.SQUARED_ERROR, weight * ((score - positive) ** 2)[rows])
        self._add(cells, keys.LOG_LOSS, weight * histogram.surprise(score, positive)[rows])
        bucket = histogram.bucket_of(score)[rows]
        self._add(cells, keys.BUCKET_WEIGHTS + bucket, weight)
        self._add(cells, keys.BUCKET_SCORES + bucket, weight * score[rows])
        merge = np.array([histogram.BINS // keys.SEGMENT_BINS if k[1] else 1 for k in self._keys])
        bins = histogram.bin_of(score)[rows] // merge[cells // (2 * len(self._times))]
        self._add(cells, keys.HISTOGRAM + bins, weight)

    def count_predictions(self) -> None:
        rows, cells, weight = self._spread_scored(keys.SAID, PREDICTED)
        bins = histogram.bin_of(np.nan_to_num(self._events.column("score")))
        self._add(cells, (bins // (histogram.BINS // ESTIMATE_BINS))[rows], weight)

    def result(self) -> Counts | None:
        cells, offset, value = map(np.concatenate, zip(*self._parts, strict=True))
        key, moment = np.divmod(cells, 2 * len(self._times))
        time, amends = self._times[moment // 2], moment % 2 == 1
        return Counts(list(self._keys), key, offset, time, value, amends) if len(key) else None

    def _spread_scored(self, family: str, role: int) -> tuple[Ints, Ints, Floats]:
        chosen = (self._role & role != 0) & ~np.isnan(self._events.column("score"))
        rows, cells = self._spread(chosen, partial(keys.score_keys, family=family))
        weight = self._sign * np.nan_to_num(self._events.column("weight"), nan=1)
        return rows, cells, weight[rows]

    def _spread(
        self, chosen: NDArray[np.bool_], keys_of: Callable[[Combination], list[Key]]
    ) -> tuple[Ints, Ints]:
        """For each key of each chosen event: the event's row, and its key and moment as a cell."""
        rows = np.flatnonzero(chosen)
        if not len(rows):
            return rows, rows
        code = self._events.code[rows]
        each = list(map(keys_of, self._events.kinds))
        known = self._keys
        flat = np.array([known.setdefault(k, len(known)) for k in chain.from_iterable(each)], int)
        sizes = np.fromiter(map(len, each), int, len(each))
        if (sizes != 1).any():
            many = sizes[code]
            rows = rows.repeat(many)
            code = np.arange(len(rows)) + (sizes.cumsum()[code] - many.cumsum()).repeat(many)
        return rows, flat[code] * (2 * len(self._times)) + self._moment[rows]

    def _add(self, cells: Ints, offset: Ints | int, values: Floats) -> None:
        if isinstance(offset, int):
            cells, sums = sum_by(cells, values)
            self._parts.append((cells, np.full(len(cells), offset), sums))
        else:
            width = int(offset.max(initial=0)) + 1
            places, sums = sum_by(cells * width + offset, values)
            self._parts.append((places // width, places % width, sums))
