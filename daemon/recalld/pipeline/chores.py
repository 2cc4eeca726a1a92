"""The loop's work between batches: saving and tidying, a few milliseconds at a time."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from recalld.allocator import give_memory_back
from recalld.config.values import DAY, HOUR, SECOND
from recalld.counting.tally import Tally
from recalld.errors import Outage
from recalld.join.entry import is_forgotten
from recalld.logs import log
from recalld.objectives.mistakes import LONGEST
from recalld.pipeline.erasing import without_halves
from recalld.pipeline.saving import Saver, Steps
from recalld.state.board import Scoreboard
from recalld.store.store import Commit, Conflict, Outdated, Store

_MOST_TALLIES = 1000
_TIDY_EVERY = 10 * SECOND
_TIDY_SHARE = 0.02
"""Of the time, at most."""
_LEAST_SECONDS = 0.01


class Chores:
    """A save comes first, since memory waits for it. Any method may raise Outage."""

    def __init__(
        self,
        board: Scoreboard,
        store: Store,
        saved_up_to: int,
        now: int,
        commit: Callable[[Tally, Commit, int], None],
    ) -> None:
        self._commit = commit
        self._erased: dict[str, tuple[int, int]] = {}
        """Of `Plan.forgotten`. A start looks again, as the last run may have been cut short."""
        self._forgotten_at_start = board.plan.forgotten
        self._board, self._store, self._now = board, store, now
        self._saver = Saver(board, store, saved_up_to, lambda: self._now)
        self._saving: Steps | None = None
        self._other: Steps | None = None
        self._tidy_at, self._hourly_at, self._daily_at = now + _TIDY_EVERY, now + HOUR, now + DAY

    @property
    def is_erasing(self) -> bool:
        return not self._board.plan.forgotten.items() <= self._erased.items()

    def work(self, now: int, seconds: float) -> bool:
        """For about as long as the last batch took. Returns whether there is more to do at once."""
        board, self._now = self._board, now
        behind = max(1, board.backlog.size / board.most_backlog) ** 4
        until = time.perf_counter() + max(_LEAST_SECONDS, seconds * behind)
        while self._step():
            if time.perf_counter() > until:
                return True
        return False

    def finish(self, now: int, whole: bool) -> None:
        self._now, self._saving, self._other = now, None, None
        _run(self._saver.save())
        for name in self._aging(daily=whole):
            _run(self._saver.rewrite(name))
        if whole:
            _run(self._saver.save())  # which ages the history that has just been written

    def _step(self) -> bool:
        """False if there is nothing to do, or it has to wait."""
        board = self._board
        is_long = board.published.sequence - self._saver.saved_up_to > _MOST_TALLIES
        if not self._saving and (is_long or board.backlog.size > board.most_backlog):
            self._saving = self._saver.save()
        if not (self._saving or self._other):
            self._other = self._next()
        steps = self._saving or self._other
        if steps is None:
            return False
        went_on = None
        try:
            went_on = next(steps, None)
        finally:
            if went_on is None and steps is self._saving:
                self._saving = None
            elif went_on is None:
                self._other = None
        return went_on is not False

    def _next(self) -> Steps | None:
        outgrown, forgets = self._saver.outgrown, self._board.context.forgets
        if self.is_erasing:
            return self._erase()
        if forgets and self._now >= self._hourly_at:
            daily = self._now >= self._daily_at
            self._hourly_at = self._now + HOUR
            self._daily_at = self._now + DAY if daily else self._daily_at
            return self._age(daily)
        if forgets and self._now >= self._tidy_at:
            return self._tidy()
        if outgrown:
            del outgrown[name := next(iter(outgrown))]
            return self._saver.rewrite(name)
        return None

    def _erase(self) -> Steps:
        """What is left of forgotten models: their halves, their tallies, and copies of both."""
        store, at = self._store, self._board.published
        is_due = not at.plan.forgotten.items() <= self._forgotten_at_start.items()
        is_gone = partial(is_forgotten, at.plan)
        for page in store.pages("entries"):
            changes, ledger = without_halves(page, is_gone)
            while keys := [row[0] for row in (*changes.changed, *changes.removed)]:
                is_due = True
                with suppress(Conflict, Outdated):
                    self._commit(Tally(ledger=ledger), Commit(halves=changes), self._now)
                    break
                yield False
                changes, ledger = without_halves(store.halves(keys).items(), is_gone)
            yield True
        while store.snapshot_sequence() < at.sequence:
            self._saving = self._saver.save()
            yield False
        store.drop_journal(at.sequence)
        try:
            store.erase_deleted(thoroughly=is_due)
        except Outage as outage:  # it takes as much free space as the file
            log.warning("Pieces of forgotten models may stay in the store's file. %s", outage)
        self._erased = at.plan.forgotten

    def _age(self, daily: bool) -> Steps:
        self._saving = self._saver.save()
        yield True
        self._saver.outgrown |= dict.fromkeys(self._aging(daily))

    def _aging(self, daily: bool) -> list[str]:
        """What is stored has to age even on a quiet day. An objective is written each hour, since
        additions would not reach it once the config has left it out."""
        config, changed = self._board.config, self._store.models_with_additions()
        if not daily:
            return sorted(name for name in changed if config.model(name).objectives)
        recent = self._now - LONGEST - 2 * DAY
        with_examples = (
            name
            for name, heard in self._store.models().items()
            if heard > recent
            and (
                config.model(name).objectives
                or config.model(name).baseline
                or config.model(name).examples
            )
        )
        return sorted({*changed, *with_examples})

    def _tidy(self) -> Steps:
        board, spent = self._board, 0.0
        self._tidy_at = self._now + _TIDY_EVERY
        names: list[str] | None = None
        while names is None or names:
            began = time.perf_counter()
            with board.if_free() as residents:
                if residents and names is None:
                    board.retire(self._now)
                    residents.measure_all()
                    names = residents.names()
                elif residents and names:
                    residents.tidy(names.pop(), board.published.sequence, self._now)
            spent += time.perf_counter() - began
            yield residents is not None
        self._tidy_at = max(self._tidy_at, self._now + round(SECOND * spent / _TIDY_SHARE))
        self._store.erase_deleted()
        give_memory_back()


def _run(steps: Steps) -> None:
    for went_on in steps:
        if not went_on:
            time.sleep(0.01)
