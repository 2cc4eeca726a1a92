"""The model's own spelling is the class: the answer `SPAM` is its prediction `spam`."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from operator import itemgetter

from recalld.events.event import Combination, Events, Value
from recalld.names import look

_ANSWER, _PREDICTION = (itemgetter(0, at) for at in (1, 2))


class Spellings:
    """Learns which answers a model spells otherwise. Any thread may teach it."""

    def __init__(self) -> None:
        self.by_model: Mapping[str, Mapping[str, str]] = {}
        """The model's spelling of each such answer. It is replaced, and never changed."""
        self._answers: set[tuple[str, Value | None]] = set()
        self._predictions: set[tuple[str, Value | None]] = set()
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
        events = events.compact()
        for side, (seen, of) in enumerate(
            ((self._answers, _ANSWER), (self._predictions, _PREDICTION))
        ):
            for model, value in set(map(of, events.combinations)) - seen:
                names = (value,) if isinstance(value, str) else value or ()
                self.learn(model, *((names, ()), ((), names))[side])
                if isinstance(value, str):
                    seen.add((model, value))
        if not self.by_model:
            return events
        return replace(events, combinations=list(map(self._respelt, events.combinations)))

    def forget(self, model: str) -> None:
        with self._lock:
            for key in [key for key in self._alike if key[0] == model]:
                del self._alike[key]
            self._answers, self._predictions = set(), set()
            self.by_model = {name: own for name, own in self.by_model.items() if name != model}

    def _add(self, model: str, side: int, name: str) -> None:
        answers, predictions = alike = self._alike[model, look(name)]
        if name in alike[side]:
            return
        alike[side].add(name)
        was = self.by_model.get(model, {})
        own = {answer: to for answer, to in was.items() if answer not in answers}
        if len(predictions) == 1:  # a model that predicts both `a` and `A` tells them apart
            own |= dict.fromkeys(answers - predictions, min(predictions))
        if own != was:
            self.by_model = {**self.by_model, model: own}

    def _respelt(self, names: Combination) -> Combination:
        if not (own := self.by_model.get(names.model)):
            return names
        answer, positive = names.answer, names.positive and own.get(names.positive, names.positive)
        if isinstance(answer, str):
            answer = own.get(answer, answer)
        elif answer:
            answer = tuple(sorted({own.get(each, each) for each in answer}))
        return names._replace(answer=answer, positive=positive)
