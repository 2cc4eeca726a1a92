"""A user's database, which is only ever read."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, NoSuchTableError, SQLAlchemyError

from recalld.config.settings import Config
from recalld.config.sql import Sql
from recalld.config.values import SECOND
from recalld.errors import ConfigError, Outage
from recalld.events.records import Records, Row
from recalld.sources.sql.columns import Wanted, spelt_as_in
from recalld.sources.sql.cursors import time_of
from recalld.sources.sql.drivers import driver_for
from recalld.sources.sql.reading import Reading

# It logs a traceback when it cannot clean up a lost connection, which is reported here anyway.
logging.getLogger("sqlalchemy").setLevel(logging.CRITICAL)


class Database:
    def __init__(self, settings: Sql, config: Config) -> None:
        self.settings = settings
        self.reconfigure(config)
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
        try:
            self._driver = driver_for(url, settings.timeout / SECOND)
        except (ImportError, ArgumentError):
            raise ConfigError(
                f"{settings.place}: no driver for {url.drivername} is installed. Install one "
                "that SQLAlchemy knows, and name it in `url`, as in mysql+pymysql://."
            ) from None
        self._schema, _, self._table = (settings.table or "").rpartition(".")
        self._from: sa.FromClause = sa.table(self._table, schema=self._schema or None)
        if settings.query:
            text = settings.query.strip().rstrip(";").replace(":", r"\:")
            self._from = sa.text(f"{text}\n").columns().subquery("recalld_rows")

    def reconfigure(self, config: Config) -> None:
        times = config.shape(self.settings.place).times
        self.zone = times.zone if times else None
        self.joins = bool(config.longest_horizon)
        self._wanted = Wanted(config, self.settings)

    @contextmanager
    def reading(self, for_counting: bool = True, in_utc: bool = True) -> Iterator[Reading]:
        """Raises Outage, also for a wrong column: the table may be about to get it."""
        try:
            with self._driver.engine.connect() as connection:
                reading = Reading(connection, self._driver, self._from, in_utc)
                columns = reading.columns
                if lack := self._wanted.lack(columns, for_counting):
                    raise self.problem(f"it has no column {lack}. It has {', '.join(columns[:30])}")
                if self.settings.cursor:
                    reading.cursor = spelt_as_in(columns, self.settings.cursor)
                if for_counting:
                    reading.used = self._wanted.among(columns)
                    reading.key = [spelt_as_in(columns, name) for name in self._key(connection)]
                yield reading
        except SQLAlchemyError as error:
            raise self.problem(str(getattr(error, "orig", None) or type(error).__name__)) from None
        except OSError as error:
            raise self.problem(error.strerror or str(error)) from None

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

        times = (lambda: [time_of(row[cursor], self.zone) for row in rows]) if cursor else None
        return Records(rows, where, place, times, stream=place, sent_once=True)

    def close(self) -> None:
        self._driver.engine.dispose()

    def _key(self, connection: sa.Connection) -> Sequence[str]:
        if self._table and not self.settings.key:
            with suppress(NoSuchTableError, NotImplementedError):
                found = sa.inspect(connection).get_pk_constraint(self._table, self._schema or None)
                return found["constrained_columns"]
        return self.settings.key
