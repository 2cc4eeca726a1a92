"""A user's database, which is only ever read."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import jmespath
import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, NoSuchTableError, SQLAlchemyError

from recalld.config.expressions import nodes
from recalld.config.settings import Config
from recalld.config.shape import Sql
from recalld.config.values import SECOND
from recalld.errors import ConfigError, Outage
from recalld.ingest.decoding.envelopes import envelope_keys
from recalld.ingest.parsing.fields import OWN_NAMES
from recalld.ingest.records import Records, Row
from recalld.names import fold, show
from recalld.sources.sql.cursors import time_of
from recalld.sources.sql.drivers import driver_for
from recalld.sources.sql.reading import TableReader

# It logs a traceback when it cannot clean up a lost connection, which is reported here anyway.
logging.getLogger("sqlalchemy").setLevel(logging.CRITICAL)


class Database:
    """The connection to one configured table or query."""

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
    def reading(self, for_counting: bool = True, in_utc: bool = True) -> Iterator[TableReader]:
        """Raises Outage, also for a wrong column: the table may be about to get it."""
        try:
            with self._driver.engine.connect() as connection:
                reading = TableReader(connection, self._driver, self._from, in_utc)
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


_NAMES = re.compile(r'"([^"]+)"|([\w-]+)')
_HALVES = ("answer", "prediction", "score")


class Wanted:
    """Says which of a table's columns the config reads."""

    def __init__(self, config: Config, settings: Sql) -> None:
        self._settings = settings
        self._shape = config.shape(settings.place)
        self._paths = [
            path for field, paths in self._shape.fields for path in paths or OWN_NAMES[field]
        ]
        for model in config.every_model:
            self._paths += [path for paths in model.segments.values() for path in paths]
            self._paths += model.review.paths if model.review else []
        self._paths += filter(None, [self._shape.where, settings.cursor])

    def among(self, columns: Sequence[str]) -> list[str]:
        """The columns to read. It may take one that a path only mentions, but leaves none out."""
        signs = envelope_keys(set(columns))
        if signs is None or self._shape.preset or any(set(p) & set("@*") for p in self._paths):
            return list(columns)
        names = set(signs)
        for path in self._paths:
            names |= {path, *path.strip("[]").split(",")}
            names |= {quoted or word for quoted, word in _NAMES.findall(path)}
        folded = set(map(fold, names))
        return [column for column in columns if fold(column) in folded]

    def lack(self, columns: Sequence[str], for_counting: bool) -> str | None:
        """Words that follow "no column". Rows that lack one would be refused for good."""
        known = set(map(fold, columns))
        settings = self._settings

        def has(paths: Sequence[str]) -> bool:
            return any(fold(path) in known or not path.isidentifier() for path in paths)

        named = [("cursor", settings.cursor), *(("key", name) for name in settings.key)]
        for setting, name in named:
            if name and fold(name) not in known:
                return f"{show(name)}, which `{setting}` names"
        if not for_counting:
            return None
        for field, paths in settings.fields:
            if paths and not has(paths):
                return f"{show(paths[0])}, which `fields.{field}` names"
        if settings.where and "." not in settings.where and not self._shape.preset:
            for node in nodes(jmespath.compile(settings.where).parsed, "field"):
                if fold(node["value"]) not in known:
                    return f"{show(node['value'])}, which `where` names"
        fields = self._shape.fields
        if self._shape.preset or any(has(getattr(fields, f) or OWN_NAMES[f]) for f in _HALVES):
            return None
        return "for an answer or a prediction. Name one in `fields`"


def spelt_as_in(columns: Sequence[str], name: str) -> str:
    return name if name in columns else next(each for each in columns if fold(each) == fold(name))
