"""The one loop: a source's batch is read, joined, tallied and committed, and only then shown."""

import gc
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from recalld.counting.last_pairs import tail_of
from recalld.counting.tally import Note, Tally, count, newest_times
from recalld.counting.windows import grain
from recalld.errors import Outage
from recalld.events.event import Events
from recalld.events.records import Refused, refused
from recalld.health import Health
from recalld.join.joiner import Joined, Joiner
from recalld.logs import Once, Throttle
from recalld.parsing.parser import Parser
from recalld.parsing.sheet import Parsed
from recalld.pipeline.journal import Journal
from recalld.scoreboard.board import Scoreboard
from recalld.scoreboard.view import View
from recalld.scoreboard.warnings import join_warning, model_warnings
from recalld.sources.source import BATCH_RECORDS, Batch, Source
from recalld.store.store import Commit, Conflict, Fenced

_WAIT_SECONDS = 0.2
_RETRY_SECONDS = 1
_EXPIRE_EVERY = 1000
_DOUBT_EVERY = 30_000
_SHOWN_PER_REASON = 3


def wall_clock() -> int:
    return time.time_ns() // 10**6


def calm_collector() -> None:
    """A batch makes many short-lived objects and no cycles: do not scan them over and over."""
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)


class Loop:
    """`live` is False over files, where now is the newest event's time."""

    def __init__(
        self,
        journal: Journal,
        sources: Sequence[Source],
        health: Health,
        clock: Callable[[], int] = wall_clock,
        live: bool = True,
    ) -> None:
        self.journal = journal
        self._sources = sources
        self._health = health
        self._clock = clock
        self._live = live
        self._newest = 0
        self._refusals = Throttle(burst=_SHOWN_PER_REASON)
        self._doubts = Once()
        self._busy = False
        self._resting: dict[Source, float] = {}
        self._expired_at, self._doubted_at = 0, clock() - _DOUBT_EVERY + 5000
        self._follow(journal.board)

    def now(self) -> int:
        return self._clock() if self._live or not self._newest else self._newest

    def view(self, with_slices: bool = False) -> View:
        """Any thread may call this."""
        return self.journal.board.view(self.now(), with_slices)

    def turn(self) -> None:
        """Take one batch from each source. Raises Outage only for the store."""
        self.journal.catch_up(self.now())
        self._health.waiting("store", None)
        if self.journal.board is not self._board:
            self._follow(self.journal.board)
            self.journal.compact(self.now(), force=True)
        wait = _WAIT_SECONDS if len(self._sources) == 1 else 0.02
        wait, self._busy = 0 if self._busy else wait, False
        for source in self._sources:
            self._take(source, wait)
        if self._live and self._clock() - self._expired_at >= _EXPIRE_EVERY:
            self._busy = self.expire()
        self.journal.compact(self.now())

    def run(self, stopping: Callable[[], bool]) -> None:
        """Turn until told to stop, through any outage."""
        while not stopping():
            self._health.beat()
            try:
                if "store" in self._health.problems():
                    self.journal.commit(Tally(), Commit(), self.now())
                self.turn()
                self._health.report("store", None)
            except Outage as outage:
                self._health.report(outage.part, str(outage))
                for source in self._sources:
                    source.rewind()
                time.sleep(_RETRY_SECONDS)
            if self._clock() - self._doubted_at >= _DOUBT_EVERY:
                self.log_warnings(fewest=20)

    def expire(self) -> bool:
        """Expire one batch of the halves that are due. Returns whether more are."""
        now = self.now()
        if not (self._board.config.longest_horizon or self._board.waiting):
            self._expired_at = now
            return False
        marks = [source.watermark(now) for source in self._sources]
        watermark = min(mark or 0 for mark in marks)
        due = self.journal.store.due(watermark, BATCH_RECORDS)
        if due:
            joined = self._joiner.expire(due, watermark)
            tally = self._tally(joined.events)
            tally.ledger = dict(joined.ledger)
            with suppress(Conflict):  # another replica got there first
                self._commit(tally, Commit(halves=joined.changes))
        if len(due) < BATCH_RECORDS:
            self._expired_at = now
        return len(due) == BATCH_RECORDS

    def log_warnings(self, fewest: int) -> None:
        self._doubted_at, view = self._clock(), self.view()
        for model in view.models:
            for name, message in model_warnings(view, model, fewest):
                self._doubts.warn((model, name), message)
        if unmatched := join_warning(view, self._joiner.sample_ids, fewest):
            self._doubts.warn("ids", unmatched)

    def _follow(self, board: Scoreboard) -> None:
        self._board = board
        self._grain = grain(board.config)
        self._parser = Parser(board.config, board.known_names)
        self._joiner = Joiner(board.config, self._parser.kinds, self._live)

    def _take(self, source: Source, wait: float) -> None:
        if self._resting.get(source, 0) > time.monotonic():
            time.sleep(wait)
            return
        try:
            if batch := source.poll(wait):
                self._count(source, batch)
        except Fenced:
            source.rewind()
        except Outage as outage:
            if outage.part == "store":
                raise
            self._health.report(outage.part, str(outage))
            self._resting[source] = time.monotonic() + _RETRY_SECONDS
            source.rewind()

    def _count(self, source: Source, batch: Batch) -> None:
        parsed = self._parser.read(batch.records, self._clock())
        self._newest = max(self._newest, parsed.newest)
        while True:
            joined = self._join(parsed.events)
            uncounted = parsed.uncounted | joined.uncounted
            refusals = refused(batch.records, uncounted)
            tally = self._tally(joined.events)
            tally.newest = newest_times(parsed.events)
            tally.notes = self._notes(refusals)
            tally.ledger = _ledger(batch, parsed, joined, refusals, len(uncounted))
            receipts = source.seal(batch, uncounted, self._clock())
            with suppress(Conflict):  # another replica met one of these ids: join them again
                self._commit(tally, Commit(batch.moves, joined.changes, receipts))
                break
        source.committed(batch)
        for note in tally.notes:
            self._refusals.warn(note.reason, f"{note.place}: {note.message}")
        for reason, times in Counter(each.refusal.reason for each in refusals).items():
            self._refusals.skip(reason, max(0, times - _SHOWN_PER_REASON))

    def _join(self, events: Events) -> Joined:
        if events.id is None:
            return Joined(events, None, {}, {})
        halves = self.journal.store.halves
        return self._joiner.join(events, halves, self._clock(), self._board.waiting)

    def _tally(self, events: Events) -> Tally:
        return Tally(count(events, self._grain), tail=tail_of(events, self._board.last))

    def _notes(self, refusals: list[Refused]) -> list[Note]:
        notes, seen = [], Counter[str]()
        for each in refusals:
            reason = each.refusal.reason
            seen[reason] += 1
            if seen[reason] <= _SHOWN_PER_REASON:
                notes.append(Note(self._clock(), each.place, reason, str(each.refusal)))
        return notes

    def _commit(self, tally: Tally, commit: Commit) -> None:
        began = time.monotonic()
        self.journal.commit(tally, commit, self.now())
        self._health.committed(time.monotonic() - began)


def _ledger(
    batch: Batch, parsed: Parsed, joined: Joined, refusals: list[Refused], uncounted: int
) -> dict[tuple[str, ...], float]:
    ledger: dict[tuple[str, ...], float] = {
        ("records",): parsed.size,
        ("passed_over",): uncounted - len(refusals),
        ("from_future",): parsed.from_future,
        ("scores_ignored",): parsed.scores_ignored,
        **Counter(("rejected", each.refusal.reason) for each in refusals),
    }
    return {**{key: n for key, n in ledger.items() if n}, **joined.ledger, **batch.ledger}
