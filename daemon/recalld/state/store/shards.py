"""The closed blocks. A shard is the few that hold one range of scopes.

The models as wholes and their segments each have their own ranges, since most readers need only
the first. A range is split when it grows large, and no two are ever joined.
"""

import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar
from zlib import crc32

import numpy as np

from recalld.arrays import Bools, Ints
from recalld.counts.block import Block, stacked
from recalld.counts.periods import Day
from recalld.errors import Outage
from recalld.state.store.codec import Unreadable, pack, unpack
from recalld.state.store.store import Store, StoredDay

MOST_ROWS = 120_000
"""In a shard, unless one scope has more."""
_LISTED_AT_ONCE = 33
_OF_KIND = "FROM recalld_shards WHERE of_segments = ?"
_OF_SHARD = f"{_OF_KIND} AND model = ? AND value = ?"
_T = TypeVar("_T")


class ShardKey(NamedTuple):
    """Where a shard's range of scopes begins."""

    of_segments: bool
    model: str = ""
    value: int = 0
    """A hash of the segment and value. It is 0 unless one model takes several shards."""

    @property
    def stored(self) -> tuple[int, bytes, int]:
        return int(self.of_segments), self.model.encode(), self.value


class Shard(NamedTuple):
    """What is known of a stored shard without reading its blocks."""

    first: ShardKey
    end: ShardKey | None = None
    """Where the next one begins."""
    sequence: int = 0
    """The last delta that it holds. Its rows in later ones are in the head."""
    size: int = 0
    largest: int = 0
    """In bytes: all of its blocks, and the largest of them."""
    blocks: int = 0

    def may_hold(self, model: str) -> bool:
        return self.first.model <= model and (not self.end or (model, 0) < self.end[1:])

    def ends_by(self, key: ShardKey | None) -> bool:
        return key is None or (self.end is not None and self.end <= key)

    def own(self, block: Block) -> Block:
        """The rows of a spread block that lie in its range."""
        if self.first.value and self.first.model in block.models:
            block = block.where(~_before(block, self.first))
        if self.end and self.end.model in block.models:
            block = block.where(_before(block, self.end))
        return block


def shards_in(store: Store, of_segments: bool, around: ShardKey | None = None) -> list[Shard]:
    """The stored shards, in order. Between them they cover every scope.

    With `around`, it lists only a few from there on.
    """
    before = f"SELECT model, value {_OF_KIND} AND (model, value) <= (?, ?) ORDER BY 1 DESC, 2 DESC"
    rows = store.run(
        "SELECT model, value, max(sequence), sum(length(body)), max(length(body)), count(*)"
        f" {_OF_KIND} AND (model, value) >= ({before} LIMIT 1) GROUP BY 1, 2 ORDER BY 1, 2 LIMIT ?",
        int(of_segments),
        *(around or ShardKey(of_segments)).stored,
        _LISTED_AT_ONCE if around else 2**62,
    ).fetchall()
    firsts = [ShardKey(of_segments, bytes(model).decode(), value) for model, value, *_ in rows]
    ends = firsts[1:] if around and len(rows) == _LISTED_AT_ONCE else [*firsts[1:], None]
    found = [
        Shard(first, end, *map(int, row[2:]))
        for first, end, row in zip(firsts, ends, rows, strict=False)
    ]
    return found or [Shard(ShardKey(of_segments))]


def bodies_of(store: Store, key: ShardKey) -> tuple[bytes, ...]:
    """A shard's packed blocks, oldest first."""
    rows = store.run(f"SELECT body {_OF_SHARD} ORDER BY sequence", *key.stored).fetchall()
    return tuple(bytes(body) for [body] in rows if body)


def add_to_shard(store: Store, key: ShardKey, sequence: int, block: Block) -> None:
    body = pack(stacked([block])) if len(block) else b""
    store.run("INSERT INTO recalld_shards VALUES (?, ?, ?, ?, ?)", *key.stored, sequence, body)


def put_shard(store: Store, key: ShardKey, sequence: int, block: Block) -> None:
    """A summed block takes the place of all that it has. A large one becomes several shards."""
    for first, piece in split(block, key):
        store.run(f"DELETE {_OF_SHARD}", *first.stored)
        add_to_shard(store, first, sequence, piece)


