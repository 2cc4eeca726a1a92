"""Polls a table or query. The store says which of its rows are counted."""

import queue
import time
from collections.abc import Callable
from typing import Any

import msgspec

from recalld.config.values import MINUTE, wall_clock
from recalld.errors import ConfigError, Outage
from recalld.events.records import Uncounted
from recalld.health import Health
from recalld.logs import Once
from recalld.sources.source import Batch, Source
from recalld.sources.sql import cursors
from recalld.sources.sql.database import Database
from recalld.sources.sql.scan import Piece, Scan, ScanMemory, prefix_of
from recalld.store.store import UNTIL_SPENT, Move, Position, Receipt, Store

_SILENT = MINUTE


class _Mark(msgspec.Struct, frozen=True):
    """It is stored."""

    cursor: str
    floor: cursors.Spelt | None = None
    high: cursors.Spelt | None = None
    whole_at: int = 0
    """All that had been committed by then is counted."""


class SqlSource(Source):
    def __init__(
        self,
        database: Database,
        store: Store,
        health: Health,
        clock: Callable[[], int] = wall_clock,
    ) -> None:
        self._database, self._store, self._health, self._clock = database, store, health, clock
        self._settings, self._place = database.settings, database.settings.place
        if not self._settings.cursor:
            raise ConfigError(
                f"{self._place}: give `cursor`, a column that rises with each new or changed row."
            )
        self._mark = _Mark(self._settings.cursor)
        self._position: Position | None = None
        self._scan: Scan | None = None
        self._seen, self._warnings = ScanMemory(), Once()
        self._keys: list[bytes] = []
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
        self._seen = ScanMemory(self._seen.top, self._seen.top_at)
        self._due = 0

    def watermark(self, now: int) -> int | None:
        return max(self._whole_at, self._mark.whole_at) or None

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
        first, self._due = not self._heard, now + self._settings.every
        was = self._position
        self._hold(self._store.positions().get(self._place))
        if self._position != was and not first and self._store.shared:
            self._health.report(self._place, None)
            return False  # another replica is at it
        floor, high = map(cursors.read, (self._mark.floor, self._mark.high))
        self._scan, self._heard = (
            Scan(self._database, floor, high, self._seen, self._warnings, self._clock),
            now,
        )
        return True

    def _hold(self, position: Position | None) -> None:
        mark = (
            msgspec.json.decode(position.mark, type=_Mark) if position else _Mark(self._mark.cursor)
        )
        if mark.cursor != self._mark.cursor:
            raise ConfigError(
                f"{self._place} was read by the cursor {mark.cursor}. Put that back, or give the "
                "source a new `name` to count all of its rows again."
            )
        self._position, self._mark = position, mark

    def _batch(self, piece: Piece) -> Batch | None:
        counted = self._store.bodies("receipts", list(filter(None, piece.keys)))
        new = [at for at, key in enumerate(piece.keys) if key not in counted]
        floor, was = cursors.spelt(piece.floor), self._mark
        if not new and floor == was.floor:
            self._whole_at = piece.whole_at or self._whole_at
            return None
        rows = [piece.rows[at] for at in new]
        self._keys = [key for at in new if at >= piece.under and (key := piece.keys[at])]
        highs: list[Any] = [cursors.read(was.high), rows[-1][piece.cursor] if rows else None]
        high = cursors.spelt(max((each for each in highs if each is not None), default=None))
        mark = _Mark(was.cursor, floor, high, piece.whole_at or self.watermark(0) or 0)
        to = Position(
            (self._position.next if self._position else 0) + len(rows),
            msgspec.json.encode(mark).decode(),
        )
        prefix = prefix_of(self._place)
        spent = None if floor == was.floor else (prefix, prefix + cursors.sortable(piece.floor))
        return Batch(
            [self._database.records(rows, piece.cursor)],
            [Move(self._place, self._position, to)],
            spent=spent,
        )
