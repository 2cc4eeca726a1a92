"""The key by which a row is known to have been counted."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from hashlib import blake2b
from typing import Any

from recalld.events.records import Row
from recalld.sources.sql import cursors

KnownBy = tuple[str, ...] | None
"""The columns whose values make the key. None is format 2's way: all of them, with their names."""


def prefix_of(place: str) -> bytes:
    return b"sql" + blake2b(place.encode(), digest_size=8).digest()


def digest(row: Row, columns: Sequence[str]) -> bytes:
    """Of a clean row. It holds no names, so a column can be renamed."""
    return _hash([row[name] for name in columns])


def format_2_digest(row: Row) -> bytes | None:
    """Of a row as the driver gave it. None if that digest held an address, and so is lost."""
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
        """`values` are the rows' cursors. A row with no digest gets no key."""
        given = {at: each for at, each in enumerate(digests) if each}
        numbers = self._numbered(list(given.values()), [values[at] for at in given])
        keys: list[bytes | None] = [None] * len(digests)
        for (at, each), number in zip(given.items(), numbers, strict=True):
            keys[at] = self._prefix + cursors.sortable(values[at]) + each + b"%d" % number
        return keys

    def _numbered(self, digests: list[bytes], values: list[Any]) -> list[int]:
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
