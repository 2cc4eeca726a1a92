"""The rules of the join, applied to one entry at a time."""

from bisect import bisect_left
from collections import defaultdict
from functools import cache
from zlib import crc32

import numpy as np

from recalld.config.model import Join
from recalld.config.settings import Config
from recalld.config.values import DAY, HOUR, MINUTE, SECOND
from recalld.errors import Refusal
from recalld.events.event import (
    ANY_MODEL,
    FIRST,
    PAIR,
    PREDICTED,
    RETRACT,
    SETTLED,
    Combination,
    Events,
)
from recalld.join.entry import Answer, Counted, Entry, Prediction
from recalld.parsing.combinations import Combinations

DELAYS = (SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 3 * DAY, 7 * DAY, 30 * DAY)
"""The bounds of the histogram of answers' delay."""

DELAY_BOUNDS = [*(str(delay / 1000) for delay in DELAYS), "+Inf"]
_MOST_ANSWERS = 16


class _Joins(dict[str, Join]):
    """Each model's settings. Halves outlive a `join` that is taken out of the config."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._longest = Join.model_construct(horizon=config.longest_horizon)

    def __missing__(self, model: str) -> Join:
        own = None if model == ANY_MODEL else self._config.model(model).join
        return self.setdefault(model, own or self._longest)


class Matcher:
    """Gathers the events and counters of one batch."""

    def __init__(self, config: Config, kinds: Combinations) -> None:
        self.ledger: defaultdict[tuple[str, ...], float] = defaultdict(float)
        self._config = config
        self._answer_for = cache(kinds.answer_for)
        self._joins = _Joins(config)
        self._places: dict[tuple[object, ...], int] = {}
        self._made: list[Combination] = []
        self._rows: list[tuple[int, int, int, int]] = []
        self._numbers: list[tuple[float | None, float | None]] = []

    def predict(self, key: bytes, entry: Entry, new: Prediction) -> None:
        for old in entry.predictions:
            if old.model == new.model and self._near(old, new):
                self.ledger["repeated", new.model, "prediction"] += 1
                return
        entry.predictions.append(new)
        self.ledger["predicted", new.model] += 1
        self.ledger["pending", new.model, "prediction"] += 1
        if new.score is not None:
            self._emit(key, new, None, PREDICTED | FIRST)

    def answer(self, entry: Entry, new: Answer) -> None:
        rivals = [old for old in entry.answers if old.model == new.model and self._near(old, new)]
        if same := [old for old in rivals if old.value == new.value]:
            self.ledger["repeated", new.model, "answer"] += 1
            if not new.untimed and any(old.time == new.time for old in same):
                return
        # A repeat at another time is kept: it may be newer than a correction not yet read.
        if len(rivals) >= _MOST_ANSWERS:
            entry.answers.remove(sorted(rivals, key=lambda old: old.time)[1])
        if not any(old.model == new.model and not old.used for old in entry.answers):
            self.ledger["pending", new.model, "answer"] += 1
        entry.answers.append(new)

    def pair(self, key: bytes, entry: Entry) -> Refusal | None:
        """Count each prediction with its newest answer. Returns why one could not be used."""
        refusal, waited = None, _waiting(entry)
        for prediction in entry.predictions:
            fitting = [
                answer
                for answer in entry.answers
                if answer.model in (ANY_MODEL, prediction.model) and self._near(prediction, answer)
            ]
            if fitting and not prediction.settled:
                refusal = self._pair(key, prediction, fitting) or refusal
        for model in waited - _waiting(entry):
            self.ledger["pending", model, "answer"] -= 1
        return refusal

    def expire(self, key: bytes, entry: Entry, watermark: int) -> None:
        """Give up on the halves whose horizon lies before the watermark."""
        for prediction in entry.predictions:
            if not prediction.settled and self._deadline(prediction) < watermark:
                self._settle(key, prediction)
        waited = _waiting(entry)
        entry.predictions = [p for p in entry.predictions if p.counted or not p.settled]
        entry.answers = [a for a in entry.answers if a.used or self._deadline(a) >= watermark]
        for model in waited - _waiting(entry):
            self.ledger["pending", model, "answer"] -= 1
            self.ledger["expired", model, "answer"] += 1
        # A counted half stays as long as the other, or a repeat of it would be paired again.
        if any(self._deadline(half) >= watermark for half in _halves(entry)):
            watermark -= self._config.longest_horizon
        entry.predictions = [p for p in entry.predictions if self._deadline(p) >= watermark]
        entry.answers = [a for a in entry.answers if self._deadline(a) >= watermark]

    def due(self, entry: Entry) -> int:
        """When `expire` next has work to do."""
        if len(entry.predictions) + len(entry.answers) == 1:
            return self._deadline((entry.predictions or entry.answers)[0])
        still_open: list[Prediction | Answer] = [a for a in entry.answers if not a.used]
        still_open += [
            p
            for p in entry.predictions
            if not p.settled and (not p.counted or self._joins[p.model].default_answer)
        ]
        if still_open:
            return min(map(self._deadline, still_open))
        deadlines = list(map(self._deadline, _halves(entry)))
        return min(max(deadlines), min(deadlines) + self._config.longest_horizon)

    def events(self) -> Events:
        code, time, role, ref = np.array(self._rows, np.int64).reshape(-1, 4).T
        numbers = np.array(self._numbers, np.float64).reshape(-1, 2).T
        score, weight = (None if np.isnan(column).all() else column for column in numbers)
        return Events(self._made, code, time, score, weight, role, ref)

    def _pair(self, key: bytes, prediction: Prediction, fitting: list[Answer]) -> Refusal | None:
        model, old = prediction.model, prediction.counted
        for answer in fitting:
            answer.used = True
        newest = max(reversed(fitting), key=lambda answer: answer.time)
        value = newest.value
        if newest.model == ANY_MODEL:
            try:
                meant = self._answer_for(model, value)
            except Refusal as refusal:
                return refusal.with_traceback(None)
            if meant is None:
                return None
            value = meant
        answered = min(prediction.time if a.untimed else a.time for a in fitting)
        predicted = answered if prediction.untimed else prediction.time
        time = predicted if self._joins[model].time == "prediction" else max(predicted, answered)
        weight = newest.weight if prediction.weight is None else prediction.weight
        prediction.counted = new = Counted(value, time, weight)
        if old is None:
            delay = max(0, answered - predicted)
            self.ledger["pending", model, "prediction"] -= 1
            self.ledger["answered", model] += 1
            self.ledger["delay", model, DELAY_BOUNDS[bisect_left(DELAYS, delay)]] += 1
            self.ledger["delay_seconds", model] += delay / 1000
            self._emit(key, prediction, new, PAIR | FIRST)
        elif new != old:
            self.ledger["corrected", model] += new.answer != old.answer
            self._emit(key, prediction, old, PAIR | RETRACT)
            self._emit(key, prediction, new, PAIR)
        return None

    def _settle(self, key: bytes, prediction: Prediction) -> None:
        model, prediction.settled = prediction.model, True
        settings = self._config.model(model)
        default = settings.default_answer
        if prediction.counted is None:
            self.ledger["pending", model, "prediction"] -= 1
            if default is None:
                self.ledger["expired", model, "prediction"] += 1
                return
            by_prediction = self._joins[model].time == "prediction"
            time = prediction.time if by_prediction else self._deadline(prediction)
            answer = default if isinstance(prediction.value, str) else (default,)
            prediction.counted = Counted(answer, time, prediction.weight)
            self.ledger["defaulted", model] += 1
            self._emit(key, prediction, prediction.counted, PAIR | FIRST)
        if default is not None and prediction.score is not None:
            self._emit(key, prediction, prediction.counted, SETTLED | FIRST)

    def _emit(self, key: bytes, prediction: Prediction, pair: Counted | None, role: int) -> None:
        answer = pair.answer if pair else None
        names = prediction.model, answer, prediction.value, prediction.segments
        code = self._places.get(names)
        if code is None:
            code = self._places[names] = len(self._made)
            settings = self._config.model(prediction.model)
            positive = settings.positive_class if settings.is_scored(*names[1:3]) else None
            self._made.append(Combination(*names, positive))
        ref = int.from_bytes(key[:7]) ^ crc32(prediction.model.encode()) << 24 ^ prediction.time
        self._rows.append((code, (pair or prediction).time, role, ref))
        self._numbers.append((prediction.score, (pair or prediction).weight))

    def _near(self, one: Prediction | Answer, other: Prediction | Answer) -> bool:
        apart = abs(one.time - other.time)
        return apart <= self._joins[one.model].horizon or one.untimed or other.untimed

    def _deadline(self, half: Prediction | Answer) -> int:
        return half.time + self._joins[half.model].horizon


def _waiting(entry: Entry) -> set[str]:
    """The models whose answer waits. However often it was sent, it counts as one."""
    return {answer.model for answer in entry.answers if not answer.used}


def _halves(entry: Entry) -> list[Prediction | Answer]:
    return [*entry.predictions, *entry.answers]
