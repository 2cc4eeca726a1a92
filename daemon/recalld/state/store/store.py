"""What both back ends do, in the SQL that they share. Counts are only bytes here."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

from recalld.config.values import DAY, EVER
from recalld.errors import Failure
from recalld.join.entry import Changes, Timers
from recalld.state.store import schema
from recalld.state.store.picks import PickChanges, Picks

Access = Literal["read", "write", "alone"]
"""`write` shares a store with other daemons where it can be shared; `alone` never does."""

RECEIPTS_LAST = DAY
UNTIL_SPENT = EVER
"""As a receipt's time: it lasts until a commit spends it."""
_PART_BYTES = 64 * 2**20
_DELTAS_AT_ONCE = 50


class Position(NamedTuple):
    """How far a place has been read. Only its source knows what it means; the store compares it."""

    next: int
    """A number for people, such as the offset of the first record that is not counted."""
    mark: str


class Move(NamedTuple):
    """A new position for a place. It is kept only if the stored one is still `was`."""

    place: str
    was: Position | None
    to: Position


class Receipt(NamedTuple):
    """Says, for a day from its time, that something is counted."""

    key: bytes
    time: int
    body: bytes


@dataclass
class Commit:
    """All that one transaction writes."""

    moves: Sequence[Move] = ()
    halves: Changes | None = None
    receipts: Sequence[Receipt] = ()
    delta: bytes | None = None
    sooner_by: int = 0
    """Bring every timer forward by this much."""
    spent: tuple[bytes, bytes] | None = None
    """Drop the receipts from the first key on, and before the second."""
    picks: PickChanges = field(default_factory=PickChanges)
    forgotten: Sequence[str] = ()
    """Models to remove. It raises Conflict while another process is saving."""
    after: int | None = None
    """The last delta that its maker had applied. It raises Outdated if a later one fences."""
    fences: bool = False


class Stored(NamedTuple):
    """What a process lacks of the store: perhaps a snapshot, and the deltas up to `sequence`."""

    sequence: int
    snapshot: tuple[int, bytes] | None
    journal: list[bytes]


class StoredDay(NamedTuple):
    start: int
    finish: int
    hourly: int
    body: bytes


class Fenced(Exception):
    """Another process moved a position, or took a receipt's key. Nothing was kept."""


class Conflict(Exception):
    """Another process changed a waiting half since it was read. Nothing was kept."""


class Outdated(Exception):
    """Another process changed the plan since this one last read it. Nothing was kept."""


