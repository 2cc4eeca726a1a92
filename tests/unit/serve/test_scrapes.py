import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import httpx
import pytest

from recalld.access import Endpoint, Right
from recalld.config.load import parse_config
from recalld.errors import Outage
from recalld.serve import scrapes
from recalld.serve.exporter.exposition import Exposition
from recalld.serve.server import Server
from tests.support.engine import Engine, pair
from tests.support.metrics import Metrics
from tests.support.programs import free_port, until


class Slow:
    """Each rendering counts one more pair, and lasts until it is let go."""

    def __init__(self):
        self.config, self.engine = parse_config({"listen": free_port()}), Engine()
        self.asked, self.begun, self.is_away, self.finish = 0, 0, False, threading.Event()
        self.scrapes = scrapes.Scrapes(self.scores, self.own)

    async def get(self, request, grant):
        self.asked += 1
        return await self.scrapes.get(request, grant)

    def scores(self, grant):
        self.begun += 1
        self.finish.wait(60)
        if self.is_away:
            raise Outage("store", "The store is away.")
        (exposition := Exposition(self.config.metrics)).add_scores(
            self.engine.send(pair(1, 1)).view()
        )
        return exposition

    def own(self, grant, age):
        (exposition := Exposition(self.config.metrics)).add_age(age)
        return exposition.text()

    def scraped(self):
        return httpx.get(self.url, timeout=60, trust_env=False)

    def pairs(self):
        return Metrics(self.scraped().text)("pairs_total")


@pytest.fixture
def slow():
    with closing(Server((made := Slow()).config)) as server:
        server.start([Endpoint("/metrics", Right.READ, made.get)], lambda: made.config.http)
        made.url = f"{server.url}/metrics"
        yield made
        made.finish.set()


def test_scrapes_that_overlap_share_one_rendering(slow):
    with ThreadPoolExecutor(6) as pool:
        replies = [pool.submit(slow.pairs) for _ in range(6)]
        until(lambda: slow.asked == 6)
        slow.finish.set()
    assert [reply.result() for reply in replies] == [1] * 6 and slow.begun == 1


def test_a_quick_rendering_is_always_fresh(slow, monkeypatch):
    monkeypatch.setattr(scrapes, "_WAIT_SECONDS", 60)
    slow.finish.set()
    assert [slow.pairs() for _ in range(3)] == [1, 2, 3]


def test_a_slow_rendering_is_not_waited_for_and_serves_a_later_scrape(slow, monkeypatch):
    monkeypatch.setattr(scrapes, "_WAIT_SECONDS", 0.05)
    slow.finish.set()
    assert slow.pairs() == 1
    slow.finish.clear()
    first, second = (Metrics(slow.scraped().text) for _ in range(2))
    assert first("pairs_total") == second("pairs_total") == 1 and slow.begun == 2
    assert 0.04 < first("scores_age_seconds") < second("scores_age_seconds")
    slow.finish.set()
    until(lambda: slow.pairs() > 1)


def test_a_costly_rendering_serves_for_as_long_again(slow, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now, thread_time=count(step=10).__next__)
    monkeypatch.setattr(scrapes, "time", clock)
    monkeypatch.setattr(scrapes, "_WAIT_SECONDS", 60)
    slow.finish.set()
    shown = []
    for now in (0, 9, 10, 19):  # noqa: B007
        shown.append(slow.pairs())
    assert shown == [1, 1, 2, 2]


def test_a_rendering_that_fails_gives_the_last_one_while_that_is_recent(slow, monkeypatch):
    slow.finish.set()
    assert slow.pairs() == 1
    slow.is_away = True
    assert slow.pairs() == 1
    monkeypatch.setattr(scrapes, "_OLDEST_SECONDS", 0)
    reply = slow.scraped()
    assert (reply.status_code, reply.text) == (503, "The store is away.\n")
