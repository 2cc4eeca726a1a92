"""Turns a batch of events into a block."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import IntEnum
from functools import cached_property, partial
from itertools import chain, zip_longest
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from recalld.arrays import Bools, Floats, Ints, Numbering, distinct, group_numbers, sum_by
from recalld.config.model import Model, Sampling
from recalld.config.settings import Config
from recalld.counts import measures
from recalld.counts.block import NO_VALUE, Block, Codes, Stamps, Use, code_type, merged
from recalld.counts.chances import measured
from recalld.counts.keys import (
    BINS,
    ESTIMATE_BINS,
    NO_CLASS,
    ArrivalSum,
    Family,
    Measure,
    PairSum,
    PredictedSum,
    ScoreSum,
    bin_of,
    bucket_of,
    delay_bucket,
    surprise,
)
from recalld.counts.measures import CellNames
from recalld.counts.periods import QUARTER
from recalld.counts.plan import HISTORY, Plan
from recalld.ingest.event import (
    AS_NOW,
    NO_LAG,
    NO_SEGMENT,
    Combination,
    Events,
    Extras,
    Role,
)
from recalld.names import is_abstention

_COARSE = BINS // ESTIMATE_BINS
_CELL_NAMES = attrgetter(*CellNames._fields)
_SCOPES = attrgetter("segments", "versus")
_USUAL = Use.TOTAL | Use.FIRST | Use.WINDOWS | Use.NEW
_ALL_SCORES = int(Extras.SCORES | Extras.SEGMENT_SCORES)
_WITH_RANKS = _ALL_SCORES | int(Extras.RANKS)
_CROWDED = 16
"""With so many events for each scope, spreading them over their segments makes a block smaller."""


class _Reach(IntEnum):
    """Which of an event's scopes a row counts for."""

    BOTH = 0
    MODEL = 1
    SEGMENTS = 2


class _Increments(NamedTuple):
    """An entry for each measure that an event adds to."""

    event: Ints
    cell: Ints
    """The entry's place in the next two. Entries that share it add up."""
    place: Ints
    measure: Ints
    reach: _Reach

    def only(self, kept: Bools, reach: _Reach) -> "_Increments":
        return self._replace(event=self.event[kept], cell=self.cell[kept], reach=reach)


class Arrival(NamedTuple):
    """Whose first answers came to a model's predictions. A breach's diagnosis reads them."""

    model: str
    reviewer: str
    time: int
    """That of its pair, rounded down."""
    predicted: int


def count_batch(
    events: Events, arrivals: Mapping[Arrival, list[float]], plan: Plan, config: Config
) -> Block:
    """A block of all that the plan gathers from a batch. Each arrival has ArrivalSum's sums."""
    found = [_count_arrivals(arrivals, plan.epoch)]
    if len(events) and any(model.abstain for model in config.every_model):
        counter = _Counter(events, plan.resolution, config, plan.epoch, _USUAL)
        counter.count_decisions()
        found.append(counter.result())
    events = decided(events, config)
    uses = _USUAL | Use.HISTORY
    if HISTORY in plan.gathered and _has_other_history(events):
        uses = _USUAL
        counter = _Counter(_as_predicted(events), QUARTER, config, plan.epoch, Use.HISTORY)
        counter.count_pairs(Role.PAIR)
        counter.count_predictions()
        counter.count_given_up()
        found.append(counter.result())
    found.append(count(events, plan.resolution, config, plan.epoch, uses))
    if config.longest_horizon and len(pairs := events.take(events.has(Role.PAIR))):
        counter = _Counter(_as_predicted(pairs), plan.step, config, plan.epoch, Use.TOTAL | Use.NEW)
        counter.count_delays()
        counter.count_cohorts()
        found.append(counter.result())
    found = [each for each in found if len(each)]
    block = found[0] if len(found) == 1 and not arrivals else merged(found)
    if block.segments and len(events) > _CROWDED * len(block.models) * len(block.values):
        return merged(block.spread_out())
    return block


def count(
    events: Events, resolution: int, config: Config, epoch: int = 0, uses: Use = _USUAL
) -> Block:
    """Pairs, predictions and scores, with their times rounded down to `resolution`."""
    if not len(events):
        return Block()
    counter = _Counter(events, resolution, config, epoch, uses)
    counter.count_pairs(Role.PAIR)
    counter.count_pairs(Role.SETTLED)
    counter.count_predictions()
    if config.names_reviewers:
        counter.count_votes()
    if events.score is not None:
        counter.count_scores(Role.PAIR)
        counter.count_scores(Role.SETTLED)
        counter.count_predicted_scores()
    if events.chances is not None:
        counter.count_chances()
    return counter.result()


