"""The store that replicas share."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from recalld.errors import ConfigError, Failure, Outage
from recalld.join.entry import Changes
from recalld.logs import log
from recalld.state.store import schema
from recalld.state.store.migration import migrate
from recalld.state.store.store import Access, Conflict, Store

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
_FROZEN_SECONDS = 8

_OTHER_REPLICAS = (
    "FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND datname = current_database()"
    " AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND "
    "objid = ?::int::oid"
    " AND classid = hashtext('recalld ' || current_schema())::oid)"
)
_END_PEERS = f"SELECT pg_terminate_backend(pid) {_OTHER_REPLICAS}"
# No time-out of the server's ends a session that stops in the middle of sending a statement.
_STALLED = (
    f"SELECT pid, extract(epoch FROM clock_timestamp() - state_change)::float {_OTHER_REPLICAS}"
    " AND backend_xid IS NOT NULL AND wait_event_type = 'Client'"
    " AND state_change < clock_timestamp() - interval '1.5 s'"
)

_ADD = (
    "INSERT INTO recalld_entries SELECT * FROM unnest(?::bytea[], ?::bytea[])"
    " ON CONFLICT DO NOTHING"
)
_CHANGE = (
    "UPDATE recalld_entries h SET body = n.body"
    " FROM unnest(?::bytea[], ?::bytea[], ?::bytea[]) n(key, body, was)"
    " WHERE h.key = n.key AND h.body = n.was"
)
_REMOVE = (
    "DELETE FROM recalld_entries h USING unnest(?::bytea[], ?::bytea[]) n(key, was)"
    " WHERE h.key = n.key AND h.body = n.was"
)


class PostgresStore(Store):
    """Connects when it is first used, and again after an outage."""

    shared = True
    dialect: ClassVar = {"bytes": "BYTEA", "clustered": ""}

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
        self._url = url
        self._access = access
        self._reader: PostgresStore | None = None
        self._db: psycopg.Connection[Any] | None = None

    def for_reading(self) -> Store:
        self._reader = self._reader or PostgresStore(self._url, "read")
        return self._reader

    def bodies(self, table: str, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        select = f"SELECT key, body FROM recalld_{table} WHERE key = ANY(?::bytea[])"
        return dict(self.run(select, list(keys)).fetchall())

    def check_peers(self) -> None:
        """End the session of a replica that has been frozen inside a write for long."""
        stalled = self.run(_STALLED, _IN_USE).fetchall()
        for process, seconds in stalled:
            if seconds > _FROZEN_SECONDS:
                log.warning(
                    "Another replica has been frozen for %.0f s. Ending its session.", seconds
                )
                self.run("SELECT pg_terminate_backend(?::int)", process)
        if stalled:
            raise self._blocked()

    def _blocked(self) -> Outage:
        return Outage("store", f"Another session holds a lock in {self.name}, so counting waits.")

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._disconnect()

    def _disconnect(self) -> None:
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
                self._disconnect()
                raise
        return self._db

    def _prepare(self) -> None:
        if self._access == "read":
            self.format()
            return
        self.run("SET default_transaction_isolation = 'read committed'")
        take_alone = f"SELECT pg_try_advisory_lock{_LOCK}"
        if self._access == "alone" and not self.run(take_alone, _IN_USE).fetchone()[0]:
            raise Failure(f"A recalld is using {self.name}. Stop every replica first.")
        with self.transaction():
            self.run(f"SELECT pg_advisory_xact_lock{_LOCK}", _MIGRATING)
            if 0 < self.format() < schema.FORMAT:
                self._end_earlier_replicas()
            migrate(self)
            if self._access == "write":
                self.run(f"SELECT pg_advisory_lock_shared{_LOCK}", _IN_USE)
        if self._access == "write":
            self.run("SET lock_timeout = '2s'")

    def _end_earlier_replicas(self) -> None:
        """To connect again they need the lock that is held here, and then they find a format that
        they cannot read, and exit. Waiting for them would hang a rolling update."""
        while not self.run(f"SELECT pg_try_advisory_xact_lock{_LOCK}", _IN_USE).fetchone()[0]:
            self.run("SELECT pg_stat_clear_snapshot()")
            if peers := self.run(_END_PEERS, _IN_USE).rowcount:
                log.warning("Ending the sessions of replicas of an earlier recalld: %d.", peers)
            time.sleep(0.5)

    def _change_entries(self, changes: Changes) -> None:
        lists: Sequence[Sequence[Any]] = changes[:3]
        for sql, rows in zip((_ADD, _CHANGE, _REMOVE), lists, strict=True):
            if rows and self.run(sql, *map(list, zip(*rows, strict=True))).rowcount != len(rows):
                raise Conflict

    def _exists(self) -> bool:
        # Not to_regclass: its cache may not yet know of a table that another replica just made.
        select = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
        return bool(self.run(select, "recalld_head").rowcount)

    def _lock_writers(self) -> None:
        """Locks the tables in the order in which a commit writes, so the two cannot deadlock."""
        tables = ("positions", "receipts", "timers", "entries", "picks", "head")
        self.run(f"LOCK {', '.join(f'recalld_{each}' for each in tables)} IN EXCLUSIVE MODE")

    def _lock_snapshot(self) -> bool:
        return bool(self.run(f"SELECT pg_try_advisory_xact_lock{_LOCK}", _COMPACTING).fetchone()[0])

    @contextmanager
    def transaction(self, read_only: bool = False) -> Iterator[None]:
        if read_only and self._db and self._db.info.transaction_status is TransactionStatus.INTRANS:
            yield
            return
        self.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if read_only else "BEGIN")
        try:
            yield
        except BaseException:
            if self._db:
                self.run("ROLLBACK")
            raise
        self.run("COMMIT")

    def run(self, sql: str, *values: object) -> Any:
        with self._errors():
            return self._connection().execute(sql.replace("?", "%b"), values, binary=True)

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> int:
        with self._errors():
            cursor = self._connection().cursor()
            cursor.executemany(sql.replace("?", "%b"), rows)
            return cursor.rowcount

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.errors.DeadlockDetected:
            raise Conflict from None
        except psycopg.errors.LockNotAvailable:
            raise self._blocked() from None
        except psycopg.Error as error:
            self._disconnect()
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise Outage("store", f"Cannot use {self.name}: {cause}.") from None
