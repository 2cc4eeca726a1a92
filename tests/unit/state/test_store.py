"""One suite for both back ends."""

import re
import shutil
import sqlite3
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from recalld.config.values import DAY, MINUTE
from recalld.errors import Failure
from recalld.join.entry import Changes, listed, scheduled
from recalld.state.store import schema
from recalld.state.store.opening import open_store
from recalld.state.store.sqlite import LOG_BYTES
from recalld.state.store.store import Commit, Conflict, Fenced, Move, Position
from tests.support.engine import NOW, Engine, pair
from tests.support.formats import CONFIG, fill

FORMATS = Path(__file__).with_name("formats")
START, ONE, TWO = (Position(offset, "mark") for offset in range(3))


@pytest.fixture(params=["sqlite", "postgres"])
def state(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "state.db")
    return request.getfixturevalue("postgres").database()


@pytest.fixture
def opened():
    with ExitStack() as stores:
        yield lambda *arguments: stores.enter_context(closing(open_store(*arguments)))


def test_a_commit_keeps_everything_and_is_there_after_reopening(state, opened):
    key, receipts = b"k" * 16, [(b"r", NOW, b"reply")]
    halves = Changes([(key, b"half")], scheduled=scheduled([key], [5]))
    with closing(open_store(state)) as store:
        assert store.commit(Commit([Move("p", None, ONE)], halves, receipts, b"delta")) == 1
    store = opened(state)
    assert (store.positions(), store.receipt(b"r")) == ({"p": ONE}, b"reply")
    assert store.halves([key, b"other"]) == {key: b"half"} and listed(store.timers(6, 10)) == {
        key: 5
    }
    assert store.timers(5, 10) == [] and store.read(0).journal == [b"delta"]


@pytest.mark.parametrize("stale", [None, START, Position(1, "another topic")])
def test_a_commit_from_a_position_that_has_moved_keeps_nothing(state, opened, stale):
    store = opened(state)
    store.commit(Commit([Move("p", None, ONE)], delta=b"first"))
    moves = [Move("a", None, ONE), Move("p", stale, TWO)]
    with pytest.raises(Fenced):
        store.commit(Commit(moves, Changes([(b"k", b"half")], [], []), delta=b"second"))
    assert (store.positions(), store.halves([b"k"])) == ({"p": ONE}, {})
    assert store.read(None).journal == [b"first"]


def test_a_receipt_is_taken_once_and_lasts_a_day(state, opened):
    store, commit = opened(state), Commit(receipts=[(b"r", NOW, b"reply")], delta=b"t")
    store.commit(commit)
    with pytest.raises(Fenced):
        store.commit(commit)
    store.advance_snapshot(1, b"snapshot", NOW + DAY)
    assert store.receipt(b"r")
    store.advance_snapshot(1, b"snapshot", NOW + DAY + 1)
    assert store.receipt(b"r") is None


def test_a_reader_left_behind_by_compaction_gets_the_snapshot(state, opened):
    store = opened(state)
    for number in range(1, 8):
        store.commit(Commit(delta=b"%d" % number))
        if number in (3, 6):
            store.advance_snapshot(number, b"up to %d" % number, NOW)
    assert not store.trim_journal(3)
    store.advance_snapshot(5, b"older", NOW)
    assert store.read(1) == store.read(None) == (7, (6, b"up to 6"), [b"7"])
    assert store.read(6) == (7, None, [b"7"]) and store.read(7) == (7, None, [])


def test_a_newer_format_is_refused(state, opened):
    with closing(open_store(state)) as store:
        store.run("UPDATE recalld_head SET format = 99")
    with pytest.raises(Failure, match="newer recalld"):
        opened(state).positions()


def test_migrations_run_in_order_and_keep_what_was_stored(state, opened, monkeypatch):
    with closing(open_store(state)) as store:
        Engine(store).send(pair(1, 1))
    later = ("ALTER TABLE recalld_head ADD COLUMN added BIGINT",)
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, later))
    monkeypatch.setattr(schema, "FORMAT", schema.FORMAT + 1)
    engine = Engine(opened(state))
    assert (engine.store.format(), engine.metrics()("pairs_total")) == (schema.FORMAT, 1)


