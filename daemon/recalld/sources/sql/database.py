"""The few questions that are asked of a user's database. It is only ever read."""

import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from recalld.config.shape import Shape
from recalld.config.sql import Sql
from recalld.errors import ConfigError, Outage, require_extra
from recalld.events.records import Records, Row
from recalld.names import show
from recalld.parsing.fields import OWN_NAMES, fold
from recalld.sources.sql.cursors import time_of

# It logs a traceback when it cannot clean up a lost connection, which is reported here anyway.
logging.getLogger("sqlalchemy").setLevel(logging.CRITICAL)

ROWS_AT_ONCE = 10_000
_POSTGRES = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
_HALVES = ("answer", "prediction", "score")


class Database:
    """`shape` is the source's own, with the general settings filling the gaps."""

    def __init__(self, settings: Sql, shape: Shape) -> None:
        self.settings, self._shape = settings, shape
        try:
            url = sa.make_url(settings.url.get_secret_value())
        except (ArgumentError, ValueError):
            url = None  # the library's message quotes the URL, password and all
        if url is None or "@" in f"{url.host}{url.database if url.host else ''}":
            raise ConfigError(
                f"{settings.place}: `url` is not valid. Write it like "
                f"postgresql://user:password@host/db "
                "or sqlite:///labels.db, and percent-encode any @ / : or % in the password."
            )
        self.name = f"{settings.place} in {url.host + '/' if url.host else ''}{url.database or ''}"
        self._secrets = [str(each) for each in (url.password, url.query.get("password")) if each]
        self._engine = self._engine_for(url)
        if settings.query:
            text = settings.query.strip().rstrip(";").replace(":", r"\:")
            self._from: Any = sa.text(f"{text}\n").columns().subquery("recalld_rows")
        else:
            schema, _, table = (settings.table or "").rpartition(".")
            self._from = sa.table(table, schema=schema or None)

    @contextmanager
    def reading(self, checked: bool = True) -> Iterator["Reading"]:
        """Raises Outage, also for a wrong column: the table may be about to get it."""
        try:
            with self._engine.connect() as connection:
                none = connection.execute(
                    sa.select(sa.text("*")).select_from(self._from).where(sa.false())
                )
                yield Reading(
                    connection, self._from, self._cursor_among(list(none.keys()), checked)
                )
        except SQLAlchemyError as error:
            raise self.problem(str(getattr(error, "orig", None) or type(error).__name__)) from None

    def problem(self, cause: str) -> Outage:
        for secret in self._secrets:
            cause = cause.replace(secret, "...")
        return Outage(
            self.settings.place,
            f"Cannot read {self.name}: {cause.strip().splitlines()[0].rstrip('.')}.",
        )

    def records(self, rows: Sequence[Row], cursor: str | None, first: int = 0) -> Records:
        place = self.settings.place

        def where(at: int) -> str:
            return (
                f"{place} row {f'with {cursor} {rows[at][cursor]}' if cursor else first + at + 1}"
            )

        times = (lambda: [time_of(row[cursor]) for row in rows]) if cursor else None
        return Records(rows, where, place, times, stream=place, sent_once=True)

    def close(self) -> None:
        self._engine.dispose()

    def _engine_for(self, url: sa.URL) -> sa.Engine:
        more: dict[str, Any] = {}
        if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
            require_extra("postgres", "psycopg", "Reading PostgreSQL")
            url = url.set(drivername="postgresql+psycopg", query={**_POSTGRES, **url.query})
        if url.get_backend_name() == "postgresql":
            more = {"execution_options": {"postgresql_readonly": True}}
        if url.get_backend_name() == "sqlite":
            path = f"{Path(url.database or '').expanduser().absolute().as_uri()}?mode=ro"
            more = {"creator": lambda: _sqlite(path), "poolclass": sa.NullPool}
        try:
            return sa.create_engine(url, pool_pre_ping=True, hide_parameters=True, **more)
        except (ImportError, ArgumentError):
            raise ConfigError(
                f"{self.settings.place}: no driver for {url.drivername} is installed. Install one "
                "that SQLAlchemy knows, and name it in `url`, as in mysql+pymysql://."
            ) from None

    def _cursor_among(self, columns: list[str], checked: bool) -> str | None:
        """Rows that lack a column would all be refused, and never be read again."""
        known, cursor = {fold(name): name for name in columns}, self.settings.cursor

        def has(paths: Sequence[str]) -> bool:
            return any(fold(path) in known or not path.isidentifier() for path in paths)

        wanted = [(f"fields.{field}", paths) for field, paths in self.settings.fields if paths]
        missing = [
            f"{show(paths[0])}, which `{key}` names" for key, paths in wanted if not has(paths)
        ]
        if not (
            self._shape.preset
            or any(has(getattr(self._shape.fields, f) or OWN_NAMES[f]) for f in _HALVES)
        ):
            missing.append("for an answer or a prediction. Name one in `fields`")
        missing *= checked
        if cursor and fold(cursor) not in known:
            missing.insert(0, f"{show(cursor)}, which `cursor` names")
        if missing:
            raise self.problem(f"it has no column {missing[0]}. It has {', '.join(columns[:30])}")
        return cursor and (cursor if cursor in columns else known[fold(cursor)])


class Reading:
    def __init__(self, connection: sa.Connection, source: Any, cursor: str | None) -> None:
        self.cursor = cursor
        self._connection, self._from = connection, source
        self._cursor: Any = sa.column(cursor or "")

    def nulls(self) -> int:
        """How many rows have no cursor."""
        return int(self._one(sa.func.count(), self._cursor.is_(None)))

    def count(self, since: object) -> int:
        return int(self._one(sa.func.count(), self._since(since)))

    def greatest(self, up_to: object = None) -> Any:
        return self._one(
            sa.func.max(self._cursor), sa.true() if up_to is None else self._cursor <= up_to
        )

    def rows_from(self, since: object) -> Iterator[list[Row]]:
        """In the cursor's order."""
        return self._rows(self._select().where(self._since(since)).order_by(self._cursor))

    def every_row(self) -> Iterator[list[Row]]:
        return self._rows(self._select().order_by(self._cursor if self.cursor else None))

    def newest(self, most: int) -> list[Row]:
        select = self._select().limit(most)
        if self.cursor:
            select = select.where(self._since(None)).order_by(self._cursor.desc())
        return [row for rows in self._rows(select) for row in rows]

    def _since(self, since: object) -> Any:
        return self._cursor.is_not(None) if since is None else self._cursor >= since

    def _select(self) -> Any:
        return sa.select(sa.text("*")).select_from(self._from)

    def _one(self, what: Any, where: Any) -> Any:
        return self._connection.execute(
            sa.select(what).select_from(self._from).where(where)
        ).scalar()

    def _rows(self, select: Any) -> Iterator[list[Row]]:
        with self._connection.execute(select.execution_options(yield_per=ROWS_AT_ONCE)) as result:
            names = list(result.keys())
            for rows in result.partitions(ROWS_AT_ONCE):
                yield [dict(zip(names, row, strict=False)) for row in rows]


def _sqlite(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
    connection.text_factory = lambda raw: raw.decode(errors="surrogateescape")
    return connection