def decided(events: Events, config: Config) -> Events:
    """The events without abstentions, which count toward coverage alone.

    A joint event is dropped too if its baseline abstained.
    """
    if not config.may_abstain:
        return events
    is_open = events.where(
        lambda names: (
            is_abstention(names.prediction) or (names.versus and is_abstention(names.versus[1]))
        )
    )
    return events.take(~is_open).compact() if is_open.any() else events


def extras_for(settings: Model) -> int:
    """The Extras that a model's new pairs go into."""
    return _WITH_RANKS if settings.top_k else _ALL_SCORES


def _as_predicted(events: Events) -> Events:
    return replace(events, time=events.predicted, epoch=events.predicted_in, delay=None)


def _has_other_history(events: Events) -> bool:
    """The history goes by the time of the prediction, which a joined pair may not bear."""
    if events.delay is None:
        return False
    moved = events.delay.any() or (events.column("predicted_in") != events.column("epoch")).any()
    return bool(moved or events.has(Role.GIVEN_UP).any())


def _count_arrivals(arrivals: Mapping[Arrival, list[float]], epoch: int) -> Block:
    place = np.arange(len(arrivals)).repeat(len(ArrivalSum))
    time, predicted = np.array([each[2:] for each in arrivals], np.int64).reshape(-1, 2).T
    return Block(
        [each.model for each in arrivals],
        [("", "")],
        [Measure(Family.ARRIVALS, about=each.reviewer) for each in arrivals],
        Stamps.of(time, _USUAL, epoch, predicted=predicted),
        model=place,
        value=np.zeros_like(place),
        measure=place,
        offset=np.tile(np.arange(len(ArrivalSum)), len(arrivals)),
        stamp=place,
        amount=np.array(list(arrivals.values()), float).ravel(),
    )


def _values_of(events: Events) -> tuple[list[tuple[str, str]], list[Ints]]:
    """The values of their scopes; and columns of places there: their own, then their segments'."""
    kinds, kind = events.grouped(_SCOPES)
    values = Numbering[tuple[str, str]]([("", "")])
    lists = ([("", versus[0] if versus else ""), *segments] for segments, versus in kinds)
    places = zip_longest(*(values.of(each).tolist() for each in lists), fillvalue=NO_VALUE)
    columns = [np.array(each)[kind] for each in places]
    listed = list(values)
    if events.segment_codes is not None:
        codes = np.append(events.segment_codes.T, np.array([NO_SEGMENT]))
        used, place = distinct(codes - NO_SEGMENT)
        places_of_used = np.append(NO_VALUE, len(listed) + np.arange(len(used) - 1))
        columns += list(places_of_used[place[:-1]].reshape(-1, len(events)))
        listed += map((events.segment_values or []).__getitem__, (used[1:] - 1).tolist())
    return listed, columns


def _stamps_of(events: Events, resolution: int, epoch: int, uses: Use) -> Stamps:
    given = events.column("epoch") if events.role is not None else np.full(len(events), AS_NOW)
    is_correction = ~events.has(Role.FIRST) & (given != AS_NOW)
    return Stamps.of(
        events.time // resolution * resolution,
        np.where(is_correction, int(uses & ~Use.FIRST), int(uses)),
        np.where(given == AS_NOW, epoch, given),
        predicted=events.predicted // QUARTER * QUARTER,
    )


