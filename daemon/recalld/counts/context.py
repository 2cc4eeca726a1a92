"""What the states of all models share."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from operator import attrgetter

from recalld.config.model import Model
from recalld.config.settings import Config
from recalld.config.values import EVER
from recalld.counts.downsampling import TrailRule, trail_resolution
from recalld.counts.plan import DELAYS, TRAIL, Plan
from recalld.ingest.event import Combination, Events, names_in
from recalld.names import look

_CLASSES = attrgetter("model", "answer", "positive", "prediction")
_MOST_REMEMBERED = 100_000


class Spellings:
    """Learns which answers a model spells otherwise. Any thread may teach it."""

    def __init__(self) -> None:
        self.by_model: Mapping[str, Mapping[str, str]] = {}
        """The model's spelling of each such answer. It is replaced, and never changed."""
        self._learned: set[object] = set()
        self._has_twins = False
        self._alike = defaultdict[tuple[str, str], tuple[set[str], set[str]]](
            lambda: (set(), set())
        )
        self._lock = threading.Lock()

    def learn(self, model: str, answers: Iterable[str], predictions: Iterable[str]) -> None:
        with self._lock:
            for side, names in enumerate((answers, predictions)):
                for name in names:
                    self._add(model, side, name)

    def respelt(self, events: Events) -> Events:
        """The events, with each answer as its model spells it. It learns from them first."""
        seen = map(_CLASSES, events.known.first_met(events.code))
        for classes in filterfalse(self._learned.__contains__, seen):
            model, answer, positive, prediction = classes
            self.learn(model, [*names_in(answer), *names_in(positive)], names_in(prediction))
            if len(self._learned) >= _MOST_REMEMBERED:
                self._learned = set()
            self._learned.add(classes)
        if not self._has_twins:
            return events
        events = events.compact()
        return replace(events, combinations=list(map(self._respelt, events.combinations)))

    def forget(self, model: str) -> None:
        with self._lock:
            for key in [key for key in self._alike if key[0] == model]:
                del self._alike[key]
            self._learned = set()
            self.by_model = {name: own for name, own in self.by_model.items() if name != model}

    def _add(self, model: str, side: int, name: str) -> None:
        answers, predictions = alike = self._alike[model, look(name)]
        if name in alike[side]:
            return
        alike[side].add(name)
        self._has_twins |= len(answers | predictions) > 1
        was = self.by_model.get(model, {})
        own = {answer: to for answer, to in was.items() if answer not in answers}
        if len(predictions) == 1:  # a model that predicts both `a` and `A` tells them apart
            own |= dict.fromkeys(answers - predictions, min(predictions))
        if own != was:
            self.by_model = {**self.by_model, model: own}

    def _respelt(self, names: Combination) -> Combination:
        own = self.by_model.get(names.model, {})
        answer = names.answer
        positive = names.positive and own.get(names.positive, names.positive)
        if isinstance(answer, str):
            answer = own.get(answer, answer)
            if positive and self._are_yet_to_meet(names.model, answer, positive):
                positive = answer  # a score's loss is summed at once, and cannot be mended later
        elif answer:
            answer = tuple(sorted({own.get(each, each) for each in answer}))
        return names._replace(answer=answer, positive=positive)

    def _are_yet_to_meet(self, model: str, answer: str, positive: str) -> bool:
        """Whether two names are alike, and no prediction has yet shown the model's spelling."""
        answers, predictions = self._alike.get((model, look(positive)), ((), ()))
        return answer in answers and not predictions


@dataclass
class Context:
    """The config and plan in force, and how the process keeps its counts."""

    config: Config
    plan: Plan
    forgets: bool = True
    """False over files, where the whole past is kept in full detail."""
    is_repairable: bool = False
    """Whether counts keep their prediction's period, if there is a history, and the trail ages."""
    cuts: tuple[int, ...] = ()
    """Times across which no slice of a trail is merged."""
    spellings: Spellings = field(default_factory=Spellings)
    is_catching_up: bool = False
    """A backlog is being read. One partition may be weeks ahead of another, so no step is final."""
    is_short_of_memory: Callable[[str], bool] = lambda model: False
    margins: Mapping[str, float] | None = None
    """By team, for the limits of their tests. None leaves each as it was stored."""

    _spelt: tuple[Config, object, Config] | None = None
    _first_epochs: dict[tuple[str, str], int] = field(default_factory=dict)

    def first_epoch(self, model: str, name: str) -> int | None:
        """The epoch from which a model's objective or trail holds pairs.

        If the plan no longer names it, the last known one stands: another replica's config must not
        stop this one's.
        """
        if (since := self.plan.first_epoch(model, name)) is not None:
            self._first_epochs[model, name] = since
        return self._first_epochs.get((model, name))

    def trail_rule(self, model: str) -> TrailRule:
        since, delays_epoch = (self.first_epoch(model, name) for name in (TRAIL, DELAYS))
        settings = self.config.model(model)
        return TrailRule(
            EVER if since is None else since,
            EVER if delays_epoch is None else delays_epoch,
            trail_resolution(settings),
            bool(settings.objectives),
        )

    def margin(self, model: str) -> float | None:
        return None if self.margins is None else self.margins.get(self.config.teams.of(model), 0)

    def settings(self, model: str) -> Model:
        return self.spelt_config().model(model)

    def spelt_config(self) -> Config:
        """The config, in which each model also knows its own spelling of its answers."""
        config = self.config
        spellings = self.spellings.by_model
        if not spellings:
            return config
        if not (self._spelt and self._spelt[0] is config and self._spelt[1] is spellings):
            self._spelt = config, spellings, config.with_spellings(spellings)
        return self._spelt[2]
