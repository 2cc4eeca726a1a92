"""Looks for alerts on a thread of its own, and sends to each receiver on another.

The loop only ever reads and writes the outbox for it, so no receiver can hold up counting.
"""

import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import NamedTuple

from recalld.analysis.query.view import View
from recalld.config.serving import Receiver
from recalld.config.values import MINUTE, SECOND, wall_clock
from recalld.daemon.loop import Loop
from recalld.errors import Failure
from recalld.health import Health
from recalld.logs import log
from recalld.serve.notify import alerts
from recalld.serve.notify.alerts import WAITS, Alert, Words
from recalld.serve.notify.outbox import CLAIM_LASTS, Notice, Outbox, Parcel, fingerprint
from recalld.serve.notify.senders import Channel, Undelivered, senders_for
from recalld.serve.notify.summaries import periods_of, summary_of
from recalld.state.store.codec import pack, unpack

_SHARE_OF_TIME = 0.1
_WINDOWS_EVERY = 30 * SECOND
_FAILING_AFTER = 3
_STORE_SECONDS = 10
_OLD = 5 * MINUTE
_CALM = 10 * SECOND

Holding = dict[str, tuple[dict[str, str], Words | None]]


class _Route(NamedTuple):
    name: str
    """For people."""
    receiver: Receiver
    sender: Channel
    thread: ThreadPoolExecutor


class _Progress(NamedTuple):
    newest: int
    """A model's newest event time, as it was `at` some moment."""
    at: int
    is_racing: bool


class _Backlogs:
    """Tells which models' past is being read. A breach that shows then may be long over."""

    def __init__(self) -> None:
        self._marks: dict[str, _Progress] = {}

    def among(self, view: View) -> set[str]:
        """The models that are in a backlog: their events are old, and run ahead of the clock."""
        marks = {}
        now = view.now
        for model in view.models:
            newest = view.model(model).newest
            mark = self._marks.get(model)
            if not mark or newest - mark.newest > 2 * max(_CALM, now - mark.at):
                mark = _Progress(newest, now, True)
            marks[model] = mark if now < mark.at + _CALM else _Progress(newest, now, False)
        self._marks = marks
        return {m for m, mark in marks.items() if mark.is_racing and mark.newest < now - _OLD}