class _Counter:
    """Events with the same model, segment values and stamp share a *place*."""

    def __init__(
        self, events: Events, resolution: int, config: Config, epoch: int, uses: Use
    ) -> None:
        self._events = events
        self._config = config
        self._sign = np.ones(len(events))
        if events.role is not None:
            self._sign[events.has(Role.RETRACT)] = -1
        classes, self._class = events.grouped(_CELL_NAMES)
        self._classes = list(map(CellNames._make, classes))
        self._measures = Numbering[Measure]()
        self._sums: list[tuple[Ints, Codes, Ints, Ints, Floats]] = []
        self._find_places(resolution, epoch, uses)

    def _find_places(self, resolution: int, epoch: int, uses: Use) -> None:
        """Sets `_places`, a block with a row for each place. `result` adds the measures."""
        events = self._events
        models, model = events.models()
        values, columns = _values_of(events)
        key = [model, *columns, events.time // resolution]
        if events.role is not None:
            key += [events.column("epoch"), events.has(Role.FIRST)]
        if events.delay is not None:
            key.append(events.predicted // QUARTER)
        self._place, one = group_numbers(key)
        stamps = _stamps_of(events.take(one), resolution, epoch, uses)
        stamp, distinct_stamps = group_numbers(stamps)
        value, *segments = (each[one].astype(code_type(len(values))) for each in columns)
        none = np.zeros(len(one), np.int8)
        self._places = Block(
            models,
            values,
            [],
            stamps.take(distinct_stamps),
            model=model[one].astype(code_type(len(models))),
            value=value,
            measure=none,
            offset=none,
            stamp=stamp.astype(code_type(len(distinct_stamps))),
            amount=np.zeros(len(one)),
            segments=segments,
        )

    def count_pairs(self, role: Role) -> None:
        settled = role is Role.SETTLED
        self._add_pairs(
            self._rows(self._events.has(role), partial(measures.of_pair, settled=settled))
        )

    def count_decisions(self) -> None:
        def may_abstain(names: Combination) -> bool:
            return bool(self._config.model(names.model).abstain and not names.versus)

        def of_decision(classes: CellNames) -> list[Measure]:
            return [Measure(Family.DECISIONS, exact=not is_abstention(classes.prediction))]

        if rows := self._rows(
            self._events.where(may_abstain) & self._events.has(Role.PREDICTED), of_decision
        ):
            weights = self._prediction_weights()[rows.event]
            self._add(rows, PairSum.WEIGHT, weights)
            self._add(rows, PairSum.SQUARES, weights * abs(weights))

    def count_delays(self) -> None:
        """Counts pairs by how late their answer came. A default answer has no delay to learn."""

        def is_timed(names: Combination) -> bool:
            settings = self._config.model(names.model)
            default = settings.default_answer
            return bool(settings.join) and not (
                names.versus or names.answer in (default, (default,))
            )

        lag = self._events.column("lag")
        if rows := self._rows(
            self._events.where(is_timed) & (lag != NO_LAG), measures.of_delay, False
        ):
            self._add(rows, delay_bucket(lag[rows.event]), self._sign[rows.event])

    def count_cohorts(self) -> None:
        def is_compared(names: Combination) -> bool:
            settings = self._config.model(names.model)
            is_side = settings.baseline or names.model in self._config.baselines
            return bool(settings.join and is_side and not names.versus)

        self._add_pairs(self._rows(self._events.where(is_compared), measures.of_cohort))

    def _add_pairs(self, rows: _Increments | None) -> None:
        if not rows:
            return
        sign = self._sign[rows.event]
        if self._events.weight is None:
            self._add(rows, PairSum.PLAIN, sign)
            return
        weight = self._events.weight[rows.event]
        plain = np.isnan(weight)
        weight = np.nan_to_num(weight)
        self._add(rows, PairSum.PLAIN, sign * plain)
        self._add(rows, PairSum.WEIGHTED, sign * ~plain)
        self._add(rows, PairSum.WEIGHT, sign * weight)
        self._add(rows, PairSum.SQUARES, sign * weight**2)

    def count_predictions(self) -> None:
        """Counts predictions where one can lack a pair. Elsewhere the pairs say it all."""
        can_lack = Sampling.JOINED | Sampling.WITHHELD
        if self._events.role is None and not any(c.stratum.sampling for c in self._classes):
            return
        chosen = self._by_class(lambda c: can_lack & c.stratum.sampling) | ~self._events.has(
            Role.PAIR
        )
        if rows := self._rows(chosen & self._events.has(Role.PREDICTED), measures.of_prediction):
            sign = self._sign[rows.event]
            weight = self._events.weight
            if weight is not None and self._by_picks.any():
                weight = weight[rows.event]
                by_picks = self._by_picks[rows.event]
                self._add(rows, PredictedSum.PICKED, sign * (by_picks & ~np.isnan(weight)))
                # Two models meet only on picks, so there each stands for the ids that were not.
                is_joint = self._by_class(lambda c: c.versus)[rows.event]
                self._add(rows, PredictedSum.ALL, sign * np.where(by_picks & is_joint, weight, 1))
            else:
                self._add(rows, PredictedSum.ALL, sign)
            self._add(
                rows, PredictedSum.WITHHELD, sign * self._by_class(lambda c: c.withheld)[rows.event]
            )
            if self._events.weight is not None:
                has_weight = np.abs(self._prediction_weights()) != 1
                self._add(rows, PredictedSum.WEIGHTED, sign * has_weight[rows.event])

    def count_votes(self) -> None:
        voted, unanimous = self._events.has(Role.VOTES), self._events.has(Role.UNANIMOUS)
        for agree in (True, False):
            votes = [Measure(Family.VOTES, exact=agree)]
            chosen = voted & (unanimous == agree)
            if rows := self._rows(chosen, lambda _, own=votes: own, segments=False):  # type: ignore[misc]
                self._add(rows, 0, self._sign[rows.event])

    def count_given_up(self) -> None:
        if rows := self._rows(self._events.has(Role.GIVEN_UP), measures.of_prediction):
            self._add(rows, PredictedSum.GIVEN_UP, self._sign[rows.event])

    def count_scores(self, role: Role) -> None:
        events = self._events
        given = self._events.column("score")
        of_score = partial(measures.of_score, settled=role is Role.SETTLED)
        # Settled scores only teach the estimates, which every segment shares.
        chosen = events.has(role) & ~np.isnan(given)
        segments = role is Role.PAIR
        if not (rows := self._rows(chosen, of_score, segments)):
            return
        positive = self._by_class(lambda c: c.answer == c.positive)
        score = np.nan_to_num(given, posinf=0)
        self._add_scores(rows, given, (score - positive) ** 2, surprise(score, positive), 1)

    def count_predicted_scores(self) -> None:
        score = self._events.column("score")
        chosen = self._events.has(Role.PREDICTED) & np.isfinite(score)
        if rows := self._rows(chosen, measures.of_predicted_score, True):
            bins = bin_of(np.nan_to_num(score)) // _COARSE
            self._add(rows, bins[rows.event], self._prediction_weights()[rows.event])

    def count_chances(self) -> None:
        events = self._events
        weights = self._weights()
        found = measured(events, self._config)
        given = ~np.isnan(found.confidence)
        usable = np.isfinite(found.confidence)
        for role in (Role.PAIR, Role.SETTLED):
            top = partial(self._chance_measures, Family.TOP, role is Role.SETTLED)
            if rows := self._rows(events.has(role) & given, top, role is Role.PAIR):
                unknown = np.isnan(found.of_answer)
                losses = surprise(np.nan_to_num(found.of_answer), ~unknown) * ~unknown
                self._add_scores(rows, found.confidence, unknown * 1.0, losses, _COARSE)
        is_predicted = events.has(Role.PREDICTED) & usable
        if rows := self._rows(
            is_predicted, lambda c: [Measure(Family.PREDICTED_TOP, exact=c.withheld)], True
        ):
            bins = bin_of(np.where(usable, found.confidence, 0)) // _COARSE
            self._add(rows, bins[rows.event], self._prediction_weights()[rows.event])
        ranked = events.has(Role.PAIR) & usable & self._is_ranked()
        if rows := self._rows(ranked, partial(self._chance_measures, Family.RANKS, False)):
            self._add(rows, found.rank[rows.event].astype(np.int64), weights[rows.event])
        is_pair = events.has(Role.PAIR).tolist()
        if entries := [each for each in found.ranked if is_pair[each[0]]]:
            events_of, names, sides, values, shares = zip(*entries, strict=True)
            at = np.array(events_of)
            kinds = Numbering[Any]()
            kind = kinds.of(zip(self._class[at].tolist(), names, sides, strict=True))
            blank = [self._chance_measures(Family.RANKING, False, c)[0] for c in self._classes]
            measure = self._measures.of(
                blank[c]._replace(about=n, exact=side) for c, n, side in kinds
            )
            rows = self._cells(at, measure[kind], _Reach.MODEL)
            self._add(rows, bin_of(np.array(values)) // _COARSE, weights[at] * shares)

    def _chance_measures(self, family: Family, settled: bool, classes: CellNames) -> list[Measure]:
        """A pair's measure in a family of probabilities.

        Only pairs that may be scaled need to be told apart by their prediction.
        """
        stratum = classes.stratum
        scaled = stratum.scaled if stratum.sampling else self._may_scale_unstated
        return [
            Measure(
                family,
                prediction=str(classes.prediction) if scaled else NO_CLASS,
                settled=settled,
                exact=family is Family.TOP and classes.answer == classes.prediction,
                stratum=stratum,
            )
        ]

    @cached_property
    def _may_scale_unstated(self) -> bool:
        return any(map(self._config.scales_unstated, ("", *self._config.models)))

    def result(self) -> Block:
        if not self._sums:
            return Block()
        place, reach, measure, offset, amount = map(np.concatenate, zip(*self._sums, strict=True))
        order = np.argsort(self._places.model.take(place), kind="stable")
        block = self._places.take(place.take(order))
        reach = reach.take(order)
        if reach.any():
            block = replace(
                block,
                value=np.where(reach == _Reach.SEGMENTS, NO_VALUE, block.value),
                segments=[np.where(reach == _Reach.MODEL, NO_VALUE, c) for c in block.segments],
            )
        return replace(
            block,
            measures=list(self._measures),
            measure=measure.take(order).astype(code_type(len(self._measures))),
            offset=offset.take(order).astype(np.int16),
            amount=amount.take(order),
        )

    def _add_scores(
        self, rows: _Increments, given: Floats, errors: Floats, losses: Floats, step: int
    ) -> None:
        """Adds the scores' sums and their histogram, which has every `step`th bin."""
        held = self._events.column("extras")[rows.event]
        left_out = (held != AS_NOW) & (held & int(Extras.SEGMENT_SCORES) == 0)
        if rows.reach is _Reach.BOTH and left_out.any():
            self._add_scores(rows.only(left_out, _Reach.MODEL), given, errors, losses, step)
            ignored = rows.only(left_out, _Reach.SEGMENTS)
            self._add(ignored, ScoreSum.IGNORED, self._sign[ignored.event])
            rows = rows.only(~left_out, _Reach.BOTH)
        event = rows.event
        usable = np.isfinite(given)
        score = np.where(usable, given, 0)
        weight = (self._weights() * usable)[event]
        self._add(rows, ScoreSum.PAIRS, (self._sign * usable)[event])
        self._add(rows, ScoreSum.IGNORED, (self._sign * ~usable)[event])
        self._add(rows, ScoreSum.SQUARED_ERROR, weight * errors[event])
        self._add(rows, ScoreSum.LOG_LOSS, weight * losses[event])
        bucket = bucket_of(score)[event]
        self._add(rows, ScoreSum.BUCKET_WEIGHTS + bucket, weight)
        self._add(rows, ScoreSum.BUCKET_SCORES + bucket, weight * score[event])
        bins = bin_of(score) // step * step
        self._add(rows, ScoreSum.HISTOGRAM + bins[event], weight)

    def _is_ranked(self) -> Bools:
        places = self._places
        held = self._events.column("extras")
        now = np.array([extras_for(self._config.model(name)) for name in places.models])
        extras = np.where(held == AS_NOW, now[places.model][self._place], held)
        found: Bools = extras & int(Extras.RANKS) > 0
        return found

    def _weights(self) -> Floats:
        weights: Floats = self._sign * np.nan_to_num(self._events.column("weight"), nan=1)
        return weights

    def _prediction_weights(self) -> Floats:
        """A pick's weight is for its pair: the predictions that it stands for count too."""
        if self._events.weight is None:
            return self._sign
        return np.where(self._by_picks, self._sign, self._weights())

    @cached_property
    def _by_picks(self) -> Bools:
        return self._by_class(lambda c: c.stratum.by_picks)

    def _by_class(self, holds: Callable[[CellNames], object]) -> Bools:
        return np.array([bool(holds(each)) for each in self._classes])[self._class]

    def _rows(
        self,
        chosen: Bools,
        measures_of: Callable[[CellNames], list[Measure]],
        segments: bool = True,
    ) -> _Increments | None:
        events = np.flatnonzero(chosen)
        if not len(events):
            return None
        of_classes = list(map(measures_of, self._classes))
        numbers = self._measures.of(chain.from_iterable(of_classes))
        picked, measure = _each(self._class[events], numbers, _sizes(of_classes))
        if not len(measure):
            return None
        return self._cells(events[picked], measure, _Reach.BOTH if segments else _Reach.MODEL)

    def _cells(self, event: Ints, measure: Ints, reach: _Reach) -> _Increments:
        cells, cell = distinct(self._place[event] * len(self._measures) + measure)
        return _Increments(event, cell, *np.divmod(cells, len(self._measures)), reach)

    def _add(self, rows: _Increments, offset: Ints | int, amounts: Floats) -> None:
        if isinstance(offset, int):
            cell, sums = sum_by(rows.cell, amounts)
            offset = np.full(len(cell), offset)
        else:
            width = int(offset.max(initial=0)) + 1
            found, sums = sum_by(rows.cell * width + offset, amounts)
            cell, offset = np.divmod(found, width)
        reach = np.full(len(cell), rows.reach, np.int8)
        self._sums.append((rows.place[cell], reach, rows.measure[cell], offset, sums))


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
