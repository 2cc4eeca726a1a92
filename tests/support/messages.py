"""An engine with its notifier, and local receivers for it."""

import json
import random
from concurrent.futures import Future
from contextlib import contextmanager

from recalld.config.values import MINUTE
from recalld.serve.notify.notifier import Notifier
from tests.support.engine import Engine, pair
from tests.support.monitoring import serving

PAGE = "http://recalld.example:9721"
GOAL = {"objectives": [{"class": 1, "at_least": 0.8}]}


class Inbox:
    """`replies` are given first, each a status, a body and perhaps headers."""

    def __init__(self):
        self.posts, self.replies, self.url, self.tries = [], [], "", 0

    def answer(self, method, path, headers, body):
        self.tries += 1
        if self.replies:
            return self.replies.pop(0)
        self.posts.append((path, json.loads(body)))
        return 200, b"ok"

    def alerts(self, path=None):
        posts = (body for to, body in self.posts if path in (None, to))
        return [alert for body in posts for alert in body["alerts"]]

    def heard(self, path=None):
        return [(each["labels"]["alertname"], each["status"]) for each in self.alerts(path)]


@contextmanager
def receiving():
    inbox = Inbox()
    with serving(inbox.answer) as inbox.url:
        yield inbox


class Notifying(Engine):
    def restart(self, **config):
        super().restart(**config)
        self.notifier = Notifier(self.loop, self.health, PAGE, lambda: self.now, at_once)
        return self

    def tell(self):
        """One look, the sends that it begins, and the look that records them."""
        for _ in range(2):
            self.notifier.turn()
            self.notifier.wait_for_sends(60)
        return self

    def minutes(self, number, recall, **more):
        for _ in range(number):
            self.send(*(pair(1, int(n < 50 * recall), **more) for n in range(50)))
            self.wait(MINUTE).tell()
        return self


def at_once(work):
    (done := Future()).set_result(work())
    return done


def past_csv(until):
    """Six days of a model whose recall falls from 0.9 to 0.5 on the last."""
    rng, lines = random.Random(1), ["timestamp,true_class,predicted_class"]
    for n in range(6000):
        answer = "fraud" if rng.random() < 0.3 else "legit"
        is_missed = rng.random() > (0.9 if n < 5000 else 0.5)
        lines.append(f"{until - (6000 - n) * 86_400},{answer},{'legit' if is_missed else answer}")
    return "\n".join(lines)
