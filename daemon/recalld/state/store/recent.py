"""SQLite's waiting halves. Once they are many, new and changed ones gather in a small table first.

A random id dirties a page of its own in a large table. Moved there some neighbours at a time,
several share each page.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

from recalld.join.entry import Changes
from recalld.state.store.store import Store

CREATE = (
    "CREATE TABLE IF NOT EXISTS recalld_recent"
    " (key BLOB PRIMARY KEY, body BLOB NOT NULL) WITHOUT ROWID"
)
LARGE_BYTES = 128 * 2**20
MOST_RECENT = 600_000
"""About what the page cache holds."""
_KEYS_AT_ONCE = 500
_ROWS_AT_ONCE = 200
_FILE_BYTES = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"


def bodies_in(store: Store, table: str, keys: Sequence[bytes]) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        some = list(map(bytearray, keys[start : start + _KEYS_AT_ONCE]))
        # `IN` would first sort the keys into a table of their own.
        asked = f"(VALUES {','.join(['(?)'] * len(some))})"
        select = f"SELECT key, body FROM {asked} CROSS JOIN recalld_{table} ON key = column1"
        found.update(store.run(select, *some).fetchall())
    return found


class TwoTables:
    """A row of the small table hides one with its key in the large."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # Both only pace the moving, so a rollback may leave them wrong.
        self._room = 0
        self._moved_up_to = b""

    def bodies(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        if not self._has_recent():
            return bodies_in(self._store, "entries", keys)
        found = bodies_in(self._store, "recent", keys)
        return found | bodies_in(self._store, "entries", [key for key in keys if key not in found])

    def pages(self) -> Iterator[list[Any]]:
        """The small table comes first, as a change between two pages may move its rows on."""
        yield from Store.pages(self._store, "recent", ("key", "body"))
        for page in Store.pages(self._store, "entries"):
            hidden = bodies_in(self._store, "recent", [key for key, _ in page])
            yield [row for row in page if row[0] not in hidden]

    def change(self, changes: Changes) -> None:
        """The file's lock keeps other writers out, so there is nothing to compare."""
        store = self._store
        gathers = self._has_recent() or store.run(_FILE_BYTES).fetchone()[0] > LARGE_BYTES
        table = "recent" if gathers else "entries"
        for rows in (changes.added, changes.changed):
            self._put(table, rows)
        for each in {table, "entries"}:
            store.run_many(f"DELETE FROM recalld_{each} WHERE key = ?", _bound(changes.removed, 1))
        if gathers:
            self._room -= len(changes.added) + len(changes.changed)
        if self._room < 0:
            self._make_room()

    def _put(self, table: str, rows: Sequence[Sequence[bytes]]) -> None:
        """Many to a statement, since starting one costs as much as a row."""
        whole = len(rows) - len(rows) % _ROWS_AT_ONCE
        for some, each in ((rows[:whole], _ROWS_AT_ONCE), (rows[whole:], 1)):
            values = chain.from_iterable(_bound(some, 2))
            self._store.run_many(
                f"REPLACE INTO recalld_{table} VALUES {','.join(['(?, ?)'] * each)}",
                zip(*[values] * (2 * each), strict=True),
            )

    def _has_recent(self) -> bool:
        return self._store.run("SELECT 1 FROM recalld_recent LIMIT 1").fetchone() is not None

    def _make_room(self) -> None:
        """Sweeps round the keys, so that it always moves those that have gathered longest."""
        run = self._store.run
        step = max(1, MOST_RECENT // 12)
        self._room = MOST_RECENT - run("SELECT count(*) FROM recalld_recent").fetchone()[0]
        while self._room < step // 2:
            first = self._moved_up_to
            after = run(
                "SELECT key FROM recalld_recent WHERE key >= ? ORDER BY key LIMIT 1 OFFSET ?",
                first,
                step,
            ).fetchone()
            some = "FROM recalld_recent WHERE key >= ? AND key < ?"
            end = after[0] if after else b"\xff" * 17
            run(f"REPLACE INTO recalld_entries SELECT key, body {some}", first, end)
            self._room += run(f"DELETE {some}", first, end).rowcount
            self._moved_up_to = after[0] if after else b""


def _bound(rows: Sequence[Sequence[bytes]], columns: int) -> Iterator[tuple[bytearray, ...]]:
    """sqlite3 binds a bytearray at once, but first looks for an adapter for each `bytes`."""
    return zip(*(map(bytearray, map(itemgetter(at), rows)) for at in range(columns)), strict=True)
