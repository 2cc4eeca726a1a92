"""Several teams on one daemon: their tokens, files and alerts."""

import json
import os
import time
from unittest.mock import Mock

import pytest

from recalld.access import Right
from recalld.config.load import parse_config
from recalld.serve.routes import Routes
from recalld.sources.http.inbox import Inbox
from tests.support.engine import pair, said, told
from tests.support.monitoring import Alertmanager, Prometheus, serving
from tests.support.programs import until

EVERYTHING = ["read", "post", "review", "manage"]
TOKENS = [
    {"name": "payments", "token": "p-secret", "models": ["pay-*"], "may": EVERYTHING},
    {"name": "hidden", "token": "h-secret", "models": ["hidden-*"], "may": EVERYTHING},
    {"token": "r-secret", "models": ["pay-*"], "may": ["review"]},
]
CONFIG = {
    "http": {"ingest": True, "read_token": "all", "tokens": TOKENS},
    "join": {},
    "examples": True,
    "objectives": [{"class": 1, "at_least": 0.8}],
    "models": {"*-picked": {"review": {"per_day": 10**6}}, "pay-new": {"baseline": "hidden-old"}},
}
ROUTES = {
    (each.method, each.path): each
    for each in [
        *Routes(Mock(), Mock(), "", False).all(),
        *Inbox(parse_config({}), None, Mock()).routes(),
    ]
}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def daemon(run):
    daemon, long_ago = run(CONFIG).ready(), time.time() - 3600
    for token, models in (
        ("p-secret", ["pay-new", "pay-picked"]),
        ("h-secret", ["hidden-old", "hidden-picked"]),
    ):
        events = [pair(1, 0, id=n, model=models[0], timestamp=long_ago + n) for n in range(300)]
        events += [
            said(f"{models[1]}-1", 1, model=models[1]),
            pair(1, 0.5, model=models[0], id=models[0]),
        ]
        assert len(daemon.post(events, **bearer(token)).json()["refused"]) == 1
    return daemon


def test_no_route_shows_a_token_anything_of_another_teams_models(daemon):
    others = [{}, {"model": "pay-new"}, {"model": "pay-picked"}, {"model": "hidden-olb"}]
    others += [
        {"model": "pay-new", "baseline": "hidden-olb"},
        {"model": "pay-new", "window": "all"},
    ]
    assert [p for (_, p), e in ROUTES.items() if e.right in (Right.NONE, Right.PAGE)] == [
        "/",
        "/review",
        "/healthz",
        "/readyz",
    ]
    for (method, path), endpoint in ROUTES.items():
        if endpoint.right in (Right.NONE, Right.PAGE):
            continue
        for headers in ({}, bearer("wrong")):
            assert daemon.http.request(method, path, headers=headers).status_code == 401, path
        reviewer = daemon.http.request(method, path, headers=bearer("r-secret")).status_code
        assert (reviewer == 403) == (endpoint.right not in (Right.QUEUE, Right.ANSWER)), path

        def reply(method=method, path=path, **asked):
            return daemon.http.request(method, path, params=asked, headers=bearer("p-secret"))

        for asked in others if method == "GET" else ():
            assert "hidden" not in reply(**asked).text.replace("hidden-olb", ""), (path, asked)
        for name in ("hidden-old", "hidden-picked"):  # it is as if there were no such model
            unknown, hidden = (
                reply(model=each).text.replace(each, "").partition(" The nearest")[0]
                for each in ("hidden-olb", name)
            )
            assert hidden == unknown or path == "/metrics"
    own = daemon.http.get("/v1/scores", headers=bearer("p-secret")).json()
    assert [each["model"] for each in own["models"]] == ["pay-new", "pay-picked"] and len(
        own["refusals"]
    ) == 1
    assert [
        each["id"] for each in daemon.http.get("/v1/reviews", headers=bearer("r-secret")).json()
    ] == ["pay-picked-1"]
    assert "hidden-old" in daemon.http.get("/metrics", headers=bearer("all")).text


