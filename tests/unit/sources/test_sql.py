import json
import random
from contextlib import closing
from datetime import UTC, datetime

import pytest

from recalld.config.values import DAY, HOUR, MINUTE, SECOND
from recalld.errors import ConfigError
from recalld.state.store.opening import open_store
from tests.support.engine import NOW, said
from tests.support.programs import until
from tests.support.tables import EVERY_DATABASE, Polling, Table, on


@on(*EVERY_DATABASE)
def test_a_load_of_equal_rows_under_one_cursor_counts_once_through_kills(table_url):
    table = Table(table_url)
    table.add(5, times=40)
    engine = Polling(table)
    for least in (7, 14, 28):
        until(lambda n=least: engine.loop.turn() or engine.pairs() >= n, pause=0)
        engine.restart()
    assert engine.poll().pairs() == 40
    table.add(5, times=3)
    assert engine.poll(3 * DAY).save().poll().pairs() == 43


@on(*EVERY_DATABASE)
def test_a_row_that_commits_late_counts_and_keys_go_once_none_can(table_url):
    table = Table(table_url)
    for value in (0, 10, 20):
        table.add(value, times=5)
    engine = Polling(table).poll()
    table.add(5)
    assert (engine.poll(50 * SECOND).pairs(), engine.kept()) == (16, 16)
    assert (engine.poll(20 * SECOND).restart().poll().pairs(), engine.kept()) == (16, 5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["BIGINT", "TIMESTAMPTZ"])
@on(*EVERY_DATABASE)
def test_any_mix_of_writes_and_kills_counts_each_row_once(table_url, kind):
    rng, table, rows = random.Random(1), Table(table_url, kind), 0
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


@on(*EVERY_DATABASE)
def test_two_replicas_share_a_table(table_url, postgres):
    table, state = Table(table_url), postgres.database()
    with closing(open_store(state)) as one, closing(open_store(state)) as other:
        engines = [Polling(table, one), Polling(table, other)]
        for value in range(30):
            table.add(value // 4, times=9)
            for engine in engines * 2:
                engine.wait(10 * SECOND)
        until(lambda: [each.wait(SECOND).pairs() for each in engines] == [270, 270], pause=0)
        engines[0].source.rewind()
        engines[0].loop.turn()  # if the other moved last, it leaves this scan to that one
        assert engines[0].poll().pairs() == 270


@on(*EVERY_DATABASE)
def test_an_updated_row_is_a_correction_even_back_again_with_one_timestamp(table_url):
    table = Table(table_url)
    table.add(1, name="a", prediction=None)
    query = f"SELECT id, answer, updated, {NOW} AS timestamp FROM labels"
    query += " WHERE id LIKE '%' AND ':x' <> ''; "
    engine = Polling(table, source={"table": None, "query": query}, join={}).send(said("a", 1))
    for version, answer in enumerate([0, 1, 0], 2):
        engine.poll()
        table.run("UPDATE labels SET answer = ?, updated = ?", answer, version)
        assert engine.poll().metrics().cells() == {(str(answer), "1"): 1}


@on(*EVERY_DATABASE)
def test_a_database_that_is_away_holds_expiry_back_and_loses_nothing(table_url):
    table = Table(table_url, "TIMESTAMPTZ")
    engine = Polling(table, join={"horizon": "1h", "default_answer": 0}).send(said("a", 1)).poll()
    table.add("2025-11-02T00:30:00+00:00", name="a", prediction=None)
    table.run("ALTER TABLE labels RENAME TO away")
    assert "labels" in engine.poll(DAY).health.unready()[0]
    assert engine.wait(MINUTE).metrics().cells() == {}
    table.run("ALTER TABLE away RENAME TO labels")
    assert engine.restart().poll().wait(MINUTE).metrics().cells() == {("1", "1"): 1}


@on(*EVERY_DATABASE)
def test_a_cursor_from_the_future_hides_no_later_row(table_url, caplog):
    table = Table(table_url, "TIMESTAMPTZ")
    table.add("2037-01-01T00:00:00+00:00")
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
@on(*EVERY_DATABASE)
def test_a_missing_column_is_named_and_no_row_is_spent(table_url, source, words):
    (table := Table(table_url)).add(1)
    engine = Polling(table, source=source).poll()
    assert words in engine.health.unready()[0] and not engine.store.positions()


@on(*EVERY_DATABASE)
def test_a_null_cursor_is_named_and_its_row_counts_once_it_has_one(table_url, caplog):
    (table := Table(table_url)).add(None)
    engine = Polling(table).poll()
    assert "updated is null in 1 row." in caplog.text
    table.run("UPDATE labels SET updated = 1")
    assert engine.poll().pairs() == 1
    with pytest.raises(ConfigError, match="was read by the cursor updated"):
        Polling(table, engine.store, {"cursor": "id"}).loop.turn()


@on(*EVERY_DATABASE)
def test_check_peek_and_report_reach_it(table_url, cli):
    (table := Table(table_url)).add(1, times=20)
    table.add(None, prediction=0)
    config = {"sql": {"url": table_url, "table": "labels", "cursor": "updated"}}
    assert "can be read, up to updated 1" in cli("check", config=config).out
    assert "answer '1', prediction '1'" in cli("peek", config=config).out
    once = {"sql": [{"url": table_url, "query": "SELECT answer, prediction FROM labels"}]}
    report = json.loads(cli("report", "--format", "json", config=once).out)
    assert report["models"]["default"]["all"]["scores"]["accuracy"] == 20 / 21


def test_it_only_reads(postgres, cli, tmp_path):
    table = Table(postgres.database().replace("postgresql", "postgresql+psycopg"))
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
