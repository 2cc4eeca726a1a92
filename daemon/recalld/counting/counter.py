"""Sums a batch of events by scope, part and grain of time."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from recalld.arrays import Bools, Floats, Ints, Numbering, distinct, sum_by
from recalld.config.settings import Config
from recalld.counting import keys
from recalld.counting.keys import Family, MadeSum, PairSum, Part, Scope, ScoreSum
from recalld.counting.tally import Counts
from recalld.events.event import Combination, Events, Role, Segments, Value
from recalld.scores import histogram
from recalld.scores.estimates import ESTIMATE_BINS
from recalld.scores.matrix import NO_CLASS

_WHERE = itemgetter(*map(Combination._fields.index, ("model", "segments")))


class _Classes(NamedTuple):
    """The names of a combination that decide its parts."""

    answer: Value | None
    prediction: Value | None
    positive: str | None
    withheld: bool


_WHAT = itemgetter(*map(Combination._fields.index, _Classes._fields))


class _Spread(NamedTuple):
    """An entry for each block that an event adds to."""

    rows: Ints
    """The entry's event."""
    block: Ints
    """The entry's place in the next three."""
    scope: Ints
    part: Ints
    moment: Ints


def count(events: Events, grain: int, config: Config) -> Counts | None:
    """Sum events, with their times rounded down to `grain`."""
    if not len(events):
        return None
    counter = _Counter(events.compact(), grain, config)
    counter.count_pairs(Role.PAIR)
    counter.count_pairs(Role.SETTLED)
    counter.count_predictions()
    if events.score is not None:
        counter.count_scores(Role.PAIR)
        counter.count_scores(Role.SETTLED)
        counter.count_predicted_scores()
    return counter.result()


def counts_predictions(config: Config, model: str) -> bool:
    """Whether a prediction can lack a pair. Else the pairs say all that MADE would."""
    return bool(config.model(model).join) or "withheld" in config.named_fields


def parts_of(names: Combination) -> list[Part]:
    """Those that a whole, unsettled pair may add to."""
    classes = _Classes._make(_WHAT(names))
    pairs = keys.pair_parts(names.answer, names.prediction, settled=False)
    return [*pairs, *_made_parts(classes), *_score_parts(classes, False), *_said_parts(classes)]


