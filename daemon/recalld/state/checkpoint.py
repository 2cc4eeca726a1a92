"""Moves the head into the store, so that the journal can be cut.

Each step is one short transaction, and records the barrier that it has reached. So a kill may come
between any two, and replicas may share the work.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

import numpy as np

from recalld.analysis.objectives.incidents import exactness
from recalld.arrays import portions
from recalld.config.values import DAY, EVER
from recalld.counts.block import Block, Use, merged, spread_together, stacked
from recalld.counts.downsampling import (
    TrailAge,
    coarsened,
    for_windows,
    leaving_windows,
    new_in_trail,
    trail_resolution,
)
from recalld.counts.periods import Calendar, days_in, undated
from recalld.counts.plan import HISTORY
from recalld.logs import Throttle
from recalld.state.model import Moment
from recalld.state.models import Models
from recalld.state.snapshot import Snapshot
from recalld.state.state import State
from recalld.state.store.codec import pack
from recalld.state.store.shards import (
    Shard,
    ShardKey,
    add_to_shard,
    bodies_of,
    opened_day,
    packed_day,
    put_shard,
    shards_in,
)
from recalld.state.store.store import Store
from recalld.state.store.totals import add_totals, age_totals

Steps = Iterator[bool]
"""Each is short. It gives False if it has to wait for a reader or another replica."""

_ROWS_AT_ONCE, _MODELS_AT_ONCE = 30_000, 20
"""Rows of the head, before they are spread."""
_ALWAYS_MERGED, _MOST_BLOCKS = 100_000, 12
"""A shard of more bytes takes new blocks beside its first, until they outweigh it."""
_LONG_TRAIL = 1_000_000
"""In bytes. Where a trail does not age, merging so large a block would only take memory."""
_STEPS_TO_RENEW_CACHE = 8
"""If it were renewed only at the end, all of it would be in memory twice."""
_warnings = Throttle(burst=1)


class Checkpoint:
    """Stores the state as it was at a barrier. With `everything`, idle shards age as well."""

    def __init__(
        self, state: State, store: Store, now: Callable[[], int], everything: bool = False
    ) -> None:
        assert state.due
        self.at: Snapshot = state.due
        self._state = state
        self._store = store
        self._now = now
        is_new_day = self.at.barrier_time // DAY != self.at.barrier_before // DAY
        self._everything = everything or (is_new_day and state.context.forgets)
        self._rows = defaultdict[str, int](int)
        """By model: its rows in the head."""
        for _, block in self.at.head:
            sizes = np.bincount(block.model, minlength=len(block.models)).tolist()
            for name, size in zip(block.models, sizes, strict=True):
                self._rows[name] += size
        self._names = sorted(self._rows)
        self._ages: dict[str, TrailAge] = {}
        self._edges: dict[str, list[int]] = {}

    def steps(self) -> Steps:
        store = self._store
        at = self.at
        if (before := store.snapshot_sequence()) < at.sequence:
            yield from self._save_models()
            for of_segments in (False, True):
                yield from self._compact(of_segments)
        while store.snapshot_sequence() < at.sequence:
            yield store.advance_snapshot(at.sequence, pack(at.stored()), self._now())
        # Other replicas may be a few deltas behind, and should not have to load it all.
        while store.trim_journal(before if store.shared else at.sequence):
            yield True
        while self._state.context.forgets and self._age_history():
            yield True
        self._state.take_shards(store)

    def _save_models(self) -> Steps:
        """Writes each model's history, and its state, which may be newer than the barrier."""
        names: list[str] | None = None
        while names is None:
            with self._state.if_free() as models:
                if models and not models.step(self.at.sequence):
                    names = sorted(models.held)
            yield models is not None
        most = 2 * _ROWS_AT_ONCE
        for some in portions(names, lambda n: self._rows.get(n, 0) + most / _MODELS_AT_ONCE, most):
            while not self._save(some):
                yield False
            yield True

    def _save(self, names: Sequence[str]) -> bool:
        state = self._state
        store = self._store
        barrier = self.at.sequence
        with state.if_free() as models, store.saving(state.snapshot.sequence) as may:
            if not (models and may) or models.step(barrier):
                return False
            at = state.moment(self._now())
            by_checkpoint = defaultdict[int, list[str]](list)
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
        """Notes how coarse the model's trail may grow.

        A breach's onset stays the edge of a slice, and so do the bounds of a comparison.
        """
        model = models.get(name)
        config = self._state.config
        resolution = trail_resolution(config.model(name))
        cuts, as_of = exactness(model.breaches(at), resolution, at.now)
        compared = [name, config.baseline_of(name)] if config.baseline_of(name) else []
        if name in config.baselines:
            compared += [name, *(each for each in models.held if config.baseline_of(each) == name)]
        for other in (each for each in compared if isinstance(each, str) and each in models.held):
            if other not in self._edges:
                self._edges[other] = models.get(other).edges(at)
            cuts += self._edges[other]
        self._ages[name] = TrailAge(
            min(model.newest, as_of), resolution, [*cuts, *self._state.context.cuts]
        )

    def _write_history(self, blocks: list[Block]) -> None:
        store = self._store
        settings = self._state.config.history
        for model, day in days_in(blocks, self.at.plan, self._state.config.timezone):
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
        """Drops or rolls up some old days. Returns whether there may be more."""
        store = self._store
        settings = self._state.config.history
        now = self._now()
        with store.saving(self._state.snapshot.sequence) as may:
            if may and HISTORY not in self._state.plan.gathered:
                store.drop_days(EVER)
            if not (may and settings):
                return False
            store.drop_days(now - settings.keep)
            for model, stored in (old := store.hourly_days(now - settings.hours)):
                store.put_day(model, packed_day(opened_day(stored).rolled_up()))
            return age_totals(store, self._calendar()) or bool(old)

    def _compact(self, of_segments: bool) -> Steps:
        start: ShardKey | None = ShardKey(of_segments)
        outdated = 0
        while start:
            with self._store.saving(self._state.snapshot.sequence) as may:
                if may:
                    shards = shards_in(self._store, of_segments, around=start)
                    outdated += self._state.snapshot.shards.holds(shards[0])
                    start = self._add_from(start, shards)
            yield may
            if outdated >= _STEPS_TO_RENEW_CACHE:
                outdated = 0
                self._state.take_shards(self._store)
                yield True

    def _add_from(self, start: ShardKey, shards: list[Shard]) -> ShardKey | None:
        """Give some shards the head's rows from `start` on. Returns where it got to."""
        first = shards[0]
        if first.sequence >= self.at.sequence:
            return first.end
        limit = self._after(start, 2 * _ROWS_AT_ONCE)
        if roomy := list(takewhile(lambda s: s.ends_by(limit) and self._joins(s, first), shards)):
            self._append(roomy, self._new_rows(start, first._replace(end=roomy[-1].end)))
            return roomy[-1].end
        # A shard that the head has many rows for is split before it takes them.
        end = first.end if first.ends_by(limit) else self._after(start, _ROWS_AT_ONCE)
        self._merge(first, end, self._new_rows(start, first._replace(end=end)))
        return end

    def _joins(self, shard: Shard, first: Shard) -> bool:
        """Whether a shard can take one more block unmerged, and lacks what the first lacks."""
        lacks = [[run.sequence > each.sequence for run in self.at.head] for each in (shard, first)]
        has_room = shard.largest > max(_ALWAYS_MERGED, shard.size / 2)
        has_room &= shard.blocks < _MOST_BLOCKS
        has_room |= shard.largest > _LONG_TRAIL and not self._state.context.is_repairable
        return has_room and lacks[0] == lacks[1] and not self._is_stale(shard)

    def _is_stale(self, shard: Shard) -> bool:
        return self._everything or any(map(shard.may_hold, self.at.forgotten))

    def _new_rows(self, start: ShardKey, shard: Shard) -> Block:
        head = self.at.since(shard.sequence, start.model, shard.end and shard.end.model)
        return shard.own(spread_together(head, start.of_segments))

    def _append(self, shards: list[Shard], new: Block) -> None:
        """Gives each shard its new rows as one more block.

        Rows that cancel out move their shard on all the same, or a kill would age them twice.
        """
        aged = self._aged(new)
        for each in shards:
            own = each.own(aged.between(each.first.model, each.end and each.end.model))
            if len(own) or len(each.own(new.of_models(each.may_hold))):
                add_to_shard(self._store, each.first, self.at.sequence, own)

    def _merge(self, shard: Shard, end: ShardKey | None, new: Block) -> None:
        """Make one block of a shard and its new rows. All from `end` on is split off as it is."""
        if not (len(new) or (shard.size and self._is_stale(shard))):
            return
        store = self._store
        blocks = map(self._state.snapshot.shards.opened, bodies_of(store, shard.first))
        old = self.at.current(stacked(blocks), shard)
        if end and end != shard.end:
            put_shard(store, end, shard.sequence, old.of_models(end.model.__le__).summed())
            old = old.of_models(end.model.__gt__)
        put_shard(store, shard.first, self.at.sequence, self._aged(stacked([old, new])))

    def _aged(self, block: Block) -> Block:
        """The rows added up, and dated no more finely than is still needed."""
        context = self._state.context
        now = self._now()
        if context.is_repairable and HISTORY in context.plan.gathered:
            block = self._calendar().coarsened(block)
            left = merged([leaving_windows(block, context.plan, now)])
            add_totals(self._store, left, self._calendar())
        else:
            block = undated(block)
        trail = stacked([block.having(Use.TRAIL), new_in_trail(block, context.trail_rule)])
        return merged([for_windows(block, context.plan, now), coarsened(trail, self._ages)])

    def _calendar(self) -> Calendar:
        return Calendar(self._state.config.timezone, self._now())

    def _after(self, start: ShardKey, rows: int) -> ShardKey | None:
        """The first model after those that have so many rows in the head, if there is one."""
        names = self._names[bisect_left(self._names, start.model) :]
        some = next(portions(names, self._rows.__getitem__, rows), [])
        return ShardKey(start.of_segments, names[len(some)]) if len(some) < len(names) else None
