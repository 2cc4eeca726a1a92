"""Gathers the events and counters that the join makes of one batch."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple
from zlib import crc32

import numpy as np

from recalld.arrays import Floats, Ints, Numbering, runs
from recalld.config.model import Sampling
from recalld.config.settings import Config
from recalld.counting.counter import extras_for
from recalld.counting.plan import Plan
from recalld.errors import Refusal
from recalld.events.event import (
    ANY_MODEL,
    AS_NOW,
    Combination,
    Events,
    Extras,
    Role,
    Stratum,
    Value,
)
from recalld.events.ledger import DELAY_BOUNDS, DELAYS, Ledger, Stat
from recalld.join.entry import Attached, Counted, Prediction
from recalld.names import show

NEW_PAIR, CORRECTED = int(Role.PAIR | Role.FIRST), int(Role.PAIR)
RETRACTED, SETTLED = int(Role.PAIR | Role.RETRACT), int(Role.SETTLED | Role.FIRST)
PREDICTED, GIVEN_UP = int(Role.PREDICTED | Role.FIRST), int(Role.GIVEN_UP | Role.FIRST)
UNPREDICTED, PREDICTED_AGAIN = int(Role.PREDICTED | Role.RETRACT), int(Role.PREDICTED)
_SCORES = int(Extras.SCORES)


class Terms(NamedTuple):
    """What the join needs of a model's settings."""

    horizon: int
    default_answer: str | None
    by_prediction: bool
    joins: bool
    """False for a model whose halves outlive its `join`."""
    baseline: str | None = None
    old_halves_by_prediction: bool = False
    picker: str | None = None
    """The model that picks for it, and whose answers serve it too."""

    def dates_by_prediction(self, stratum: Stratum) -> bool:
        """Scaled pairs must lie in the same windows as the predictions that they stand for."""
        scaled = stratum.scaled if stratum.sampling else self.old_halves_by_prediction
        return self.by_prediction or scaled

    def dated(self, prediction: Prediction, answered: int, epoch: int) -> tuple[int, int]:
        """The time and epoch of a pair whose answer comes at this time, in this epoch.

        A count that was born after a prediction has missed its neighbours' quick answers, so it
        must not take the slow ones either.
        """
        if not self.dates_by_prediction(prediction.stratum):
            return answered, epoch
        return prediction.time, epoch if prediction.epoch == AS_NOW else prediction.epoch


class TermsByModel(dict[str, Terms]):
    def __init__(self, config: Config) -> None:
        self.config = config

    def __missing__(self, model: str) -> Terms:
        config, settings = self.config, self.config.model(model)
        if model == ANY_MODEL or not settings.join:
            terms = Terms(
                config.longest_horizon, None, False, not model and config.longest_horizon > 0
            )
        else:
            baseline = config.baseline_of(model)
            named = baseline if isinstance(baseline, str) else None
            terms = Terms(
                settings.join.horizon,
                settings.default_answer,
                by_prediction=settings.join.time == "prediction" or settings.sampled,
                joins=True,
                baseline=named,
                old_halves_by_prediction=bool(config.assumed_sampling(model) & Sampling.SCALED),
                picker=config.picker_of(model),
            )
        return self.setdefault(model, terms)


class Meanings(dict[tuple[str, Value, bool], Value | Refusal | None]):
    """By model, stored value and whether it named no model: what it means to the model now.

    It is None for a missing value, and a Refusal for one that the model cannot take.
    """

    def __init__(self, config: Config, answer_for: Callable[[str, Value], Value | None]) -> None:
        self._config, self._answer_for = config, answer_for

    def __missing__(self, key: tuple[str, Value, bool]) -> Value | Refusal | None:
        model, value, shared = key
        try:
            meant = self._answer_for(model, value) if shared else self._respelt(model, value)
        except Refusal as refusal:
            return self.setdefault(key, refusal.with_traceback(None))
        return self.setdefault(key, meant)

    def _respelt(self, model: str, value: Value) -> Value:
        settings = self._config.model(model)
        names = sorted(set(map(settings.respelt, (value,) if isinstance(value, str) else value)))
        if isinstance(value, tuple) != settings.multilabel or None in map(settings.listed, names):
            raise Refusal("unknown_class", f"{show(value)} no longer fits the model's `classes`.")
        return tuple(names) if settings.multilabel else names[0]


