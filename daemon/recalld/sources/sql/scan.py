"""One pass over the rows from a floor on, on a thread of its own.

Every row under the floor is counted, and no more can come there. A row at or over it is known by a
key, which the store keeps until the floor has passed it.
"""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from recalld.config.values import MINUTE
from recalld.errors import Outage
from recalld.logs import Once, log
from recalld.sources.sql import cursors
from recalld.sources.sql.database import Database
from recalld.sources.sql.pieces import Piece, Pieces, Start
from recalld.sources.sql.reading import ROWS_AT_ONCE, TableReader

_LOOKS_BACK = timedelta(hours=2)
"""For rows that came under the floor: the hour that autumn repeats, and more."""


class _Behind(NamedTuple):
    since: Any
    floor: Any
    rows: int
    at: int


@dataclass
class ScanMemory:
    """What one process has seen of a table, from scan to scan."""

    top: Any = None
    top_at: int = 0
    """No row can come under `top` once `late` has passed since."""
    summary: tuple[Any, ...] = ()
    """Of the rows from the floor on, at the last whole scan."""
    behind: _Behind | None = None
    """The rows just under the floor, whose number should not grow."""


class Scan:
    def __init__(
        self,
        database: Database,
        start: Start,
        seen: ScanMemory,
        warnings: Once,
        clock: Callable[[], int],
    ) -> None:
        self._database = database
        self._start = start
        self._seen = seen
        self._warnings = warnings
        self._clock = clock
        self._pieces: queue.Queue[Piece | Exception | None] = queue.Queue(maxsize=1)
        self._abandoned = False
        threading.Thread(target=self._run, name=database.settings.place, daemon=True).start()

    def next(self, wait: float) -> Piece | None:
        """The next piece, or None at the end. Raises queue.Empty or Outage."""
        piece = self._pieces.get(timeout=wait)
        if isinstance(piece, Exception):
            raise piece
        return piece

    def abandon(self) -> None:
        self._abandoned = True

    def _run(self) -> None:
        try:
            with (
                self._database.reading(in_utc=self._start.in_utc) as reading,
                closing(Pieces(reading, self._database, self._start)) as pieces,
            ):
                for piece in self._read(reading, pieces):
                    if not self._hand_over(piece):
                        return
            self._hand_over(None)
        except Outage as outage:
            self._hand_over(outage)
        except Exception as error:  # a driver may raise anything, as for a date it cannot hold
            self._hand_over(self._database.problem(f"{type(error).__name__}: {error}"))

    def _hand_over(self, piece: Piece | Exception | None) -> bool:
        while not self._abandoned:
            with suppress(queue.Full):
                self._pieces.put(piece, timeout=0.2)
                return True
        return False

    def _read(self, reading: TableReader, pieces: Pieces) -> Iterator[Piece]:
        began = self._clock()
        seen = self._seen
        late = self._database.settings.late
        cursor = reading.cursor or ""
        floor = self._start.floor
        top = self._top(reading, began)
        if missed := self._missed(reading, began):
            yield Piece(floor, cursor, self._start.known_by, missed=missed)
        summary = floor, top, reading.count(floor), pieces.known_by
        safe = [floor, seen.top if began - seen.top_at >= late else None]
        # Keys for a whole backlog are dear, and a time can itself say that a row is too old.
        if isinstance(top, datetime) and summary[2] > 10 * ROWS_AT_ONCE:
            safe.append(cursors.shifted(top, timedelta(milliseconds=-late)))
        up_to = max((each for each in safe if each is not None), default=None)
        if seen.top is None or began - seen.top_at >= late:
            seen.top, seen.top_at = top, self._clock()
        # A large load under one value stays open until a greater comes. Do not read it each time.
        if summary == seen.summary and up_to == floor and summary[2] > ROWS_AT_ONCE:
            yield Piece(floor, cursor, self._start.known_by, whole_at=began)
            return
        for piece in pieces.up_to(up_to):
            last = piece.rows[-1][cursor]
            yield piece
            # A long first read needs no keys once it is known that nothing can come late.
            if (
                piece.floor == up_to
                and seen.top is not None
                and last < seen.top
                and self._clock() - seen.top_at >= late
            ):
                return
        yield Piece(up_to, cursor, pieces.known_by, whole_at=began)
        seen.summary = summary

    def _top(self, reading: TableReader, now: int) -> Any:
        """The greatest cursor that rows still to come cannot lie under."""
        name = self._database.name
        cursor = reading.cursor
        top = reading.greatest()
        floor = self._start.floor
        zone = self._database.zone
        if nulls := reading.nulls():
            self._warnings.warn("null", null_warning(self._database, nulls))
        if top is not None and not cursors.is_cursor(top):
            raise self._database.problem(
                f"its cursor {cursor} is neither a number, a time nor text"
            )
        if None not in (top, floor) and top < floor:
            self._warnings.warn(
                "fell",
                f"{name}: its greatest {cursor} is {top}, but it was read up to {floor}. "
                "Rows under that are not read. If it is another table now, give it a new `name`.",
            )
        if (ceiling := cursors.ceiling(top, now, zone, reading.offset)) is None:
            return top
        if cursors.moment_of(top) is None and reading.count(ceiling) > ROWS_AT_ONCE:
            return top  # these numbers are no epoch times after all
        if cursors.is_from_future(top, now, zone):
            self._warnings.warn("future", f"{name}: a row's {cursor} lies in the future ({top}).")
        return reading.greatest(ceiling)

    def _missed(self, reading: TableReader, now: int) -> int:
        floor = self._start.floor
        was = self._seen.behind
        if was and was.floor == floor and now - was.at < MINUTE:
            return 0
        missed = max(0, reading.count(was.since, was.floor) - was.rows) if was else 0
        if (since := cursors.shifted(floor, -_LOOKS_BACK)) is not None:
            self._seen.behind = _Behind(since, floor, reading.count(since, floor), now)
        if was and missed:
            log.warning(
                "%s: rows have come with a %s under %s, up to which it was read, and are not "
                "counted (%d so far). If that is local time, name its zone in `times.zone`. If "
                "they committed late, raise `late`.",
                *(self._database.name, reading.cursor, was.floor, missed),
            )
        return missed


def null_warning(database: Database, nulls: int) -> str:
    rows = "1 row" if nulls == 1 else f"{nulls:,} rows"
    return (
        f"{database.name}: the cursor {database.settings.cursor} is null in {rows}. "
        "Such a row is not read until it has one."
    )
