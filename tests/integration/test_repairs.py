"""Repairs and erasures on a running daemon."""

import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import zstandard

from recalld.join.entry import keys_of
from tests.support.engine import pair, said, told

TOKENS = [
    {"name": "payments", "token": "p" * 20, "models": ["pay*"], "may": ["post", "read", "manage"]},
    {"name": "all", "token": "a" * 20, "models": ["*"], "may": ["post", "read", "manage"]},
]


def days_ago(number):
    return f"{datetime.now(UTC) - timedelta(days=number):%Y-%m-%d}"


def test_a_month_sent_again_is_noticed_and_replace_sets_it_right(run, cli, tmp_path, monkeypatch):
    http = {"ingest": True, "tokens": TOKENS, "allow_anonymous": True}
    daemon = run({"http": http, "join": {"horizon": "1d"}}).ready()
    past = [pair(1, n % 2, model="pay", timestamp=days_ago(n // 10)) for n in range(299, -1, -1)]
    assert "late" not in daemon.post(past).json()
    again = daemon.post([*past[:100], told("gone", 1)]).json()
    assert (again["late"], again["unmatched"]) == (100, 1) and "state replace" in again["warnings"][
        0
    ]
    rows = (f"pay,1,{each['prediction']},{each['timestamp']}\n" for each in past[:100])
    (tmp_path / "a.csv").write_text("model,answer,prediction,timestamp\n" + "".join(rows))
    period = "--since", days_ago(29), "--until", days_ago(19), "--url", daemon.url
    assert "manage" in cli("state", "replace", "a.csv", "--model", "pay", *period).err
    monkeypatch.setenv("RECALLD_TOKEN", "p" * 20)
    assert "may not manage" in cli("state", "drop", "--model", "other", *period).err
    assert (
        "a.csv line 2 is of another"
        in cli("state", "replace", "a.csv", "--model", "pay2", *period).err
    )
    plan = cli("state", "replace", "a.csv", "--model", "pay", *period)
    assert plan.status == 1 and " 200 " in plan.out and " 100 " in plan.out
    assert cli("state", "replace", "a.csv", "--model", "pay", *period, "--yes").status == 0
    daemon.kill()
    assert "The token 'payments' replaced 'pay' from" in daemon.log()
    assert " 300 " in cli("state", "show").out


def every_byte(folder):
    """Of the files, and of each packed value in them."""
    found = [path.read_bytes() for path in folder.glob("*.db*")]
    for path in folder.glob("*.db"):
        with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
            for [table] in db.execute(
                "SELECT name FROM sqlite_master WHERE type = 'table'"
            ).fetchall():
                values = (value for row in db.execute(f"SELECT * FROM {table}") for value in row)
                packed = (v for v in values if isinstance(v, bytes) and v.startswith(b"\x28\xb5"))
                found += map(zstandard.decompress, packed)
    return b"".join(found)


@pytest.mark.parametrize("running", [True, False])
def test_erased_ids_are_in_no_byte_of_the_state_or_of_a_backup(
    run, cli, tmp_path, monkeypatch, running
):
    config = {
        "http": {"ingest": True, "tokens": TOKENS, "allow_anonymous": True},
        "join": {},
        "examples": True,
        "features": ["plan"],
        "objectives": [{"class": 1, "at_least": 0.8}],
        "models": {"mod": {"review": {"per_day": 10**6, "show": "text"}}},
    }
    daemon, ids = run(config).ready(), [f"person-{n}-x" for n in range(4)]
    daemon.post(
        [pair(1, 0, id=ids[0], plan="rare")]
        + [pair(1, 0, id=f"other-{n}", plan="usual") for n in range(3)]
    )
    daemon.post([said(ids[1], 1, model="mod", text="private words"), told(ids[2], 1)])
    daemon.post([pair(1, 1, timestamp=ids[3])], **{"Idempotency-Key": "key"})
    secrets = [
        *(each.encode() for each in (ids[0], ids[1], ids[3], "private words")),
        *keys_of(ids[:3]),
    ]
    assert all(each in every_byte(tmp_path) for each in secrets)
    monkeypatch.setenv("RECALLD_TOKEN", "p" * 20)
    assert cli("state", "erase", *ids[:3], "--url", daemon.url, "--yes").status == 0
    assert all(each in every_byte(tmp_path) for each in secrets[:2]), "they are another team's"
    monkeypatch.setenv("RECALLD_TOKEN", "a" * 20)
    where = ("--url", daemon.url) if running else daemon.kill() or ()
    erase = "state", "erase", *ids, *where
    plan = cli(*erase, config=config)
    assert plan.status == 1 and [line.split()[-1] for line in plan.out.splitlines()[-5:]] == [
        "3",
        "1",
        "1",
        "3",
        "1",
    ]
    assert cli(*erase, "--yes", config=config).status == 0
    assert cli("state", "backup", "copy.db").status == 0
    stored = every_byte(tmp_path)
    assert [each for each in secrets if each in stored] == [] and b"other-1" in stored
    assert " 4 " in cli("state", "show").out


def test_a_teams_erasure_leaves_the_replies_that_are_kept_for_another(run):
    ads = {"name": "ads", "token": "d" * 20, "models": ["ads*"], "may": ["post"]}
    daemon = run({"http": {"ingest": True, "tokens": [TOKENS[0], ads]}}).ready()

    def reply_to(token, model):
        headers = {"Authorization": f"Bearer {token * 20}", "Idempotency-Key": "key"}
        return daemon.post([pair(1, 1, model=model, timestamp="person-1")], **headers).text

    assert "person-1" in reply_to("p", "pay") and "person-1" in reply_to("d", "ads")
    headers = {"Authorization": f"Bearer {'p' * 20}"}
    daemon.http.post("/v1/erase?yes=true", json=["person-1"], headers=headers).raise_for_status()
    assert "person-1" not in reply_to("p", "pay") and "person-1" in reply_to("d", "ads")


KILLED_AFTER = """
import os, signal, sys
from recalld.cli import main
from recalld.daemon import repairs

work = getattr(repairs, sys.argv[1])
setattr(repairs, sys.argv[1], lambda *given: (work(*given), os.kill(os.getpid(), signal.SIGKILL)))
main(sys.argv[2:])
"""


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_a_kill_leaves_all_of_a_repair_or_none(run, tmp_path, request, store):
    """The first kill comes when all is written, and the second when it is committed."""
    url = request.getfixturevalue("postgres").database() if store == "postgres" else "state.db"
    config = {"http": {"ingest": True}, "join": {}, "state": url}
    daemon, at = run(config).ready(), {"timestamp": days_ago(3)}
    daemon.post([said(n, 0, **at) for n in "abcd"] + [told(n, 1, **at) for n in "ab"])
    daemon.kill()
    right = [said(n, 1, **at) for n in "abcd"] + [told(n, 1, **at) for n in "abc"]
    (tmp_path / "right.json").write_text(json.dumps(right))
    repair = "state", "replace", "right.json", "--model", "default", "-c", daemon.config_path
    repair += "--since", days_ago(3), "--until", days_ago(2), "--yes"
    for step, waiting, cells in (
        ("commit_mended", "c", {("1", "0"): 3}),
        ("alone", "d", {("1", "1"): 4}),
    ):
        killed = subprocess.run([sys.executable, "-c", KILLED_AFTER, step, *repair], cwd=tmp_path)
        assert killed.returncode == -signal.SIGKILL
        daemon = run(config).ready()
        daemon.post([told(waiting, 1)])
        assert daemon.metrics().cells() == cells
        daemon.kill()


def test_a_period_is_read_again_from_a_table_and_other_teams_rows_are_not_told(
    run, cli, tmp_path, monkeypatch
):
    def execute(sql, rows=((),)):
        with closing(sqlite3.connect(tmp_path / "pairs.db")) as db, db:
            db.executemany(sql, rows)

    execute("CREATE TABLE pairs (n INTEGER PRIMARY KEY, model, timestamp, answer, prediction)")
    rows = [(m, days_ago(day), 1, 0) for day in (3, 2, 1) for m in ("pay", "other")] * 5
    execute("INSERT INTO pairs VALUES (NULL, ?, ?, ?, ?)", [("other", "private", 1, 1), *rows])
    table = {"url": f"sqlite:///{tmp_path}/pairs.db", "table": "pairs", "cursor": "n"}
    daemon = run({"http": {"tokens": TOKENS}, "sql": table})
    daemon.http.headers["Authorization"] = f"Bearer {'a' * 20}"
    daemon.counted(30)
    execute("UPDATE pairs SET prediction = 1")
    monkeypatch.setenv("RECALLD_TOKEN", "p" * 20)
    period = "--since", days_ago(2), "--until", days_ago(1)
    done = cli("state", "replace", "--sql", "--model", "pay", *period, "--url", daemon.url, "--yes")
    assert done.status == 0 and "private" not in done.out + done.err
    assert daemon.metrics().cells(model="pay") == {("1", "0"): 10, ("1", "1"): 5}
    assert daemon.metrics().cells(model="other") == {("1", "0"): 15}
