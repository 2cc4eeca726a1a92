"""One pass over the rows from a floor on, on a thread of its own.

Every row under the floor is counted, and no more can come there. A row at or over it is known by a
key, which the store keeps until the floor has passed it.
"""

import queue
import sqlite3
import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import blake2b
from itertools import pairwise
from typing import Any, NamedTuple

from recalld.errors import Outage
from recalld.events.records import Row
from recalld.logs import Once
from recalld.sources.sql import cursors
from recalld.sources.sql.database import ROWS_AT_ONCE, Database, Reading


class Piece(NamedTuple):
    rows: list[Row]
    keys: list[bytes | None]
    """None for a row that cannot have been counted, and is under the new floor."""
    under: int
    """How many of the rows are under the new floor."""
    floor: Any
    cursor: str
    whole_at: int | None = None
    """On the last piece of a whole scan: when it began."""


@dataclass
class ScanMemory:
    """What one process has seen of a table, from scan to scan."""

    top: Any = None
    top_at: int = 0
    """No row can come under `top` once `late` has passed since."""
    summary: tuple[Any, ...] = ()
    """Of the rows from the floor on, at the last whole scan."""


def prefix_of(place: str) -> bytes:
    return b"sql" + blake2b(place.encode(), digest_size=8).digest()


class Scan:
    """`high` is the greatest cursor that has been counted."""

    def __init__(
        self,
        database: Database,
        floor: Any,
        high: Any,
        seen: ScanMemory,
        warnings: Once,
        clock: Callable[[], int],
    ) -> None:
        self._database, self._floor, self._high = database, floor, high
        self._seen, self._warnings, self._clock = seen, warnings, clock
        self._pieces: queue.Queue[Piece | Exception | None] = queue.Queue(maxsize=1)
        self._prefix, self._abandoned = prefix_of(database.settings.place), False
        threading.Thread(target=self._run, name=database.settings.place, daemon=True).start()

    def next(self, wait: float) -> Piece | None:
        """None at the end. Raises queue.Empty or Outage."""
        piece = self._pieces.get(timeout=wait)
        if isinstance(piece, Exception):
            raise piece
        return piece

    def abandon(self) -> None:
        self._abandoned = True

    def _run(self) -> None:
        try:
            with self._database.reading() as reading, closing(_Repeats()) as repeats:
                for piece in self._read(reading, repeats):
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

    def _read(self, reading: Reading, repeats: "_Repeats") -> Iterator[Piece]:
        began, seen, late = self._clock(), self._seen, self._database.settings.late
        cursor, floor, top = reading.cursor or "", self._floor, self._top(reading, began)
        summary = floor, top, reading.count(floor)
        safe = [floor, seen.top if began - seen.top_at >= late else None]
        # Keys for a whole backlog are dear, and a time can itself say that a row is too old.
        if isinstance(top, datetime) and summary[2] > 10 * ROWS_AT_ONCE:
            safe.append(top - timedelta(milliseconds=late))
        up_to = max((each for each in safe if each is not None), default=None)
        if seen.top is None or began - seen.top_at >= late:
            seen.top, seen.top_at = top, self._clock()
        # A large load under one value stays open until a greater comes. Do not read it each time.
        if summary == seen.summary and up_to == floor and summary[2] > ROWS_AT_ONCE:
            yield Piece([], [], 0, floor, cursor, began)
            return
        for rows in reading.rows_from(floor):
            values = [row[cursor] for row in rows]
            if any(later < earlier for earlier, later in pairwise(values)):
                raise self._database.problem(
                    f"it does not sort {cursor} as numbers, times or bytes do"
                )
            floor = None if up_to is None else min(up_to, values[-1])
            under = 0 if floor is None else bisect_left(values, floor)
            yield Piece(rows, self._keys(rows, values, under, repeats), under, floor, cursor)
            # A long first read needs no keys once it is known that nothing can come late.
            if (
                floor == up_to
                and seen.top is not None
                and values[-1] < seen.top
                and self._clock() - seen.top_at >= late
            ):
                return
        yield Piece([], [], 0, up_to, cursor, began)
        seen.summary = summary

    def _top(self, reading: Reading, now: int) -> Any:
        """The greatest cursor. One from the future must not carry the floor past all that
        follow."""
        name, cursor, top = self._database.name, reading.cursor, reading.greatest()
        if nulls := reading.nulls():
            self._warnings.warn("null", null_warning(self._database, nulls))
        if top is not None and not cursors.is_cursor(top):
            raise self._database.problem(
                f"its cursor {cursor} is neither a number, a time nor text"
            )
        if None not in (top, self._floor) and top < self._floor:
            self._warnings.warn(
                "fell",
                f"{name}: its greatest {cursor} is {top}, but it was read up to {self._floor}. "
                "Rows under that are not read. If it is another table now, give it a new `name`.",
            )
        if (ceiling := cursors.ceiling(top, now)) is None:
            return top
        self._warnings.warn("future", f"{name}: a row's {cursor} lies in the future ({top}).")
        return reading.greatest(ceiling)

    def _keys(
        self, rows: list[Row], values: list[Any], under: int, repeats: "_Repeats"
    ) -> list[bytes | None]:
        keys: list[bytes | None] = [None] * len(rows)
        wanted = [
            at
            for at, value in enumerate(values)
            if at >= under or (self._high is not None and value <= self._high)
        ]
        digests = [_digest(rows[at]) for at in wanted]
        numbers = repeats.numbered(digests, [values[at] for at in wanted])
        for at, digest, number in zip(wanted, digests, numbers, strict=True):
            keys[at] = self._prefix + cursors.sortable(values[at]) + digest + b"%d" % number
        return keys


def null_warning(database: Database, nulls: int) -> str:
    return (
        f"{database.name}: the cursor {database.settings.cursor} is null in {nulls:,} "
        f"row{'s' * (nulls > 1)}. Such a row is not read until it has one."
    )


def _digest(row: Row) -> bytes:
    """A column that is added, and is null, changes nothing. Nor does the session's time zone."""
    given = [
        (name, v.timestamp() if isinstance(v, datetime) and v.tzinfo else v)
        for name, v in row.items()
        if v is not None
    ]
    return blake2b(ascii(given).encode(), digest_size=12).digest()


class _Repeats:
    """Numbers rows that are alike in every column. Those of the last cursor value wait on disk."""

    def __init__(self) -> None:
        self._value: Any = None
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE seen (digest BLOB PRIMARY KEY, times INT) WITHOUT ROWID")

    def numbered(self, digests: list[bytes], values: list[Any]) -> list[int]:
        if not digests:
            return []
        times, numbers = Counter[bytes](), []
        carried = [d for d, value in zip(digests, values, strict=True) if value == self._value]
        for start in range(0, len(carried), 500):
            some = carried[start : start + 500]
            select = f"SELECT digest, times FROM seen WHERE digest IN ({','.join('?' * len(some))})"
            dict.update(times, self._db.execute(select, some))
        for digest in digests:
            numbers.append(times[digest])
            times[digest] += 1
        if values[-1] != self._value:
            self._value = values[-1]
            self._db.execute("DELETE FROM seen")
        last = sorted({d for d, value in zip(digests, values, strict=True) if value == self._value})
        self._db.executemany("REPLACE INTO seen VALUES (?, ?)", ((d, times[d]) for d in last))
        return numbers

    def close(self) -> None:
        self._db.close()
