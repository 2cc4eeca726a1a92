"""Records posted over HTTP, waiting for the loop. Each request is answered once it is stored."""

import secrets
import threading
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple

from recalld.access import Endpoint, Right
from recalld.config.settings import REVIEWS, Config
from recalld.health import Health
from recalld.ingest.records import Records, Uncounted
from recalld.names import show
from recalld.sources.http.endpoint import MOST_RECORDS, Declined, Ingest, Reply
from recalld.sources.http.otlp import PATHS, Otlp
from recalld.sources.source import BATCH_BYTES, BATCH_RECORDS, Batch, Opening, Source
from recalld.state.store.codec import pack, unpack
from recalld.state.store.store import Receipt, Store

_BYTES_A_VALUE = 20
"""So that requests of many short rows fill a batch sooner."""


@dataclass
class _Request:
    records: Records
    size: int
    key: bytes | None
    digest: bytes
    reply: Reply = field(default_factory=dict)
    done: Future[Reply] = field(default_factory=Future)

    def kept(self) -> "KeptReply":
        sender = self.records.sender
        return KeptReply(self.digest, self.reply, sender.models if sender else None)


class KeptReply(NamedTuple):
    """The receipt of a post that had a key."""

    digest: bytes
    reply: Reply
    serves: tuple[str, ...] | None = None
    """The patterns of the team's token that posted it."""


def opened(opening: Opening) -> Iterator[Source]:
    if opening.config.http.ingest:
        yield Inbox(opening.config, opening.store, opening.health)


class Inbox(Source):
    """The source for posts. The server's threads put them in, and the loop takes them out."""

    def __init__(self, config: Config, store: Store, health: Health) -> None:
        self.reconfigure(config)
        self.health = health
        self._store = store
        self._changed = threading.Condition()
        self._queue: deque[_Request] = deque()
        self._taken: list[_Request] = []
        self._held = Counter[str]()
        self._closed = False

    def routes(self) -> list[Endpoint]:
        return [
            Ingest(self).at("/v1/events", Right.POST),
            Ingest(self, REVIEWS).at(REVIEWS, Right.ANSWER),
            *(Ingest(self, form=Otlp).at(path, Right.POST) for path in PATHS),
        ]

    def reconfigure(self, config: Config) -> None:
        self.config = config

    def reserve(self, size: int, own: int, team: str) -> None:
        """Claim room for more bytes of a body, or give it back. A team's only request fits."""
        with self._changed:
            held = self._held
            most = self.config.limits.queued_bytes
            is_past = self.config.teams.refuse(most, held.total() + size, held[team] + size)
            if size > 0 and held[team] > own and is_past:
                raise Declined(429, "recalld is behind (`limits.queued_bytes`). Try again shortly.")
            held[team] += size

    def submit(self, records: Records, body: bytes, key: str | None) -> Future[Reply]:
        """Called by any thread. This, or the future, may raise Declined."""
        if not records.values:
            empty = Future[Reply]()
            empty.set_result({"accepted": 0, "passed_over": 0, "refused": []})
            return empty
        # So that a refusal on the page can be traced to the request that it came in.
        name = f"HTTP request {show(key) if key else secrets.token_hex(4)}"
        records.place = lambda at: f"{name} record {at}"
        records.stream = name
        records.most_rows = max(MOST_RECORDS, self.config.limits.rows)
        # Each team has keys of its own, or one could read another's reply.
        team = f"\0{records.sender.name}" if records.sender else ""
        hashed = _hash(f"{key}{team}".encode()) if key else None
        request = _Request(
            records,
            max(len(body), _BYTES_A_VALUE * body.count(b",")),
            hashed,
            _hash(body) if key else b"",
        )
        request.done.set_running_or_notify_cancel()  # a client that hangs up cannot call it off
        with self._changed:
            if self._closed:
                raise Declined(503, "recalld is stopping.")
            self._queue.append(request)
            self._changed.notify()
        return request.done

    def poll(self, wait: float) -> Batch | None:
        with self._changed:
            self._changed.wait_for(lambda: self._queue, wait)
        count = size = 0
        while self._queue and count < BATCH_RECORDS and size < BATCH_BYTES:
            request = self._queue[0]
            if request.key and any(request.key == taken.key for taken in self._taken):
                break  # by the next batch, its twin has a receipt
            receipt = request.key and self._store.receipt(request.key)
            self._queue.popleft()
            if not receipt:
                self._taken.append(request)
                count = count + len(request.records.values)
                size = size + request.size
                continue
            digest, reply, _ = unpack(receipt, KeptReply)
            if digest == request.digest:
                request.done.set_result(reply | {"repeated": True})
            else:
                problem = "This Idempotency-Key was already used with another body."
                request.done.set_exception(Declined(422, problem))
        return Batch([request.records for request in self._taken]) if self._taken else None

    def seal(self, batch: Batch, uncounted: Uncounted, now: int) -> list[Receipt]:
        start = 0
        for request in self._taken:
            size = len(request.records.values)
            own = [n for n in range(start, start + size) if n in uncounted] if uncounted else []
            refused = [
                {"index": number - start, "reason": refusal.reason, "message": str(refusal)}
                for number in own
                if (refusal := uncounted[number])
            ]
            passed = len(own) - len(refused)
            request.reply = {"accepted": size - len(own), "passed_over": passed, "refused": refused}
            for remark, numbers in batch.remarks.items():
                if many := bisect_left(numbers, start + size) - bisect_left(numbers, start):
                    request.reply[remark.name.lower()] = many
                    request.reply.setdefault("warnings", []).append(remark.value)
            start += size
        return [Receipt(r.key, now, pack(r.kept())) for r in self._taken if r.key]

    def committed(self, batch: Batch) -> None:
        for request in self._taken:
            request.done.set_result(request.reply)
        self._taken = []

    def rewind(self) -> None:
        with self._changed:
            waiting = [*self._taken, *self._queue]
            self._taken = []
            self._queue.clear()
        for request in waiting:
            problem = "The store did not confirm. Send it again with the same Idempotency-Key."
            request.done.set_exception(Declined(503, problem))

    def close(self) -> None:
        self._closed = True
        self.rewind()


def _hash(raw: bytes) -> bytes:
    return blake2b(raw, digest_size=16).digest()