def comparable(engine):
    """Format 1 had one sequential test, no trail, and no predictions by class.

    The share of refusals is counted from a process's start.
    """
    lines = engine.metrics().text.splitlines()
    return sorted(
        line
        for line in lines
        if not re.search('"memory"|evidence{|breach_ratio|predicted_share|alert_refusals', line)
    )


@pytest.mark.slow
@pytest.mark.parametrize("version", range(1, schema.FORMAT + 1))
def test_the_state_that_each_format_wrote_opens_whole_and_moves(version, state, opened, cli):
    shutil.copy(FORMATS / f"{version}.db", "old.db")
    assert cli("state", "move", state, "--state", "old.db").status == 0
    old, new = Engine(opened(state), **CONFIG), fill(Engine(**CONFIG))
    old.wait(new.now - old.now)
    for engine in (old, new):
        engine.send({"id": "waits", "answer": 0}, {"id": "early", "prediction": 1, "score": 0.6})
        engine.wait(MINUTE)
    assert comparable(old) == comparable(new)
    assert old.metrics()("objective_breached", model="default", kind="at_least") == 1
    assert old.store.positions() == {"kafka:events:0": Position(7, "id")}
    assert old.store.receipt(b"key") == b"reply"


def test_backup_copies_a_running_store_and_never_overwrites(state, opened, cli):
    engine = Engine(opened(state), join={}).send(pair(1, 1), {"id": 1, "prediction": 0})
    assert cli("state", "backup", "copy.db", "--state", state).status == 0
    engine.send(pair(1, 1))
    assert "already holds" in cli("state", "backup", "copy.db", "--state", state).err
    assert "default" in cli("state", "show", "--state", state).out
    restored = Engine(opened("copy.db"), join={}).send({"id": 1, "answer": 0})
    assert restored.metrics().cells() == {("1", "1"): 1, ("0", "0"): 1}


def test_forgetting_a_model_removes_all_of_it_and_nothing_else(state, opened, cli):
    config = {"join": {}, "windows": ["1h", "last5"], "objectives": [{"at_least": 0.8}]}
    with closing(open_store(state)) as store:
        engine = Engine(store, **config)
        for model in ("junk-1", "kept", "junk-2"):
            engine.send(
                pair(1, 0, score=0.2, model=model), {"id": 1, "prediction": 1, "model": model}
            )
        before = [line for line in engine.metrics().text.splitlines() if '"kept"' in line]
        engine.save()
        assert "is using" in cli("state", "forget", "junk-*", "--state", state, config=config).err
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("recalld.cli.state.wall_clock", lambda: NOW)
        assert "2 models" in cli("state", "forget", "junk-*", "--state", state).out
    engine = Engine(opened(state), **config)
    assert [line for line in engine.metrics().text.splitlines() if '"kept"' in line] == before
    metrics = engine.send({"id": 1, "answer": 1}).metrics()
    assert "junk" not in metrics.text and metrics("pairs_total") == 2


def test_forgetting_objectives_ends_a_breach_and_keeps_the_counts(state, opened, cli):
    config = {"objectives": [{"class": 1, "at_least": 0.8}]}
    with closing(open_store(state)) as store:
        engine = Engine(store, **config).send(*[pair(1, 0)] * 50).wait(5 * MINUTE)
        assert engine.metrics()("objective_breached") == 1
    cli("state", "forget", "default", "--objectives", "--state", state, config=config)
    metrics = Engine(opened(state), **config).wait(9 * MINUTE).send(pair(1, 1)).metrics()
    assert (metrics("objective_breached"), metrics("pairs_total")) == (0, 51)


def damage_the_snapshot(path):
    with closing(sqlite3.connect(path)) as database, database:
        [[body]] = database.execute("SELECT body FROM recalld_snapshot")
        flipped = body[:40] + bytes([body[40] ^ 1]) + body[41:]
        database.execute("UPDATE recalld_snapshot SET body = ?", [flipped])


