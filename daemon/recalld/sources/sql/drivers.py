"""Connections that only read and do not wait for ever, for each kind of database."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from recalld.errors import require_extra
from recalld.sources.sql import sqlite_file

CONNECT_SECONDS = 5
_LIBPQ = {
    "connect_timeout": str(CONNECT_SECONDS),
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
_MYSQL_BIT = 16


class Driver:
    """What differs among databases. This is for any of which nothing more is known.

    `timeout` is in seconds.
    """

    def __init__(self, url: sa.URL, timeout: float) -> None:
        self._timeout = timeout
        self.engine = self._engine(url)

    def _engine(self, url: sa.URL, **more: Any) -> sa.Engine:
        return sa.create_engine(url, pool_pre_ping=True, hide_parameters=True, **more)

    def begin(self, connection: sa.Connection, in_utc: bool) -> timedelta:
        """Prepare a reading. Returns how far the database's own time zone is ahead of UTC."""
        return timedelta()

    def answered(self, connection: sa.Connection) -> None:
        """Called after each reply, and again before the next is awaited. May raise OSError."""

    def mended(self, type_code: object, values: list[Any]) -> list[Any]:
        """A column's values, without the oddities of this database."""
        return values


class _Postgres(Driver):
    def _engine(self, url: sa.URL, **more: Any) -> sa.Engine:
        if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
            require_extra("postgres", "psycopg", "TableReader PostgreSQL")
            url = url.set(drivername="postgresql+psycopg")
        if url.get_driver_name() in ("psycopg", "psycopg2"):
            url = url.set(query={**_LIBPQ, **url.query})
        elif url.get_driver_name() == "pg8000":
            more["connect_args"] = {"timeout": self._timeout}
        engine = super()._engine(url, execution_options={"postgresql_readonly": True}, **more)
        if url.get_driver_name() == "psycopg":
            sa.event.listen(engine, "connect", lambda connection, _: _load_any_time(connection))
        return engine

    def begin(self, connection: sa.Connection, in_utc: bool) -> timedelta:
        # For this transaction alone, as a pooler may lend the session to others.
        connection.exec_driver_sql(
            f"SET LOCAL statement_timeout = {min(self._timeout * 1000, 2**31 - 1):.0f}"
        )
        ahead = connection.exec_driver_sql("SELECT extract(timezone FROM now())").scalar()
        return timedelta(seconds=float(ahead or 0))


def _load_any_time(connection: Any) -> None:
    """psycopg fails a whole query at 'infinity'. Give the last or first time, as psycopg2 does."""
    from psycopg import DataError
    from psycopg.adapt import Loader
    from psycopg.pq import Format

    def register(name: str, first: date, last: date) -> None:
        strict = connection.adapters.get_loader(connection.adapters.types[name].oid, Format.TEXT)

        class Lenient(Loader):
            def __init__(self, oid: int, context: Any = None) -> None:
                super().__init__(oid, context)
                self._load = strict(oid, context).load

            def load(self, data: Any) -> Any:
                try:
                    return self._load(data)
                except DataError:
                    text = bytes(data)
                    return first if text.startswith(b"-") or text.endswith(b"BC") else last

        connection.adapters.register_loader(name, Lenient)

    register("date", date.min, date.max)
    register("timestamp", datetime.min, datetime.max)
    register("timestamptz", datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC))


class _MySql(Driver):
    def _engine(self, url: sa.URL, **more: Any) -> sa.Engine:
        seconds = round(self._timeout)
        limits = {"connect_timeout": CONNECT_SECONDS}
        if url.get_driver_name() in ("pymysql", "mysqldb", "mariadbconnector"):
            limits |= {"read_timeout": seconds, "write_timeout": seconds}
        return super()._engine(
            url, connect_args={k: v for k, v in limits.items() if k not in url.query}
        )

    def begin(self, connection: sa.Connection, in_utc: bool) -> timedelta:
        run = connection.exec_driver_sql
        run("SET time_zone = DEFAULT")
        ahead = run("SELECT TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW())").scalar()
        if in_utc:
            run("SET time_zone = '+00:00'")  # a TIMESTAMP is sent in the session's zone
        run("START TRANSACTION READ ONLY")
        return timedelta(seconds=float(ahead or 0))

    def mended(self, type_code: object, values: list[Any]) -> list[Any]:
        if type_code == _MYSQL_BIT:
            return [int.from_bytes(each) if isinstance(each, bytes) else each for each in values]
        if first := _MYSQL_FIRST_TIMES.get(type_code):
            # A date that is none, such as 0000-00-00, comes as text.
            return [first if isinstance(each, str) else each for each in values]
        return values


_MYSQL_FIRST_TIMES: dict[object, date] = {7: datetime.min, 10: date.min, 12: datetime.min}
"""By the codes of TIMESTAMP, DATE and DATETIME."""


class _Sqlite(Driver):
    def _engine(self, url: sa.URL, **more: Any) -> sa.Engine:
        path = Path(url.database or "").expanduser().absolute()
        return super()._engine(
            url, creator=lambda: sqlite_file.connect(path, self._timeout), poolclass=sa.NullPool
        )

    def answered(self, connection: sa.Connection) -> None:
        own: Any = connection.connection.dbapi_connection
        own.go_on()


def driver_for(url: sa.URL, timeout: float) -> Driver:
    """Raises ImportError or ArgumentError if none is installed."""
    kinds = {
        "postgres": _Postgres,
        "postgresql": _Postgres,
        "mysql": _MySql,
        "mariadb": _MySql,
        "sqlite": _Sqlite,
    }
    return kinds.get(url.get_backend_name(), Driver)(url, timeout)
