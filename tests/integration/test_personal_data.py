"""Who may see ids, texts and names; and that what is deleted is gone from the files."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import zstandard

from recalld.analysis.summary.breaches import breaches
from recalld.daemon.maintenance import ANSWERED_PICKS_LAST
from recalld.state.store.sqlite import SqliteStore
from tests.support.engine import Engine, pair, said, told
from tests.support.programs import until

ALL = {"token": "all", "may": ["read", "post", "review", "manage"]}
SIGNED = {"Authorization": "Bearer all"}
CONFIG = {
    "fields": {"reviewer": "by"},
    "join": {"vote": True},
    "examples": True,
    "classes": [0, 1],
    "objectives": [{"class": 1, "at_least": 0.9}],
    "models": {"picked": {"review": {"per_day": 10**7, "show": {"text": "text"}}}},
}
ROUTES = "/v1/scores?model=m /v1/breaches /v1/compare?model=m&baseline=n /v1/reviews /metrics"


def personal(model="m", mark="secret"):
    about = {"model": model, "timestamp": time.time() - 600}
    events = [said(f"{mark}-id-{n}", 0, **about) for n in range(300)]
    events += [told(f"{mark}-id-{n}", 1, by=f"{mark}-ann", **about) for n in range(300)]
    return events + [told(f"{mark}-id-{n}", n % 2, by=f"{mark}-bo") for n in range(9)]


def stored(folder):
    """The bytes of the state's files, and of all that is compressed in them."""
    raw = b"".join(path.read_bytes() for path in folder.glob("*.db*"))
    found = [raw]
    for piece in raw.split(zstandard.FRAME_HEADER)[1:]:
        try:
            unpacking = zstandard.ZstdDecompressor().decompressobj()
            found.append(unpacking.decompress(zstandard.FRAME_HEADER + piece))
        except zstandard.ZstdError:
            continue
    return b"".join(found)


@pytest.mark.parametrize(
    "host, public", [("0.0.0.0", False), ("0.0.0.0", True), ("127.0.0.1", False)]
)
def test_beyond_loopback_details_take_a_token_or_public_details(run, host, public):
    http = {"ingest": True, "allow_anonymous": True, "public_details": public}
    daemon = run(CONFIG | {"http": http}, host=host).ready()
    daemon.post([*personal(), *personal("n"), said("p", 1, model="picked", text="secret-text")])
    daemon.post([pair("secret-value@example.org", 1, model="m")])
    replies = [daemon.http.get(route) for route in [*ROUTES.split(), "/page/reviews?model=picked"]]
    is_open, shown = public or host == "127.0.0.1", "".join(each.text for each in replies)
    for mark in ("secret-id", "secret-ann", "secret-text", "secret-value"):
        assert (mark in shown) == is_open, mark
    assert ("public_details" in replies[0].json().get("left_out", "")) != is_open
    assert replies[0].json()["rejected"] == {"unknown_class": 1}
    assert replies[3].status_code == (200 if is_open else 403)
    assert daemon.metrics()("recall", model="m", **{"class": "1"}) == 0
    assert "record 0: " in daemon.log() and "secret-value" not in daemon.log()


@pytest.mark.parametrize("running", [True, False])
def test_nothing_of_a_forgotten_model_stays_in_the_files(run, cli, tmp_path, running):
    config = CONFIG | {"http": {"ingest": True, "tokens": [ALL]}, "state": str(tmp_path / "s.db")}
    daemon = run(config).ready()
    daemon.http.headers.update(SIGNED)
    for turn in range(2):  # one in the model's counts, and one in the journal
        daemon.post([*personal(mark=f"secret{turn}"), *personal("n", f"kept{turn}")])
        if not turn:
            daemon.stop()
            daemon.start().ready()
    assert b"secret0-ann" in stored(tmp_path) and b"secret1-id-7" in stored(tmp_path)
    kept = daemon.metrics()("pairs_total", model="n")
    if running:
        assert daemon.http.post("/v1/forget?model=m").json() == {"models": ["m"], "erased": True}
    else:
        daemon.kill()
        assert cli("state", "forget", "m", config=config).status == 0
        daemon.start().ready()
    assert cli("state", "backup", str(tmp_path / "backup.db"), config=config).status == 0
    assert b"secret" not in stored(tmp_path) and b"kept1-ann" in stored(tmp_path)
    files = [path for path in tmp_path.glob("*.db*") if path.suffix != ".lock"]
    assert len(files) >= 4 and {path.stat().st_mode & 0o777 for path in files} == {0o600}
    daemon.post([said(f"secret1-id-{n}", 0, model="m") for n in range(300)])
    metrics = daemon.metrics()
    assert [metrics("pairs_total", model=m) for m in "mn"] == [0, kept]
    assert metrics("limit_used", limit="waiting") == 900