def split(block: Block, first: ShardKey) -> Iterator[tuple[ShardKey, Block]]:
    """A summed block as one piece or more, and where each begins."""
    if len(block) > MOST_ROWS:
        places, sizes = np.unique(_places(block), return_counts=True)
        share = len(block) / -(-len(block) // MOST_ROWS)
        piece = (sizes.cumsum() - sizes) // share
        for place in places[1:][np.diff(piece) > 0].tolist():
            end = ShardKey(first.of_segments, block.models[place >> 32], place & 2**32 - 1)
            before = _before(block, end)
            yield first, block.where(before)
            first = end
            block = block.where(~before)
    yield first, block


def _hashes(block: Block) -> Ints:
    """A hash of each row's value. Large models are split by it, so no key holds a name."""
    by_value = [crc32("".join(each).encode()) if each[0] else 0 for each in block.values]
    return np.array(by_value, np.int64)[block.value]


def _places(block: Block) -> Ints:
    return block.model.astype(np.int64) << 32 | _hashes(block)


def _before(block: Block, key: ShardKey) -> Bools:
    code = bisect_left(block.models, key.model)
    if not key.value or block.models[code : code + 1] != [key.model]:
        return block.model < code
    return _places(block) < (code << 32 | key.value)


def opened_day(stored: StoredDay) -> Day:
    return Day(stored.start, stored.finish, bool(stored.hourly), unpack(stored.body, Block))


def packed_day(day: Day) -> StoredDay:
    return StoredDay(day.start, day.finish, int(day.hourly), pack(day.counts))


class StoreReader:
    """The store's second connection, which all readers share."""

    def __init__(self, store: Store) -> None:
        self.store = store.for_reading()
        self._lock = threading.Lock()

    def read(self, work: Callable[[Store], _T]) -> _T:
        """Runs the work on one moment of the store. Raises Outage."""
        with self._lock:
            try:
                return self._read(work)
            except Outage:  # the server may have dropped the connection while it was idle
                return self._read(work)

    def _read(self, work: Callable[[Store], _T]) -> _T:
        try:
            with self.store.transaction(read_only=True):
                return work(self.store)
        except Unreadable as error:
            raise self.store.damaged(str(error)) from None


class Shards:
    """The store's shards after one checkpoint. With no store, there is nothing in them.

    As many as fit in `room` bytes are held here, packed, and the rest are read when asked for.
    """

    def __init__(self, reader: StoreReader | None = None) -> None:
        self.sequence = 0
        """The last delta that every shard holds."""
        self._reader = reader
        self._listed = {kind: [Shard(ShardKey(kind))] for kind in (False, True)}
        self._bodies: dict[tuple[ShardKey, int], tuple[bytes, ...]] = {
            (each.first, 0): () for [each] in self._listed.values()
        }

    def reloaded(self, store: Store, room: int) -> "Shards":
        """The shards as the store has them now, with as many held as fit in `room` bytes."""
        later = Shards(self._reader)
        with store.transaction(read_only=True):
            later.sequence = store.snapshot_sequence()
            later._bodies = {}
            later._listed = {kind: shards_in(store, kind) for kind in (False, True)}
            for first, _, sequence, size, *_ in (*later._listed[False], *later._listed[True]):
                if size <= room:
                    room -= size
                    held = self._bodies.get((first, sequence))
                    later._bodies[first, sequence] = held or bodies_of(store, first)
        return later

    @property
    def size_held(self) -> int:
        return sum(len(body) for bodies in self._bodies.values() for body in bodies)

    def holds(self, shard: Shard) -> bool:
        return (shard.first, shard.sequence) in self._bodies

    def not_held(self, models: Sequence[str], of_segments: bool) -> set[str]:
        """Those of these sorted models whose shards are not cached."""
        away = (s for s in self._listed[of_segments] if not self.holds(s))
        return {model for shard in away for model in _within(models, shard)}

    def read(
        self, models: Sequence[str], of_segments: bool
    ) -> list[tuple[Shard, tuple[bytes, ...]]]:
        """The shards of some models, in order, with their packed blocks."""

        def needed(listed: Iterable[Shard]) -> list[Shard]:
            return [shard for shard in listed if _within(models, shard)]

        shards = needed(self._listed[of_segments])
        if all(map(self.holds, shards)):
            return [(each, self._bodies[each.first, each.sequence]) for each in shards]
        assert self._reader
        # A checkpoint may have rewritten or split them since.
        return self._reader.read(
            lambda store: [
                (s, bodies_of(store, s.first)) for s in needed(shards_in(store, of_segments))
            ]
        )

    def opened(self, body: bytes) -> Block:
        try:
            return unpack(body, Block)
        except Unreadable as error:
            assert self._reader
            raise self._reader.store.damaged(str(error)) from None

    def history(self, model: str, since: int, until: int) -> tuple[int, Iterator[Day]]:
        """The last delta that a model's stored days hold, and those that overlap this time."""
        if not self._reader:
            return 0, iter(())
        up_to, days = self._reader.read(
            lambda store: (store.checkpoint_of(model), store.days(model, since, until))
        )
        return up_to, (Day(d.start, d.finish, bool(d.hourly), self.opened(d.body)) for d in days)


def _within(models: Sequence[str], shard: Shard) -> Sequence[str]:
    end = bisect_left(models, shard.end.model) if shard.end else len(models)
    end += end < len(models) and shard.may_hold(models[end])
    return models[bisect_left(models, shard.first.model) : end]
