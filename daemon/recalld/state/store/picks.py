"""The open picks. Their keys are hashes, so that is a random order which stays the same."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from msgspec.structs import astuple

from recalld.ingest.parsing.times import iso
from recalld.join.review.showing import Shown
from recalld.state.store.codec import unpack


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
    added: Sequence[Pick] = ()
    removed: Sequence[tuple[str, bytes]] = ()


class Picks:
    def __init__(self, store: _Runs) -> None:
        self._store = store

    def change(self, changes: PickChanges) -> None:
        """Call inside a transaction."""
        if changes.removed:
            rows = sorted((model.encode(), key) for model, key in changes.removed)
            self._store.run_many("DELETE FROM recalld_picks WHERE model = ? AND key = ?", rows)
        if changes.added:
            # An id may be used again just before its earlier pick expires.
            insert = (
                "INSERT INTO recalld_picks VALUES (?, ?, ?, 0, ?) ON CONFLICT (model, key) "
                "DO UPDATE SET time = excluded.time, sent = 0, body = excluded.body"
            )
            self._store.run_many(
                insert, [(m.encode(), *rest) for m, *rest in sorted(changes.added)]
            )

    def open(self, model: str | None, most: int) -> list[Pick]:
        if model is None:
            return self._select("ORDER BY key LIMIT ?", most)
        return self._select("WHERE model = ? ORDER BY key LIMIT ?", model.encode(), most)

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