class Store(ABC):
    """The database of counts, positions and halves.

    Used by one thread. Any method may raise Outage, after which it may be called again.
    """

    name: str
    """For messages. It holds no password."""
    shared: ClassVar[bool]
    dialect: ClassVar[dict[str, str]]
    _has_deleted = False
    """Texts have been deleted since `erase_deleted`."""

    @property
    def picks(self) -> Picks:
        return Picks(self)

    def commit(self, commit: Commit) -> int | None:
        """Keep all of it or none of it. Returns the delta's number in the journal.

        Raises Fenced, Conflict or Outdated. After an Outage it may be kept: read the store again.
        """
        with self.transaction():
            if commit.forgotten and not self._lock_snapshot():
                raise Conflict
            for move in sorted(commit.moves):
                if not self.move(move):
                    raise Fenced(move.place)
            if commit.receipts and not self._add_receipts(sorted(commit.receipts)):
                raise Fenced("a receipt")
            if commit.spent:
                self.run("DELETE FROM recalld_receipts WHERE key >= ? AND key < ?", *commit.spent)
            if commit.sooner_by:
                self.run("UPDATE recalld_timers SET due = due - ?", commit.sooner_by)
            if commit.halves:
                self.change_halves(commit.halves)
            self.picks.change(commit.picks)
            for name in commit.forgotten:
                self.remove_model(name)
            sequence = None if commit.delta is None else self.append(commit.delta)
            after = commit.after
            if after is not None and after + 1 != sequence and self._is_fenced(after):
                raise Outdated
            if commit.fences:
                self.fence()
            return sequence

    def fence(self) -> None:
        """Makes every process apply the last delta before it may write again."""
        self.run("UPDATE recalld_head SET fence = sequence")

    @contextmanager
    def alone(self) -> Iterator[None]:
        """A transaction beside which no other process writes. Raises Conflict if one is saving."""
        with self.transaction():
            if not self._lock_snapshot():
                raise Conflict
            self._lock_writers()
            yield

    def append(self, delta: bytes) -> int:
        """Call inside a transaction. Returns the delta's number in the journal."""
        # The lock on this row lasts until the commit, so numbers are in order of commit.
        self.run("UPDATE recalld_head SET sequence = sequence + 1")
        sequence = self.sequence()
        self.run("INSERT INTO recalld_journal VALUES (?, ?)", sequence, delta)
        return sequence

    def read(self, after: int | None) -> Stored:
        """The deltas after a number. They follow a snapshot, if those before it are gone."""
        with self.transaction(read_only=True):
            sequence = self.sequence()
            if after == sequence:
                return Stored(sequence, None, [])
            if after is not None and len(journal := self.journal(after)) == sequence - after:
                return Stored(sequence, None, journal)
            snapshot = self.snapshot()
            return Stored(sequence, snapshot, self.journal(snapshot[0]))

    @contextmanager
    def saving(self, after: int) -> Iterator[bool]:
        """A transaction, for a process that has applied the deltas up to `after`.

        It yields False, and nothing may be written, while another is saving or has a newer plan.
        """
        with self.transaction():
            yield self._lock_snapshot() and not self._is_fenced(after)

    def advance_snapshot(self, sequence: int, snapshot: bytes, now: int) -> bool:
        """Let a snapshot stand for the journal up to `sequence`, which every shard must hold.

        It changes nothing, and is False, if there is a later one or another process is saving.
        """
        with self.transaction():
            if not self._lock_snapshot() or self.snapshot_sequence() > sequence:
                return False
            self.put_snapshot(sequence, snapshot)
            self.run("DELETE FROM recalld_receipts WHERE time < ?", now - RECEIPTS_LAST)
        return True

    def trim_journal(self, up_to: int) -> bool:
        """Drop a few of the deltas up to this one. Returns whether any may be left."""
        first = self.run("SELECT min(sequence) FROM recalld_journal").fetchone()[0] or up_to
        with suppress(Conflict), self.transaction():  # another replica is at it too
            self.drop_journal(min(up_to, first + _DELTAS_AT_ONCE))
        self._give_space_back()
        return bool(first + _DELTAS_AT_ONCE < up_to)

    def sequence(self) -> int:
        return int(self.run("SELECT sequence FROM recalld_head").fetchone()[0])

    def journal(self, after: int, up_to: int = EVER) -> list[bytes]:
        select = "SELECT body FROM recalld_journal WHERE sequence > ? AND sequence <= ?"
        return [body for [body] in self.run(f"{select} ORDER BY sequence", after, up_to).fetchall()]

    def drop_journal(self, up_to: int) -> None:
        self.run("DELETE FROM recalld_journal WHERE sequence <= ?", up_to)

    def put_delta(self, sequence: int, body: bytes) -> None:
        self.run("UPDATE recalld_journal SET body = ? WHERE sequence = ?", body, sequence)

    def snapshot_sequence(self) -> int:
        return int(self.run("SELECT max(sequence) FROM recalld_snapshot").fetchone()[0] or 0)

    def snapshot(self) -> tuple[int, bytes]:
        parts = self.run("SELECT sequence, body FROM recalld_snapshot ORDER BY part").fetchall()
        return (parts[0][0], b"".join(body for _, body in parts)) if parts else (0, b"")

    def put_snapshot(self, sequence: int, body: bytes) -> None:
        self.run("DELETE FROM recalld_snapshot")
        for part, piece in _pieces(body):
            self.run("INSERT INTO recalld_snapshot VALUES (?, ?, ?)", sequence, part, piece)

    def model_names(self) -> list[str]:
        rows = self.run("SELECT name FROM recalld_models WHERE part = 0 ORDER BY name").fetchall()
        return [bytes(name).decode() for [name] in rows]

    def models(self) -> Iterator[tuple[str, int, bytes]]:
        """Each model's name, the last delta that its state holds, and that state."""
        for name in self.model_names():
            if found := self.model(name):
                yield name, *found

    def model(self, name: str) -> tuple[int, bytes] | None:
        """The number of the last delta that a model's state holds, and that state."""
        select = "SELECT sequence, body FROM recalld_models WHERE name = ? ORDER BY part"
        parts = self.run(select, name.encode()).fetchall()
        return (parts[0][0], b"".join(body for _, body in parts)) if parts else None

    def checkpoint_of(self, name: str) -> int:
        """The number of the last delta that a model's history holds."""
        select = "SELECT max(barrier) FROM recalld_models WHERE name = ?"
        return int(self.run(select, name.encode()).fetchone()[0] or 0)

    def put_model(self, name: str, sequence: int, barrier: int, body: bytes) -> None:
        self.run("DELETE FROM recalld_models WHERE name = ?", name.encode())
        for part, piece in _pieces(body):
            insert = "INSERT INTO recalld_models VALUES (?, ?, ?, ?, ?)"
            self.run(insert, name.encode(), part, sequence, barrier, piece)

    def remove_model(self, name: str) -> None:
        """Removes all that is stored of a model, except its rows in the shards."""
        self.picks.remove_model(name)
        self.run("DELETE FROM recalld_models WHERE name = ?", name.encode())
        for table in ("history", "totals"):
            self.run(f"DELETE FROM recalld_{table} WHERE model = ?", name.encode())

    def days(self, model: str, since: int, until: int) -> list[StoredDay]:
        """The days of a model's history that overlap this time."""
        select = (
            "SELECT start, finish, hourly, body FROM recalld_history"
            " WHERE model = ? AND start > ? AND start < ? AND finish > ?"
        )
        rows = self.run(select, model.encode(), since - 2 * DAY, until, since).fetchall()
        return list(map(StoredDay._make, rows))

    def hourly_days(self, before: int) -> list[tuple[str, StoredDay]]:
        """Some of the days that ended before this time and still have their hours."""
        select = "SELECT * FROM recalld_history WHERE hourly = 1 AND finish < ? LIMIT 20"
        return [
            (bytes(m).decode(), StoredDay(*day)) for m, *day in self.run(select, before).fetchall()
        ]

    def put_day(self, model: str, day: StoredDay) -> None:
        self.run(
            "INSERT INTO recalld_history VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT (model, start) DO UPDATE"
            " SET finish = excluded.finish, hourly = excluded.hourly, body = excluded.body",
            model.encode(),
            *day,
        )

    def drop_days(self, before: int) -> None:
        self.run("DELETE FROM recalld_history WHERE hourly IN (0, 1) AND finish < ?", before)

    def empty(self) -> None:
        """Remove all but the positions, receipts, included files and messages."""
        for table in schema.TABLES.keys() - {"head", "positions", "receipts", "files", "outbox"}:
            self.run(f"DELETE FROM recalld_{table}")

    def included_files(self) -> dict[str, bytes]:
        """The last good text of each file that the config includes."""
        rows = self.run("SELECT path, body FROM recalld_files").fetchall()
        return {os.fsdecode(bytes(path)): bytes(body) for path, body in rows}

    def put_included_files(self, files: Mapping[str, bytes]) -> None:
        insert = (
            "INSERT INTO recalld_files VALUES (?, ?) "
            "ON CONFLICT (path) DO UPDATE SET body = excluded.body"
        )
        with self.transaction():
            held = self.included_files()
            for path in sorted(held.keys() - files.keys()):
                self.run("DELETE FROM recalld_files WHERE path = ?", os.fsencode(path))
            for path in sorted(p for p in files if files[p] != held.get(p)):
                self.run(insert, os.fsencode(path), files[path])

    def lock_outbox(self) -> bytes:
        """Call inside a transaction. No other process reads it until that ends."""
        lock = "ON CONFLICT (only_row) DO UPDATE SET only_row = 0"
        self.run(f"INSERT INTO recalld_outbox VALUES (0, ?) {lock}", b"")
        return bytes(self.run("SELECT body FROM recalld_outbox").fetchone()[0])

    def put_outbox(self, body: bytes) -> None:
        self.run("UPDATE recalld_outbox SET body = ?", body)

    def positions(self) -> dict[str, Position]:
        rows = self.run("SELECT place, next, mark FROM recalld_positions").fetchall()
        return {place: Position(offset, mark) for place, offset, mark in rows}

    def move(self, move: Move) -> bool:
        if move.was is None:
            insert = "INSERT INTO recalld_positions VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            return bool(self.run(insert, move.place, *move.to).rowcount)
        update = (
            "UPDATE recalld_positions SET next = ?, mark = ?"
            " WHERE place = ? AND next = ? AND mark = ?"
        )
        return bool(self.run(update, *move.to, move.place, *move.was).rowcount)

    def receipt(self, key: bytes) -> bytes | None:
        return self.bodies("receipts", [key]).get(key)

    def put_receipt(self, key: bytes, body: bytes) -> None:
        self.run("UPDATE recalld_receipts SET body = ? WHERE key = ?", body, key)

    def halves(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        return self.bodies("entries", keys)

    def timers(self, watermark: int, most: int) -> list[Timers]:
        select = "SELECT tag, due, body FROM recalld_timers WHERE due < ? ORDER BY due LIMIT ?"
        return list(map(Timers._make, self.run(select, watermark, most).fetchall()))

    def change_halves(self, changes: Changes) -> None:
        """Raises Conflict unless every entry and timer is as it was read."""
        for tag in sorted(changes.fired):
            if not self.run("DELETE FROM recalld_timers WHERE tag = ?", tag).rowcount:
                raise Conflict
        self._change_entries(changes)
        if changes.scheduled:
            self.run_many("INSERT INTO recalld_timers VALUES (?, ?, ?)", changes.scheduled)

    def pages(self, table: str, columns: Sequence[str] = ()) -> Iterator[list[Any]]:
        """A table's rows, so few at a time that they always fit in memory."""
        columns = columns or schema.TABLES[table]
        keys = schema.KEY_COLUMNS.get(table, 1)
        small = ("entries", "recent", "halves")
        large = ("snapshot", "models", "additions", "shards", "totals", "journal")
        most = 20_000 if table in small else 1 if table in large else 200
        select = f"SELECT {', '.join(columns)} FROM recalld_{table}"
        key = ", ".join(columns[:keys])
        order = f"ORDER BY {key} LIMIT {most}"
        page = self.run(f"{select} {order}").fetchall()
        while page:
            yield page
            after = f"WHERE ({key}) > ({', '.join('?' * keys)})"
            page = self.run(f"{select} {after} {order}", *page[-1][:keys]).fetchall()

    def damaged(self, sign: str) -> Failure:
        return Failure(
            f"{self.name} is damaged, or is not recalld's state ({sign}). It was not changed. "
            "Restore a backup, or move it aside to count again from what Kafka still has."
        )

    def format(self) -> int:
        """The stored format version; 0 for an empty database."""
        found = self.run("SELECT format FROM recalld_head").fetchone()[0] if self._exists() else 0
        if found > schema.FORMAT:
            raise Failure(
                f"{self.name} was written by a newer recalld (format {found}; this one reads up to "
                f"{schema.FORMAT}). It was not changed. Upgrade recalld, or use another `state`."
            )
        return int(found)

    def check_peers(self) -> None:
        """Raise Outage while another process keeps this one from writing."""
        return

    @abstractmethod
    def for_reading(self) -> "Store":
        """A second connection, which closes with this one. One thread at a time may use it."""

    @abstractmethod
    def bodies(
        self, table: Literal["entries", "receipts"], keys: Sequence[bytes]
    ) -> dict[bytes, bytes]:
        """The body of each of these keys that is stored."""

    @abstractmethod
    def transaction(self, read_only: bool = False) -> AbstractContextManager[object]:
        """One transaction. A read-only one sees a single moment, and may lie inside another."""

    @abstractmethod
    def run(self, sql: str, *values: object) -> Any:
        """Returns a cursor. Only this package writes SQL."""

    @abstractmethod
    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> int:
        """Returns how many rows changed."""

    @abstractmethod
    def close(self) -> None: ...

    def drop_answered_picks(self, before: int) -> None:
        with suppress(Conflict), self.transaction():  # another replica is at it too
            self._has_deleted |= self.picks.drop_answered(before)

    def erase_deleted(self, thoroughly: bool = False) -> None:
        """Leave no copy of deleted texts in the store's files, where that is up to recalld."""
        return

    def _is_fenced(self, after: int) -> bool:
        return bool(self.run("SELECT fence FROM recalld_head").fetchone()[0] > after)

    def _add_receipts(self, receipts: Sequence[Receipt]) -> bool:
        insert = "INSERT INTO recalld_receipts VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        return self.run_many(insert, receipts) == len(receipts)

    def _lock_writers(self) -> None:
        return

    def _give_space_back(self) -> None:
        return

    @abstractmethod
    def _change_entries(self, changes: Changes) -> None: ...

    @abstractmethod
    def _exists(self) -> bool: ...

    @abstractmethod
    def _lock_snapshot(self) -> bool:
        """Until the transaction ends. Returns False if another process has the lock."""


def _pieces(body: bytes) -> Iterator[tuple[int, bytes]]:
    return enumerate(
        body[start : start + _PART_BYTES] for start in range(0, len(body), _PART_BYTES)
    )
