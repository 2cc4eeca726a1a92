"""Tosses each prediction's coin. One that is not picked needs no row in the join."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from recalld.arrays import Floats, Ints, Numbering, distinct, runs
from recalld.config.settings import Config
from recalld.events.event import Combination, Events, Role
from recalld.events.experience import Experience, Kind, Lesson
from recalld.events.ledger import Ledger, Stat
from recalld.join.entry import keys_of
from recalld.review import budget
from recalld.review.worth import Worth


def coins(ids: Iterable[str]) -> Floats:
    """From 0 up to 1. The queue's order comes from the key's other half."""
    halves = np.frombuffer(b"".join(keys_of(ids)), ">u8")
    found: Floats = (halves[1::2] >> np.uint64(11)) / 2.0**53
    return found


def kind_of(names: Combination) -> Kind:
    prediction = names.prediction if isinstance(names.prediction, str) else ""
    return Kind(prediction, names.stratum.band)


@dataclass
class Picked:
    to_join: Events
    """A pick has a weight, and no other prediction of its model does."""
    passed: Events
    """Predictions that are only counted."""
    ledger: Ledger = field(default_factory=Ledger)
    experience: dict[str, Experience] = field(default_factory=dict)


class Picker:
    """With `rehearsing`, a pair that has no id is given one, so that it can be picked."""

    def __init__(self, config: Config, rehearsing: bool) -> None:
        self._config, self._rehearsing = config, rehearsing
        self._unnamed = 0
        self._worths: dict[str, tuple[object, frozenset[str], Worth]] = {}

    def pick(self, events: Events, past: Mapping[str, Experience]) -> Picked:
        events = self._named(events.compact())
        names, models = events.combinations, Numbering[str]({"": 0})
        by_picks = np.array([each.stratum.by_picks for each in names], bool)[events.code]
        model = models.of(each.model if self._picks(each) else "" for each in names)[events.code]
        weight = np.where(by_picks, np.nan, events.column("weight"))
        has_id, experience = np.not_equal(events.column("id"), np.array(None)), {}
        order, listed = np.flatnonzero((model > 0) & has_id), list(models)
        order = order[np.argsort(model[order], kind="stable")]
        for number, span in runs(model[order]):
            name, rows = listed[number], order[span]
            chance, experience[name] = self.toss(
                name, events.take(rows), past.get(name, Experience())
            )
            weight[rows] = 1 / chance
        # A person can look at what was blocked.
        unblocked = [
            n._replace(withheld=False) if n.withheld and n.stratum.by_picks else n for n in names
        ]
        events = replace(events, combinations=unblocked, weight=weight)
        passed = np.isnan(weight) & ((model > 0) | (by_picks & ~has_id))
        found = Picked(
            events.take(~passed), _only_predicted(events.take(passed)), Ledger(), experience
        )
        for code, times in enumerate(np.bincount(events.code[passed]).tolist()):
            found.ledger.add(Stat.PREDICTED, names[code].model, amount=times)
            if names[code].answer is not None:
                found.ledger.add(Stat.UNPICKED_ANSWERS, names[code].model, amount=times)
        return found

    def toss(self, model: str, events: Events, past: Experience) -> tuple[Floats, Experience]:
        """Each one's chance if it is picked, and else NaN."""
        review, coin = self._config.model(model).review, coins(events.column("id").tolist())
        assert review and review.per_day
        worth = self.worths(model, events, past)
        chance, added = budget.chances(review.per_day, past, events.time, worth, coin)
        return np.where(coin < chance, chance, np.nan), added

    def worths(self, model: str, events: Events, past: Experience) -> Floats:
        used, place = distinct(events.code)
        kinds = Numbering[Kind]()
        kind = kinds.of(kind_of(events.combinations[code]) for code in used.tolist())
        predicted = frozenset(each.prediction for each in kinds)
        held = self._worths.get(model)
        if not (held and held[0] is past.lessons and held[1] == predicted):
            worth = Worth(self._config.model(model), past.lessons, set(predicted))
            held = self._worths[model] = past.lessons, predicted, worth
        found: Floats = np.array(list(map(held[2].of, kinds)))[kind][place]
        return found

    def lessons(self, events: Events) -> dict[str, Experience]:
        """Of the join's pairs and corrections."""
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
        return {model: Experience(lessons=lessons) for model, lessons in found.items()}

    def _picks(self, names: Combination) -> bool:
        return names.stratum.by_picks and self._config.picker_of(names.model) == names.model

    def _named(self, events: Events) -> Events:
        if not self._rehearsing:
            return events
        ids = events.column("id").copy()
        by_picks = np.array([each.stratum.by_picks for each in events.combinations], bool)
        rows = np.flatnonzero(np.equal(ids, np.array(None)) & by_picks[events.code])
        ids[rows] = [f"\0{n}" for n in range(self._unnamed, self._unnamed + len(rows))]
        self._unnamed += len(rows)
        return replace(events, id=ids)


def _only_predicted(events: Events) -> Events:
    names = [
        each if each.answer is None else each._replace(answer=None) for each in events.combinations
    ]
    role = np.full(len(events), Role.PREDICTED | Role.FIRST)
    return replace(events, combinations=names, role=role, weight=None)
