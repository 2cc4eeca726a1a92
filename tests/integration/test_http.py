"""A daemon with no Kafka: its routes, signals and a followed file."""

import gzip
import json
import resource
import signal
import ssl
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
import trustme

from recalld.config.load import parse_config
from recalld.health import Health
from recalld.ingest.records import Records
from recalld.sources.http.endpoint import Declined
from recalld.sources.http.inbox import Inbox
from tests.support.daemon import Recalld
from tests.support.engine import pair
from tests.support.programs import until

pytestmark = pytest.mark.xdist_group("http")
HIT = pair(1, 1)
OPEN = {"http": {"ingest": True}}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    config = {"http": {"ingest": True, "token": "s3cret"}, "limits": {"body_bytes": 500_000}}
    with Recalld(tmp_path_factory.mktemp("http"), config) as started:
        started.ready().http.headers["Authorization"] = "Bearer s3cret"
        yield started


def cloud(model):
    return {"specversion": "1.0", "type": "scored", "id": "1", "source": "app", "model": model}


@pytest.mark.parametrize(
    ("model", "body", "headers", "count"),
    [
        ("one", json.dumps(pair(1, 1, model="one"), indent=1), {}, 1),
        ("array", json.dumps([pair(1, 1, model="array", x=float("nan"))] * 3), {}, 3),
        ("lines", (json.dumps(pair(1, 1, model="lines")) + "\r\n") * 2, {}, 2),
        ("structured", json.dumps(cloud("structured") | {"data": HIT}), {}, 1),
        ("bin ary", json.dumps(HIT), {f"Ce-{k}": v for k, v in cloud("bin%20ary").items()}, 1),
        (
            "gzip",
            gzip.compress(json.dumps(pair(1, 1, model="gzip")).encode(), mtime=0),
            {"Content-Encoding": "gzip"},
            1,
        ),
    ],
    ids=lambda value: str(value)[:10],
)
def test_each_kind_of_body_is_counted_before_the_reply(daemon, model, body, headers, count):
    reply = daemon.http.post("/v1/events", content=body, headers=headers)
    assert (reply.status_code, reply.json()["accepted"]) == (200, count)
    assert daemon.metrics()("pairs_total", model=model) == count


def test_the_reply_names_each_refused_record(daemon):
    reply = daemon.post([HIT, pair(1, 0.7), HIT, 17])
    assert (reply.status_code, reply.json()["accepted"]) == (200, 2)
    refused = [(each["index"], each["reason"]) for each in reply.json()["refused"]]
    assert refused == [(1, "looks_like_score"), (3, "malformed")]
    assert daemon.post({"nothing": 1}).status_code == 422


@pytest.mark.parametrize(
    ("status", "body", "headers"),
    [
        (401, b"{}", {"Authorization": "Bearer wrong"}),
        (401, b"{}", {"Authorization": "Basic !"}),
        (400, b'[{"answer": 1, "prediction": 1}, {', {}),
        (400, b"{}", {"Content-Encoding": "gzip"}),
        (413, b" " * 500_001, {}),
        (413, iter([b" " * 300_000] * 2), {}),
        (413, gzip.compress(b" " * 10**7, mtime=0), {"Content-Encoding": "gzip"}),
        (413, b"1\n" * 100_001, {}),
        (415, b"{}", {"Content-Encoding": "br"}),
    ],
    ids=lambda value: str(value)[:10],
)
def test_a_request_that_is_declined_counts_nothing(daemon, status, body, headers):
    before = daemon.metrics()("records_total")
    reply = daemon.http.post("/v1/events", content=body, headers=headers)
    assert reply.status_code == status and reply.json()["error"]
    assert daemon.metrics()("records_total") == before and "s3cret" not in daemon.log()


def test_retries_with_one_key_count_once_even_at_once_or_after_a_kill(run):
    daemon, key = run(OPEN).ready(), {"Idempotency-Key": "batch-1"}
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: daemon.post([HIT, {}], **key).json(), range(8)))
    assert sorted("repeated" in reply for reply in replies) == [False] + [True] * 7
    daemon.kill()
    again = daemon.start().ready().post([HIT, {}], **key).json()
    assert (again["accepted"], len(again["refused"]), again["repeated"]) == (1, 1, True)
    assert daemon.post([HIT], **key).status_code == 422
    assert daemon.post([HIT], Origin="http://example.test").status_code == 403
    daemon.counted(1)


def test_a_body_that_finds_the_queue_full_gets_429(run):
    daemon = run(OPEN | {"limits": {"queued_bytes": 100}}).ready()

    def slow_body():
        yield b" " * 90
        refused = until(lambda: (r := daemon.post([{}] * 9)).status_code == 429 and r)
        assert refused.headers["Retry-After"] == "1"
        yield json.dumps([HIT] * 20).encode()

    assert daemon.http.post("/v1/events", content=slow_body()).json()["accepted"] == 20
    assert daemon.post(HIT).status_code == 200


def test_a_request_that_meets_a_stopping_daemon_is_told_to_retry():
    inbox = Inbox(parse_config({}), None, Health())
    waiting = inbox.submit(Records([HIT], str), b"{}", None)
    inbox.close()
    assert waiting.exception().status == 503
    with pytest.raises(Declined):
        inbox.submit(Records([HIT], str), b"{}", None)