class Notifier:
    """Sends alerts and summaries to the receivers in `notify`.

    `page` is where the status page is served. `on_loop` runs something on the loop's thread.
    """

    def __init__(
        self,
        loop: Loop,
        health: Health,
        page: str,
        clock: Callable[[], int] = wall_clock,
        on_loop: Callable[[Callable[[], None]], Future[None]] | None = None,
    ) -> None:
        self._loop = loop
        self._health = health
        self._page = page
        self._clock = clock
        self._on_loop = on_loop or loop.soon
        self._replica = uuid.uuid4().hex if loop.journal.store.shared else "alone"
        self._receivers: tuple[Receiver, ...] = ()
        self._routes: dict[str, _Route] = {}
        self._sending: dict[str, tuple[Parcel, Future[None]]] = {}
        self._outbox = Outbox()
        """As it last was in the store."""
        self._holding: Holding = {}
        self._stored_at = self._windows_at = 0
        self._of_windows: list[Alert] = []
        self._backlogs = _Backlogs()
        self._store_away: Notice | None = None
        self._told_of_store: dict[str, Future[None]] = {}
        self._wake = threading.Event()
        self._is_closed = False

    def start(self) -> None:
        threading.Thread(target=self._run, name="notify", daemon=True).start()

    def close(self) -> None:
        """Call once the loop has ended. What arrives in a moment is not sent again."""
        self._is_closed = True
        if self._sending:
            self.wait_for_sends(2)
            with suppress(Failure):
                self._store(self._holding)

    def wait_for_sends(self, seconds: float) -> None:
        wait(
            [*(sent for _, sent in self._sending.values()), *self._told_of_store.values()], seconds
        )

    def turn(self) -> None:
        self._follow_config()
        if not (self._routes or self._holding):
            return
        self._tell_of_store()
        if not self._loop.journal.maintenance or "store" in self._health.problems():
            return
        holding = self._find()
        if self._needs_store(holding):
            stored = self._on_loop(lambda: self._store(holding))
            if not wait([stored], _STORE_SECONDS).done and stored.cancel():
                return
            stored.result()

    def _run(self) -> None:
        while not self._is_closed:
            began = time.thread_time()
            try:
                self.turn()
            except Failure as failure:  # the store is away, which the loop reports
                log.debug("Alerts: %s", failure)
            except Exception:
                log.exception("Alerts could not be worked out. Trying again.")
                time.sleep(30)
            self._wake.wait(min(20, max(0.5, (time.thread_time() - began) / _SHARE_OF_TIME)))
            self._wake.clear()

    def _follow_config(self) -> None:
        """A queue goes with a receiver's settings and not its URL, so it outlasts a new token."""
        if (receivers := self._loop.journal.config.notify) == self._receivers:
            return
        routes = {}
        alike = Counter[str]()
        for at, (receiver, sender) in enumerate(
            zip(receivers, senders_for(receivers), strict=True)
        ):
            settings = repr((sorted(receiver.match.items()), receiver.summary, sender.kind))
            alike[settings] += 1
            key = f"{settings} {alike[settings]}"
            thread = self._routes[key].thread if key in self._routes else ThreadPoolExecutor(1)
            routes[key] = _Route(f"notify[{at}]", receiver, sender, thread)
        self._receivers = receivers
        self._routes = routes
        self._stored_at = 0

    def _find(self) -> Holding:
        view = self._loop.view()
        loop = self._loop
        if view.now >= self._windows_at:
            began = time.thread_time()
            self._of_windows = list(alerts.of_windows(view))
            rest = round(SECOND * (time.thread_time() - began) / _SHARE_OF_TIME)
            self._windows_at = view.now + max(_WINDOWS_EVERY, rest)
        found: Iterable[Alert] = (
            *alerts.of_models(view),
            *self._of_windows,
            *alerts.of_health(view, self._health),
            *map(alerts.of_condition, loop.vitals.conditions(view.ledger, view.now)),
        )
        backlogs = self._backlogs.among(view)
        holding = Holding()
        for labels, words in found:
            held = self._outbox.alerts.get(key := fingerprint(labels))
            if held or labels.get("model") not in backlogs:
                due = held.due if held else view.now + WAITS.get(labels["alertname"], 0)
                is_new = due <= view.now and not (held and held.firing)
                holding[key] = labels, words() if is_new else None
        return holding

    def _needs_store(self, holding: Holding) -> bool:
        now = self._clock()
        idle = (key for key in self._routes if key not in self._sending)
        times = (self._outbox.ready_at(key, self._replica) for key in idle)
        return (
            holding.keys() != self._holding.keys()
            or any(words for _, words in holding.values())
            or any(sent.done() for _, sent in self._sending.values())
            or any(time is not None and time <= now for time in times)
            or now >= self._stored_at + CLAIM_LASTS // 3
        )

    def _store(self, holding: Holding) -> None:
        """On the loop's thread. A send begins only once the store says that it is this one's."""
        store = self._loop.journal.store
        now = self._clock()
        config = self._loop.journal.config
        done = {key: each for key, each in self._sending.items() if each[1].done()}
        parcels = {}
        with store.transaction():
            body = store.lock_outbox()
            outbox = unpack(body, Outbox) if body else Outbox()
            for key, (parcel, sent) in done.items():
                outbox.settle(key, parcel, *_outcome(sent), now)
            receivers = {key: route.receiver for key, route in self._routes.items()}
            outbox.follow(self._replica, holding, receivers, now)
            for key, route in self._routes.items():
                if route.receiver.summary:
                    periods = periods_of(config, route.receiver)
                    outbox.begin_period(
                        key, periods.start(now), periods.start(periods.start(now) - 1)
                    )
                if not self._is_closed and (key in done or key not in self._sending):
                    parcels[key] = outbox.take(key, self._replica, route.sender.most_at_once, now)
            store.put_outbox(pack(outbox))
        self._outbox = outbox
        self._holding = holding
        self._stored_at = now
        sending = {key: each for key, each in self._sending.items() if key not in done}
        for key, taken in parcels.items():
            if taken:
                sending[key] = taken, self._begin(self._routes[key], taken)
        self._sending = sending
        self._report_failures()

    def _begin(self, route: _Route, parcel: Parcel) -> Future[None]:
        page = (self._loop.journal.config.page_url or self._page).rstrip("/")

        def send() -> None:
            if not parcel.summary_of:
                return route.sender.alerts(parcel.notices, parcel.dropped, page)
            view = self._loop.view()
            with_report = route.sender.takes_reports
            summary = summary_of(view, route.receiver, parcel.summary_of, with_report)
            return route.sender.summary(summary, page)

        sent = route.thread.submit(send)
        sent.add_done_callback(lambda _: self._wake.set())
        return sent

    def _report_failures(self) -> None:
        failing = {}
        for key, route in self._routes.items():
            if (queue := self._outbox.queue(key)).failures >= _FAILING_AFTER:
                failing[route.name] = (
                    f"Messages to {route.name} ({route.sender.kind}) keep failing: {queue.error}. "
                    "They wait, and are tried again."
                )
        for name in failing.keys() - self._health.failing_receivers.keys():
            log.error("%s", failing[name])
        self._health.failing_receivers = failing

    def _tell_of_store(self) -> None:
        """The outbox is in the store, so each replica tells of that outage by itself."""
        problem = self._health.problems().get("store")
        now = self._clock()
        away = self._store_away
        if problem and not away:
            labels, words = alerts.not_ready("store", problem)
            self._store_away = Notice(labels, words(), now + WAITS[labels["alertname"]])
        elif problem and away and now >= away.starts:
            for key, route in self._routes.items():
                sent = self._told_of_store.get(key)
                is_due = not sent or (sent.done() and sent.exception() and now >= self._stored_at)
                if is_due and not route.receiver.summary and route.receiver.takes(away.labels):
                    self._told_of_store[key] = self._begin(route, Parcel([away]))
                    self._stored_at = now + MINUTE
        elif away and not problem:
            for key in self._told_of_store.keys() & self._routes.keys():
                self._begin(
                    self._routes[key], Parcel([Notice(away.labels, away.words, away.starts, now)])
                )
            self._store_away = None
            self._told_of_store = {}
            self._stored_at = 0


def _outcome(sent: Future[None]) -> tuple[str, int]:
    """What went wrong, if anything, and the pause that the receiver asked for."""
    error = sent.exception()
    if isinstance(error, Undelivered):
        return str(error), error.pause
    if isinstance(error, Failure):
        return f"its summary cannot be made. {error}".rstrip("."), 0
    return type(error).__name__ if error else "", 0
