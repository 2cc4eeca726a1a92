"""The store that replicas share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from recalld.errors import ConfigError, Failure, Outage
from recalld.join.entry import Changes
from recalld.store.store import Access, Conflict, Store

_DEFAULTS = {
    "application_name": "recalld",
    "connect_timeout": "3",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
# Advisory locks, one set for each schema.
_LOCK = "(hashtext('recalld ' || current_schema()), ?)"
_IN_USE, _MIGRATING, _COMPACTING = range(3)

_ADD = (
    "INSERT INTO recalld_halves SELECT * FROM unnest(?::bytea[], ?::bigint[], ?::bytea[])"
    " ON CONFLICT DO NOTHING"
)
_CHANGE = (
    "UPDATE recalld_halves h SET due = n.due, body = n.body"
    " FROM unnest(?::bytea[], ?::bigint[], ?::bytea[], ?::bytea[]) n(key, due, body, was)"
    " WHERE h.key = n.key AND h.body = n.was"
)
_REMOVE = (
    "DELETE FROM recalld_halves h USING unnest(?::bytea[], ?::bytea[]) n(key, was)"
    " WHERE h.key = n.key AND h.body = n.was"
)


class PostgresStore(Store):
    """Connects when it is first used, and again after an outage."""

    shared = True
    _dialect: ClassVar = {"bytes": "BYTEA", "clustered": ""}

    def __init__(self, url: str, access: Access = "write") -> None:
        try:
            self._settings: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except psycopg.Error:
            # The library's message quotes the URL, password and all.
            raise ConfigError(
                "state: not a valid PostgreSQL URL. Percent-encode any @ / : or % in the password."
            ) from None
        host, port = self._settings.get("host", "localhost"), self._settings.get("port", "5432")
        if "@" in f"{host}{self._settings.get('dbname')}" or not port.replace(",", "").isdigit():
            raise ConfigError("state: percent-encode any @ or / in the PostgreSQL password.")
        self.name = f"PostgreSQL at {host}:{port}/{self._settings.get('dbname', '')}"
        self._access = access
        self._db: psycopg.Connection[Any] | None = None

    def halves(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        select = "SELECT key, body FROM recalld_halves WHERE key = ANY(?::bytea[])"
        return dict(self._run(select, list(keys)).fetchall())

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _connection(self) -> psycopg.Connection[Any]:
        if self._db is None:
            # The best plan for a batch of keys changes as the table grows: prepare nothing.
            self._db = psycopg.connect(**self._settings, autocommit=True, prepare_threshold=None)
            try:
                self._prepare()
            except BaseException:
                self.close()
                raise
        return self._db

    def _prepare(self) -> None:
        if self._access == "read":
            self.format()
            return
        self._run("SET default_transaction_isolation = 'read committed'")
        if self._access == "alone":
            if not self._run(f"SELECT pg_try_advisory_lock{_LOCK}", _IN_USE).fetchone()[0]:
                raise Failure(f"A recalld is using {self.name}. Stop every replica first.")
        else:
            # A replica that freezes inside a commit must not hold the others up for long.
            self._run("SET idle_in_transaction_session_timeout = '10s'")
            self._run("SET lock_timeout = '30s'")
            self._run(f"SELECT pg_advisory_lock_shared{_LOCK}", _IN_USE)
        with self._transaction():
            self._run(f"SELECT pg_advisory_xact_lock{_LOCK}", _MIGRATING)
            self._migrate()

    def _change_halves(self, changes: Changes) -> None:
        lists: Sequence[Sequence[Any]] = changes
        for sql, rows in zip((_ADD, _CHANGE, _REMOVE), lists, strict=True):
            if rows and self._run(sql, *map(list, zip(*rows, strict=True))).rowcount != len(rows):
                raise Conflict

    def _exists(self) -> bool:
        # Not to_regclass: its cache may not yet know of a table that another replica just made.
        select = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
        return bool(self._run(select, "recalld_head").rowcount)

    def _lock_snapshot(self) -> None:
        self._run(f"SELECT pg_advisory_xact_lock{_LOCK}", _COMPACTING)

    @contextmanager
    def _transaction(self, read_only: bool = False) -> Iterator[None]:
        self._run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if read_only else "BEGIN")
        try:
            yield
        except BaseException:
            if self._db:
                self._run("ROLLBACK")
            raise
        self._run("COMMIT")

    def _run(self, sql: str, *values: object) -> Any:
        with self._errors():
            return self._connection().execute(sql.replace("?", "%b"), values, binary=True)

    def _run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self._errors():
            self._connection().cursor().executemany(sql.replace("?", "%b"), rows)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.errors.DeadlockDetected:
            raise Conflict from None
        except psycopg.Error as error:
            self.close()
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise Outage("store", f"Cannot use {self.name}: {cause}.") from None
