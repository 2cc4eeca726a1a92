"""Tosses each prediction's coin. One that is not picked needs no row in the join."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from recalld.arrays import Floats, Ints, Numbering, distinct
from recalld.config.settings import Config
from recalld.config.values import HOUR
from recalld.ingest.event import Combination, Events, Role
from recalld.ingest.ledger import Ledger, Stat
from recalld.ingest.sampler import AGREEMENTS, Hour, Kind, Lesson, Offer, SamplerState
from recalld.join.entry import keys_of
from recalld.join.review import budget
from recalld.join.review.importance import Importance
from recalld.names import is_abstention

_FIRST_LIKELY, _FIRST_DECIDED = np.array([0.1, 0.78, 0.12]), 10
"""How likely each of AGREEMENTS is taken to be at first, and how many offers that is worth."""


def coins(ids: Iterable[str]) -> Floats:
    """A fixed random number for each id, from 0 up to 1.

    It comes from one half of the id's key, and the queue's order from the other.
    """
    halves = np.frombuffer(b"".join(keys_of(ids)), ">u8")
    found: Floats = (halves[1::2] >> np.uint64(11)) / 2.0**53
    return found


def kind_of(names: Combination) -> Kind:
    prediction = names.prediction if isinstance(names.prediction, str) else ""
    return Kind(prediction, names.stratum.band, names.stratum.agrees(prediction))


@dataclass
class Picked:
    """A batch, split into the events that need the join and those that do not."""

    to_join: Events
    """A prediction whose coin may make it a pick has an Offer."""
    passed: Events
    """Predictions that are only counted."""
    ledger: Ledger = field(default_factory=Ledger)
    samplers: dict[str, SamplerState] = field(default_factory=dict)


class Picker:
    """Decides which predictions may be picked for a review.

    With `rehearsing`, a pair that has no id is given one, so that it can be picked.
    """

    def __init__(self, config: Config, rehearsing: bool) -> None:
        self._config = config
        self._rehearsing = rehearsing
        self._unnamed = 0
        self._importances: dict[str, tuple[object, frozenset[str], Importance]] = {}

    def pick(self, events: Events, past: Mapping[str, SamplerState]) -> Picked:
        events = self._named(events.compact())
        names = events.combinations
        by_picks = events.where(lambda each: each.stratum.by_picks)
        picks = events.where(self._picks)
        weight = np.where(by_picks, np.nan, events.column("weight"))
        offer = events.column("offer")
        has_id = np.not_equal(events.column("id"), np.array(None))
        samplers = {}
        is_decision = events.where(lambda each: not is_abstention(each.prediction))
        candidates = np.flatnonzero(picks & has_id & is_decision)
        for name, among in events.take(candidates).by_model():
            rows = candidates[among]
            own = events.take(rows), past.get(name, SamplerState())
            offer[rows], samplers[name] = self._offers(name, *own)
        # A person can look at what was blocked.
        unblocked = [
            n._replace(withheld=False) if n.withheld and n.stratum.by_picks else n for n in names
        ]
        events = replace(events, combinations=unblocked, weight=weight, offer=offer)
        # Under a judge, every prediction waits for the verdict that gives its stratum.
        unjudged = picks & events.where(lambda each: not self._config.model(each.model).judges)
        passed = (unjudged & np.equal(offer, np.array(None))) | (by_picks & ~has_id)
        found = Picked(
            events.take(~passed), _only_predicted(events.take(passed)), Ledger(), samplers
        )
        for code, times in enumerate(np.bincount(events.code[passed]).tolist()):
            found.ledger.add(Stat.PREDICTED, names[code].model, amount=times)
            if names[code].answer is not None:
                found.ledger.add(Stat.UNPICKED_ANSWERS, names[code].model, amount=times)
        return found

    def _offers(
        self, model: str, events: Events, past: SamplerState
    ) -> tuple[NDArray[np.object_], SamplerState]:
        settings = self._config.model(model)
        coin = coins(events.column("id").tolist())
        assert settings.join and settings.review and settings.review.per_day
        importance, likely = self._importances_of(model, events, past)
        per_day = settings.review.per_day
        offers = np.full(len(events), None)
        chance, added = budget.chances(per_day, past, events.time, importance, likely, coin)
        wait = min(settings.review.wait, settings.join.horizon // 4)
        for row in np.flatnonzero(coin < chance.max(axis=1)).tolist():
            weights = tuple(1 / each if coin[row] < each else None for each in chance[row].tolist())
            offers[row] = Offer(weights, int(events.time[row]) + wait if settings.judges else None)
        return offers, added

    def _importances_of(
        self, model: str, events: Events, past: SamplerState
    ) -> tuple[Floats, Floats]:
        """By prediction and possible verdict: its importance, and how likely it is."""
        settings = self._config.model(model)
        used, place = distinct(events.code)
        kinds = Numbering[Kind]()
        kind = kinds.of(kind_of(events.combinations[code]) for code in used.tolist())[place]
        predicted = frozenset(each.prediction for each in kinds)
        held = self._importances.get(model)
        if not (held and held[0] is past.lessons and held[1] == predicted):
            importance = Importance(settings, past.lessons, set(predicted))
            held = self._importances[model] = past.lessons, predicted, importance
        agreements = AGREEMENTS if settings.judges else AGREEMENTS[:1]
        importances = [[held[2].of(each._replace(agrees=a)) for a in agreements] for each in kinds]
        likely = [_likely(past.decided, each) if settings.judges else np.ones(1) for each in kinds]
        return np.array(importances)[kind], np.array(likely)[kind]

    def lessons(self, events: Events) -> dict[str, SamplerState]:
        """What the join's pairs and corrections teach each model's sampler."""
        events = events.take(events.has(Role.PAIR))
        signs: Ints = np.where(events.has(Role.RETRACT), -1, 1)
        found = defaultdict[str, dict[tuple[Kind, str], Lesson]](dict)
        for code, sign, weight in zip(
            events.code.tolist(), signs.tolist(), events.column("weight").tolist(), strict=True
        ):
            names = events.combinations[code]
            if self._picks(names) and isinstance(names.answer, str) and not names.versus:
                was = found[names.model].get(key := (kind_of(names), names.answer), Lesson())
                found[names.model][key] = Lesson(was.pairs + sign, was.weight + sign * weight)
        return {model: SamplerState(lessons=lessons) for model, lessons in found.items()}

    @staticmethod
    def decisions(decided: Iterable[tuple[str, Kind, int, bool]]) -> dict[str, SamplerState]:
        """What the offers that waited for a verdict add to each model's sampler."""
        found = defaultdict[str, SamplerState](SamplerState)
        for model, kind, time, picked in decided:
            own = found[model]
            hour = time // HOUR
            own.decided[kind] = own.decided.get(kind, 0) + 1
            own.hours[hour] = Hour(picked=own.hours.get(hour, Hour()).picked + picked)
        return found

    def _picks(self, names: Combination) -> bool:
        return names.stratum.by_picks and self._config.picker_of(names.model) == names.model

    def _named(self, events: Events) -> Events:
        if not self._rehearsing:
            return events
        ids = events.column("id").copy()
        by_picks = events.where(lambda each: each.stratum.by_picks)
        rows = np.flatnonzero(np.equal(ids, np.array(None)) & by_picks)
        ids[rows] = [f"\0{n}" for n in range(self._unnamed, self._unnamed + len(rows))]
        self._unnamed += len(rows)
        return replace(events, id=ids)


def _likely(decided: Mapping[Kind, float], kind: Kind) -> Floats:
    """How likely each of AGREEMENTS is. A thin kind leans on all of them together."""
    every, own = np.zeros(len(AGREEMENTS)), np.zeros(len(AGREEMENTS))
    for each, times in decided.items():
        every[AGREEMENTS.index(each.agrees)] += times
        own[AGREEMENTS.index(each.agrees)] += times * (each[:2] == kind[:2])
    likely = _FIRST_LIKELY
    for seen in (every, own):
        likely = (seen + _FIRST_DECIDED * likely) / (seen.sum() + _FIRST_DECIDED)
    return likely


def _only_predicted(events: Events) -> Events:
    names = [
        each if each.answer is None else each._replace(answer=None) for each in events.combinations
    ]
    role = np.full(len(events), Role.PREDICTED | Role.FIRST)
    return replace(events, combinations=names, role=role, weight=None)
