import json
import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import psycopg
import pytest

from recalld.config.load import parse_config
from recalld.config.values import DAY, HOUR, MINUTE, SECOND
from recalld.errors import ConfigError
from recalld.health import Health
from recalld.pipeline.journal import Journal
from recalld.pipeline.loop import Loop
from recalld.sources.sql import database, scan
from recalld.sources.sql.opening import database_for
from recalld.sources.sql.source import SqlSource
from recalld.store.opening import open_store
from tests.support.engine import NOW, Engine, said
from tests.support.programs import until


class Table:
    def __init__(self, url, kind="BIGINT"):
        self.url, self.is_sqlite = url, url.startswith("sqlite")
        self.db = (
            sqlite3.connect(url[10:], isolation_level=None)
            if self.is_sqlite
            else psycopg.connect(url, autocommit=True)
        )
        self.run("PRAGMA journal_mode = WAL" if self.is_sqlite else "SELECT 1")
        self.run(f"CREATE TABLE labels (id TEXT, answer INT, prediction INT, updated {kind})")

    def run(self, sql, *values):
        self.db.execute(sql if self.is_sqlite else sql.replace("?", "%s"), values).close()

    def add(self, updated, times=1, name=None, answer=1, prediction=1):
        for _ in range(times):
            self.run("INSERT INTO labels VALUES (?, ?, ?, ?)", name, answer, prediction, updated)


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


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path, monkeypatch):
    for module in (database, scan):
        monkeypatch.setattr(module, "ROWS_AT_ONCE", 7)
    return (
        f"sqlite:///{tmp_path}/labels.db"
        if request.param == "sqlite"
        else request.getfixturevalue("postgres").database()
    )


def test_a_load_of_equal_rows_under_one_cursor_counts_once_through_kills(url):
    table = Table(url)
    table.add(5, times=40)
    engine = Polling(table)
    for least in (7, 14, 28):
        until(lambda n=least: engine.loop.turn() or engine.pairs() >= n, pause=0)
        engine.restart()
    assert engine.poll().pairs() == 40
    table.add(5, times=3)
    assert engine.poll(3 * DAY).save().poll().pairs() == 43


def test_a_row_that_commits_late_counts_and_keys_go_once_none_can(url):
    table = Table(url)
    for value in (0, 10, 20):
        table.add(value, times=5)
    engine = Polling(table).poll()
    table.add(5)
    assert (engine.poll(50 * SECOND).pairs(), engine.kept()) == (16, 16)
    assert (engine.poll(20 * SECOND).restart().poll().pairs(), engine.kept()) == (16, 5)


@pytest.mark.parametrize("kind", ["BIGINT", "TIMESTAMPTZ"])
def test_any_mix_of_writes_and_kills_counts_each_row_once(url, kind):
    rng, table, rows = random.Random(1), Table(url, kind), 0
    engine = Polling(table)
    for _ in range(60):
        time = (engine.now - rng.randrange(50 * SECOND)) // 10_000 * 10_000
        spelt = datetime.fromtimestamp(time / 1000, UTC).isoformat()
        table.add(
            time if kind == "BIGINT" else spelt, times := rng.randrange(12), answer=rng.randrange(2)
        )
        rows += times
        engine.wait(rng.randrange(20 * SECOND))
        rng.choice([engine.restart, engine.poll, engine.poll, engine.loop.turn])()
    assert engine.poll().pairs() == rows and engine.poll(HOUR).poll(HOUR).kept() < 40


