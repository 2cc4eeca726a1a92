"""When the alerts about recalld itself hold. Most take its counters of some minutes ago."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from recalld.analysis.summary.conditions import Condition
from recalld.config.values import HOUR, MINUTE, SECOND
from recalld.health import Health
from recalld.ingest.ledger import Ledger, Stat

_EVERY = 30 * SECOND
_LOSSES_LAST = 6 * HOUR
_REFUSALS_LAST = 15 * MINUTE
_LAG_AGO = 10 * MINUTE
_MOST_REFUSED = 0.01
_MOST_LAG = 10_000
_GROWN = 1.1
LOST_STATUSES = (400, 413, 415)
"""Senders try again after 429 and 503, and a stranger can cause 401."""


class _Counters(NamedTuple):
    time: int
    records: float
    refused: float
    lost: dict[tuple[tuple[str, str], ...], float]
    """By the labels of its alert."""
    requests: Counter[tuple[str, int]]
    lag: Counter[str]


class Vitals:
    """The loop takes the samples, the first before it reads a record. Any thread may ask."""

    def __init__(self, health: Health) -> None:
        self._health = health
        self._samples: list[_Counters] = []

    def sample(self, ledger: Ledger, now: int) -> None:
        if not self._samples or now >= self._samples[-1].time + _EVERY:
            kept = (each for each in self._samples if each.time >= now - _LOSSES_LAST)
            self._samples = [*kept, self._of(ledger, now)]

    def conditions(self, ledger: Ledger, now: int) -> Iterator[Condition]:
        for receiver in self._health.failing_receivers:
            yield Condition("receiver_failing", {"receiver": receiver}, 1)
        if not (samples := self._samples):
            return
        at = self._of(ledger, now)

        def ago(length: int) -> _Counters:
            return next((each for each in samples if each.time >= now - length), at)

        before = ago(_REFUSALS_LAST)
        share = (at.refused - before.refused) / max(1, at.records - before.records)
        if share > _MOST_REFUSED:
            yield Condition("refusals_high", {}, share)
        for (route, status), times in (at.requests - before.requests).items():
            yield Condition("requests_refused", {"route": route, "status": str(status)}, times)
        for labels, lost in at.lost.items():
            if (more := lost - ago(_LOSSES_LAST).lost.get(labels, 0)) > 0:
                yield Condition("records_lost", dict(labels), more)
        earlier = ago(_LAG_AGO).lag
        for topic, lag in at.lag.items():
            if topic in earlier and lag > max(_MOST_LAG, _GROWN * earlier[topic]):
                yield Condition("lag_growing", {"topic": topic}, lag)

    def _of(self, ledger: Ledger, now: int) -> _Counters:
        lost: dict[tuple[tuple[str, str], ...], float] = {}
        refused = 0.0
        for (stat, _, about), amount in ledger.items():
            refused += amount * (stat is Stat.REJECTED)
            if stat is Stat.LOST:
                lost[(("topic", about),)] = amount
            elif stat is Stat.RESTARTED and not about.startswith("/"):  # a rotation is no loss
                lost[(("source", about),)] = amount
            elif stat is Stat.GAPS:
                lost[()] = lost.get((), 0) + amount
        requests = Counter[tuple[str, int]]()
        lag = Counter[str]()
        for (route, status, _), each in self._health.declined_requests.copy().items():
            requests[route, status] += each.times * (status in LOST_STATUSES)
        for (topic, _), behind in self._health.lag.copy().items():
            lag[topic] += behind
        return _Counters(now, ledger.of(Stat.RECORDS), refused, lost, requests, lag)
