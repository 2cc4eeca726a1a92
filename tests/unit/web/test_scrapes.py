import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from recalld.access import Endpoint, Right
from recalld.config.load import parse_config
from recalld.exporter.exposition import Exposition
from recalld.health import Health
from recalld.web.scrapes import Scrapes
from recalld.web.server import Server
from tests.support.programs import free_port, until


class Slow:
    """Renders until it is let go, or given up."""

    def __init__(self):
        self.config = parse_config({"listen": free_port()})
        self.begun, self.ended, self.finish = 0, [], threading.Event()
        self.scrapes = Scrapes(self.render)

    def render(self, grant, go_on):
        self.begun += 1
        try:
            while not self.finish.wait(0.01):
                go_on()
        finally:
            self.ended.append(self.finish.is_set())
        (exposition := Exposition(self.config.metrics)).add_health(Health())
        return exposition


@pytest.fixture
def slow():
    with closing(Server((made := Slow()).config)) as server:
        server.start([Endpoint("/metrics", Right.READ, made.scrapes.get)], lambda: made.config.http)
        made.url = f"{server.url}/metrics"
        yield made


def test_scrapes_that_overlap_share_one_rendering(slow):
    with ThreadPoolExecutor(6) as pool:
        replies = [pool.submit(httpx.get, slow.url, timeout=60, trust_env=False) for _ in range(6)]
        until(lambda: slow.begun and slow.scrapes._current[None].waiting == 6)
        slow.finish.set()
    assert {"recalld_ready 1.0" in reply.result().text for reply in replies} == {True}
    assert slow.begun == 1


def test_a_scrape_that_nobody_waits_for_is_dropped(slow):
    with socket.create_connection(slow.config.listen) as client:
        client.sendall(b"GET /metrics HTTP/1.1\r\nHost: recalld\r\n\r\n")
        until(lambda: slow.begun)
    assert until(lambda: slow.ended) == [False]
    slow.finish.set()
    assert httpx.get(slow.url, trust_env=False).status_code == 200
