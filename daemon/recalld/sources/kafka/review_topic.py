"""Sends each stored pick to `kafka.review_topic`, at least once. It brings no records."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import msgspec

from recalld.config.kafka import Kafka
from recalld.health import Health
from recalld.logs import log
from recalld.sources.kafka.client import ClientError, Letter, Producer
from recalld.sources.kafka.cluster import client_for
from recalld.sources.source import Opening, Source
from recalld.state.store.picks import Pick
from recalld.state.store.store import Store

_EVERY_SECONDS = 1
_AT_ONCE = 200


def opened(opening: Opening) -> Iterator[Source]:
    if topic := opening.config.kafka.review_topic:
        yield ReviewTopic(opening.config.kafka, topic, opening.store, opening.health)


class ReviewTopic(Source):
    """Sends the picks. It is a source only so that the loop polls it.

    It sends on a thread of its own, so counting goes on while the topic cannot be written.
    """

    def __init__(self, settings: Kafka, topic: str, store: Store, health: Health) -> None:
        self._settings = settings
        self._topic = topic
        self._store = store
        self._health = health
        self._producer: Producer | None = None
        self._thread = ThreadPoolExecutor(1, "review topic")
        self._sending: Future[list[Pick]] | None = None
        self._due = 0.0

    def poll(self, wait: float) -> None:
        if self._sending and self._sending.done():
            sent = self._sending.result()
            self._sending = None
            if sent:
                with self._store.transaction():
                    self._store.picks.mark_sent(sent)
            self._due = time.monotonic() + (0 if len(sent) == _AT_ONCE else _EVERY_SECONDS)
        elif not self._sending and time.monotonic() >= self._due:
            self._due = time.monotonic() + _EVERY_SECONDS
            if picks := self._store.picks.unsent(_AT_ONCE):
                self._sending = self._thread.submit(self._send, picks)

    def close(self) -> None:
        self._thread.submit(self._disconnect)
        self._thread.shutdown(wait=False)

    def _send(self, picks: list[Pick]) -> list[Pick]:
        """Returns those that Kafka has."""
        listed = [pick.listed() for pick in picks]
        letters = [Letter(each["id"].encode(), msgspec.json.encode(each)) for each in listed]
        try:
            self._producer = self._producer or client_for(self._settings).producer(self._settings)
            for at in self._producer.send(self._topic, letters):
                if self._producer.send(self._topic, [letters[at]]):
                    raise ClientError("a pick is larger than the topic allows")
        except ClientError as error:
            log.debug("Picks: %s", error)
            self._disconnect()
            self._health.report(
                "review_topic",
                f"Cannot write to the review topic {self._topic}, so picks wait. Check that it "
                "exists, that recalld may write to it, and how large a record it takes.",
            )
            return []
        self._health.report("review_topic", None)
        return picks

    def _disconnect(self) -> None:
        if self._producer:
            self._producer.close()
        self._producer = None
