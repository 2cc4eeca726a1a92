"""Which alerts are firing, and what each receiver has yet to be sent. It is stored, as one value.

Every replica changes it under the store's lock, so a message is queued once and sent by one.
"""

from collections.abc import Mapping
from hashlib import blake2b
from itertools import takewhile

from msgspec import Struct, field
from msgspec.structs import replace

from recalld.config.serving import Receiver
from recalld.config.values import DAY, MINUTE, SECOND
from recalld.serve.notify.alerts import WAITS, Words

CLAIM_LASTS = 90 * SECOND
"""A replica that has not confirmed an alert for so long is taken to be gone."""
_LEASE_LASTS = 2 * MINUTE
_LONGEST_PAUSE = 5 * MINUTE
_BURST, _BURST_LASTS = 3, MINUTE
"""So many messages go at once. What comes beyond them in this time is sent as one."""
_KEPT_UNNAMED = 7 * DAY
_MOST_WAITING = 5000


class Notice(Struct, frozen=True):
    """The news that an alert has begun, or ended."""

    labels: dict[str, str]
    words: Words
    starts: int
    ends: int = 0

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.labels)


class Held(Struct):
    """An alert whose condition holds."""

    labels: dict[str, str]
    since: int
    claims: dict[str, int] = {}
    """By the replica that sees it hold: until when that counts."""
    firing: Notice | None = None
    told: list[str] = []
    """The receivers that have it, and so are to hear of its end."""

    @property
    def due(self) -> int:
        return self.since + WAITS.get(self.labels["alertname"], 0)


class Queue(Struct):
    """What one receiver has yet to be sent, and how its last sends went."""

    notices: list[Notice] = []
    dropped: int = 0
    """How many did not fit."""
    summary_of: int = 0
    """The start of the period whose summary is due, if one is."""
    period: int = 0
    """The start of the one that is under way."""
    named_at: int = 0
    """When a config last had its receiver."""
    sender: str = ""
    busy_until: int = 0
    """A send is under way, or has failed."""
    failures: int = 0
    error: str = ""
    sent_at: list[int] = []


class Parcel(Struct, frozen=True):
    """What goes in one message."""

    notices: list[Notice] = []
    dropped: int = 0
    summary_of: int = 0


class Outbox(Struct):
    """The alerts that are firing, and each receiver's queue. Replicas share it."""

    alerts: dict[str, Held] = field(default_factory=dict)
    """By fingerprint."""
    queues: dict[str, Queue] = field(default_factory=dict)
    """By the receiver's key."""

    def follow(
        self,
        replica: str,
        holding: Mapping[str, tuple[dict[str, str], Words | None]],
        receivers: Mapping[str, Receiver],
        now: int,
    ) -> None:
        """Starts and ends alerts by all that one replica now sees. One ends when none sees it."""
        for key, (labels, words) in holding.items():
            held = self.alerts.setdefault(key, Held(labels, now))
            held.claims[replica] = now + CLAIM_LASTS
            if words and not held.firing and now >= held.due:
                held.firing = Notice(labels, words, now)
        for key, held in list(self.alerts.items()):
            if key not in holding:
                held.claims.pop(replica, None)
            held.claims = {name: until for name, until in held.claims.items() if until > now}
            if not held.claims:
                del self.alerts[key]
            if held.firing and not held.claims:
                for name in (each for each in held.told if each in self.queues):
                    self._add(name, replace(held.firing, ends=now))
            elif held.firing:
                for name, receiver in receivers.items():
                    if not (receiver.summary or name in held.told) and receiver.takes(held.labels):
                        held.told.append(name)
                        self._add(name, held.firing)
        for name in receivers:
            self.queue(name).named_at = now
        self.queues = {n: q for n, q in self.queues.items() if q.named_at > now - _KEPT_UNNAMED}

    def queue(self, name: str) -> Queue:
        return self.queues.setdefault(name, Queue())

    def begin_period(self, name: str, start: int, start_before: int) -> None:
        """The first period that a receiver sees begin brings its first summary."""
        queue = self.queue(name)
        if 0 < queue.period < start:
            queue.summary_of = start_before
        queue.period = max(queue.period, start)

    def ready_at(self, name: str, replica: str) -> int | None:
        """When a receiver's next message may go, if it has one. Call with no send under way."""
        queue = self.queue(name)
        if not (queue.notices or queue.summary_of):
            return None
        rests_until = queue.sent_at[0] + _BURST_LASTS if len(queue.sent_at) == _BURST else 0
        # A send of its own that is not under way was cut short by a restart.
        return max(rests_until, 0 if queue.sender == replica else queue.busy_until)

    def take(self, name: str, replica: str, most: int, now: int) -> Parcel | None:
        """The next message for a receiver, if one is due.

        No other replica sends to that receiver until `settle`, or for some minutes.
        """
        if (ready_at := self.ready_at(name, replica)) is None or ready_at > now:
            return None
        queue = self.queue(name)
        seen = set[str]()
        queue.sender = replica
        queue.busy_until = now + _LEASE_LASTS

        def is_first_of_its_alert(notice: Notice) -> bool:
            is_first = notice.fingerprint not in seen
            seen.add(notice.fingerprint)
            return is_first

        notices = list(takewhile(is_first_of_its_alert, queue.notices[:most]))
        return Parcel(notices, queue.dropped, queue.summary_of)

    def settle(self, name: str, parcel: Parcel, error: str, pause: int, now: int) -> None:
        """Notes how a send went.

        `error` is empty if it arrived. `pause` is what the receiver asked for.
        """
        queue = self.queue(name)
        queue.sender = ""
        queue.error = error
        if error:
            queue.failures += 1
            backoff = min(_LONGEST_PAUSE, SECOND * 2 ** min(queue.failures, 20))
            queue.busy_until = now + max(pause, backoff)
            return
        sent = {(each.fingerprint, each.starts, each.ends) for each in parcel.notices}
        queue.notices = [n for n in queue.notices if (n.fingerprint, n.starts, n.ends) not in sent]
        queue.dropped = max(0, queue.dropped - parcel.dropped)
        queue.summary_of *= queue.summary_of != parcel.summary_of
        queue.failures = queue.busy_until = 0
        queue.sent_at = [*queue.sent_at, now][-_BURST:]

    def _add(self, name: str, notice: Notice) -> None:
        """A full queue loses its oldest, and the next message says how many."""
        queue = self.queue(name)
        queue.notices.append(notice)
        if len(queue.notices) > _MOST_WAITING:
            del queue.notices[0]
            queue.dropped += 1


def fingerprint(labels: Mapping[str, str]) -> str:
    return blake2b(repr(sorted(labels.items())).encode(), digest_size=8).hexdigest()