def test_a_token_changes_only_its_own_models(daemon, cli, monkeypatch):
    own = bearer("p-secret")
    for event in (
        pair(1, 1, model="hidden-old"),
        pair(1, 1),
        told(1, 0, model="hidden-old"),
        pair([1, 1], [[1], [1]], model=["pay-a", "hidden-old"]),
    ):
        assert daemon.post([event], **own).status_code == 403
    assert (
        daemon.http.post(
            "/v1/reviews", json=pair(1, 1, model="pay-a"), headers=bearer("r-secret")
        ).status_code
        == 403
    )
    span = {
        "attributes": [
            {"key": k, "value": {"stringValue": v}}
            for k, v in pair("1", "1", model="hidden-old").items()
        ]
    }
    sent = daemon.http.post(
        "/v1/traces", json={"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}, headers=own
    )
    assert sent.json()["partialSuccess"]["rejectedSpans"] == "1"
    for token in ("h-secret", "p-secret"):
        assert (
            "repeated"
            not in daemon.post(
                [said("x", 1, model=f"{'pay' if token[0] == 'p' else 'hidden'}-a")],
                **bearer(token),
                **{"Idempotency-Key": "1"},
            ).json()
        )
    daemon.post([told(1, 0), told("x", 1), told("hidden-picked-1", 1)], **own)
    daemon.http.headers.update(bearer("all"))
    metrics = daemon.metrics()
    assert [metrics("corrected_total", model=m) for m in ("pay-new", "hidden-old")] == [1, 0]
    assert [metrics("samples", model=m) for m in ("pay-a", "hidden-a", "hidden-picked")] == [
        1,
        0,
        0,
    ]

    assert "RECALLD_TOKEN" in cli("state", "forget", "*", "--url", daemon.url).err
    monkeypatch.setenv("RECALLD_TOKEN", "p-secret")
    assert cli("state", "forget", "hidden-old", "--url", daemon.url).status == 1
    assert cli("state", "forget", "*", "--url", daemon.url).out == "Forgot 3 models.\n"
    assert {each.labels["model"][:6] for each in daemon.metrics().matching("pairs_total")} == {
        "hidden"
    }
    assert "The token 'payments' forgot 'pay-a'" in daemon.log() and "secret" not in daemon.log()


def publish(folder, version, **files):
    """As Kubernetes updates a ConfigMap: it swaps one link, to a new hidden folder."""
    (folder / f"..{version}").mkdir(parents=True)
    for name, text in files.items():
        (folder / f"..{version}" / f"{name}.yaml").write_text(text)
        if not (folder / f"{name}.yaml").is_symlink():
            (folder / f"{name}.yaml").symlink_to(f"..data/{name}.yaml")
    (folder / "..next").symlink_to(f"..{version}")
    os.rename(folder / "..next", folder / "..data")  # noqa: PTH104
    for path in folder.glob("[a-z]*.yaml"):
        if not path.exists():
            path.unlink()


def team(name, at_least):
    goal = {"class": 1, "at_least": at_least}
    return json.dumps({"models": {f"{name}-*": {"labels": {"team": name}, "objectives": [goal]}}})


def test_files_and_tokens_change_by_themselves_and_a_broken_file_lasts_through_a_restart(
    run, tmp_path
):
    publish(tmp_path / "teams", 1, a=team("a", 0.5))
    (tmp_path / "token").write_text("first")
    tokens = [{"token_file": "token", "may": ["read", "post"]}]
    daemon = run({"include": "teams/*.yaml", "http": {"ingest": True, "tokens": tokens}}).ready()
    daemon.http.headers.update(bearer("first"))
    daemon.post([pair(1, 1, model=m) for m in ("a-1", "b-1")])
    publish(tmp_path / "teams", 2, a="models:\n  a-*: {beta: x}", b=team("b", 0.7))
    (tmp_path / "token").write_text("second")
    until(lambda: daemon.http.get("/metrics").status_code == 401, 30)
    daemon.http.headers.update(bearer("second"))
    daemon.says("Reloaded")
    time.sleep(0.5)
    daemon.post([pair(1, 1, model="b-1")])
    for _ in range(2):
        metrics = daemon.until(lambda m: m("objective", team="b") == 0.7, 30)
        assert (metrics("objective", team="a"), metrics("config_file_broken", team="a")) == (0.5, 1)
        assert "a.yaml line 2" in daemon.http.get("/v1/scores").json()["broken_files"][0]
        daemon.kill()
        daemon.start().ready()
    publish(tmp_path / "teams", 3, b=team("b", 0.7))
    metrics = daemon.until(lambda m: not m.matching("objective", model="a-1"), 30)
    assert metrics("samples", model="a-1") == 1 and metrics("config_file_broken") is None


def test_each_teams_drop_reaches_its_own_pager_once(run, tmp_path):
    goals = [
        {"at_least": 0.8},
        {"metric": "accuracy", "at_least": 0.8},
        {"class": "a", "at_least": 0.8, "segment": "site"},
    ]
    config = {"objectives": [each | {"step": "1s"} for each in goals], "segments": {"site": "site"}}
    config["models"] = {f"{name}-*": {"labels": {"team": name}} for name in ("pay", "ads")}
    daemon, received = run(config | {"http": {"ingest": True}}).ready(), []

    def receive(method, path, headers, body):
        received.extend((path, each) for each in json.loads(body)["alerts"])
        return 200, b""

    def send(recall):
        daemon.post(
            [
                pair(
                    c,
                    c if n % 10 < 10 * recall else "c" if c == "a" else "a",
                    model=m,
                    site=n // 10 % 2,
                )
                for m in ("pay-1", "ads-1")
                for c in "abc"
                for n in range(60)
            ]
        )
        time.sleep(0.3)

    with (
        serving(receive) as webhook,
        Alertmanager(tmp_path, webhook, teams=("pay", "ads")) as alertmanager,
        Prometheus(tmp_path, [daemon], alertmanager) as prometheus,
    ):
        until(
            lambda: send(0.9) or prometheus.query("recalld_pairs_total > 2000"), what=prometheus.log
        )
        time.sleep(1)  # so that no step holds some of both
        until(lambda: send(0.4) or len(received) >= 2, what=alertmanager.log)
        for _ in range(12):
            send(0.4)
        assert (
            len(
                prometheus.query(
                    "recalld_objective_breached == 1 or recalld_segment_objective_breached == 1"
                )
            )
            == 12
        )
    assert sorted(
        (path, each["labels"]["model"], each["labels"]["severity"]) for path, each in received
    ) == [
        ("/ads", "ads-1", "critical"),
        ("/pay", "pay-1", "critical"),
    ]
    for words in (
        "It was 0.9",
        "and is 0.",
        "The drop began",
        "Diagnosis: model",
        "&class=a&breach=recall",
    ):
        assert words in received[0][1]["annotations"]["description"]
