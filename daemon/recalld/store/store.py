"""What both back ends do, in the SQL that they share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from recalld.config.values import DAY
from recalld.errors import Failure
from recalld.join.entry import Changes
from recalld.store import schema

Access = Literal["read", "write", "alone"]
"""`write` shares a store with other daemons where it can be shared; `alone` never does."""

RECEIPTS_LAST = DAY
_PART_BYTES = 64 * 2**20


class Position(NamedTuple):
    next: int
    """The offset of the first record that is not counted."""
    mark: str
    """Tells this topic or file from an earlier one of the same name."""


class Move(NamedTuple):
    place: str
    was: Position | None
    to: Position


@dataclass
class Commit:
    moves: Sequence[Move] = ()
    halves: Changes | None = None
    receipts: Sequence[tuple[bytes, int, bytes]] = ()
    """Key, time and body."""
    tally: bytes | None = None


class Stored(NamedTuple):
    sequence: int
    snapshot: tuple[int, bytes] | None
    journal: list[bytes]


class Fenced(Exception):
    """Another process moved a position, or took a receipt's key. Nothing was kept."""


class Conflict(Exception):
    """Another process changed a waiting half since it was read. Nothing was kept."""


class Store(ABC):
    """Used by one thread. Any method may raise Outage, after which it may be called again."""

    name: str
    """For messages. It holds no password."""
    shared: ClassVar[bool]
    _dialect: ClassVar[dict[str, str]]

    def commit(self, commit: Commit) -> int | None:
        """Keep all of it or none of it. Returns the tally's number in the journal.

        Raises Fenced or Conflict. After an Outage either may have happened: read the store again.
        """
        with self._transaction():
            for move in sorted(commit.moves):
                if not self._move(move):
                    raise Fenced(move.place)
            for receipt in sorted(commit.receipts):
                insert = "INSERT INTO recalld_receipts VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
                if not self._run(insert, *receipt).rowcount:
                    raise Fenced("an Idempotency-Key")
            if commit.halves:
                self._change_halves(commit.halves)
            if commit.tally is None:
                return None
            # The lock on this row lasts until the commit, so numbers are in order of commit.
            self._run("UPDATE recalld_head SET sequence = sequence + 1")
            sequence = self._sequence()
            self._run("INSERT INTO recalld_journal VALUES (?, ?)", sequence, commit.tally)
            return sequence

    def read(self, after: int | None) -> Stored:
        """The tallies after a number. They follow a snapshot, if those before it are gone."""
        with self._transaction(read_only=True):
            sequence = self._sequence()
            if after == sequence:
                return Stored(sequence, None, [])
            if after is not None and len(journal := self._journal(after)) == sequence - after:
                return Stored(sequence, None, journal)
            select = "SELECT sequence, body FROM recalld_snapshot ORDER BY part"
            parts = self._run(select).fetchall()
            snapshot = (parts[0][0], b"".join(body for _, body in parts)) if parts else (0, b"")
            return Stored(sequence, snapshot, self._journal(snapshot[0]))

    def compact(self, sequence: int, snapshot: bytes, now: int) -> None:
        """Let a snapshot stand for the journal up to `sequence`, unless a later one does."""
        with self._transaction():
            self._lock_snapshot()
            [before] = self._run("SELECT max(sequence) FROM recalld_snapshot").fetchone()
            if (before or 0) > sequence:
                return
            self._write_snapshot(sequence, snapshot)
            # Other replicas may be a few tallies behind, and should not have to load it all.
            done = (before or 0) if self.shared else sequence
            self._run("DELETE FROM recalld_journal WHERE sequence <= ?", done)
            self._run("DELETE FROM recalld_receipts WHERE time < ?", now - RECEIPTS_LAST)

    def replace(self, snapshot: bytes, halves: Iterable[Changes], moves: Sequence[Move]) -> None:
        """Put other counts in place of all that are stored. No daemon may be running."""
        with self._transaction():
            for changes in halves:
                self._change_halves(changes)
            for move in moves:
                self._move(move)
            self._run("UPDATE recalld_head SET sequence = sequence + 1")
            self._run("DELETE FROM recalld_journal")
            self._write_snapshot(self._sequence(), snapshot)

    def positions(self) -> dict[str, Position]:
        rows = self._run("SELECT place, next, mark FROM recalld_positions").fetchall()
        return {place: Position(offset, mark) for place, offset, mark in rows}

    def receipt(self, key: bytes) -> bytes | None:
        row = self._run("SELECT body FROM recalld_receipts WHERE key = ?", key).fetchone()
        return None if row is None else bytes(row[0])

    def due(self, watermark: int, most: int) -> dict[bytes, bytes]:
        select = "SELECT key, body FROM recalld_halves WHERE due < ? ORDER BY due, key LIMIT ?"
        return dict(self._run(select, watermark, most).fetchall())

    def all_halves(self) -> Iterator[list[tuple[bytes, int, bytes]]]:
        """Pages of keys, due times and bodies."""
        select = "SELECT key, due, body FROM recalld_halves WHERE key > ? ORDER BY key LIMIT 20000"
        last = b""
        while page := self._run(select, last).fetchall():
            last = page[-1][0]
            yield page

    def copy_to(self, target: "Store") -> None:
        """Copy one moment of this store, even while it is in use, into an empty one."""
        with self._transaction(read_only=True), target._transaction():
            if target._sequence() or target.positions():
                raise Failure(f"{target.name} already holds recalld's state. It was not changed.")
            for table, columns in schema.TABLES.items():
                target._run(f"DELETE FROM recalld_{table}")
                insert = f"INSERT INTO recalld_{table} VALUES ({', '.join('?' * len(columns))})"
                pages: Iterable[list[Any]] = self.all_halves()
                if table != "halves":
                    pages = [
                        self._run(f"SELECT {', '.join(columns)} FROM recalld_{table}").fetchall()
                    ]
                for page in pages:
                    target._run_many(insert, page)

    def damaged(self, sign: str) -> Failure:
        return Failure(
            f"{self.name} is damaged, or is not recalld's state ({sign}). It was not changed. "
            "Restore a backup, or move it aside to count again from what Kafka still has."
        )

    def format(self) -> int:
        """The stored format version; 0 for an empty database."""
        found = self._run("SELECT format FROM recalld_head").fetchone()[0] if self._exists() else 0
        if found > schema.FORMAT:
            raise Failure(
                f"{self.name} was written by a newer recalld (format {found}; this one reads up to "
                f"{schema.FORMAT}). It was not changed. Upgrade recalld, or use another `state`."
            )
        return int(found)

    def _migrate(self) -> None:
        """Call inside a transaction that no other process can be migrating in."""
        found = self.format()
        for version, statements in enumerate(schema.MIGRATIONS[found:], found + 1):
            for statement in statements:
                self._run(statement.format(**self._dialect))
            self._run("UPDATE recalld_head SET format = ?", version)

    def _sequence(self) -> int:
        return int(self._run("SELECT sequence FROM recalld_head").fetchone()[0])

    def _journal(self, after: int) -> list[bytes]:
        select = "SELECT body FROM recalld_journal WHERE sequence > ? ORDER BY sequence"
        return [body for [body] in self._run(select, after).fetchall()]

    def _write_snapshot(self, sequence: int, snapshot: bytes) -> None:
        self._run("DELETE FROM recalld_snapshot")
        for part, start in enumerate(range(0, len(snapshot), _PART_BYTES)):
            body = snapshot[start : start + _PART_BYTES]
            self._run("INSERT INTO recalld_snapshot VALUES (?, ?, ?)", sequence, part, body)

    def _move(self, move: Move) -> bool:
        if move.was is None:
            insert = "INSERT INTO recalld_positions VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            return bool(self._run(insert, move.place, *move.to).rowcount)
        update = (
            "UPDATE recalld_positions SET next = ?, mark = ?"
            " WHERE place = ? AND next = ? AND mark = ?"
        )
        return bool(self._run(update, *move.to, move.place, *move.was).rowcount)

    @abstractmethod
    def halves(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The bodies of those keys that are stored."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _change_halves(self, changes: Changes) -> None:
        """Raises Conflict unless every entry is as it was read."""

    @abstractmethod
    def _exists(self) -> bool: ...

    @abstractmethod
    def _lock_snapshot(self) -> None: ...

    @abstractmethod
    def _transaction(self, read_only: bool = False) -> AbstractContextManager[object]:
        """A read-only one sees a single moment."""

    @abstractmethod
    def _run(self, sql: str, *values: object) -> Any:
        """Returns a cursor."""

    @abstractmethod
    def _run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None: ...
