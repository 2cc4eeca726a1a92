"""Moves the head into the store, so that the journal can be cut.

Each step is one short transaction, and records the barrier that it has reached. So a kill may come
between any two, and replicas may share the work.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from recalld.analysis.objectives.stretches import exactness
from recalld.arrays import portions
from recalld.config.times import History
from recalld.config.values import DAY
from recalld.counts.block import Block, Use, merged, spread_together, stacked
from recalld.counts.downsampling import (
    TrailAge,
    coarsened,
    for_windows,
    leaving_windows,
    new_in_trail,
    trail_grain,
)
from recalld.counts.history import days_in
from recalld.counts.periods import Calendar, undated
from recalld.counts.plan import HISTORY
from recalld.logs import Throttle
from recalld.state.model import Moment
from recalld.state.models import Models
from recalld.state.snapshot import Snapshot
from recalld.state.state import State
from recalld.state.store.codec import pack
from recalld.state.store.shards import Shard, opened_day, packed_day, shards_in, split
from recalld.state.store.store import ShardKey, Store
from recalld.state.store.totals import add_totals, age_totals

Steps = Iterator[bool]
"""Each is short. It gives False if it has to wait for a reader or another replica."""

_ROWS_AT_ONCE, _MODELS_AT_ONCE = 60_000, 20
"""Rows of the head, before they are spread."""
_ALWAYS_MERGED, _MOST_BLOCKS = 100_000, 12
"""A shard of more bytes takes new blocks beside its first, until they outweigh it."""
_LONG_TRAIL = 1_000_000
"""In bytes. Where a trail does not age, merging so large a block would only take memory."""
_warnings = Throttle(burst=1)


class Checkpoint:
    """Of the state at a barrier. With `everything`, shards with no new row age as well."""

    def __init__(
        self, state: State, store: Store, now: Callable[[], int], everything: bool = False
    ) -> None:
        assert state.due
        self.at: Snapshot = state.due
        self._state, self._store, self._now = state, store, now
        is_new_day = self.at.barrier_time // DAY != self.at.barrier_before // DAY
        self._everything = everything or (is_new_day and state.context.forgets)
        self._rows = defaultdict[str, int](int)
        """By model: its rows in the head."""
        for _, block in self.at.head:
            sizes = np.bincount(block.model, minlength=len(block.models)).tolist()
            for name, size in zip(block.models, sizes, strict=True):
                self._rows[name] += size
        self._ages: dict[str, TrailAge] = {}
        self._edges: dict[str, list[int]] = {}

    def steps(self) -> Steps:
        store, at = self._store, self.at
        if store.snapshot_sequence() < at.sequence:
            yield from self._save_models()
            for of_segments in (False, True):
                yield from self._compact(of_segments)
        while store.snapshot_sequence() < at.sequence:
            yield store.cut_journal(at.sequence, pack(at.stored()), self._now())
        while self._state.context.forgets and self._age_history():
            yield True
        self._state.take_shards(store)

    def _save_models(self) -> Steps:
        """Each model's history, and its state. That may be of a later delta than the barrier."""
        names: list[str] | None = None
        while names is None:
            with self._state.if_free() as models:
                if models and not models.step(self.at.sequence):
                    names = sorted(models.held)
            yield models is not None
        weight = _ROWS_AT_ONCE // _MODELS_AT_ONCE
        for some in portions(names, lambda name: self._rows.get(name, 0) + weight, _ROWS_AT_ONCE):
            while not self._save(some):
                yield False
            yield True

    def _save(self, names: Sequence[str]) -> bool:
        state, store, barrier = self._state, self._store, self.at.sequence
        with state.if_free() as models, store.saving(state.snapshot.sequence) as may:
            if not (models and may) or models.step(barrier):
                return False
            at, by_checkpoint = state.moment(self._now()), defaultdict[int, list[str]](list)
            for name in (
                each for each in names if each in models.held and models.held[each].is_used
            ):
                model = models.get(name)
                is_changed = model.tidy(at) or model.changed > at.snapshot.shards.sequence
                if state.context.is_repairable:
                    self._note_age(name, models, at)
                if (is_changed or self._everything) and (
                    written := store.checkpoint_of(name)
                ) < barrier:
                    sequence = max(models.sequence, model.stored_up_to)
                    store.put_model(name, sequence, barrier, pack(model.stored()))
                    by_checkpoint[written].append(name)
            for written, some in by_checkpoint.items():
                blocks = self.at.since(written, some[0], some[-1])
                self._write_history([each.of_models(set(some).__contains__) for each in blocks])
        return True

    def _note_age(self, name: str, models: Models, at: Moment) -> None:
        """A breach is explained from the counts before and after its onset. So is a comparison."""
        model, config = models.get(name), self._state.config
        grain = trail_grain(config.model(name))
        cuts, as_of = exactness(model.breaches(at), grain, at.now)
        compared = [name, config.baseline_of(name)] if config.baseline_of(name) else []
        if name in config.baselines:
            compared += [name, *(each for each in models.held if config.baseline_of(each) == name)]
        for other in (each for each in compared if isinstance(each, str) and each in models.held):
            if other not in self._edges:
                self._edges[other] = models.get(other).edges(at)
            cuts += self._edges[other]
        self._ages[name] = TrailAge(
            min(model.newest, as_of), grain, [*cuts, *self._state.context.cuts]
        )

    def _write_history(self, blocks: list[Block]) -> None:
        store, settings = self._store, self._state.config.history
        for model, day in days_in(blocks, self.at.plan, (settings or History()).timezone):
            if (
                settings
                and self._state.context.forgets
                and day.finish < self._now() - settings.keep
            ):
                _warnings.warn(
                    "old",
                    "Some predictions are older than `history.keep`, so the history leaves "
                    "them out.",
                )
                continue
            stored = store.days(model, day.start, day.start + 1)
            same = next((opened_day(each) for each in stored if each.start == day.start), None)
            store.put_day(model, packed_day(day.plus(same or day._replace(counts=Block()))))

    def _age_history(self) -> bool:
        """A part of it. Returns whether there is more."""
        store = self._store
        settings = self._state.config.history
        now = self._now()
        with store.saving(self._state.snapshot.sequence) as may:
            if may and HISTORY not in self._state.plan.gathered:
                store.drop_days(2**62)
            if not (may and settings):
                return False
            store.drop_days(now - settings.keep)
            for model, stored in (old := store.hourly_days(now - settings.hours)):
                store.put_day(model, packed_day(opened_day(stored).rolled_up()))
            return age_totals(store, self._calendar()) or bool(old)

    def _compact(self, of_segments: bool) -> Steps:
        done: ShardKey | None = ShardKey(of_segments, "", 0)
        """Where the scopes begin that are still to be done."""
        while done:
            with self._store.saving(self._state.snapshot.sequence) as may:
                if may:
                    shards = shards_in(self._store, of_segments)
                    shard = next(each for each in reversed(shards) if each.first <= done)
                    is_behind = shard.sequence < self.at.sequence
                    done = self._rewrite(shard, done) if is_behind else shard.end
            if may and self._state.snapshot.shards.holds(shard):
                self._state.take_shards(self._store)  # or the cache would soon be there twice
            yield may

    def _rewrite(self, shard: Shard, start: ShardKey) -> ShardKey | None:
        """Add the head's rows from `start` on, or a step's worth. Returns where it got to."""
        at, store = self.at, self._store
        end = self._end_of_step(shard, start)
        part = shard._replace(end=end)
        head = at.since(shard.sequence, start.model, end and end.model)
        new = part.own(spread_together(head, shard.first.of_segments))
        is_stale = any(map(shard.may_hold, at.forgotten)) or self._everything
        if not (len(new) or (is_stale and shard.size)):
            return end
        sizes = store.shard_sizes(shard.first) or [0]
        has_room = sizes[0] > max(_ALWAYS_MERGED, sum(sizes[1:])) and len(sizes) < _MOST_BLOCKS
        has_room |= sizes[0] > _LONG_TRAIL and not self._state.context.is_repairable
        if has_room and end == shard.end and not is_stale:
            store.add_to_shard(shard.first, at.sequence, pack(self._aged([new])))
            return end
        opened = self._state.snapshot.shards.opened
        old = [at.current(opened(body), shard) for body in store.shard(shard.first)]
        if end and end != shard.end:
            for first, body in split(merged(each.between(end.model, None) for each in old), end):
                store.put_shard(first, shard.sequence, body)
            old = [each.of_models(end.model.__gt__) for each in old]
        for first, body in split(self._aged([*old, new]), shard.first):
            store.put_shard(first, at.sequence, body)
        return end

    def _aged(self, blocks: list[Block]) -> Block:
        """Their sum, dated no more finely than is still needed."""
        state, plan, now = self._state, self._state.plan, self._now()
        if state.context.is_repairable and HISTORY in plan.gathered:
            blocks = list(map(self._calendar().coarsened, blocks))
            left = merged(leaving_windows(each, plan, now) for each in blocks)
            add_totals(self._store, left, self._calendar())
        else:
            blocks = list(map(undated, blocks))
        trail = [each.having(Use.TRAIL) for each in blocks]
        trail += (new_in_trail(each, state.context.trail_rule) for each in blocks)
        rest = (for_windows(each, plan, now) for each in blocks)
        return merged([*rest, coarsened(stacked(trail), self._ages)])

    def _calendar(self) -> Calendar:
        return Calendar((self._state.config.history or History()).timezone, self._now())

    def _end_of_step(self, shard: Shard, start: ShardKey) -> ShardKey | None:
        """A shard that the head has many rows for is split before it takes them."""
        names = sorted(name for name in self._rows if name >= start.model and shard.may_hold(name))
        if sum(map(self._rows.__getitem__, names)) > 2 * _ROWS_AT_ONCE:
            some = next(portions(names, self._rows.__getitem__, _ROWS_AT_ONCE))
            if len(some) < len(names):
                return ShardKey(start.of_segments, names[len(some)], 0)
        return shard.end