class Pairs:
    """If `lean`, the segments of new pairs gather no scores."""

    def __init__(self, config: Config, plan: Plan, lean: bool) -> None:
        self._lean = lean
        self._extras_by_model: dict[str, int] = {}
        self.counts = defaultdict[tuple[Stat, str, str], float](float)
        self.epoch = plan.epoch
        self._config, self._first_positives = config, plan.first_positives
        self._needs_ref = bool(plan.last)
        self._places: dict[tuple[object, ...], int] = {}
        self._combinations: list[Combination] = []
        self._rows: list[int] = []
        self._numbers: list[float | None] = []
        self._attached: dict[int, Attached] = {}
        self._delays = defaultdict[str, list[int]](list)
        self.opened: dict[tuple[str, bytes], int] = {}
        """The new picks that wait for an answer, each with its time."""
        self.closed: list[tuple[str, bytes]] = []

    def open_pick(self, key: bytes, prediction: Prediction) -> None:
        prediction.is_open_pick = True
        self.opened[prediction.model, key] = prediction.time
        self.counts[Stat.PICKED, prediction.model, ""] += 1
        self.counts[Stat.OPEN_PICKS, prediction.model, ""] += 1

    def close_pick(self, key: bytes, prediction: Prediction) -> None:
        if prediction.is_open_pick:
            prediction.is_open_pick = False
            self.counts[Stat.OPEN_PICKS, prediction.model, ""] -= 1
            if self.opened.pop((prediction.model, key), None) is None:
                self.closed.append((prediction.model, key))

    def epoch_of(self, prediction: Prediction) -> int:
        return self.epoch if prediction.epoch == AS_NOW else prediction.epoch

    def extras(self, pair: Combination, corrected: Counted | None = None) -> int:
        """The Extras that a pair goes into. A correction stays in those that hold its pair."""
        settings = self._config.model(pair.model)
        if corrected and corrected.extras != AS_NOW:
            extras = corrected.extras | _SCORES
        elif (extras := self._extras_by_model.get(pair.model, 0)) == 0:
            extras = self._extras_by_model[pair.model] = extras_for(settings, self._lean)
        return extras if self._is_scored(pair) else extras & ~_SCORES

    def counted(
        self, prediction: Prediction, said: Value, pair: Counted, corrected: Counted | None = None
    ) -> Counted:
        """The pair, with its Extras filled in."""
        names = Combination(prediction.model, pair.answer, said, (), prediction.positive)
        pair.extras = self.extras(names, corrected)
        return pair

    def emit(self, key: bytes, prediction: Prediction, pair: Counted | None, role: int) -> None:
        half, extras = pair or prediction, pair.extras if pair else AS_NOW
        kind = (
            prediction.model,
            pair.answer if pair else None,
            prediction.value,
            prediction.segments,
            prediction.positive,
            prediction.withheld_in is not None,
            None,
            prediction.stratum,
        )
        code = self._places.get((kind, extras))
        if code is None:
            code = self._places[kind, extras] = len(self._combinations)
            names = Combination(*kind)
            scored = self._is_scored(names) if extras == AS_NOW else extras & _SCORES > 0
            self._combinations.append(self._combination(names, scored))
        ref = _ref(key, prediction) if self._needs_ref else 0
        delay = 0 if prediction.untimed else half.time - prediction.time
        predicted_in = half.epoch if prediction.epoch == AS_NOW else prediction.epoch
        self._rows += code, half.time, role, ref, half.epoch, delay, predicted_in, extras
        if prediction.attached:
            self._attached[self.emitted()] = prediction.attached
        self._numbers += prediction.score, half.weight

    def emit_joint(self, prediction: Prediction, pair: Counted | None, role: int) -> None:
        versus, half = prediction.versus, pair or prediction
        assert versus
        names = Combination(
            prediction.model,
            pair.answer if pair else None,
            prediction.value,
            withheld=versus.withheld,
            versus=(versus.model, versus.value),
            stratum=prediction.stratum,
        )
        code = self._places.get(names)
        if code is None:
            code = self._places[names] = len(self._combinations)
            self._combinations.append(names)
        epoch = (pair or versus).epoch
        self._rows += code, half.time, role, 0, epoch, 0, epoch, AS_NOW
        if prediction.attached:
            self._attached[self.emitted()] = Attached(prediction.attached.name, None)
        self._numbers += None, half.weight

    def first_pair(self, key: bytes, prediction: Prediction, pair: Counted, delay: int) -> None:
        """A waiting prediction has its first answer."""
        self._delays[prediction.model].append(delay)
        self.emit(key, prediction, pair, NEW_PAIR)

    def first_pairs(
        self, keys: list[bytes], predictions: list[Prediction], pairs: Events, delays: Ints
    ) -> Events:
        """As `first_pair`, for many. They are returned, and `events` leaves them out."""
        models = Numbering[str]()
        model = models.of(each.model for each in pairs.combinations)[pairs.code]
        order, names = model.argsort(), list(models)
        for number, rows in runs(model[order]):
            self._delays[names[number]] += delays[order[rows]].tolist()
        read_in = np.array([each.epoch for each in predictions], np.int64)
        pairs = replace(
            pairs,
            combinations=[
                self._combination(each, self.extras(each) & _SCORES > 0)
                for each in pairs.combinations
            ],
            score=_if_any(np.array([each.score for each in predictions], float)),
            weight=_if_any(pairs.column("weight")),
            role=np.full(len(pairs), NEW_PAIR),
            ref=np.fromiter(map(_ref, keys, predictions), np.int64) if self._needs_ref else None,
            predicted_in=np.where(read_in == AS_NOW, pairs.column("epoch"), read_in),
        )
        attached = {at: each.attached for at, each in enumerate(predictions) if each.attached}
        return _with(pairs, attached)

    def emitted(self) -> int:
        return len(self._numbers) // 2

    def events(self) -> Events:
        columns = np.array(self._rows, np.int64).reshape(-1, 8).T
        code, time, role, ref, epoch, delay, predicted_in, extras = columns
        numbers = np.array(self._numbers, np.float64).reshape(-1, 2).T
        score, weight = map(_if_any, numbers)
        events = Events(self._combinations, code, time, score, weight, role, ref, epoch, delay)
        events.predicted_in, events.extras = predicted_in, extras
        return _with(events, self._attached)

    def ledger(self) -> Ledger:
        ledger = Ledger()
        for line, amount in self.counts.items():
            ledger.add(*line, amount)
        for model, given in self._delays.items():
            delays = np.array(given).clip(min=0)
            ledger.add(Stat.PENDING, model, "prediction", -len(delays))
            ledger.add(Stat.ANSWERED, model, amount=len(delays))
            ledger.add(Stat.DELAY_SECONDS, model, amount=int(delays.sum()) / 1000)
            for at, times in enumerate(np.bincount(np.searchsorted(DELAYS, delays)).tolist()):
                ledger.add(Stat.DELAY, model, DELAY_BOUNDS[at], times)
        return ledger

    def _is_scored(self, names: Combination) -> bool:
        """Unless `positive` is set, a score is the class 1's only beside the classes 0 and 1."""
        positive = names.positive or self._first_positives.get(names.model)
        settings = self._config.model(names.model)
        return positive != "1" or settings.is_scored(names.answer, names.prediction)

    def _combination(self, names: Combination, scored: bool) -> Combination:
        """A score stays about the class that it was sent for, whatever `positive` is now."""
        settings = self._config.model(names.model)
        positive = names.positive or self._first_positives.get(names.model)
        if positive and names.answer is not None:
            # Spelt as this pair's answer is, which under a retraction may be an earlier spelling.
            same = isinstance(names.answer, str) and settings.respelt(
                names.answer
            ) == settings.respelt(positive)
            positive = str(names.answer) if same else positive
        return names._replace(positive=positive if scored else None)


def _ref(key: bytes, prediction: Prediction) -> int:
    ref = int.from_bytes(key[:7]) ^ crc32(prediction.model.encode()) << 24 ^ prediction.time
    return ref ^ prediction.undone << 48


def _if_any(column: Floats) -> Floats | None:
    return None if np.isnan(column).all() else column


def _with(events: Events, attached: dict[int, Attached]) -> Events:
    for column in Attached.__struct_fields__:
        if any(values := [getattr(each, column) for each in attached.values()]):
            setattr(events, column, held := np.full(len(events), None))
            held[list(attached)] = np.array(values, object)
    return events
