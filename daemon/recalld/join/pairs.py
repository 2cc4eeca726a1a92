"""Gathers the events and counters that the join makes of one batch."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple
from zlib import crc32

import numpy as np

from recalld.arrays import Floats, Ints, Numbering, runs
from recalld.config.settings import Config
from recalld.counting.plan import Plan
from recalld.errors import Refusal
from recalld.events.event import ANY_MODEL, Combination, Events, Role, Value
from recalld.events.ledger import DELAY_BOUNDS, DELAYS, Ledger, Stat
from recalld.join.entry import Counted, Extra, Prediction
from recalld.names import show

NEW_PAIR, CORRECTED = int(Role.PAIR | Role.FIRST), int(Role.PAIR)
RETRACTED, SETTLED = int(Role.PAIR | Role.RETRACT), int(Role.SETTLED | Role.FIRST)
PREDICTED, GIVEN_UP = int(Role.PREDICTED | Role.FIRST), int(Role.GIVEN_UP | Role.FIRST)


class Terms(NamedTuple):
    """What the join needs of a model's settings."""

    horizon: int
    default_answer: str | None
    by_prediction: bool
    joins: bool
    """False for a model whose halves outlive its `join`."""
    baseline: str | None = None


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
            by_prediction = config.dates_by_prediction(settings)
            baseline = config.baseline_of(model)
            named = baseline if isinstance(baseline, str) else None
            terms = Terms(
                settings.join.horizon, settings.default_answer, by_prediction, True, named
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
    def __init__(self, config: Config, plan: Plan) -> None:
        self.counts = defaultdict[tuple[Stat, str, str], float](float)
        self.epoch = plan.epoch
        self._config, self._first_positives = config, plan.first_positives
        self._needs_ref = bool(plan.last)
        self._places: dict[tuple[object, ...], int] = {}
        self._combinations: list[Combination] = []
        self._rows: list[int] = []
        self._numbers: list[float | None] = []
        self._extras: dict[int, Extra] = {}
        self._delays = defaultdict[str, list[int]](list)

    def emit(
        self, key: bytes, prediction: Prediction, pair: Counted | None, role: int, epoch: int = 0
    ) -> None:
        """`epoch` is for a correction of the prediction itself."""
        model, half = prediction.model, pair or prediction
        answer, withheld = pair.answer if pair else None, prediction.withheld_in is not None
        names = model, answer, prediction.value, prediction.segments, prediction.positive, withheld
        code = self._places.get(names)
        if code is None:
            code = self._places[names] = len(self._combinations)
            self._combinations.append(self._combination(Combination(*names)))
        ref = _ref(key, prediction) if self._needs_ref else 0
        epoch = pair.epoch if pair else epoch
        self._rows += (
            code,
            half.time,
            role,
            ref,
            epoch,
            0 if prediction.untimed else half.time - prediction.time,
        )
        if prediction.extra:
            self._extras[self.emitted()] = prediction.extra
        self._numbers += prediction.score, half.weight

    def emit_joint(self, prediction: Prediction, pair: Counted | None, role: int) -> None:
        versus, half = prediction.versus, pair or prediction
        assert versus
        names = Combination(
            prediction.model,
            pair.answer if pair else None,
            prediction.value,
            (),
            None,
            versus.withheld,
            (versus.model, versus.value),
        )
        if (code := self._places.setdefault(names, len(self._combinations))) == len(
            self._combinations
        ):
            self._combinations.append(names)
        self._rows += code, half.time, role, 0, (pair or versus).epoch, 0
        if prediction.extra:
            self._extras[self.emitted()] = Extra(prediction.extra.name, None)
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
        pairs = replace(
            pairs,
            combinations=list(map(self._combination, pairs.combinations)),
            score=_if_any(np.array([each.score for each in predictions], float)),
            weight=_if_any(pairs.column("weight")),
            role=np.full(len(pairs), NEW_PAIR),
            ref=np.fromiter(map(_ref, keys, predictions), np.int64) if self._needs_ref else None,
            epoch=np.full(len(pairs), self.epoch),
        )
        return _with(pairs, {at: each.extra for at, each in enumerate(predictions) if each.extra})

    def emitted(self) -> int:
        return len(self._numbers) // 2

    def events(self) -> Events:
        code, time, role, ref, epoch, delay = np.array(self._rows, np.int64).reshape(-1, 6).T
        numbers = np.array(self._numbers, np.float64).reshape(-1, 2).T
        score, weight = map(_if_any, numbers)
        events = Events(self._combinations, code, time, score, weight, role, ref, epoch, delay)
        return _with(events, self._extras)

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

    def _combination(self, names: Combination) -> Combination:
        """A score stays about the class that it was sent for, whatever `positive` is now."""
        settings = self._config.model(names.model)
        positive = names.positive or self._first_positives.get(names.model)
        if positive and names.answer is not None:
            # Spelt as this pair's answer is, which under a retraction may be an earlier spelling.
            same = isinstance(names.answer, str) and settings.respelt(
                names.answer
            ) == settings.respelt(positive)
            positive = str(names.answer) if same else positive
        usable = positive != "1" or settings.is_scored(names.answer, names.prediction)
        return names._replace(positive=positive if usable else None)


def _ref(key: bytes, prediction: Prediction) -> int:
    ref = int.from_bytes(key[:7]) ^ crc32(prediction.model.encode()) << 24 ^ prediction.time
    return ref ^ prediction.undone << 48


def _if_any(column: Floats) -> Floats | None:
    return None if np.isnan(column).all() else column


def _with(events: Events, extras: dict[int, Extra]) -> Events:
    for column in Extra.__struct_fields__:
        if any(values := [getattr(extra, column) for extra in extras.values()]):
            setattr(events, column, held := np.full(len(events), None))
            held[list(extras)] = np.array(values, object)
    return events
