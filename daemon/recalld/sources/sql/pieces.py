"""A table's rows, some at a time, with the keys that say whether they were counted."""

import sqlite3
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from hashlib import blake2b
from itertools import pairwise
from typing import Any, NamedTuple

from recalld.ingest.records import Row
from recalld.sources.sql import cursors
from recalld.sources.sql.database import Database
from recalld.sources.sql.reading import TableReader

KnownBy = tuple[str, ...] | None
"""The columns whose values make the key. None is format 2's way: all of them, with their names."""


def prefix_of(place: str) -> bytes:
    return b"sql" + blake2b(place.encode(), digest_size=8).digest()


def digest(row: Row, columns: Sequence[str]) -> bytes:
    """A hash of a clean row's values. It holds no names, so a column can be renamed."""
    return _hash([row[name] for name in columns])


def format_2_digest(row: Row) -> bytes | None:
    """Format 2's hash of a row as the driver gave it.

    None if that hash held a memory address, and so cannot be made again.
    """
    if memoryview in map(type, row.values()):
        return None
    return _hash(
        [
            (name, v.timestamp() if isinstance(v, datetime) and v.tzinfo else v)
            for name, v in row.items()
            if v is not None
        ]
    )


def _hash(values: list[Any]) -> bytes:
    return blake2b(ascii(values).encode(), digest_size=12).digest()


class Keys:
    """Makes keys through one scan. Rows that are alike are numbered.

    The digests of the last cursor value wait on disk, as there may be any number of them.
    """

    def __init__(self, place: str) -> None:
        self._prefix = prefix_of(place)
        self._value: Any = None
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE seen (digest BLOB PRIMARY KEY, times INT) WITHOUT ROWID")

    def of(self, digests: Sequence[bytes | None], values: Sequence[Any]) -> list[bytes | None]:
        """Each row's key. `values` are the rows' cursors. A row with no digest gets none."""
        given = {at: each for at, each in enumerate(digests) if each}
        numbers = self._numbered(list(given.values()), [values[at] for at in given])
        keys: list[bytes | None] = [None] * len(digests)
        for (at, each), number in zip(given.items(), numbers, strict=True):
            keys[at] = self._prefix + cursors.sortable(values[at]) + each + b"%d" % number
        return keys

    def _numbered(self, digests: list[bytes], values: list[Any]) -> list[int]:
        if not digests:
            return []
        times = Counter[bytes]()
        numbers = []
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


class Start(NamedTuple):
    """Where a scan begins. Rows with a cursor under the `floor` are never read again."""

    floor: Any
    high: Any
    """The greatest cursor that has been counted."""
    known_by: KnownBy
    in_utc: bool


class Piece(NamedTuple):
    """Some rows of a scan, and where the source stands once they are counted."""

    floor: Any
    cursor: str
    known_by: KnownBy
    """What the keys are made of, once this is counted."""
    rows: Sequence[Row] = ()
    keys: Sequence[bytes | None] = ()
    """None for a row that cannot have been counted, and is under the new floor."""
    former_keys: Sequence[bytes | None] | None = None
    """While the keys change: those that rows were counted under. None where that is not known."""
    under: int = 0
    """How many of the rows are under the new floor."""
    whole_at: int | None = None
    """On the last piece of a whole scan: when it began."""
    missed: int = 0
    """Rows that were seen to have come under the floor."""


class Pieces:
    """The rows from the floor on, with their keys."""

    def __init__(self, reading: TableReader, database: Database, start: Start) -> None:
        self._reading = reading
        self._database = database
        self._start = start
        self._cursor = reading.cursor or ""
        # Under `join`, a row that changes and keeps its cursor is still a correction.
        values = reading.used if database.joins or not reading.key else [self._cursor]
        self.known_by = tuple(dict.fromkeys([*reading.key, *values]))
        self._changes = start.high is not None and start.known_by != self.known_by
        self._former = start.known_by
        if self._former and not set(self._former) <= set(reading.columns):
            self._former = self.known_by  # if columns were only renamed, the keys are the same
        self._keys, self._former_keys = (Keys(database.settings.place) for _ in range(2))

    def up_to(self, greatest_floor: Any) -> Iterator[Piece]:
        reading = self._reading
        high = self._start.high
        wanted = {*reading.used, *self.known_by}
        if self._changes:
            wanted |= set(self._former or reading.columns)
        for rows in reading.rows_from(
            self._start.floor, [c for c in reading.columns if c in wanted]
        ):
            former = list(map(format_2_digest, rows)) if self._changes and not self._former else []
            values = [row[self._cursor] for row in reading.clean(rows)]
            if any(later < earlier for earlier, later in pairwise(values)):
                raise self._database.problem(
                    f"it does not sort {self._cursor} as numbers, times or bytes do"
                )
            floor = None if greatest_floor is None else min(greatest_floor, values[-1])
            under = 0 if floor is None else bisect_left(values, floor)
            digests = [
                digest(row, self.known_by)
                if at >= under or (high is not None and values[at] <= high)
                else None
                for at, row in enumerate(rows)
            ]
            keys = self._keys.of(digests, values)
            if not self._changes:
                yield Piece(floor, self._cursor, self.known_by, rows, keys, None, under)
                continue
            former = former or [digest(row, self._former or ()) for row in rows]
            former_keys = self._former_keys.of(former, values)
            yield Piece(floor, self._cursor, self._start.known_by, rows, keys, former_keys, under)

    def close(self) -> None:
        self._keys.close()
        self._former_keys.close()
