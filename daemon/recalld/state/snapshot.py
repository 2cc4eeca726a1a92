"""The counts after one delta: the shards of the last checkpoint, and the head since then."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import NamedTuple

from recalld.counts.block import Block, Use, merged, stacked
from recalld.counts.context import Context
from recalld.counts.delta import Delta, Note, Rhythm
from recalld.counts.downsampling import new_in_trail
from recalld.counts.keys import SCORE_FAMILIES
from recalld.counts.periods import Day, days_in
from recalld.counts.plan import Plan
from recalld.ingest.ledger import Ledger
from recalld.ingest.sampler import SamplerState
from recalld.state.store.codec import Head
from recalld.state.store.shards import Shard, Shards

_MERGED_AT_ONCE = 16
_MOST_MERGED = 1_100_000
_FEW_ROWS = 4096


class Run(NamedTuple):
    """The counts of some deltas in a row."""

    sequence: int
    """The number of the last."""
    block: Block


@dataclass(frozen=True)
class Snapshot:
    """The counts and counters after one delta. It never changes, so a reader needs no lock."""

    sequence: int
    plan: Plan
    shards: Shards
    head: tuple[Run, ...] = ()
    barrier: int = 0
    """The last delta that asked for a checkpoint. No run lies across such a one."""
    barrier_time: int = 0
    barrier_before: int = 0
    """The time of the one before it."""
    forgotten: Mapping[str, int] = field(default_factory=dict)
    """The delta that forgot each model. A shard from before it may still hold the model."""
    ledger: Ledger = field(default_factory=Ledger)
    newest: dict[tuple[str, str], int] = field(default_factory=dict)
    rhythms: dict[tuple[str, str], Rhythm] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    samplers: dict[str, SamplerState] = field(default_factory=dict)

    @property
    def head_size(self) -> int:
        """In bytes, about."""
        return sum(run.block.size for run in self.head)

    def stored(self) -> Head:
        """What a checkpoint stores of it: all but the counts."""
        rest = Delta(ledger=dict(self.ledger), newest=self.newest, notes=self.notes)
        rest.samplers = self.samplers
        rest.rhythms = self.rhythms
        rest.checkpoint = self.barrier_time
        return Head(self.plan, rest)

    def head_with(self, sequence: int, block: Block) -> tuple[Run, ...]:
        """The head with one more block. Runs of about one size are merged, so there are few."""
        head = (*self.head, Run(sequence, block)) if len(block) else self.head
        last = head[-_MERGED_AT_ONCE:]
        if len(last) < _MERGED_AT_ONCE or last[0].sequence <= self.barrier:
            return head
        rows = sum(len(run.block) for run in last)
        if rows > _MOST_MERGED or len(last[0].block) > 2 * rows / len(last) + _FEW_ROWS:
            return head
        both = stacked(run.block for run in last)
        # Rows that each have a combination of segment values would hardly add up.
        is_sparse = both.segments and rows > _FEW_ROWS * _MERGED_AT_ONCE
        both = both.by_model().off_the_heap() if is_sparse else both.summed()
        return (*head[:-_MERGED_AT_ONCE], Run(last[-1].sequence, both))

    def without(self, models: Sequence[str], sequence: int) -> "Snapshot":
        """The snapshot once the delta of this number has forgotten these models."""
        gone = set(models)
        rest = self.stored().rest.of_models(lambda model: model not in gone)
        head = (
            Run(run.sequence, merged([run.block.of_models(lambda model: model not in gone)]))
            for run in self.head
        )
        return replace(
            self,
            head=tuple(head),
            forgotten={**self.forgotten, **dict.fromkeys(models, sequence)},
            ledger=Ledger(rest.ledger),
            newest=rest.newest,
            rhythms=rest.rhythms,
            notes=rest.notes,
            samplers=rest.samplers,
        )

    def since(self, sequence: int, first: str, last: str | None) -> list[Block]:
        """The head's rows after a barrier, for a range of models."""
        return [run.block.between(first, last) for run in self.head if run.sequence > sequence]

    def current(self, block: Block, shard: Shard) -> Block:
        """A shard's block, without the models that have been forgotten since it was written."""
        if not self.forgotten:
            return block
        return block.of_models(lambda model: self.forgotten.get(model, 0) <= shard.sequence)


class SnapshotBlocks:
    """Reads a snapshot, on one thread. What comes from the store may be a few deltas newer."""

    def __init__(self, snapshot: Snapshot, context: Context) -> None:
        self._at = snapshot
        self._context = context

        @lru_cache(2)
        def opened(bodies: tuple[bytes, ...]) -> list[Block]:
            return list(map(snapshot.shards.opened, bodies))

        self._opened = opened

    def read(
        self, models: Sequence[str], of_segments: bool, scores: bool, trail: bool
    ) -> Iterator[Block]:
        """A summed block for each shard of these models, with the head's rows added in."""
        at = self._at
        wanted = set(models)
        uses = Use.TOTAL | Use.FIRST | Use.WINDOWS | (Use.TRAIL if trail else 0)

        def needed(block: Block) -> Block:
            block = block.of_models(wanted.__contains__)
            if not scores:
                block = block.where(block.by_measure(lambda m: m.family not in SCORE_FAMILIES))
            return block.having(uses)

        @cache
        def head_after(runs: int) -> Block:
            head = (run.block.between(min(wanted), max(wanted)) for run in at.head[runs:])
            flat = (each if of_segments else each.spread(of_segments) for each in head)
            return stacked(map(needed, flat))

        for shard, bodies in at.shards.read(sorted(wanted), of_segments):
            own = [model for model in wanted if shard.may_hold(model)]
            first = min(own)
            last = max(own)
            closed = (at.current(each.between(first, last), shard) for each in self._opened(bodies))
            head = head_after(sum(run.sequence <= shard.sequence for run in at.head))
            spread = shard.own(head.of_models(shard.may_hold).spread(of_segments))
            block = stacked([*map(needed, closed), spread]) if bodies else spread
            new = new_in_trail(block, self._context.trail_rule) if trail else Block()
            yield merged([block, new]) if len(new) else block.summed()

    def history(self, model: str, since: int, until: int) -> Iterator[Day]:
        at = self._at
        zone = self._context.config.timezone
        written_up_to, days = at.shards.history(model, since, until)
        yield from days
        for _, day in days_in(at.since(written_up_to, model, model), at.plan, zone):
            if day.finish > since and day.start < until:
                yield day