def run_sql(statement):
    def change(path):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(statement)

    return change


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.write_bytes(b"not a database" * 100), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "is damaged"),
        (damage_the_snapshot, "is damaged"),
        (run_sql("DELETE FROM recalld_journal"), "deltas are missing"),
        (run_sql("DROP TABLE recalld_head"), "not recalld's state"),
        (run_sql("UPDATE recalld_head SET format = 99"), "newer recalld"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_and_left_as_it_was(run, tmp_path, spoil, words):
    path = tmp_path / "recalld.db"
    shutil.copy(FORMATS / "1.db", path)
    spoil(path)
    before, daemon = path.read_bytes(), run({"http": {"ingest": True}})
    assert daemon.process.wait(30) == 1
    assert words in daemon.log() and "Traceback" not in daemon.log()
    assert path.read_bytes() == before


def test_two_processes_cannot_share_a_sqlite_file(opened, tmp_path, run):
    opened(str(tmp_path / "recalld.db"))
    second = run({"http": {"ingest": True}})
    assert second.process.wait(30) == 1 and "Another recalld is using" in second.log()


@pytest.mark.slow
def test_sqlites_log_stays_short_under_writes_with_no_pause(opened, tmp_path):
    store, sizes = opened(str(tmp_path / "state.db")), []
    deltas = [bytes([number]) * (LOG_BYTES // 3) for number in range(12)]
    for delta in deltas:
        store.commit(Commit(delta=delta))
        sizes.append((tmp_path / "state.db-wal").stat().st_size)
    assert LOG_BYTES < max(sizes) < 1.5 * LOG_BYTES
    assert opened(str(tmp_path / "state.db"), "read").read(0).journal == deltas


@pytest.mark.slow
def test_sqlite_gives_space_back_after_the_horizon(opened, tmp_path):
    path = tmp_path / "state.db"
    engine = Engine(opened(str(path)), join={"horizon": "1h"})
    engine.send(*({"id": n, "prediction": 1} for n in range(15_000)))
    [[full]] = engine.store.run("PRAGMA page_count").fetchall()
    engine.wait(DAY).save()
    assert engine.store.run("PRAGMA page_count").fetchone()[0] < full / 10


@pytest.mark.parametrize(
    "stale",
    [
        ([(b"k", b"new")], [], []),
        ([], [(b"k", b"new", b"old")], []),
        ([], [], [(b"k", b"old")]),
    ],
)
def test_postgres_refuses_a_half_that_changed_since_it_was_read(postgres, opened, stale):
    store = opened(postgres.database())
    store.commit(Commit(halves=Changes([(b"k", b"theirs")], [], [])))
    with pytest.raises(Conflict):
        store.commit(Commit([Move("p", None, ONE)], Changes(*stale), delta=b"t"))
    assert (store.positions(), store.halves([b"k"])) == ({}, {b"k": b"theirs"})


def test_halves_that_reach_three_replicas_at_one_moment_pair_once_on_all(postgres, opened):
    url, together, engines = postgres.database(), threading.Barrier(3), []

    def replica(half):
        together.wait()
        engines.append(engine := Engine(opened(url), join={}))
        for turn in range(30):
            together.wait(30)
            engine.send(*({"id": f"{turn}-{n}", **half} for n in range(20)))
            engine.save(whole=turn % 7 == 0)

    halves = {"prediction": 1, "model": "a"}, {"prediction": 0, "model": "b"}, {"answer": 1}
    threads = [threading.Thread(target=replica, args=[half]) for half in halves]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    first, *others = (engine.wait(0).wait(MINUTE).metrics() for engine in engines)
    assert (first.cells(model="a"), first.cells(model="b")) == (
        {("1", "1"): 600},
        {("1", "0"): 600},
    )
    assert not any(each.value for each in first.matching("pending"))
    for other in others:
        differing = set(other.text.splitlines()) ^ set(first.text.splitlines())
        assert [each for each in differing if 'limit="memory"' not in each] == []
