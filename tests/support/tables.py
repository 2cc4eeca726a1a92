"""A table of a team's, and the loop that polls it."""

import pytest
import sqlalchemy as sa

from recalld.config.load import parse_config
from recalld.config.values import SECOND
from recalld.daemon.journal import Journal
from recalld.daemon.loop import Loop
from recalld.health import Health
from recalld.sources.sql.opening import database_for
from recalld.sources.sql.source import SqlSource
from tests.support.engine import Engine
from tests.support.programs import until

EVERY_DATABASE = ("sqlite", "psycopg", "psycopg2", "mariadb")

closers = []
"""The `table_url` fixture calls them, or the server would run out of connections."""


def on(*kinds):
    return pytest.mark.parametrize("table_url", kinds, indirect=True)


class Table:
    def __init__(self, url, kind="BIGINT", more=""):
        self.url = url
        self.engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.StaticPool)
        closers.append(self.engine.dispose)
        self.is_mysql = url.startswith("mysql")
        if url.startswith("sqlite"):
            self.run("PRAGMA journal_mode = WAL")
        if self.is_mysql:
            self.run("SET time_zone = '+00:00', sql_mode = ''")
            kind = "TIMESTAMP(3) NULL" if kind == "TIMESTAMPTZ" else kind
        columns = f"id VARCHAR(40), answer INT, prediction INT, updated {kind}{more}"
        self.run(f"CREATE TABLE labels ({columns})")

    def run(self, sql, *values):
        with self.engine.connect() as connection:
            spelt = sql if self.url.startswith("sqlite") else sql.replace("?", "%s")
            connection.exec_driver_sql(spelt, values).close()

    def add(self, updated, times=1, name=None, answer=1, prediction=1):
        if self.is_mysql and isinstance(updated, str):
            updated = updated.removesuffix("+00:00")
        insert = "INSERT INTO labels (id, answer, prediction, updated) VALUES (?, ?, ?, ?)"
        for _ in range(times):
            self.run(insert, name, answer, prediction, updated)


class Polling(Engine):
    def __init__(self, table, store=None, source=None, **config):
        self.source = None
        sql = {
            "url": table.url,
            "table": "labels",
            "cursor": "updated",
            "every": "1s",
            "late": "1m",
        }
        super().__init__(store, sql=[sql | (source or {})], **config)

    def restart(self, **config):
        self.config = parse_config(config) if config else self.config
        if self.source:
            self.source.close()
        self.health = Health()
        self.source = SqlSource(
            database_for(self.config, self.config.sql[0]), self.store, self.health, lambda: self.now
        )
        closers.append(self.source.close)
        self.loop = Loop(
            Journal(self.config, self.store),
            [self.feed, self.source],
            self.health,
            lambda: self.now,
        )
        return self

    def poll(self, milliseconds=SECOND):
        """Until a whole scan, begun after that time, has been counted."""
        self.source.rewind()
        self.now += milliseconds
        until(
            lambda: (
                self.loop.turn() or self.source.watermark(0) == self.now or self.health.problems()
            ),
            pause=0,
        )
        return self

    def pairs(self):
        return self.metrics().sum("pairs_total")

    def kept(self):
        return sum(map(len, self.store.pages("receipts")))
