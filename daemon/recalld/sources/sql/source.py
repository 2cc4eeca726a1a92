"""Polls a table or query. The store says which of its rows are counted."""

import queue
import time
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from recalld.config.settings import Config
from recalld.config.values import MINUTE, in_words, wall_clock
from recalld.errors import ConfigError, Outage
from recalld.health import Health
from recalld.ingest.ledger import Ledger, Stat
from recalld.ingest.records import Uncounted
from recalld.logs import Once, log
from recalld.sources.source import Batch, Source
from recalld.sources.sql import cursors
from recalld.sources.sql.database import Database
from recalld.sources.sql.pieces import KnownBy, Piece, Start, prefix_of
from recalld.sources.sql.scan import Scan, ScanMemory
from recalld.state.store.store import UNTIL_SPENT, Move, Position, Receipt, Store

_SILENT = MINUTE


class _Mark(msgspec.Struct, frozen=True):
    """How far the table has been read. It is stored, in the source's Position."""

    cursor: str
    floor: cursors.Spelt | None = None
    high: cursors.Spelt | None = None
    whole_at: int = 0
    """All that had been committed by then is counted."""
    known_by: KnownBy = None
    in_utc: bool = False
    """Format 2 read MySQL in the server's zone, and a floor must stay in the zone it has."""


