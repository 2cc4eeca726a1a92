"""Sums a batch of events by scope, part and grain of time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from operator import add, itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recalld.arrays import Bools, Floats, Ints, Numbering, distinct, sum_by
from recalld.config.model import Model, Sampling
from recalld.config.settings import Config
from recalld.counting import keys
from recalld.counting.chances import measured
from recalld.counting.delays import bucket_of
from recalld.counting.keys import Family, MadeSum, PairSum, Part, Scope, ScoreSum
from recalld.counting.periods import QUARTER
from recalld.counting.tally import Counts, added_up
from recalld.events.event import (
    AS_NOW,
    NO_LAG,
    NO_SEGMENT,
    Combination,
    Events,
    Extras,
    Role,
    Stratum,
    Value,
)
from recalld.names import is_abstention
from recalld.scores import histogram
from recalld.scores.estimates import ESTIMATE_BINS
from recalld.scores.matrix import NO_CLASS

_COARSE = histogram.BINS // ESTIMATE_BINS
_WHERE = itemgetter(*map(Combination._fields.index, ("model", "segments", "versus")))


class _Classes(NamedTuple):
    """The names of a combination that decide its parts."""

    answer: Value | None
    prediction: Value | None
    positive: str | None
    withheld: bool
    versus: tuple[str, str] | None
    stratum: Stratum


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


Lean = Callable[[str], bool]
"""Whether a model is short of memory."""


def _never(model: str) -> bool:
    return False


def count(events: Events, grain: int, config: Config, lean: Lean = _never) -> Counts | None:
    """Sum events, with their times rounded down to `grain`.

    If its model is `lean`, a segment only notes how many scores it went without.
    """
    if not len(events):
        return None
    counter = _Counter(events.compact(), grain, config, lean)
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


def count_history(events: Events, config: Config) -> Counts | None:
    """By the time of the prediction. None if `count` gives the same."""
    if events.delay is None:
        return None
    predicted = replace(events, time=events.time - events.delay, epoch=events.predicted_in)
    same = not events.delay.any() and (predicted.column("epoch") == events.column("epoch")).all()
    if same and not events.has(Role.GIVEN_UP).any():
        return None
    counter = _Counter(predicted.compact(), QUARTER, config)
    counter.count_pairs(Role.PAIR)
    counter.count_predictions()
    counter.count_given_up()
    return counter.result() or added_up([])


def count_decisions(events: Events, grain: int, config: Config) -> Counts | None:
    """The predictions of the models that may abstain, by whether they did."""
    if not (len(events) and any(model.abstain for model in config.every_model)):
        return None
    counter = _Counter(events.compact(), grain, config)
    counter.count_decisions()
    return counter.result()


def count_delays(events: Events, grain: int, config: Config) -> Counts | None:
    """What the trail keeps of joined pairs by the time of their prediction."""
    if not (config.longest_horizon and len(events := events.take(events.has(Role.PAIR)))):
        return None
    time, epoch = events.time - events.column("delay"), events.predicted_in
    counter = _Counter(replace(events, time=time, epoch=epoch).compact(), grain, config)
    counter.count_delays()
    counter.count_cohorts()
    return counter.result()


def extras_for(settings: Model, lean: bool) -> int:
    """The Extras that a model's new pairs go into."""
    extras = Extras.SCORES if lean else Extras.SCORES | Extras.SEGMENT_SCORES
    return int(extras | Extras.RANKS if settings.top_k else extras)


def parts_of(names: Combination) -> list[Part]:
    """Those that a whole, unsettled pair may add to."""
    classes = _Classes._make(_WHAT(names))
    pairs = _pair_parts(classes, settled=False)
    return [*pairs, *_made_parts(classes), *_score_parts(classes, False), *_said_parts(classes)]