def test_an_answered_picks_text_leaves_the_files_while_the_daemon_runs(tmp_path):
    texts = {n: f"<text {n}>" + "x" * (n % 300) for n in range(5000)}
    with closing(SqliteStore(tmp_path / "s.db")) as store:
        engine = Engine(store, **CONFIG)
        engine.send(*(said(n, 1, model="picked", text=text) for n, text in texts.items()))
        picked = [int(each.listed()["id"]) for each in store.picks.open(None, 5000)]
        assert len(picked) > 200 and f"<text {picked[0]}>".encode() in stored(tmp_path)
        for start in range(0, 160, 20):
            engine.send(*(told(n, 1, by="ann") for n in picked[start : start + 20]))
        engine.wait(ANSWERED_PICKS_LAST + 1)
        held = stored(tmp_path)
        for_a_second = {int(each.listed()["id"]) for each in store.picks.open(None, 5000)}
    settled = set(picked[:160]) - for_a_second
    assert len(settled) > 100 and [n for n in settled if f"<text {n}>".encode() in held] == []


def test_a_post_that_is_confirmed_after_another_replicas_forget_counts(run, postgres):
    config = {"http": {"ingest": True, "tokens": [ALL]}, "state": postgres.database(), "join": {}}
    one, other = run(config).ready(), run(config).ready()
    for daemon in (one, other):
        daemon.http.headers.update(SIGNED)
    one.post([pair(1, 1, model=f"m{n}", id=n) for n in range(25)])
    with ThreadPoolExecutor(1) as waiting:
        for n in range(25):
            forgotten = waiting.submit(one.http.post, f"/v1/forget?model=m{n}")
            until(lambda n=n: f"forgot 'm{n}'" in one.log(), pause=0.002)
            assert other.post([pair(1, 0, model=f"m{n}", id=n)]).json()["accepted"] == 1
            assert forgotten.result().status_code == 200
    for daemon in (one, other):
        metrics = daemon.until(lambda m: m("records_total") == 50)
        assert [metrics.cells(model=f"m{n}") for n in range(25)] == [{("1", "0"): 1}] * 25


def test_in_a_rollout_the_old_replica_stores_what_the_new_config_gathers(run, postgres):
    config = {"http": {"ingest": True}, "state": postgres.database()}
    old = run(config).ready()
    new = run(config | {"segments": {"site": "site"}, "join": {}}).ready()
    assert old.post([said(n, 1, site="x") for n in range(20)]).json()["accepted"] == 20
    new.post([told(n, 1) for n in range(10)])
    old.post([told(n, 1) for n in range(10, 20)])
    assert "newer config" in old.log() and old.stop() == 0
    assert new.until(lambda m: m("records_total") == 40)("segment_samples", value="x") == 20


def test_a_diagnosis_names_a_reviewer_only_with_the_details():
    engine = Engine(join={}, fields={"reviewer": "by"}, objectives=[{"class": 1, "at_least": 0.8}])
    for minute in range(40):
        by, false = ("secret-ann", 0) if minute < 30 else ("secret-bo", 40)
        engine.send(*(said(f"{minute} {n}", n < 50) for n in range(200)))
        engine.send(*(told(f"{minute} {n}", 3 < n < 53 + false, by=by) for n in range(200)))
        engine.wait(60_000)
    assert "secret-" in str(breaches(engine.view()))
    shown = str(breaches(engine.view().without_details()))
    assert "Reviewer " in shown and "secret-" not in shown
