"""The one loop. It only orders the steps: apply, reload, read and commit, expire, maintain."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from recalld.analysis.advice.warnings import Caution, every_warning
from recalld.analysis.query.view import View
from recalld.config.values import EVER, MINUTE, SECOND, wall_clock
from recalld.counts.delta import Delta
from recalld.daemon.batches import Batches, Screen
from recalld.daemon.forgetting import forgetting
from recalld.daemon.journal import Journal
from recalld.daemon.planning import Planner
from recalld.daemon.vitals import Vitals
from recalld.errors import Failure, Outage
from recalld.health import Health
from recalld.ingest.ledger import Stat
from recalld.join.entry import TIMERS_IN_A_ROW
from recalld.logs import Once
from recalld.sources.source import BATCH_RECORDS, Batch, Source
from recalld.state.store.store import Commit, Conflict, Fenced, Outdated

RETRY_SECONDS = 1
_WAIT_SECONDS = 0.2
_EXPIRE_EVERY = SECOND
_BACKLOG_AFTER = MINUTE
_WARN_EVERY = 30 * SECOND
_MODELS_WARNED_OF_AT_ONCE = 100
_TIMERS_AT_ONCE = BATCH_RECORDS // TIMERS_IN_A_ROW
_FORGET_TRIES = 50
_T = TypeVar("_T")


class Sources:
    """Polls each source in turn. One that is out rests for a second, while the others go on."""

    def __init__(self, sources: Sequence[Source], health: Health) -> None:
        self._sources = sources
        self._health = health
        self._resting: dict[Source, float] = {}

    def take(self, count: Callable[[Source, Batch], None], hurry: bool) -> None:
        """Raises Outage only for the store."""
        wait = 0 if hurry else _WAIT_SECONDS if len(self._sources) == 1 else 0.02
        for source in self._sources:
            if self._resting.get(source, 0) > time.monotonic():
                time.sleep(wait)
                continue
            try:
                if batch := source.poll(wait):
                    count(source, batch)
            except Fenced:
                source.rewind()
            except Outage as outage:
                if outage.part == "store":
                    raise
                self._health.report(outage.part, str(outage))
                self._resting[source] = time.monotonic() + RETRY_SECONDS
                source.rewind()

    def rewind(self) -> None:
        for source in self._sources:
            source.rewind()

    def watermark(self, now: int) -> int:
        """All that any source had been sent by this time is committed."""
        return min(source.watermark(now) or 0 for source in self._sources)


class Loop:
    """Reads, counts and commits in turns. Over files `live` is False: now is the newest event."""

    def __init__(
        self,
        journal: Journal,
        sources: Sequence[Source],
        health: Health,
        clock: Callable[[], int] = wall_clock,
        live: bool = True,
        screen: Screen | None = None,
    ) -> None:
        self.journal = journal
        self._sources = Sources(sources, health)
        self._planner = Planner(journal)
        self._health = health
        self._clock = clock
        self._live = live
        self._new_batches = partial(Batches, journal, health, clock, live, screen)
        self.batches = self._new_batches()
        self.vitals = Vitals(health)
        self._warnings = Once()
        self._busy = self._is_behind = False
        self._errands: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._expired_at = 0
        self._warn_at: float = clock() + 5 * SECOND
        self._unwarned: list[str] = []

    @property
    def is_busy(self) -> bool:
        """Whether the next turn has work even with no new records."""
        return self._busy

    def now(self) -> int:
        return self.batches.now()

    def view(self, only: Sequence[str] | None = None) -> View:
        """The state as it is now. Any thread may call this."""
        return self.journal.state.view(self.now(), only)

    def soon(self, work: Callable[[], _T]) -> Future[_T]:
        """Any thread may call this, to have the loop do something between two batches."""
        self._errands.append((work, done := Future[_T]()))
        return done

    def forget(self, models: list[str], only_objectives: bool) -> None:
        """Call on the loop's thread. Every replica follows. Raises Failure."""
        for _ in range(_FORGET_TRIES):
            state = self.journal.state
            now = self.now()
            delta = forgetting(state.plan, state.config, models, only_objectives, now)
            with suppress(Conflict, Outdated):
                return self.journal.commit(delta, Commit(forgotten=delta.forgotten), now)
            time.sleep(0.1)
            self.journal.catch_up(now)
        raise Failure("Another replica is saving, so nothing was changed. Try again.")

    def turn(self) -> None:
        """Take one batch from each source. Raises Outage only for the store."""
        self.catch_up()
        if self._errands:
            self._do_errands()
            self.catch_up()
        self._health.waiting("store", None)
        self.vitals.sample(self.journal.state.ledger, self._clock())
        hurry = self._busy
        self._busy = False
        began = time.thread_time()
        self._sources.take(self._count, hurry)
        if self._live and self._clock() - self._expired_at >= _EXPIRE_EVERY:
            self._busy = self.expire()
        self.journal.state.note_backlog(self._is_behind)
        if maintenance := self.journal.maintenance:
            self._busy |= maintenance.work(self.now(), time.thread_time() - began)

    def run(self, stopping: Callable[[], bool]) -> None:
        """Turn until told to stop, through any outage."""
        while not stopping():
            self._health.beat()
            try:
                if "store" in self._health.problems():
                    self.journal.store.check_peers()
                    with suppress(Outdated):
                        self.journal.commit(Delta(), Commit(), self.now())
                self.turn()
                self._health.report("store", None)
            except Outage as outage:
                self._health.report(outage.part, str(outage))
                self._sources.rewind()
                time.sleep(RETRY_SECONDS)
            if self._clock() >= self._warn_at:
                self._warn_beside()

    def expire(self) -> bool:
        """Expire one batch of the halves that are due. Returns whether more are."""
        now = self.now()
        state = self.journal.state
        timers = []
        watermark = self._sources.watermark(now)
        self._is_behind = watermark < now - _BACKLOG_AFTER
        if state.config.longest_horizon or state.ledger.of(Stat.STORED_IDS):
            timers = self.journal.store.timers(watermark, _TIMERS_AT_ONCE)
        if timers:
            self.batches.expire(timers, watermark)
        if len(timers) < _TIMERS_AT_ONCE:
            self._expired_at = now
        return len(timers) == _TIMERS_AT_ONCE

    def log_warnings(self, fewest: int, only: Sequence[str] | None = None) -> list[Caution]:
        found = list(every_warning(self.view(only), self.batches.joiner.sample_ids, fewest))
        for warning in found:
            self._warnings.warn((warning.model, warning.name), warning.message)
        return found

    def catch_up(self) -> None:
        """Applies what other replicas have committed, and takes up a new config."""
        while True:
            self.journal.catch_up(self.now())
            with suppress(Outdated):
                self._planner.follow(self._clock())
                break
        if not self.batches.are_for(self.journal.state):
            self.batches = self._new_batches()

    def _count(self, source: Source, batch: Batch) -> None:
        """Counts a batch; again if another replica forgot a model or changed the config."""
        while True:
            with suppress(Outdated):
                return self.batches.count(source, batch)
            self.catch_up()

    def _do_errands(self) -> None:
        while self._errands:
            work, done = self._errands.popleft()
            if done.set_running_or_notify_cancel():
                try:
                    done.set_result(work())
                except Failure as failure:
                    done.set_exception(failure)

    def _warn_beside(self) -> None:
        """Logs some models' warnings on a thread, as any reader would, and then rests long."""
        self._warn_at = EVER
        self._unwarned = self._unwarned or sorted(self.journal.state.every_name)
        some = self._unwarned[:_MODELS_WARNED_OF_AT_ONCE]
        del self._unwarned[:_MODELS_WARNED_OF_AT_ONCE]

        def warn() -> None:
            used = time.thread_time()
            try:
                with suppress(Outage):
                    self.log_warnings(fewest=20, only=some)
            finally:
                rest = 50 * SECOND * (time.thread_time() - used)
                self._warn_at = self._clock() + max(0 if self._unwarned else _WARN_EVERY, rest)

        threading.Thread(target=warn, name="warnings", daemon=True).start()
