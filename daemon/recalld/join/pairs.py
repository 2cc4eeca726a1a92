"""Gathers the events and counters that the join makes of one batch."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from zlib import crc32

import numpy as np

from recalld.arrays import Floats, Ints, Numbering, group_numbers, groups
from recalld.config.settings import Config
from recalld.counts.counter import Arrival, extras_for
from recalld.counts.keys import ArrivalSum
from recalld.counts.periods import QUARTER
from recalld.counts.plan import Plan
from recalld.ingest.event import (
    AS_NOW,
    NO_LAG,
    Combination,
    Events,
    Extras,
    Role,
    Value,
)
from recalld.ingest.ledger import DELAY_BOUNDS, DELAYS, Ledger, Stat
from recalld.ingest.sampler import Kind
from recalld.join.entry import Attached, Counted, Prediction, Votes
from recalld.names import OTHER

NEW_PAIR = int(Role.PAIR | Role.FIRST)
CORRECTED = int(Role.PAIR)
RETRACTED = int(Role.PAIR | Role.RETRACT)
SETTLED = int(Role.SETTLED | Role.FIRST)
PREDICTED = int(Role.PREDICTED | Role.FIRST)
GIVEN_UP = int(Role.GIVEN_UP | Role.FIRST)
UNPREDICTED = int(Role.PREDICTED | Role.RETRACT)
PREDICTED_AGAIN = int(Role.PREDICTED)
RESTORED = int(Role.PAIR | Role.RESTORED)
_MOST_JUDGES = 20
_SCORES = int(Extras.SCORES)


@dataclass
class PickEvents:
    """What a batch does to the picks. Each is known by its model and key."""

    opened: dict[tuple[str, bytes], tuple[int, bytes]] = field(default_factory=dict)
    """Those that still wait for an answer, each with its time and what is shown of it."""
    closed: list[tuple[str, bytes]] = field(default_factory=list)
    """For good."""
    answered: set[tuple[str, bytes]] = field(default_factory=set)
    reopened: dict[tuple[str, bytes], tuple[int, str]] = field(default_factory=dict)
    """Each with its time and its id."""
    decided: list[tuple[str, Kind, int, bool]] = field(default_factory=list)
    """The offers that waited for a verdict: model, kind, time, and whether it was picked."""


class JoinOutput:
    """The events, counters and picks of one batch. `so_far` is the committed ledger."""

    def __init__(self, config: Config, plan: Plan, so_far: Ledger) -> None:
        self._so_far = so_far
        self._listed: dict[tuple[Stat, str], set[str]] = {}
        self._extras_by_model: dict[str, int] = {}
        self.counts = defaultdict[tuple[Stat, str, str], float](float)
        self.plan = plan
        self.epoch = plan.epoch
        self._config = config
        self._needs_ref = bool(plan.last)
        self._places: dict[tuple[object, ...], int] = {}
        self._combinations: list[Combination] = []
        self._rows: list[int] = []
        self._numbers: list[float | None] = []
        self._attached: dict[int, Attached] = {}
        self._delays = defaultdict[str, list[int]](list)
        self.picks = PickEvents()
        self.ids: dict[bytes, str] = {}
        """Those of the batch, by key, where a pick may open again."""
        self.arrivals = defaultdict[Arrival, list[float]](lambda: [0.0, 0.0])
        self._step = plan.step

    def open_pick(self, key: bytes, prediction: Prediction, shown: bytes) -> None:
        prediction.is_open_pick = True
        self.picks.opened[prediction.model, key] = prediction.time, shown
        self.counts[Stat.PICKED, prediction.model, ""] += 1
        self.counts[Stat.OPEN_PICKS, prediction.model, ""] += 1

    def close_pick(self, key: bytes, prediction: Prediction) -> None:
        if prediction.is_open_pick:
            prediction.is_open_pick = False
            self.counts[Stat.OPEN_PICKS, prediction.model, ""] -= 1
            if self.picks.opened.pop((prediction.model, key), None) is None:
                self.picks.closed.append((prediction.model, key))

    def follow_pick(self, key: bytes, prediction: Prediction, wants_answer: bool) -> None:
        if wants_answer == prediction.is_open_pick or (wants_answer and key not in self.ids):
            return
        prediction.is_open_pick, pick = wants_answer, (prediction.model, key)
        self.counts[Stat.OPEN_PICKS, prediction.model, ""] += 1 if wants_answer else -1
        if wants_answer:
            self.picks.answered.discard(pick)
            self.picks.reopened[pick] = prediction.time, self.ids[key]
        else:
            self.picks.answered.add(pick)

    def listed(self, stat: Stat, model: str, name: str) -> str:
        """The name that a judge or a person is counted under: past a limit, they share one."""
        if (stat, model) not in self._listed:
            self._listed[stat, model] = set(self._so_far.by_about(stat, model))
        known = self._listed[stat, model]
        most = _MOST_JUDGES if stat is Stat.VERDICTS else self._config.limits.reviewers
        if len(known) < most:
            known.add(name)
        return name if name in known else OTHER

    @contextmanager
    def recounting(self, key: bytes, prediction: Prediction) -> Iterator[None]:
        """Takes a prediction out of every count, and puts it back as it is afterwards."""
        self._emit_all(key, prediction, UNPREDICTED, RETRACTED)
        yield
        self._emit_all(key, prediction, PREDICTED_AGAIN, CORRECTED)

    def _emit_all(
        self, key: bytes, prediction: Prediction, of_prediction: int, of_pair: int
    ) -> None:
        self.emit(key, prediction, None, of_prediction)
        if prediction.counted:
            self.emit(key, prediction, prediction.counted, of_pair)
        if versus := prediction.versus:
            self.emit_joint(prediction, None, of_prediction)
            if versus.pair:
                self.emit_joint(prediction, versus.pair, of_pair)

    def emit_votes(self, key: bytes, prediction: Prediction, votes: Votes, sign: int) -> None:
        model = prediction.model
        others = len(votes.voters) - 1
        role = Role.VOTES if sign > 0 else Role.VOTES | Role.RETRACT
        if votes.voters[0].agreeing == others:
            role |= Role.UNANIMOUS
        if votes.tied:
            role |= Role.TIED
            self.counts[Stat.DISPUTED, model, ""] += sign
        for name, agreeing in votes.voters:
            self.counts[Stat.COMPARED, model, name] += sign * others
            self.counts[Stat.AGREED, model, name] += sign * agreeing
        dated = Counted(prediction.value, votes.time, None, votes.epoch)
        self.emit(key, prediction, dated, int(role))

    def extras(self, pair: Combination, corrected: Counted | None = None) -> int:
        """The Extras that a pair goes into. A correction stays in those that hold its pair."""
        settings = self._config.model(pair.model)
        if corrected and corrected.extras != AS_NOW:
            extras = corrected.extras | _SCORES
        elif (extras := self._extras_by_model.get(pair.model, 0)) == 0:
            extras = extras_for(settings)
            self._extras_by_model[pair.model] = extras
        return extras if self._is_scored(pair) else extras & ~_SCORES

    def counted(
        self,
        prediction: Prediction,
        predicted: Value,
        pair: Counted,
        corrected: Counted | None = None,
    ) -> Counted:
        """The pair, with its Extras filled in."""
        names = Combination(prediction.model, pair.answer, predicted, (), prediction.positive)
        pair.extras = self.extras(names, corrected)
        return pair

    def emit(self, key: bytes, prediction: Prediction, pair: Counted | None, role: int) -> None:
        half = pair or prediction
        extras = pair.extras if pair else AS_NOW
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
        self._rows += code, half.time, role, ref, half.epoch, delay, prediction.epoch, extras
        self._rows.append(pair.lag if pair else 0)
        if prediction.attached:
            self._attached[self.emitted()] = prediction.attached
        self._numbers += prediction.score, half.weight

    def emit_joint(self, prediction: Prediction, pair: Counted | None, role: int) -> None:
        versus = prediction.versus
        half = pair or prediction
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
        delay = 0 if prediction.untimed else half.time - prediction.time
        self._rows += code, half.time, role, 0, epoch, delay, epoch, AS_NOW, NO_LAG
        if prediction.attached:
            self._attached[self.emitted()] = Attached(prediction.attached.name, None)
        self._numbers += None, half.weight

    def _arrived(
        self, model: str, reviewer: str | None, times: tuple[int, int], answers: int, delay: float
    ) -> None:
        """Notes who gave some first answers and how late, for the diagnosis of a breach.

        `times` are the pair's and the prediction's.
        """
        if self._config.model(model).objectives:
            name = self.listed(Stat.GIVEN, model, reviewer) if reviewer else ""
            self.counts[Stat.GIVEN, model, name] += answers if name else 0
            time = times[0] - times[0] % self._step
            predicted = times[1] - times[1] % QUARTER
            sums = self.arrivals[Arrival(model, name, time, predicted)]
            sums[ArrivalSum.ANSWERS] += answers
            sums[ArrivalSum.SECONDS] += delay / 1000

    def first_pair(
        self, key: bytes, prediction: Prediction, pair: Counted, delay: int, reviewer: str | None
    ) -> None:
        """A waiting prediction has its first answer."""
        self._arrived(prediction.model, reviewer, (pair.time, prediction.time), 1, max(0, delay))
        self._delays[prediction.model].append(delay)
        self.emit(key, prediction, pair, NEW_PAIR)

    def first_pairs(
        self, keys: list[bytes], predictions: list[Prediction], pairs: Events, delays: Ints
    ) -> Events:
        """As `first_pair`, for many. They are returned, and `events` leaves them out."""
        names, model = pairs.models()
        for number, rows in groups(model):
            self._delays[names[number]] += delays[rows].tolist()
        if any(self._config.model(name).objectives for name in names):
            self._all_arrived(pairs, model, names, delays)
        pairs = replace(
            pairs,
            reviewer=None,
            combinations=[
                self._combination(each, self.extras(each) & _SCORES > 0)
                for each in pairs.combinations
            ],
            score=_if_any(np.array([each.score for each in predictions], float)),
            weight=_if_any(pairs.column("weight")),
            role=np.full(len(pairs), NEW_PAIR),
            ref=np.fromiter(map(_ref, keys, predictions), np.int64) if self._needs_ref else None,
            predicted_in=np.array([each.epoch for each in predictions], np.int64),
        )
        attached = {at: each.attached for at, each in enumerate(predictions) if each.attached}
        return _with(pairs, attached)

    def _all_arrived(self, pairs: Events, model: Ints, names: list[str], delays: Ints) -> None:
        reviewers = Numbering[str | None]()
        who = reviewers.of(pairs.column("reviewer").tolist())
        predicted = pairs.predicted
        kind, first = group_numbers([model, who, pairs.time // self._step, predicted // QUARTER])
        sums = zip(
            first.tolist(),
            np.bincount(kind).tolist(),
            np.bincount(kind, delays.clip(min=0)).tolist(),
            strict=True,
        )
        listed = list(reviewers)
        for row, answers, delay in sums:
            times = int(pairs.time[row]), int(predicted[row])
            self._arrived(names[model[row]], listed[who[row]], times, answers, delay)

    def emitted(self) -> int:
        return len(self._numbers) // 2

    def events(self) -> Events:
        columns = np.array(self._rows, np.int64).reshape(-1, 9).T
        code, time, role, ref, epoch, delay, predicted_in, extras, lag = columns
        numbers = np.array(self._numbers, np.float64).reshape(-1, 2).T
        score, weight = map(_if_any, numbers)
        events = Events(self._combinations, code, time, score, weight, role, ref, epoch, delay)
        events.predicted_in = predicted_in
        events.extras = extras
        events.lag = lag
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
        settings = self._config.model(names.model)
        return names.positive != "1" or settings.is_scored(names.answer, names.prediction)

    def _combination(self, names: Combination, scored: bool) -> Combination:
        """A score stays about the class that it was sent for, whatever `positive` is now."""
        settings = self._config.model(names.model)
        positive = names.positive
        if positive and names.answer is not None:
            # Spelt as this pair's answer is, which under a retraction may be an earlier spelling.
            answer = names.answer
            respelt = settings.respelt
            if isinstance(answer, str) and respelt(answer) == respelt(positive):
                positive = answer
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