class SqlSource(Source):
    def __init__(
        self,
        database: Database,
        store: Store,
        health: Health,
        clock: Callable[[], int] = wall_clock,
    ) -> None:
        self._database = database
        self._store = store
        self._health = health
        self._clock = clock
        self._settings = database.settings
        self._place = database.settings.place
        if not self._settings.cursor:
            raise ConfigError(
                f"{self._place}: give `cursor`, a column that rises with each new or changed row."
            )
        self._mark = self._unread = _Mark(self._settings.cursor, known_by=(), in_utc=True)
        self._position: Position | None = None
        self._scan: Scan | None = None
        self._seen = ScanMemory()
        self._warnings = Once()
        self._keys: list[bytes] = []
        self._keys_lost: bool | None = None
        """Whether this scan cannot tell which rows were counted. Its first piece decides."""
        self._due = self._heard = self._whole_at = 0
        health.waiting(self._place, f"Connecting to {database.name}.")

    def poll(self, wait: float) -> Batch | None:
        if not (self._scan or self._begin()):
            time.sleep(wait)
            return None
        assert self._scan
        try:
            piece = self._scan.next(wait)
        except queue.Empty:
            if self._clock() - self._heard > self._settings.timeout + _SILENT:
                # For a driver with no timeout of its own. The next scan gets a new connection.
                self._database.close()
                waited = in_words(self._settings.timeout)
                raise self._database.problem(f"it has not answered for {waited}") from None
            if self._clock() - self._heard > _SILENT:
                self._health.report(
                    self._place, f"{self._database.name} has not answered for a minute."
                )
            return None
        except Outage:
            self._health.waiting(self._place, None)
            raise
        self._heard = self._clock()
        self._health.waiting(self._place, None)
        self._health.report(self._place, None)
        if piece is None:
            self._scan = None
            return None
        return self._batch(piece)

    def seal(self, batch: Batch, uncounted: Uncounted, now: int) -> list[Receipt]:
        return [Receipt(key, UNTIL_SPENT, b"") for key in self._keys]

    def committed(self, batch: Batch) -> None:
        self._hold(batch.moves[0].to)

    def rewind(self) -> None:
        self._end_scan()
        self._seen = replace(self._seen, summary=())
        self._due = 0

    def watermark(self, now: int) -> int | None:
        return max(self._whole_at, self._mark.whole_at) or None

    def reconfigure(self, config: Config) -> None:
        self._database.reconfigure(config)
        self.rewind()

    def _end_scan(self) -> None:
        if self._scan:
            self._scan.abandon()
        self._scan = None

    def close(self) -> None:
        self._end_scan()
        self._database.close()

    def _begin(self) -> bool:
        if (now := self._clock()) < self._due:
            return False
        first = not self._heard
        self._due = now + self._settings.every
        was = self._position
        self._hold(self._store.positions().get(self._place))
        if self._position != was and not first and self._store.shared:
            self._health.report(self._place, None)
            return False  # another replica is at it
        floor, high = map(cursors.read, (self._mark.floor, self._mark.high))
        self._start = Start(floor, high, self._mark.known_by, self._mark.in_utc)
        self._scan = Scan(self._database, self._start, self._seen, self._warnings, self._clock)
        self._heard = now
        self._keys_lost = None
        return True

    def _hold(self, position: Position | None) -> None:
        mark = msgspec.json.decode(position.mark, type=_Mark) if position else self._unread
        if mark.cursor != self._mark.cursor:
            raise ConfigError(
                f"{self._place} was read by the cursor {mark.cursor}. Put that back, or give the "
                "source a new `name` to count all of its rows again."
            )
        self._position = position
        self._mark = mark

    def _batch(self, piece: Piece) -> Batch | None:
        new, self._keys = self._sift(piece)
        floor = cursors.spelt(piece.floor)
        was = self._mark
        same_keys = piece.known_by == was.known_by or self._position is None
        if not (new or self._keys or piece.missed) and floor == was.floor and same_keys:
            self._whole_at = piece.whole_at or self._whole_at
            return None
        rows = [piece.rows[at] for at in new]
        highs: list[Any] = [cursors.read(was.high), rows[-1][piece.cursor] if rows else None]
        high = cursors.spelt(max((each for each in highs if each is not None), default=None))
        whole_at = piece.whole_at or self.watermark(0) or 0
        mark = _Mark(was.cursor, floor, high, whole_at, piece.known_by, was.in_utc)
        to = Position(
            (self._position.next if self._position else 0) + len(rows),
            msgspec.json.encode(mark).decode(),
        )
        prefix = prefix_of(self._place)
        ledger = Ledger()
        spent = None if floor == was.floor else (prefix, prefix + cursors.sortable(piece.floor))
        ledger.add(Stat.GAPS, about=self._place, amount=min(1, piece.missed))
        records = self._database.records(rows, piece.cursor)
        return Batch([records], [Move(self._place, self._position, to)], ledger, spent)

    def _sift(self, piece: Piece) -> tuple[list[int], list[bytes]]:
        """The rows that are not counted yet, and the keys to store."""
        keys = [*piece.keys, *(piece.former_keys or ())]
        stored = self._store.bodies("receipts", list(filter(None, keys)))
        kept = list(piece.keys[piece.under :])
        if piece.former_keys is None:
            new = [at for at, key in enumerate(piece.keys) if key not in stored]
        else:
            # Until a whole scan has stored the new keys, the former ones alone decide.
            former = self._usable(piece, piece.former_keys, stored)
            new = [
                at
                for at, (row, key) in enumerate(zip(piece.rows, former, strict=True))
                if (key not in stored if key else row[piece.cursor] > self._start.high)
            ]
            kept += former[piece.under :]
        return new, list({key: None for key in kept if key and key not in stored})

    def _usable(
        self, piece: Piece, former: Sequence[bytes | None], stored: Container[bytes | None]
    ) -> Sequence[bytes | None]:
        """The former keys, or none if they cannot be made again.

        That shows when the first rows, which were read before, match no stored key.
        """
        if self._keys_lost is None:
            read_before = piece.rows[0][piece.cursor] <= self._start.high
            self._keys_lost = read_before and not any(key in stored for key in former)
            if self._keys_lost:
                log.warning(
                    "%s: its columns have changed, so all rows up to %s %s are taken as counted. "
                    "Any that committed late just then are missed.",
                    *(self._database.name, piece.cursor, self._start.high),
                )
        return [None] * len(former) if self._keys_lost else former