def test_a_full_disk_is_said_and_outlived_with_no_count_lost(run, tmp_path):
    daemon = run(OPEN | {"join": {}}).ready()
    events = [pair(1, 1, id=n) for n in range(5000)]
    process, unlimited = psutil.Process(daemon.process.pid), resource.RLIM_INFINITY
    process.rlimit(resource.RLIMIT_FSIZE, ((tmp_path / "recalld.db-wal").stat().st_size, unlimited))
    assert daemon.post(events, **{"Idempotency-Key": "k"}).status_code == 503
    daemon.unready_because("Is the disk full?")
    assert daemon.metrics()("records_total") == 0
    process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert daemon.ready().post(events, **{"Idempotency-Key": "k"}).status_code == 200
    daemon.counted(5000)


def test_sighup_reloads_objectives_and_a_bad_file_keeps_the_old_ones(run):
    daemon = run(OPEN | {"objectives": [{"class": 1, "at_least": 0.8}]}).ready()
    daemon.post(HIT)
    daemon.configure(OPEN | {"objectives": [{"class": 1, "at_least": 0.9}]})
    daemon.process.send_signal(signal.SIGHUP)
    assert daemon.until(lambda m: m("objective") == 0.9)("pairs_total") == 1
    daemon.configure(OPEN | {"objectives": [{"class": 1, "at_lest": 0.7}]})
    daemon.process.send_signal(signal.SIGHUP)
    assert daemon.until(lambda m: m("config_last_reload_successful") == 0)("objective") == 0.9
    daemon.says("at_lest")


def test_a_file_is_followed_across_a_restart_and_ingest_is_off(run, tmp_path):
    path, line = tmp_path / "log.jsonl", json.dumps(HIT) + "\n"
    path.write_text(line * 3)
    daemon = run(
        {"metrics": {"include": ["pairs_total", "*recall"], "exclude": "macro_*"}}, "--file", path
    )
    names = {name for name in daemon.counted(3).by_name if not name.startswith("process_")}
    assert names == {"pairs_total", "recall", "weighted_recall"}
    assert daemon.post(HIT).status_code == 404
    daemon.kill()
    path.write_text(line * 5)
    daemon.start().counted(5)


def test_the_routes_take_tls_and_a_token_but_probes_need_no_token(run, tmp_path):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "s.pem"
    )
    tls = {"cert": "s.pem", "key": "s.pem"}
    daemon = run({"http": {"ingest": True, "read_token": "look", "tls": tls}})
    authority.configure_trust(trust := ssl.create_default_context())
    web = httpx.Client(base_url=daemon.url.replace("http", "https"), verify=trust, trust_env=False)
    until(lambda: web.get("/readyz").status_code == 200, what=daemon.log)
    for path in ("/", "/metrics", "/v1/scores"):
        assert web.get(path).status_code == 401
        assert web.get(path, headers={"Authorization": "Bearer look"}).status_code == 200
        assert web.get(path, auth=("anyone", "look")).status_code == 200


def test_sighup_reloads_the_limits_and_refuses_what_the_counts_cannot_follow(run):
    daemon = run(OPEN).ready()
    assert daemon.post([HIT] * 20).status_code == 200
    daemon.configure(OPEN | {"limits": {"body_bytes": 100}})
    daemon.process.send_signal(signal.SIGHUP)
    daemon.says("Reloaded")
    assert daemon.post([HIT] * 20).status_code == 413
    daemon.configure(OPEN | {"multilabel": True})
    daemon.process.send_signal(signal.SIGHUP)
    daemon.says("is stored without `multilabel`")
    assert daemon.counted(20)("config_last_reload_successful") == 0


def test_csv_is_read_as_a_file_is_and_an_empty_load_succeeds(run):
    daemon = run({"http": {"ingest": True}}).ready()

    def post(body, kind="text/csv"):
        return daemon.http.post("/v1/events", content=body, headers={"Content-Type": kind})

    assert (
        post("\ufeffAnswer;Prediction\r\n1;[0.2, 0.8]\r\n1\r\n").json()["refused"][0]["index"] == 1
    )
    assert (
        post(
            "answer,prediction\né,é".encode("cp1252"), "text/csv; charset=windows-1252"
        ).status_code
        == 200
    )
    assert post("a", "text/csv; charset=nonsense").status_code == 415
    for body, kind in (
        ("", "text/csv"),
        ("answer,prediction\n", "text/csv"),
        ("[]", "application/json"),
        ("\n", ""),
    ):
        reply = post(body, kind)
        assert (reply.status_code, reply.json()["accepted"]) == (200, 0)
    assert daemon.metrics().cells() == {("1", "1"): 1, ("é", "é"): 1}


def test_compare_asks_a_running_daemon(run, cli, monkeypatch):
    daemon = run({"http": {"ingest": True, "read_token": "secret"}, "baseline": "old"}).ready()
    daemon.post(
        [pair(1, hit, model=model) for model, hit in (("old", 1), ("new", 0)) for _ in range(50)]
    )
    assert "RECALLD_TOKEN" in cli("compare", "new", "--url", daemon.url).err
    monkeypatch.setenv("RECALLD_TOKEN", "secret")
    done = cli("compare", "new", "--url", daemon.url, "--format", "json")
    assert (done.status, json.loads(done.out)["difference"]) == (3, -1)
    assert cli("compare", "nwe", "--url", daemon.url).status == 2