class _Counter:
    def __init__(self, events: Events, grain: int, config: Config, lean: Lean = _never) -> None:
        self._events, self._config, self._lean = events, config, lean
        self._find_moments(grain)
        self._sign = np.ones(len(events))
        if events.role is not None:
            self._sign[events.has(Role.RETRACT)] = -1
        places, classes = Numbering[Any](), Numbering[Any]()
        self._place = places.of(map(_WHERE, events.combinations))[events.code]
        self._class = classes.of(map(_WHAT, events.combinations))[events.code]
        self._classes = list(map(_Classes._make, classes))
        self._models, self._model = [model for model, _, _ in places], self._place
        numbers, self._parts = Numbering[tuple[str, str, str]](), Numbering[Part]()
        scopes = [
            [(m, "", versus[0] if versus else ""), *((m, *each) for each in segments)]
            for m, segments, versus in places
        ]
        self._scopes_of = numbers.of(chain.from_iterable(scopes)), _sizes(scopes)
        self._scopes = list(map(Scope._make, numbers))
        self._of_segment = np.array([bool(each.segment) for each in self._scopes])
        if events.segment_codes is not None:
            self._add_segments(events.segment_codes, events.segment_values or [])
        self._sums: list[tuple[Any, ...]] = []

    def _add_segments(self, codes: NDArray[np.int32], values: list[tuple[str, str]]) -> None:
        """Each event gets a place of its own. So far, each place has its model's scope alone."""
        own, given = self._scopes_of[0][self._place], codes != NO_SEGMENT
        found, scope = distinct((own[:, None] * len(values) + codes)[given])
        scopes = np.column_stack([own, codes])
        scopes[:, 1:][given] = scope + len(self._scopes)
        models = [each[:1] for each in self._scopes]
        of_model, of_value = (each.tolist() for each in np.divmod(found, len(values) or 1))
        named = map(add, map(models.__getitem__, of_model), map(values.__getitem__, of_value))
        self._scopes += map(Scope._make, named)
        self._of_segment = np.append(self._of_segment, np.ones(len(found), bool))
        self._scopes_of = scopes[scopes != NO_SEGMENT], 1 + given.sum(axis=1)
        self._place = np.arange(len(codes))

    def count_pairs(self, role: Role) -> None:
        settled = role is Role.SETTLED
        self._add_pairs(self._spread(self._events.has(role), partial(_pair_parts, settled=settled)))

    def count_decisions(self) -> None:
        def may_abstain(names: Combination) -> bool:
            return bool(self._config.model(names.model).abstain and not names.versus)

        def parts(classes: _Classes) -> list[Part]:
            return [Part(Family.DECISIONS, exact=not is_abstention(classes.prediction))]

        if spread := self._spread(
            self._by_names(may_abstain) & self._events.has(Role.PREDICTED), parts
        ):
            weights = self._prediction_weights()[spread.rows]
            self._add(spread, PairSum.WEIGHT, weights)
            self._add(spread, PairSum.SQUARES, weights * abs(weights))

    def count_delays(self) -> None:
        """A default answer has no delay to learn."""

        def is_timed(names: Combination) -> bool:
            settings = self._config.model(names.model)
            default = settings.default_answer
            return bool(settings.join) and not (
                names.versus or names.answer in (default, (default,))
            )

        lag = self._events.column("lag")
        if spread := self._spread(self._by_names(is_timed) & (lag != NO_LAG), _delay_parts, False):
            self._add(spread, bucket_of(lag[spread.rows]), self._sign[spread.rows])

    def count_cohorts(self) -> None:
        def is_compared(names: Combination) -> bool:
            settings = self._config.model(names.model)
            is_side = settings.baseline or names.model in self._config.baselines
            return bool(settings.join and is_side and not names.versus)

        self._add_pairs(self._spread(self._by_names(is_compared), _cohort_parts))

    def _add_pairs(self, spread: _Spread | None) -> None:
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
        """Only where a prediction can lack a pair. Else the pairs say all that MADE would."""
        can_lack = Sampling.JOINED | Sampling.WITHHELD
        if self._events.role is None and not any(c.stratum.sampling for c in self._classes):
            return
        chosen = self._by_class(lambda c: can_lack & c.stratum.sampling) | ~self._events.has(
            Role.PAIR
        )
        if spread := self._spread(chosen & self._events.has(Role.PREDICTED), _made_parts):
            sign, weight = self._sign[spread.rows], self._events.weight
            if weight is not None and self._by_picks.any():
                weight, by_picks = weight[spread.rows], self._by_picks[spread.rows]
                self._add(spread, MadeSum.PICKED, sign * (by_picks & ~np.isnan(weight)))
                # Two models meet only on picks, so there each stands for the ids that were not.
                is_joint = self._by_class(lambda c: c.versus)[spread.rows]
                self._add(spread, MadeSum.ALL, sign * np.where(by_picks & is_joint, weight, 1))
            else:
                self._add(spread, MadeSum.ALL, sign)
            self._add(
                spread, MadeSum.WITHHELD, sign * self._by_class(lambda c: c.withheld)[spread.rows]
            )
            if self._events.weight is not None:
                has_weight = np.abs(self._prediction_weights()) != 1
                self._add(spread, MadeSum.WEIGHTED, sign * has_weight[spread.rows])

    def count_votes(self) -> None:
        voted, unanimous = self._events.has(Role.VOTES), self._events.has(Role.UNANIMOUS)
        for agree in (True, False):
            parts = [Part(Family.VOTES, exact=agree)]
            chosen = voted & (unanimous == agree)
            if spread := self._spread(chosen, lambda _, own=parts: own, segments=False):  # type: ignore[misc]
                self._add(spread, 0, self._sign[spread.rows])

    def count_given_up(self) -> None:
        if spread := self._spread(self._events.has(Role.GIVEN_UP), _made_parts):
            self._add(spread, MadeSum.GIVEN_UP, self._sign[spread.rows])

    def count_scores(self, role: Role) -> None:
        events, given = self._events, self._events.column("score")
        parts = partial(_score_parts, settled=role is Role.SETTLED)
        # Settled scores only teach the estimates, which every segment shares.
        chosen, segments = events.has(role) & ~np.isnan(given), role is Role.PAIR
        if not (spread := self._spread(chosen, parts, segments)):
            return
        positive = self._by_class(lambda c: c.answer == c.positive)
        score, merge = np.nan_to_num(given, posinf=0), histogram.BINS // keys.SEGMENT_BINS
        self._add_scores(
            spread, given, (score - positive) ** 2, histogram.surprise(score, positive), 1, merge
        )

    def count_predicted_scores(self) -> None:
        score = self._events.column("score")
        chosen = self._events.has(Role.PREDICTED) & np.isfinite(score)
        if spread := self._spread(chosen, _said_parts, True):
            self._add_said(spread, histogram.bin_of(np.nan_to_num(score)) // _COARSE)

    def _add_said(self, spread: _Spread, bins: Ints) -> None:
        lean = np.array(list(map(self._lean, self._models)), bool)[self._model]
        if lean.any():
            kept = ~(self._of_segment[spread.scope][spread.block] & lean[spread.rows])
            spread = spread._replace(rows=spread.rows[kept], block=spread.block[kept])
        self._add(spread, bins[spread.rows], self._prediction_weights()[spread.rows])

    def count_chances(self) -> None:
        events, weights = self._events, self._weights()
        found = measured(events, self._config)
        given, usable = ~np.isnan(found.confidence), np.isfinite(found.confidence)
        for role in (Role.PAIR, Role.SETTLED):
            top = partial(self._chance_parts, Family.TOP, role is Role.SETTLED)
            if spread := self._spread(events.has(role) & given, top, role is Role.PAIR):
                unknown = np.isnan(found.of_answer)
                losses = histogram.surprise(np.nan_to_num(found.of_answer), ~unknown) * ~unknown
                self._add_scores(spread, found.confidence, unknown * 1.0, losses, _COARSE, None)
        said = events.has(Role.PREDICTED) & usable
        if spread := self._spread(said, lambda c: [Part(Family.TOP_SAID, exact=c.withheld)], True):
            bins = histogram.bin_of(np.where(usable, found.confidence, 0)) // _COARSE
            self._add_said(spread, bins)
        ranked = events.has(Role.PAIR) & usable & self._goes_into(Extras.RANKS)
        if spread := self._spread(ranked, partial(self._chance_parts, Family.RANKS, False)):
            self._add(spread, found.rank[spread.rows].astype(np.int64), weights[spread.rows])
        is_pair = events.has(Role.PAIR).tolist()
        if entries := [each for each in found.ranked if is_pair[each[0]]]:
            rows, names, sides, values, shares = zip(*entries, strict=True)
            at, (flat, sizes), kinds = np.array(rows), self._scopes_of, Numbering[Any]()
            kind = kinds.of(zip(self._class[at].tolist(), names, sides, strict=True))
            blank = [self._chance_parts(Family.RANKING, False, c)[0] for c in self._classes]
            part = self._parts.of(blank[c]._replace(about=n, exact=side) for c, n, side in kinds)
            spread = self._blocks(at, flat[sizes.cumsum() - sizes][self._place[at]], part[kind])
            self._add(spread, histogram.bin_of(np.array(values)) // _COARSE, weights[at] * shares)

    def _chance_parts(self, family: Family, settled: bool, classes: _Classes) -> list[Part]:
        """Only pairs that may be scaled need to be told apart by their prediction."""
        stratum = classes.stratum
        scaled = stratum.scaled if stratum.sampling else self._old_halves_are_scaled
        return [
            Part(
                family,
                prediction=str(classes.prediction) if scaled else NO_CLASS,
                settled=settled,
                exact=family is Family.TOP and classes.answer == classes.prediction,
                stratum=stratum,
            )
        ]

    @cached_property
    def _old_halves_are_scaled(self) -> bool:
        sampled = any(model.sampled for model in self._config.every_model)
        return sampled or self._config.any_sampling == Sampling.WITHHELD

    def result(self) -> Counts | None:
        if not any(len(each[0]) for each in self._sums):
            return None
        scope, part, offset, moment, value = map(np.concatenate, zip(*self._sums, strict=True))
        self._sums = []
        time, amends = self._times[moment], self._amends[moment]
        return Counts(self._scopes, list(self._parts), scope, part, offset, time, value, amends)

    def _add_scores(
        self,
        spread: _Spread,
        given: Floats,
        errors: Floats,
        losses: Floats,
        step: int,
        merge: int | None,
    ) -> None:
        """A model uses every `step`th bin. A segment merges so many, or with None all of them."""
        if (lean := ~self._goes_into(Extras.SEGMENT_SCORES)).any():
            of_segment = self._of_segment[spread.scope][spread.block]
            left_out = of_segment & lean[spread.rows]
            self._add(spread, ScoreSum.IGNORED, self._sign[spread.rows] * left_out)
            spread = spread._replace(rows=spread.rows[~left_out], block=spread.block[~left_out])
        rows, usable = spread.rows, np.isfinite(given)
        score, weight = np.where(usable, given, 0), (self._weights() * usable)[rows]
        self._add(spread, ScoreSum.PAIRS, (self._sign * usable)[rows])
        self._add(spread, ScoreSum.IGNORED, (self._sign * ~usable)[rows])
        self._add(spread, ScoreSum.SQUARED_ERROR, weight * errors[rows])
        self._add(spread, ScoreSum.LOG_LOSS, weight * losses[rows])
        bucket = histogram.bucket_of(score)[rows]
        self._add(spread, ScoreSum.BUCKET_WEIGHTS + bucket, weight)
        self._add(spread, ScoreSum.BUCKET_SCORES + bucket, weight * score[rows])
        merged = np.where(self._of_segment, merge or histogram.BINS, 1)
        bins = (histogram.bin_of(score) // step * step)[rows] // merged[spread.scope][spread.block]
        self._add(spread, ScoreSum.HISTOGRAM + bins, weight)

    def _goes_into(self, wanted: Extras) -> Bools:
        now = {m: extras_for(self._config.model(m), self._lean(m)) for m in {*self._models}}
        extras = np.array([now[name] for name in self._models])[self._model]
        if (held := self._events.extras) is not None:
            extras = np.where(held == AS_NOW, extras, held)
        found: Bools = extras & int(wanted) > 0
        return found

    def _find_moments(self, grain: int) -> None:
        """A moment is a grain of time, and whether and what it amends."""
        events, grains = self._events, self._events.time // grain
        first, kinds, least = int(grains.min()), 1, 0
        grains -= first
        if events.role is not None:
            amends = np.where(events.has(Role.FIRST), -1, 1) * (events.column("epoch") + 1)
            least = int(amends.min())
            kinds = int(amends.max()) - least + 1
            grains = grains * kinds + amends - least
        moments, self._moment = distinct(grains)
        self._times = (moments // kinds + first) * grain
        self._amends = (moments % kinds + least).astype(np.int32)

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

    def _by_names(self, holds: Callable[[Combination], bool]) -> Bools:
        return np.array(list(map(holds, self._events.combinations)), bool)[self._events.code]

    def _by_class(self, holds: Callable[[_Classes], object]) -> Bools:
        return np.array([bool(holds(each)) for each in self._classes])[self._class]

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
        return self._blocks(rows, scope, part)

    def _blocks(self, rows: Ints, scope: Ints, part: Ints) -> _Spread:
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


def _pair_parts(classes: _Classes, settled: bool) -> list[Part]:
    answer, prediction, versus = classes.answer, classes.prediction, classes.versus
    if versus:
        return [
            Part(
                Family.JOINT,
                str(answer),
                str(prediction),
                versus[1],
                settled,
                stratum=classes.stratum,
            )
        ]
    return keys.pair_parts(answer, prediction, settled, classes.stratum)


def _delay_parts(classes: _Classes) -> list[Part]:
    said = classes.prediction if isinstance(classes.prediction, str) else NO_CLASS
    return [Part(Family.DELAYS, prediction=said, exact=classes.answer == classes.prediction)]


def _cohort_parts(classes: _Classes) -> list[Part]:
    return [part._replace(family=Family.COHORT) for part in _pair_parts(classes, settled=False)]


def _made_parts(classes: _Classes) -> list[Part]:
    said, stratum = classes.prediction, classes.stratum
    if classes.versus:
        return [
            Part(Family.JOINT_MADE, prediction=str(said), about=classes.versus[1], stratum=stratum)
        ]
    return [
        Part(Family.MADE, prediction=said if isinstance(said, str) else NO_CLASS, stratum=stratum)
    ]


def _score_parts(classes: _Classes, settled: bool) -> list[Part]:
    answer, prediction = classes.answer, classes.prediction
    if classes.positive and isinstance(answer, str) and isinstance(prediction, str):
        return [
            Part(
                Family.SCORES,
                answer,
                prediction,
                classes.positive,
                settled,
                stratum=classes.stratum,
            )
        ]
    return []


def _said_parts(classes: _Classes) -> list[Part]:
    if classes.positive and isinstance(classes.prediction, str):
        return [
            Part(
                Family.SAID, NO_CLASS, classes.prediction, classes.positive, exact=classes.withheld
            )
        ]
    return []
