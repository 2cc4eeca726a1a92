"""The loop's work between batches, a few milliseconds at a time."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from recalld.config.values import DAY, HOUR, MINUTE, SECOND
from recalld.counts.delta import Delta
from recalld.daemon.allocator import give_memory_back
from recalld.daemon.forgetting import without_halves
from recalld.errors import Outage
from recalld.ingest.ledger import Stat
from recalld.join.entry import is_forgotten
from recalld.logs import log
from recalld.state.checkpoint import Checkpoint, Steps
from recalld.state.state import State
from recalld.state.store.store import Commit, Conflict, Outdated, Store

ANSWERED_PICKS_LAST = 10 * MINUTE
_MOST_DELTAS = 1000
_MOST_HEAD = 96 * 2**20
_MOST_HEAD_OVER_FILES = 8 * 2**20
_TIDY_EVERY = 10 * SECOND
_TIDY_SHARE = 0.02
"""Of the time, at most."""
_LEAST_SECONDS = 0.01
_BATCHES_AVERAGED = 8
_BESIDE_A_CHECKPOINT = 0.25


def _repeat(step: Callable[[], bool], seconds: float) -> bool:
    """A step gives False if it has nothing to do, or has to wait. Returns whether time ran out."""
    until = time.perf_counter() + max(_LEAST_SECONDS, seconds)
    while step():
        if time.perf_counter() > until:
            return True
    return False


class Maintenance:
    """Checkpoints, erasing and tidying. Any method may raise Outage.

    A checkpoint comes first, since memory waits for it.
    """

    def __init__(
        self, state: State, store: Store, now: int, commit: Callable[[Delta, Commit, int], None]
    ) -> None:
        self._state = state
        self._store = store
        self._now = now
        self._commit = commit
        most = _MOST_HEAD if state.context.forgets else _MOST_HEAD_OVER_FILES
        self._most_head = min(most, state.config.limits.memory // 4 + 1)
        self._erased: dict[str, tuple[int, int]] = {}
        """Of `Plan.forgotten`. A start looks again, as the last run may have been cut short."""
        self._forgotten_at_start = state.plan.forgotten
        self._erased_at = state.plan.erased_at if state.plan.erased_at < now - DAY else 0
        self._checkpoint: tuple[int, Steps] | None = None
        """The one under way, by its barrier."""
        self._other: Steps | None = None
        self._batch_seconds = 0.0
        self._started_at = now
        self._tidy_at = now + _TIDY_EVERY

    @property
    def is_erasing(self) -> bool:
        plan = self._state.plan
        return (
            not plan.forgotten.items() <= self._erased.items() or plan.erased_at != self._erased_at
        )

    def work(self, now: int, seconds: float) -> bool:
        """Works for about as long as a batch takes. Returns whether there is more to do at once.

        `seconds` is what the last batch took. Other work keeps a small share beside a checkpoint,
        since under a heavy load there always is one.
        """
        state = self._state
        self._now = now
        self._batch_seconds += (seconds - self._batch_seconds) / _BATCHES_AVERAGED
        if not state.due and self._needs_checkpoint():
            self._ask_for_checkpoint()
        # So steep that the head stays under about twice its limit, whatever a checkpoint costs.
        urgency = max(1, state.snapshot.head_size / self._most_head) ** 4 if state.due else 0
        is_saving = _repeat(self._checkpoint_step, self._batch_seconds * urgency)
        share = _BESIDE_A_CHECKPOINT if state.due else 1
        return _repeat(self._other_step, self._batch_seconds * share) or is_saving

    def save(self, now: int, everything: bool) -> Steps:
        """Asks for a checkpoint, and gives all of its steps."""
        state = self._state
        self._now = now
        self._ask_for_checkpoint()
        while due := state.due:
            for went_on in Checkpoint(state, self._store, lambda: now, everything).steps():
                yield went_on
                if state.due is not due:
                    break

    def _checkpoint_step(self) -> bool:
        state = self._state
        if not state.due:
            return False
        if not self._checkpoint or self._checkpoint[0] != state.due.sequence:
            steps = Checkpoint(state, self._store, lambda: self._now).steps()
            self._checkpoint = state.due.sequence, steps
        # An Outage ends the steps. Then new ones begin, and pass over what is done.
        under_way = self._checkpoint
        self._checkpoint = None
        went_on = next(under_way[1], None)
        self._checkpoint = None if went_on is None else under_way
        return went_on is not False

    def _other_step(self) -> bool:
        other = self._other or self._next()
        self._other = None
        if other is None:
            return False
        went_on = next(other, None)
        self._other = None if went_on is None else other
        return went_on is not False

    def _needs_checkpoint(self) -> bool:
        """After many deltas or a large head; and each hour, so that a quiet store ages too."""
        state = self._state
        at = self._state.snapshot
        if at.sequence - at.shards.sequence > _MOST_DELTAS:
            return True
        is_old = self._now >= max(at.barrier_time, self._started_at) + HOUR
        return state.since_barrier > self._most_head or (is_old and state.context.forgets)

    def _ask_for_checkpoint(self) -> None:
        with suppress(Outdated):
            self._commit(Delta(checkpoint=max(1, self._now)), Commit(), self._now)

    def _next(self) -> Steps | None:
        if self.is_erasing and not self._state.due:
            return self._erase()
        return self._tidy() if self._now >= self._tidy_at else None

    def _erase(self) -> Steps:
        """Removes what a checkpoint leaves of forgotten models and ids: halves, and copies."""
        store = self._store
        at = self._state.snapshot
        is_due = not at.plan.forgotten.items() <= self._forgotten_at_start.items()
        is_due |= at.plan.erased_at != self._erased_at
        is_gone = partial(is_forgotten, at.plan)
        for page in store.pages("entries") if at.plan.forgotten != self._erased else ():
            changes, ledger = without_halves(page, is_gone)
            while keys := [row[0] for row in (*changes.changed, *changes.removed)]:
                is_due = True
                with suppress(Conflict, Outdated):
                    self._commit(Delta(ledger=ledger), Commit(halves=changes), self._now)
                    break
                yield False
                changes, ledger = without_halves(store.halves(keys).items(), is_gone)
            yield True
        store.drop_journal(at.shards.sequence)
        try:
            store.erase_deleted(thoroughly=is_due)
        except Outage as outage:  # it takes as much free space as the file
            log.warning("Pieces of what was erased may stay in the store's file. %s", outage)
        self._erased = at.plan.forgotten
        self._erased_at = at.plan.erased_at

    def _follow(self) -> Steps:
        """Let the models' states catch up, so that a reader has little left to do."""
        up_to = self._state.snapshot.sequence
        is_behind = True
        while is_behind:
            with self._state.if_free() as models:
                is_behind = not models or models.step(up_to)
            yield models is not None

    def _tidy(self) -> Steps:
        """Retires idle models, drops what is too old, and measures each model's memory."""
        state = self._state
        spent = 0.0
        names = list[str]()
        at = None
        self._tidy_at = self._now + _TIDY_EVERY
        yield from self._follow()
        while at is None or names:
            began = time.perf_counter()
            with state.if_free() as models:
                if models and at is None:
                    at = state.moment(self._now)
                    names = state.retire(models, at, quietly=not state.context.forgets)
                elif models and at and (name := names.pop()) in models.held:
                    if models.get(name).tidy(at):
                        models.get(name).changed = state.snapshot.sequence + 1
                    state.note_names(name, models)
            spent += time.perf_counter() - began
            yield models is not None
        self._tidy_at = max(self._tidy_at, self._now + round(SECOND * spent / _TIDY_SHARE))
        if any(line.stat is Stat.PICKED for line in state.ledger):
            self._store.drop_answered_picks(self._now - ANSWERED_PICKS_LAST)
        self._store.erase_deleted()
        give_memory_back()
