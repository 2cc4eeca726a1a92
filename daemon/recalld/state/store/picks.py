"""The picks. Their keys are hashes, so that is a random order which stays the same.

An answered one is kept for a few minutes, so that an undo or a tie opens it with its text.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from msgspec.structs import astuple

from recalld.ingest.parsing.times import iso
from recalld.join.review.showing import Shown
from recalld.state.store.codec import unpack
from recalld.state.store.schema import NOT_YET


class _Runs(Protocol):
    def run(self, sql: str, *values: object) -> Any: ...

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> int: ...


class Pick(NamedTuple):
    model: str
    key: bytes
    time: int
    body: bytes

    def listed(self) -> dict[str, Any]:
        name, show, link = astuple(unpack(self.body, Shown))
        return {"id": name, "model": self.model, "time": iso(self.time), "show": show, "link": link}


class PickChanges(NamedTuple):
    """What one commit does to the table of picks."""

    added: Sequence[Pick] = ()
    removed: Sequence[tuple[str, bytes]] = ()
    reopened: Sequence[Pick] = ()
    """Each body is for when its own is gone."""
    answered: Sequence[tuple[str, bytes]] = ()
    time: int = 0


class Picks:
    def __init__(self, store: _Runs) -> None:
        self._store = store

    def change(self, changes: PickChanges) -> None:
        """Call inside a transaction."""
        if changes.removed:
            keys = sorted((model.encode(), key) for model, key in changes.removed)
            self._store.run_many("DELETE FROM recalld_picks WHERE model = ? AND key = ?", keys)
        # An id may be used again just before its earlier pick expires.
        for picks, body in ((changes.added, ", body = excluded.body"), (changes.reopened, "")):
            if picks:
                insert = (
                    f"INSERT INTO recalld_picks VALUES (?, ?, ?, 0, ?, {NOT_YET}) "
                    "ON CONFLICT (model, key) "
                    f"DO UPDATE SET time = excluded.time, sent = 0, answered = {NOT_YET}{body}"
                )
                self._store.run_many(insert, [(m.encode(), *rest) for m, *rest in sorted(picks)])
        if changes.answered:
            update = "UPDATE recalld_picks SET answered = ?, sent = 1 WHERE model = ? AND key = ?"
            rows = [(changes.time, m.encode(), key) for m, key in sorted(changes.answered)]
            self._store.run_many(update, rows)

    def count(self, picks: Sequence[tuple[str, bytes]]) -> int:
        """How many of these picks are stored."""
        where = "WHERE model = ? AND key = ?"
        return sum(len(self._select(where, model.encode(), key)) for model, key in picks)

    def drop_answered(self, before: int) -> bool:
        """Texts are blanked first, since deleting one row may leave copies of its neighbours."""
        if not (old := self._select("WHERE answered < ?", before)):
            return False
        blank = "UPDATE recalld_picks SET body = ? WHERE model = ? AND key = ?"
        self._store.run_many(blank, [(bytes(len(p.body)), p.model.encode(), p.key) for p in old])
        self._store.run("DELETE FROM recalld_picks WHERE answered < ?", before)
        return True

    def open(self, model: str | None, most: int, since: int = 0) -> list[Pick]:
        """The picks that wait for an answer, of predictions from this time on."""
        is_open = f"WHERE answered = {NOT_YET} AND time >= ?"
        if model is None:
            return self._select(f"{is_open} ORDER BY key LIMIT ?", since, most)
        return self._select(
            f"{is_open} AND model = ? ORDER BY key LIMIT ?", since, model.encode(), most
        )

    def unsent(self, most: int) -> list[Pick]:
        return self._select("WHERE sent = 0 LIMIT ?", most)

    def mark_sent(self, picks: Sequence[Pick]) -> None:
        update = "UPDATE recalld_picks SET sent = 1 WHERE model = ? AND key = ? AND time = ?"
        self._store.run_many(update, sorted((p.model.encode(), p.key, p.time) for p in picks))

    def remove_model(self, model: str) -> None:
        self._store.run("DELETE FROM recalld_picks WHERE model = ?", model.encode())

    def _select(self, rest: str, *values: object) -> list[Pick]:
        rows = self._store.run(f"SELECT model, key, time, body FROM recalld_picks {rest}", *values)
        return [Pick(bytes(model).decode(), *rest) for model, *rest in rows.fetchall()]
