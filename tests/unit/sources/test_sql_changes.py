"""Each row counts once, through what happens to a table in its life."""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from recalld.config.values import HOUR, MINUTE, SECOND
from recalld.ingest.ledger import Stat
from recalld.state.store.opening import open_store
from tests.support.engine import NOW, said
from tests.support.released import released
from tests.support.tables import EVERY_DATABASE, Polling, Table, on

POSTGRES = ("psycopg", "psycopg2")


def iso(time):
    return datetime.fromtimestamp(time / 1000, UTC).isoformat()


@pytest.mark.slow
@on(*EVERY_DATABASE)
@pytest.mark.parametrize("key", ["", ", PRIMARY KEY (id)"])
@pytest.mark.parametrize(
    "change",
    [
        "ADD COLUMN note VARCHAR(9) DEFAULT 'x'",
        "ADD COLUMN model VARCHAR(9) DEFAULT 'default'",
        "RENAME COLUMN unused TO other",
        "RENAME COLUMN answer TO y_true",
        "DROP COLUMN unused",
    ],
)
def test_a_change_of_columns_counts_no_row_again(table_url, key, change):
    table = Table(table_url, more=f", unused INT DEFAULT 3{key}")
    for n in range(20):
        table.add(5, name=f"a{n}" if key else None)
    engine = Polling(table).poll()
    table.add(5, name="late", answer=0)
    table.run(f"ALTER TABLE labels {change}")
    for _ in range(3):
        engine.restart().poll()
    assert engine.metrics().cells() == {("1", "1"): 20, ("0", "1"): 1}


@on("sqlite")
def test_a_segment_that_is_added_counts_no_row_again_through_kills(table_url):
    table = Table(table_url, more=", country TEXT DEFAULT 'DE'")
    table.add(5, times=30)
    engine = Polling(table).poll()
    table.add(5, times=2, answer=0)
    again = Polling(table, engine.store, segments={"country": "country"})
    for turns in range(6):
        for _ in range(turns):
            again.wait(SECOND)
        again.restart()
    assert again.poll().poll().metrics().cells() == {("1", "1"): 30, ("0", "1"): 2}


@on("sqlite")
def test_a_used_column_that_is_dropped_doubles_nothing_and_is_reported(table_url, caplog):
    table = Table(table_url, more=", score REAL DEFAULT 0.9")
    table.add(5, times=20)
    engine = Polling(table).poll()
    table.run("ALTER TABLE labels DROP COLUMN score")
    table.add(6)
    assert engine.poll().poll().pairs() == 21 and "taken as counted" in caplog.text


@on(*EVERY_DATABASE)
def test_a_row_with_a_key_counts_once_when_it_is_edited_in_place(table_url):
    (table := Table(table_url, more=", PRIMARY KEY (id)")).add(5, name="a")
    engine = Polling(table).poll()
    table.run("UPDATE labels SET answer = 0")
    assert engine.poll().pairs() == 1


@on(*EVERY_DATABASE)
def test_binary_ids_meet_their_uuids_and_count_once(table_url):
    kind = {"sqlit": "BLOB", "postg": "BYTEA", "mysql": "BINARY(16)"}[table_url[:5]]
    table, names = (
        Table(table_url, more=f", request {kind}"),
        [uuid.UUID(int=n << 100) for n in range(10)],
    )
    for name in names:
        table.run("INSERT INTO labels (answer, updated, request) VALUES (1, 5, ?)", name.bytes)
    engine = Polling(table, source={"fields": {"id": "request"}}, join={})
    engine.send(*(said(str(name), 1) for name in names)).poll().poll().poll()
    assert (engine.pairs(), engine.view().ledger.of(Stat.RECORDS)) == (10, 20)


@on(*EVERY_DATABASE)
@pytest.mark.parametrize("kind", ["TIMESTAMPTZ", "BIGINT"])
def test_a_row_dated_two_hours_ahead_hides_no_later_row(table_url, kind):
    table, spelt = Table(table_url, kind), iso if kind == "TIMESTAMPTZ" else int
    table.add(spelt(NOW + 2 * HOUR))
    engine = Polling(table)
    for _ in range(4):
        table.add(spelt(engine.now))
        engine.poll(10 * MINUTE).poll(2 * MINUTE)
    assert engine.pairs() == 5 and engine.kept() <= 3


