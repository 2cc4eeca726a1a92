"""A table's rows, some at a time, with the keys that say whether they were counted."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from recalld.events.records import Row
from recalld.sources.sql.database import Database
from recalld.sources.sql.identity import Keys, KnownBy, digest, format_2_digest
from recalld.sources.sql.reading import Reading


class Start(NamedTuple):
    floor: Any
    high: Any
    """The greatest cursor that has been counted."""
    known_by: KnownBy
    in_utc: bool


class Piece(NamedTuple):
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

    def __init__(self, reading: Reading, database: Database, start: Start) -> None:
        self._reading, self._database, self._start = reading, database, start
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
        reading, high = self._reading, self._start.high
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