class _Counter:
    def __init__(self, events: Events, grain: int, config: Config) -> None:
        self._events, self._config = events, config
        self._find_moments(grain)
        self._sign = np.ones(len(events))
        if events.role is not None:
            self._sign[events.has(Role.RETRACT)] = -1
        places, classes = Numbering[tuple[str, Segments]](), Numbering[Any]()
        self._place = places.of(map(_WHERE, events.combinations))[events.code]
        self._class = classes.of(map(_WHAT, events.combinations))[events.code]
        self._classes = list(map(_Classes._make, classes))
        self._models = [model for model, _ in places]
        self._scopes, self._parts = Numbering[tuple[str, str, str]](), Numbering[Part]()
        scopes = [[(m, "", ""), *((m, *each) for each in segments)] for m, segments in places]
        self._scopes_of = self._scopes.of(chain.from_iterable(scopes)), _sizes(scopes)
        self._sums: list[tuple[Any, ...]] = []

    def count_pairs(self, role: Role) -> None:
        settled = role is Role.SETTLED
        spread = self._spread(
            self._events.has(role), lambda c: keys.pair_parts(c.answer, c.prediction, settled)
        )
        if not spread:
            return
        sign = self._sign[spread.rows]
        if self._events.weight is None:
            self._add(spread, PairSum.PLAIN, sign)
            return
        weight = self._events.weight[spread.rows]
        plain, weight = np.isnan(weight), np.nan_to_num(weight)
        self._add(spread, PairSum.PLAIN, sign * plain)
        self._add(spread, PairSum.WEIGHTED, sign * ~plain)
        self._add(spread, PairSum.WEIGHT, sign * weight)
        self._add(spread, PairSum.SQUARES, sign * weight**2)

    def count_predictions(self) -> None:
        wanted = {model: counts_predictions(self._config, model) for model in set(self._models)}
        if not any(wanted.values()):
            return
        chosen = np.array([wanted[model] for model in self._models])[self._place]
        if spread := self._spread(chosen & self._events.has(Role.PREDICTED), _made_parts):
            sign = self._sign[spread.rows]
            self._add(spread, MadeSum.ALL, sign)
            self._add(spread, MadeSum.WITHHELD, sign * self._withheld()[spread.rows])
            if (weight := self._events.weight) is not None:
                self._add(spread, MadeSum.WEIGHTED, sign * (np.abs(weight - 1) > 0)[spread.rows])

    def count_scores(self, role: Role) -> None:
        events, given = self._events, self._events.column("score")
        parts = partial(_score_parts, settled=role is Role.SETTLED)
        # Settled scores only teach the estimates, which every segment shares.
        chosen, segments = events.has(role) & ~np.isnan(given), role is Role.PAIR
        if not (spread := self._spread(chosen, parts, segments)):
            return
        rows, usable = spread.rows, np.isfinite(given)
        score, weight = np.where(usable, given, 0), (self._weights() * usable)[rows]
        positive = np.array([c.answer == c.positive for c in self._classes])[self._class]
        self._add(spread, ScoreSum.PAIRS, (self._sign * usable)[rows])
        self._add(spread, ScoreSum.IGNORED, (self._sign * ~usable)[rows])
        self._add(spread, ScoreSum.SQUARED_ERROR, weight * ((score - positive) ** 2)[rows])
        self._add(spread, ScoreSum.LOG_LOSS, weight * histogram.surprise(score, positive)[rows])
        bucket = histogram.bucket_of(score)[rows]
        self._add(spread, ScoreSum.BUCKET_WEIGHTS + bucket, weight)
        self._add(spread, ScoreSum.BUCKET_SCORES + bucket, weight * score[rows])
        merge = histogram.BINS // keys.SEGMENT_BINS
        merged = np.array([merge if segment else 1 for _, segment, _ in self._scopes])
        bins = histogram.bin_of(score)[rows] // merged[spread.scope][spread.block]
        self._add(spread, ScoreSum.HISTOGRAM + bins, weight)

    def count_predicted_scores(self) -> None:
        score = self._events.column("score")
        chosen = self._events.has(Role.PREDICTED) & np.isfinite(score)
        if "weight" in self._config.named_fields:
            chosen &= ~self._withheld()  # the weights of those let through stand for them
        if spread := self._spread(chosen, _said_parts):
            bins = histogram.bin_of(np.nan_to_num(score)) // (histogram.BINS // ESTIMATE_BINS)
            self._add(spread, bins[spread.rows], self._weights()[spread.rows])

    def result(self) -> Counts | None:
        if not any(len(each[0]) for each in self._sums):
            return None
        scope, part, offset, moment, value = map(np.concatenate, zip(*self._sums, strict=True))
        self._sums = []
        scopes = list(map(Scope._make, self._scopes))
        time, amends = self._times[moment], self._amends[moment]
        return Counts(scopes, list(self._parts), scope, part, offset, time, value, amends)

    def _find_moments(self, grain: int) -> None:
        """A moment is a grain of time, and whether and what it amends."""
        events, grains = self._events, self._events.time // grain
        first, kinds = int(grains.min()), 1
        grains -= first
        if events.role is not None:
            amends = ~events.has(Role.FIRST) * (events.column("epoch") + 1)
            kinds = int(amends.max()) + 1
            grains = grains * kinds + amends
        moments, self._moment = distinct(grains)
        self._times = (moments // kinds + first) * grain
        self._amends = (moments % kinds).astype(np.int32)

    def _weights(self) -> Floats:
        weights: Floats = self._sign * np.nan_to_num(self._events.column("weight"), nan=1)
        return weights

    def _withheld(self) -> Bools:
        return np.array([each.withheld for each in self._classes])[self._class]

    def _spread(
        self, chosen: Bools, parts_of: Callable[[_Classes], list[Part]], segments: bool = True
    ) -> _Spread | None:
        rows = np.flatnonzero(chosen)
        if not len(rows):
            return None
        parts = list(map(parts_of, self._classes))
        numbers = self._parts.of(chain.from_iterable(parts))
        picked, part = _each(self._class[rows], numbers, _sizes(parts))
        rows = rows[picked]
        flat, sizes = self._scopes_of
        if not segments:
            flat, sizes = flat[sizes.cumsum() - sizes], np.ones_like(sizes)
        picked, scope = _each(self._place[rows], flat, sizes)
        rows, part = rows[picked], part[picked]
        if not len(rows):
            return None
        moments, width = len(self._times), len(self._parts)
        blocks, block = distinct((scope * width + part) * moments + self._moment[rows])
        blocks, moment = np.divmod(blocks, moments)
        return _Spread(rows, block, *np.divmod(blocks, width), moment)

    def _add(self, spread: _Spread, offset: Ints | int, values: Floats) -> None:
        if isinstance(offset, int):
            block, sums = sum_by(spread.block, values)
            offset = np.full(len(block), offset)
        else:
            width = int(offset.max()) + 1
            places, sums = sum_by(spread.block * width + offset, values)
            block, offset = np.divmod(places, width)
        scope, part, moment = (column[block].astype(np.int32) for column in spread[2:])
        self._sums.append((scope, part, offset.astype(np.int16), moment, sums))


def _sizes(lists: Sequence[Sequence[object]]) -> Ints:
    return np.fromiter(map(len, lists), np.int64, len(lists))


def _each(which: Ints, flat: Ints, sizes: Ints) -> tuple[Ints | slice, Ints]:
    """For lists laid end to end, and a list for each row: every entry's row, and the entry.

    >>> [c.tolist() for c in _each(np.array([1, 0]), np.array([7, 8, 9]), np.array([1, 2]))]
    [[0, 0, 1], [8, 9, 7]]
    """
    if (sizes == 1).all():
        return slice(None), flat[which]
    many = sizes[which]
    rows = np.arange(len(which)).repeat(many)
    return rows, flat[np.arange(len(rows)) + (sizes.cumsum()[which] - many.cumsum()).repeat(many)]


def _made_parts(classes: _Classes) -> list[Part]:
    said = classes.prediction
    return [Part(Family.MADE, prediction=said if isinstance(said, str) else NO_CLASS)]


def _score_parts(classes: _Classes, settled: bool) -> list[Part]:
    answer, prediction = classes.answer, classes.prediction
    if classes.positive and isinstance(answer, str) and isinstance(prediction, str):
        return [Part(Family.SCORES, answer, prediction, classes.positive, settled)]
    return []


def _said_parts(classes: _Classes) -> list[Part]:
    if classes.positive and isinstance(classes.prediction, str):
        return [Part(Family.SAID, NO_CLASS, classes.prediction, classes.positive)]
    return []