@on(*POSTGRES)
@pytest.mark.parametrize("change", ["2025-11-02T06:00:00+00:00", "2026-03-08T07:00:00+00:00"])
def test_summer_time_on_the_connection_is_no_matter(table_url, change):
    table = Table(table_url, "TIMESTAMPTZ")
    table.run(f"ALTER DATABASE {table_url.rpartition('/')[2]} SET timezone = 'America/New_York'")
    engine, at = Polling(table), int(datetime.fromisoformat(change).timestamp() * 1000)
    engine.now = at
    for n in range(80):
        table.add(iso(at - 79 * SECOND + n * SECOND))
    engine.poll()
    for _ in range(5):
        table.add(iso(engine.now - 30 * SECOND))
        table.add(iso(engine.now))
        engine.poll(20 * SECOND)
    assert engine.pairs() == 90 and not engine.health.problems()


@pytest.mark.slow
@on("sqlite", "psycopg")
@pytest.mark.parametrize("zone", ["America/New_York", None])
def test_the_repeated_hour_is_read_if_the_zone_is_named_and_else_reported(table_url, zone, caplog):
    table = Table(table_url, "TIMESTAMP")
    engine = Polling(table, source={"times": {"zone": zone}})
    engine.now = NOW + 5 * HOUR
    for _ in range(24):
        local = datetime.fromtimestamp(engine.now / 1000, ZoneInfo("America/New_York"))
        table.add(f"{local:%Y-%m-%d %H:%M:%S}")
        engine.poll(5 * MINUTE).poll(2 * MINUTE).poll()
    gaps = sum(engine.view().ledger.by_about(Stat.GAPS).values())
    if zone:
        assert (engine.pairs(), gaps) == (24, 0)
    else:
        assert engine.pairs() + gaps == 24 and gaps and "`times.zone`" in caplog.text


@on("mariadb")
def test_mysqls_bits_and_zero_dates_are_read(table_url):
    table = Table(table_url, "DATETIME", ", fraud BIT(1), flagged BIT(1), timestamp DATETIME")
    for fraud, flagged in ((1, 1), (1, 0), (0, 0)):
        values = f"{fraud}, {flagged}, '0000-00-00', '{fraud * 2025:04}-0{fraud}-0{fraud}'"
        table.run(f"INSERT INTO labels (fraud, flagged, timestamp, updated) VALUES ({values})")
    engine = Polling(table, source={"fields": {"answer": "fraud", "prediction": "flagged"}})
    assert engine.poll().poll(HOUR).metrics().cells() == {
        ("1", "1"): 1,
        ("1", "0"): 1,
        ("0", "0"): 1,
    }


@on("mariadb")
def test_mysqls_timestamp_is_read_in_utc(table_url):
    (table := Table(table_url, "TIMESTAMPTZ")).add(iso(NOW - 3 * HOUR))
    metrics = Polling(table).poll().metrics()
    assert metrics("last_event_timestamp_seconds", half="answer") == (NOW - 3 * HOUR) / 1000


@on(*POSTGRES)
def test_infinity_in_any_column_stops_nothing(table_url):
    more = ", ends DATE DEFAULT 'infinity', timestamp TIMESTAMP DEFAULT '-infinity'"
    table = Table(table_url, "TIMESTAMPTZ", more)
    for updated in ("-infinity", iso(NOW), "infinity"):
        table.add(updated)
    engine = Polling(table).poll().poll(HOUR)
    table.add(iso(engine.now))
    assert engine.poll().poll(HOUR).pairs() == 4 and not engine.health.problems()


