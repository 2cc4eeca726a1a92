"""A simulated stream: no real model or person is behind it."""

import heapq
import time
from collections.abc import Callable, Iterator
from math import exp, log
from pathlib import Path
from random import Random

import msgspec

from recalld.config.values import MINUTE, SECOND, wall_clock
from recalld.ingest.records import Records, Row
from recalld.sources.source import Batch, Opening, Source
from recalld.state.store.store import Store

CONFIG = Path(__file__).with_name("demo.yaml")

_TICK = 10
_HISTORY = 5 * MINUTE
_CYCLE = 4 * MINUTE
_DROP_STARTS = 15 * SECOND
_DROP_ENDS = 75 * SECOND
_TOPICS = ("billing", "refund", "login", "shipping", "bug", "other")
_POSTS = {
    "spam": (
        "Win a phone! Click here.",
        "Cheap followers, today only.",
        "Earn $900 a day at home.",
    ),
    "ok": ("Does it come in blue?", "Thanks, that fixed it.", "The parcel came a day late."),
}
_LEFT_OPEN = 30
"""So that a visitor has some picks to review."""
_COUNTRIES = ("US", "US", "DE", "BR", "IN", "JP")


class Simulation:
    """Six models. Every four minutes, from 15 seconds in, one loses recall for a minute."""

    def __init__(self, start: int) -> None:
        self._random = Random(start)
        self._start = start
        self._time = start - _HISTORY
        self._late: list[tuple[int, str, str]] = []

    def until(self, now: int) -> Iterator[bytes]:
        self._time = max(self._time, now - _HISTORY)  # the machine may have slept
        while self._time < now:
            self._time += _TICK
            for event in self._tick():
                yield msgspec.json.encode(event | {"timestamp": self._time})

    def _tick(self) -> Iterator[Row]:
        chance = self._random.random
        yield self._fraud()
        if chance() < 0.4:
            yield self._support_topic()
        if chance() < 0.3:
            yield from self._churn()
        if chance() < 0.1:
            yield self._post()
        if chance() < 0.1:
            yield from self._reply()
        while self._late and self._late[0][0] <= self._time:
            _, name, answer = heapq.heappop(self._late)
            yield {"id": name, "answer": answer}
        if chance() < 0.0002:
            yield {"model": "support-topic", "answer": "refund", "prediction": 0.73}

    def _fraud(self) -> Row:
        age = self._time - self._start
        dropping = age > 0 and _DROP_STARTS <= age % _CYCLE < _DROP_ENDS
        version = self._random.choice(("v1", "v2"))
        country = self._random.choice(_COUNTRIES)
        skill = 0.9 if dropping and version == "v2" else 2.6 if country == "BR" else 3.1
        device = self._random.choice(("android", "ios", "web"))
        amount = round(self._random.lognormvariate(3.5, 1), 2)
        if device == "web" and amount > 100:  # a weak slice, which no segment names
            skill = min(skill, 1.2)
        positive = self._random.random() < 0.25
        score = self._score(positive, 0.25, skill)
        return {
            "model": "fraud",
            "id": f"payment-{self._time // _TICK % 10**6:06}",
            "answer": "fraud" if positive else "legit",
            "prediction": "fraud" if score >= 0.5 else "legit",
            "score": score,
            "version": version,
            "country": country,
            "amount": amount,
            "device": device,
            "account_days": self._random.randrange(2000),
        }

    def _support_topic(self) -> Row:
        [at] = self._random.choices(range(len(_TOPICS)), (5, 3, 4, 3, 2, 1))
        [prediction] = self._random.choices(
            (at, at ^ 1, self._random.randrange(len(_TOPICS))), (84, 9, 7)
        )
        sure = self._random.betavariate(*((8, 1.2) if prediction == at else (4, 2)))
        rest = dict.fromkeys(_TOPICS, 0.2 * (1 - sure) / (len(_TOPICS) - 2))
        second = {_TOPICS[at ^ 1 if prediction == at else at]: 0.8 * (1 - sure)}
        chances = {
            topic: round(p, 4) for topic, p in (rest | second | {_TOPICS[prediction]: sure}).items()
        }
        return {"model": "support-topic", "answer": _TOPICS[at], "prediction": chances}

    def _post(self) -> Row:
        """A post to moderate. Only a review answers it, and its text gives that away."""
        is_spam = self._random.random() < 0.1
        score = self._score(is_spam, 0.1, 2.8)
        return {
            "model": "moderation",
            "id": f"post-{self._time // _TICK}",
            "prediction": "spam" if score >= 0.3 else "ok",
            "score": score,
            "text": self._random.choice(_POSTS["spam" if is_spam else "ok"]),
        }

    def _reply(self) -> Iterator[Row]:
        """A judge checks every prediction, and up to three people vote on a few."""
        chance = self._random.random
        classes = ("safe", "unsafe")
        truth = chance() < 0.3
        about = {"model": "guardrail", "id": f"reply-{self._time // _TICK}"}
        yield about | {"prediction": classes[truth ^ (chance() < 0.1)]}
        yield about | {"answer": classes[truth ^ (chance() < 0.08)], "by": "llm-v1"}
        for person in range(self._random.choices((0, 1, 2, 3), (85, 9, 3, 3))[0]):
            yield about | {
                "answer": classes[truth ^ (chance() < 0.02)],
                "by": f"reviewer-{person + 1}",
            }

    def _churn(self) -> Iterator[Row]:
        """A model, and its successor in its shadow."""
        positive = self._random.random() < 0.35
        name = f"customer-{self._time}"
        if self._random.random() < 0.95:
            due = self._time + self._random.randrange(2 * SECOND, 30 * SECOND)
            heapq.heappush(self._late, (due, name, "leaves" if positive else "stays"))
        for model, skill in (("churn", 2.0), ("churn-next", 2.5)):
            score = self._score(positive, 0.35, skill)
            prediction = "leaves" if score >= 0.5 else "stays"
            yield {"model": model, "id": name, "prediction": prediction, "score": score}

    def _score(self, positive: bool, share: float, skill: float) -> float:
        """The well-calibrated score of a model that sees the answer through noise."""
        signal = self._random.gauss(skill * positive, 1)
        logit = log(share / (1 - share)) + skill * (signal - skill / 2)
        return round(1 / (1 + exp(-logit)), 5)


class DemoSource(Source):
    def __init__(self, store: Store, clock: Callable[[], int]) -> None:
        self._store = store
        self._clock = clock
        self._simulation = Simulation(clock())

    def poll(self, wait: float) -> Batch:
        time.sleep(wait)
        values = list(self._simulation.until(self._clock()))
        for pick in self._store.picks.open("moderation", 1000)[:-_LEFT_OPEN]:
            listed = pick.listed()
            answer = "spam" if listed["show"]["text"] in _POSTS["spam"] else "ok"
            values.append(msgspec.json.encode({"id": listed["id"], "answer": answer}))
        return Batch([Records(values, lambda at: "a simulated record")])


def opened(opening: Opening) -> Iterator[Source]:
    if opening.simulated:
        yield DemoSource(opening.store, wall_clock)