def test_two_replicas_share_a_table(url, postgres):
    table, state = Table(url), postgres.database()
    with closing(open_store(state)) as one, closing(open_store(state)) as other:
        engines = [Polling(table, one), Polling(table, other)]
        for value in range(30):
            table.add(value // 4, times=9)
            for engine in engines * 2:
                engine.wait(10 * SECOND)
        until(lambda: [each.wait(SECOND).pairs() for each in engines] == [270, 270], pause=0)
        assert [each.poll().pairs() for each in engines[:1]] == [270]


def test_an_updated_row_is_a_correction_even_back_again_with_one_timestamp(url):
    table = Table(url)
    table.add(1, name="a", prediction=None)
    query = f"SELECT id, answer, updated, {NOW} AS timestamp FROM labels"
    query += " WHERE id LIKE '%' || '' AND ':x' <> ''; "
    engine = Polling(table, source={"table": None, "query": query}, join={}).send(said("a", 1))
    for version, answer in enumerate([0, 1, 0], 2):
        engine.poll()
        table.run("UPDATE labels SET answer = ?, updated = ?", answer, version)
        assert engine.poll().metrics().cells() == {(str(answer), "1"): 1}


def test_a_database_that_is_away_holds_expiry_back_and_loses_nothing(url):
    table = Table(url, "TIMESTAMPTZ")
    engine = Polling(table, join={"horizon": "1h", "default_answer": 0}).send(said("a", 1)).poll()
    table.add("2025-11-02T00:30:00+00:00", name="a", prediction=None)
    table.run("ALTER TABLE labels RENAME TO away")
    assert "labels" in engine.poll(DAY).health.unready()[0]
    assert engine.wait(MINUTE).metrics().cells() == {}
    table.run("ALTER TABLE away RENAME TO labels")
    assert engine.restart().poll().wait(MINUTE).metrics().cells() == {("1", "1"): 1}


def test_a_cursor_from_the_future_hides_no_later_row(url, caplog):
    table = Table(url, "TIMESTAMPTZ")
    table.add("2099-01-01T00:00:00+00:00")
    engine = Polling(table).poll().poll(HOUR).poll(HOUR)
    table.add("2025-11-02T02:00:00+00:00")
    assert engine.poll().pairs() == 2 and "in the future" in caplog.text


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"cursor": "changed"}, "no column 'changed', which `cursor` names. It has id,"),
        ({"fields": {"answer": "verdict"}}, "no column 'verdict'"),
    ],
)
def test_a_missing_column_is_named_and_no_row_is_spent(url, source, words):
    (table := Table(url)).add(1)
    engine = Polling(table, source=source).poll()
    assert words in engine.health.unready()[0] and not engine.store.positions()


def test_a_null_cursor_is_named_and_its_row_counts_once_it_has_one(url, caplog):
    (table := Table(url)).add(None)
    engine = Polling(table).poll()
    assert "updated is null in 1 row." in caplog.text
    table.run("UPDATE labels SET updated = 1")
    assert engine.poll().pairs() == 1
    with pytest.raises(ConfigError, match="was read by the cursor updated"):
        Polling(table, engine.store, {"cursor": "id"}).loop.turn()


def test_check_peek_and_report_reach_it(url, cli):
    (table := Table(url)).add(1, times=20)
    table.add(None, prediction=0)
    config = {"sql": {"url": url, "table": "labels", "cursor": "updated"}}
    assert "can be read, up to updated 1" in cli("check", config=config).out
    assert "answer '1', prediction '1'" in cli("peek", config=config).out
    once = {"sql": [{"url": url, "query": "SELECT answer, prediction FROM labels"}]}
    report = json.loads(cli("report", "--format", "json", config=once).out)
    assert report["models"]["default"]["all"]["scores"]["accuracy"] == 20 / 21


def test_it_only_reads(postgres, cli, tmp_path):
    table = Table(postgres.database())
    table.run("CREATE SEQUENCE numbers")
    writes = {"url": table.url, "query": "SELECT nextval('numbers') AS answer, 1 AS prediction"}
    assert "read-only" in cli("report", config={"sql": writes}).err
    assert cli("check", config={"sql": {"url": "sqlite:///none.db", "table": "t"}}).status == 1
    assert not (tmp_path / "none.db").exists()


@pytest.mark.parametrize("password", ["hunter2", "hun@ter2", "hun/ter2", "hun:ter2@"])
def test_a_password_is_never_shown(postgres, cli, password):
    url = f"postgresql://postgres:{password}@127.0.0.1:{postgres.port}/postgres"
    done = cli("check", config={"sql": {"url": url, "table": "t", "cursor": "c"}})
    assert done.status and "ter2" not in done.out + done.err