@on(*EVERY_DATABASE)
def test_where_and_segments_get_their_columns(table_url):
    table = Table(table_url, more=", is_test BOOLEAN DEFAULT FALSE, land VARCHAR(2) DEFAULT 'DE'")
    table.add(1, times=3)
    table.run("INSERT INTO labels (answer, prediction, updated, is_test) VALUES (0, 1, 1, TRUE)")
    engine = Polling(table, source={"where": "!is_test"}, segments={"country": "land"}).poll()
    assert engine.metrics()("segment_samples", value="DE", window="all") == engine.pairs() == 3
    assert (
        "which `where` names"
        in Polling(table, source={"where": "!test"}).poll().health.unready()[0]
    )


@pytest.mark.slow
@on(*EVERY_DATABASE)
def test_a_query_that_hangs_is_given_up(table_url, cli):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"
    slow = {"sqlit": f"({endless})", "postg": "pg_sleep(20)::text", "mysql": "SLEEP(20)"}
    Table(table_url)
    query = f"SELECT {slow[table_url[:5]]} AS answer, 1 AS prediction"
    done = cli("report", config={"sql": {"url": table_url, "query": query, "timeout": "1s"}})
    assert done.status == 1 and "Cannot read sql:query" in done.err


@on("mariadb")
def test_mysql_is_only_read(table_url, cli):
    Table(table_url).run("CREATE SEQUENCE numbers")
    query = "SELECT NEXTVAL(numbers) AS answer, 1 AS prediction"
    assert "READ ONLY" in cli("report", config={"sql": {"url": table_url, "query": query}}).err


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two other users")
@pytest.mark.parametrize("stays_open", [False, True])
def test_another_users_sqlite_file_is_read_and_left_writable(stays_open):
    write = """
import os, sqlite3, sys
os.setuid(1)
db = sqlite3.connect("labels.db", isolation_level=None)
db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS t (answer, prediction)")
db.execute("INSERT INTO t VALUES (1, 1)")
print(flush=True)
sys.stdin.read()
db.close()
"""
    read = """
import os, pathlib
from recalld.sources.sql.sqlite_file import connect
os.setuid(2)
print(*connect(pathlib.Path("labels.db"), 5).execute("SELECT count(*) FROM t").fetchone())
"""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        pipes = {"cwd": folder, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        for rows in (1, 2):
            with subprocess.Popen([sys.executable, "-c", write], **pipes) as application:
                assert application.stdout.readline()
                if not stays_open:
                    application.stdin.close()
                    application.wait()
                assert (
                    int(subprocess.check_output([sys.executable, "-c", read], cwd=folder)) == rows
                )
                assert {each.stat().st_uid for each in Path(folder).iterdir()} == {1}


def test_a_sqlite_file_that_changes_under_a_read_with_no_locks_is_read_again(tmp_path, monkeypatch):
    from recalld.sources.sql.sqlite_file import connect

    with closing(sqlite3.connect(path := tmp_path / "labels.db")) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (answer)")
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    with closing(connect(path, 5)) as reading:
        reading.go_on()
        os.utime(path, (time.time() + 1,) * 2)
        with pytest.raises(OSError, match="written while"):
            reading.go_on()


@on(*EVERY_DATABASE)
@pytest.mark.parametrize("then", ["SELECT 1", "ALTER TABLE labels ADD COLUMN note INT DEFAULT 1"])
def test_positions_of_format_2_carry_over_with_no_row_doubled(table_url, then, run, tmp_path):
    table = Table(table_url, "TIMESTAMPTZ", ", unused INT DEFAULT 3")
    table.add(iso(NOW - SECOND), times=10)
    table.add(iso(NOW), times=10)
    sql = {"url": table_url, "table": "labels", "cursor": "updated"}
    daemon = run({"sql": sql, "state": str(state := tmp_path / "state.db")}, env=released(2))
    daemon.counted(20)
    daemon.stop()
    table.run(then)
    table.add(iso(NOW), answer=0)
    table.add(iso(NOW + SECOND), prediction=0)
    with closing(open_store(str(state))) as store:
        cells = Polling(table, store).poll().restart().poll().poll(HOUR).metrics().cells()
    late = {("0", "1"): 1} if then == "SELECT 1" else {}
    assert cells == {("1", "1"): 20, ("1", "0"): 1} | late
