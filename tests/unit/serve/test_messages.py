"""recalld's own messages, to receivers on this machine."""

import email
import email.policy
import json
import subprocess
import threading
from contextlib import closing

import pytest
import yaml
import zstandard
from aiosmtpd.controller import Controller
from apprise.plugins.slack import NotifySlack

from recalld.config.values import DAY, HOUR, MINUTE, SECOND, milliseconds
from recalld.daemon.erasing import erase
from recalld.errors import ConfigError
from recalld.serve.exporter.exposition import Exposition
from recalld.serve.notify import outbox
from recalld.serve.notify.alerts import WAITS
from recalld.state.store.opening import open_store
from tests.support.engine import NOW, pair, said, told
from tests.support.messages import GOAL, PAGE, Notifying, receiving
from tests.support.monitoring import RULES
from tests.support.programs import find, free_port

DROP, ENDED = ("RecalldRecallDrop", "firing"), ("RecalldRecallDrop", "resolved")
SLACK = "slack://T1JJ3T3L2/A1BRTD4JD/hunter2hunter2hunter2hunt"


@pytest.fixture
def inbox():
    with receiving() as started:
        yield started


@pytest.fixture
def slack(inbox, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", inbox.url)
    monkeypatch.setattr(NotifySlack, "request_rate_per_sec", 0)
    return inbox


def hooked(inbox, store=None, **config):
    return Notifying(store, **GOAL | {"notify": [{"webhook": inbox.url}]} | config)


def test_a_breach_is_told_as_soon_as_it_is_on_metrics_and_once_and_so_is_its_end(inbox):
    engine = hooked(inbox, labels={"team": "pay"}, windows=[]).minutes(20, 0.9)
    while not engine.metrics()("objective_breached"):
        assert not inbox.posts
        engine.minutes(1, 0.5)
    [alert] = inbox.alerts()
    assert alert["labels"] == {
        "alertname": "RecalldRecallDrop",
        "model": "default",
        "class": "1",
        "kind": "at_least",
        "team": "pay",
        "severity": "critical",
    }
    text = alert["annotations"]["description"]
    for words in (
        "went from 0.900 to 0.500",
        "began about 2025-11-02T00:20",
        "Diagnosis",
        "Next step",
    ):
        assert words in text
    assert text.endswith(f"{PAGE}/#model=default&class=1&kind=at_least&breach=recall")
    engine.minutes(5, 0.5).restart().minutes(2, 0.5).save().restart().minutes(8, 1)
    assert inbox.heard() == [DROP, ENDED]


def test_messages_outlast_a_receivers_outage_and_a_kill_and_keep_their_order(inbox, caplog):
    inbox.replies = [(500, b"")] * 1000
    engine = hooked(inbox, windows=[]).minutes(5, 0.2).minutes(8, 1)
    assert engine.metrics()("alert_receiver_failing", receiver="notify[0]") == 1
    assert "status 500" in engine.health.failing_receivers["notify[0]"] and inbox.tries < 15
    assert not engine.health.unready() and inbox.url not in caplog.text
    inbox.replies.clear()
    engine.restart().minutes(9, 1)
    assert [each for each in inbox.heard() if each in (DROP, ENDED)] == [DROP, ENDED]
    assert engine.metrics()("alert_receiver_failing") is None


def test_a_new_url_gets_what_the_broken_one_missed(inbox):
    engine = Notifying(**GOAL, notify=[{"webhook": f"http://127.0.0.1:{free_port()}"}])
    engine.minutes(4, 0.2).reload(**GOAL, notify=[{"webhook": inbox.url}]).minutes(2, 0.2)
    assert inbox.heard().count(DROP) == 1


def test_a_receiver_that_asks_for_a_pause_gets_it(inbox):
    inbox.replies = [(429, b"", {"Retry-After": "150"})]
    engine = hooked(inbox).send(*[pair(1, 0)] * 500).wait(2 * MINUTE).tell()
    assert (engine.wait(149 * SECOND).tell() and inbox.tries) == 1
    assert (engine.wait(2 * SECOND).tell() and inbox.heard()) == [DROP]


def test_a_slow_receiver_holds_up_neither_counting_nor_another_receiver(inbox):
    freed = threading.Event()
    with receiving() as slow:
        slow.replies = type("Stuck", (list,), {"__bool__": lambda _: not freed.wait(60)})()
        engine = Notifying(**GOAL, notify=[{"webhook": slow.url}, {"webhook": inbox.url}])
        engine.send(*[pair(1, 0)] * 500).wait(2 * MINUTE)
        try:
            while not inbox.posts:
                engine.notifier.turn()
            assert engine.send(pair(1, 1)).metrics()("pairs_total") == 501 and not slow.posts
        finally:
            freed.set()
        assert (engine.tell().tell() and slow.heard()) == inbox.heard() == [DROP]


def test_replicas_send_each_message_once_and_one_takes_over_from_another(inbox, postgres):
    url = postgres.database()
    with closing(open_store(url)) as one, closing(open_store(url)) as other:
        engines = [hooked(inbox, store, windows=[]) for store in (one, other)]
        for turn, recall in enumerate([0.2] * 6 + [1] * 8 + [0.2] * 6):
            first, second = engines[:: 1 if turn % 2 else -1]
            first.minutes(1, recall)
            second.wait(MINUTE).tell()
        assert inbox.heard() == [DROP, ENDED, DROP]
        engines[0].minutes(10, 1)  # the other is gone
        assert inbox.heard() == [DROP, ENDED] * 2


def test_loading_last_month_tells_only_of_a_breach_that_is_still_open(inbox):
    engine = hooked(inbox, windows=[])
    for day, recall in enumerate([0.9, 0.2, 0.2, 0.9, 0.9, 0.2, 0.9, 0.9]):
        time = NOW - (30 - day) * DAY
        for model, own in {"mended": recall, "broken": 0.2 if day > 5 else 0.9}.items():
            hits = (int(n % 10 < 10 * own) for n in range(300))
            engine.send(
                *(
                    pair(1, hit, model=model, timestamp=time + n * MINUTE)
                    for n, hit in enumerate(hits)
                )
            )
        engine.wait(2 * SECOND).tell()
    assert len(engine.breaches()) == 3 and not inbox.posts
    engine.wait(11 * SECOND).tell()
    assert [(each["labels"]["model"], each["status"]) for each in inbox.alerts()] == [
        ("broken", "firing")
    ]


def test_each_receiver_gets_only_what_it_matches(inbox):
    models = {"a": {"labels": {"team": "a"}}, "b": {"labels": {"team": "b"}}}
    notify = [{"webhook": f"{inbox.url}/{team}", "match": {"team": team}} for team in "ab"]
    notify.append({"webhook": f"{inbox.url}/weekly", "summary": "weekly"})
    Notifying(**GOAL, models=models, notify=notify).minutes(5, 0.2, model="a")
    assert [path for path, _ in inbox.posts] == ["/a"]


def test_a_storm_is_one_message_and_a_name_pings_nobody(slack, caplog):
    caplog.set_level("DEBUG", "apprise")
    name = "<!channel> @here <@U1> [x](http://y)"
    slack.replies = [(429, b"rate_limited", {"Retry-After": "1"}), (404, b"no_service")]
    engine = Notifying(objectives=[{"at_least": 0.8}], notify=[{"url": SLACK}], windows=[])
    engine.send(*(pair(name, "ok", model=f"m{n % 60}") for n in range(6000))).wait(2 * MINUTE)
    for _ in range(3):
        engine.tell().wait(10 * SECOND)
    [(path, body)] = slack.posts
    text = json.dumps(body, ensure_ascii=False)
    assert path.endswith("hunt") and slack.tries == 3 and "hunter2" not in caplog.text
    assert (
        "(and 59 more)" in text and "And 42 more of RecalldRecallDrop" in text and "channel" in text
    )
    assert not any(each in text for each in ("<!", "<@", "@here", "](", "&lt;"))


def test_alerts_that_trickle_in_are_grouped_after_the_first_few(inbox):
    engine = hooked(inbox, windows=[])
    for n in range(12):
        engine.send(*[pair(1, 0, model=n, timestamp=NOW - 2 * MINUTE)] * 500).wait(SECOND).tell()
    assert [len(body["alerts"]) for _, body in engine.wait(MINUTE).tell() and inbox.posts] == [
        1,
        1,
        1,
        9,
    ]


def test_a_full_queue_says_how_many_it_lost(inbox, monkeypatch):
    monkeypatch.setattr(outbox, "_MOST_WAITING", 3)
    hooked(inbox).send(*(pair(1, 0, model=n % 5) for n in range(2500))).wait(2 * MINUTE).tell()
    [(_, body)] = inbox.posts
    assert (len(body["alerts"]), body["truncatedAlerts"]) == (3, 2)


def test_a_store_that_is_away_is_told_without_the_outbox(inbox):
    engine = hooked(inbox).tell()
    engine.health.report("store", "PostgreSQL is away.")
    for _ in range(8):
        engine.now += MINUTE
        engine.tell()
    assert inbox.heard() == [("RecalldNotReady", "firing")]
    engine.health.report("store", None)
    engine.tell().notifier._routes.popitem()[1].thread.shutdown()
    assert inbox.heard()[1:] == [("RecalldNotReady", "resolved")]


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


def test_a_daily_summary_names_a_stopped_model_first_and_mail_has_the_report(inbox):
    mailbox, port = Mailbox(), free_port()
    (server := Controller(mailbox, "127.0.0.1", port)).start()
    try:
        mail = f"mailto://127.0.0.1:{port}?from=recalld@example.org&to=team@example.org"
        notify = [{"url": mail, "summary": "daily"}, {"webhook": inbox.url, "summary": "daily"}]
        engine = Notifying(**GOAL, notify=notify).tell()
        for hour in range(0, 48, 4):
            recalls = {"<b>fine": 0.9, "worse": 0.9 if hour < 24 else 0.5, "zzz": 0.9 * (hour < 20)}
            for model, recall in recalls.items():
                engine.send(
                    *(
                        pair(1, int(n < 100 * recall), model=model)
                        for n in range(100 * bool(recall))
                    )
                )
            engine.wait(4 * HOUR).restart().tell()
    finally:
        server.stop()
    assert [each["subject"] for each in mailbox] == [
        f"recalld: the day of 2025-11-0{n}" for n in (2, 3)
    ]
    lines = mailbox[1].get_body(["plain"]).get_content().splitlines()
    assert lines[0].startswith("zzz: no event for 32 hours.")
    assert (
        lines[1].startswith("worse: breached. Recall of 1 was 0.500")
        and "-0.400 on the day" in lines[1]
    )
    [report] = mailbox[1].iter_attachments()
    assert (
        "&lt;b&gt;fine" in report.get_content() and report.get_filename() == "recalld-report.html"
    )
    assert [each["model"] for each in inbox.posts[1][1]["models"]] == ["zzz", "worse", "<b>fine"]


RULE_LIST = [
    rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]
]
ONLY_IN_PROMETHEUS = {
    f"Recalld{name}"
    for name in (
        "JudgeMoved",
        "UnderTarget",
        "ChallengerWorse",
        "EstimatedRecallLow",
        "ReviewsUnanswered",
        "Down",
    )
}


def test_an_alert_waits_as_long_as_its_rule_does():
    own = [rule for rule in RULE_LIST if rule["alert"] not in ONLY_IN_PROMETHEUS]
    assert {each["alert"]: milliseconds(each["for"]) for each in own if "for" in each} == WAITS


@pytest.mark.slow
def test_the_rules_and_the_messages_give_the_same_alerts(inbox, tmp_path):
    def goal(severity=None, **more):
        return {
            "objectives": [
                {"at_least": 0.8, **more, "labels": {"severity": severity} if severity else {}}
            ]
        }

    models = {
        "recall": goal(**{"class": 1}) | {"labels": {"team": "a"}},
        "mild": goal("warning", **{"class": 1}),
        "minor": goal("info", metric="accuracy"),
        "grave": goal("critical", metric="accuracy", segment="site"),
        "gap": {"gaps": {"of": ["site"], "at_most": 0.1}},
        "unknown": goal(**{"class": 1}) | {"join": {}, "labels": {"team": "b"}},
        "drifts": {"features": ["age"]},
    }
    config = {"models": models, "segments": {"site": "site"}, "limits": {"segment_values": 2}}
    engine = Notifying(**config, notify=[{"webhook": inbox.url}], windows=["5m"])
    engine.send(*(said(f"never{n}", n % 2, model="unknown") for n in range(2000)))
    for minute in range(62):
        recall, age = (0.6, 40) if minute < 30 else (0.1, None)
        for model in ("recall", "mild", "minor", "grave"):
            engine.send(*(pair(1, int(n < 50 * recall), model=model, site="a") for n in range(50)))
        engine.send(
            *(pair(1, n % 2, model="gap", site="ab"[n % 2]) for n in range(40)), *[b"bad"] * 9
        )
        engine.send(*[pair(1, 1, model="stops")] * 200 * (minute < 5))
        engine.send(*(pair(0, int(minute > 56), model="drifts", age=age) for _ in range(100)))
        engine.send(*(said(f"{minute} {n}", n % 2, model="unknown") for n in range(40)))
        engine.send(*(told(f"{minute} {n}", 1) for n in range(1, 40, 2)))
        engine.health.lag = {("t", 0): 20_000 * minute}
        engine.health.declined("/v1/events", 413, "Too large.")
        engine.health.report("kafka", "Kafka is away.")
        engine.health.broken_files = {"b.yaml": ("b.yaml line 1: no.", ("unknown",))}
        engine.wait(MINUTE).tell()
    (own := Exposition(engine.config.metrics)).add_health(engine.health)
    own.add_broken_files(engine.view(), engine.health.broken_files)
    lines = (engine.metrics().text + own.text().decode()).splitlines()
    series = [line.rsplit(" ", 1) for line in lines if line.startswith("recalld_")]
    last = {json.dumps(each["labels"]): each for each in inbox.alerts()}
    firing = [each["labels"] for each in last.values() if each["status"] == "firing"]
    unseen = {rule["alert"] for rule in RULE_LIST} - {each["alertname"] for each in firing}
    assert unseen - ONLY_IN_PROMETHEUS == {
        f"Recalld{name}" for name in ("AnswersStopped", "RecordsLost", "ReceiverFailing")
    }
    others = f'ALERTS{{alertstate="firing", alertname!~"{"|".join(ONLY_IN_PROMETHEUS)}"}}'
    test = {
        "interval": "1m",
        "input_series": [
            {"series": name, "values": f"{float(value):f}x30"} for name, value in series
        ],
        "promql_expr_test": [
            {
                "expr": f"max without (alertstate) ({others})",
                "eval_time": "25m",
                "exp_samples": [
                    {
                        "labels": "{"
                        + ",".join(f"{k}={json.dumps(v)}" for k, v in each.items())
                        + "}",
                        "value": 1,
                    }
                    for each in firing
                ],
            }
        ],
    }
    (tmp_path / "test.yaml").write_text(
        yaml.safe_dump({"rule_files": [str(RULES)], "tests": [test]})
    )
    done = subprocess.run(
        [find("promtool"), "test", "rules", tmp_path / "test.yaml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "entry",
    [
        {"url": "nonsense://hunter2"},
        {"url": "slack://hunter2"},
        {"webhook": "ftp://hunter2"},
        {"webhook": "http://host:hunter2/"},
        {"url": SLACK, "webhook": "http://hunter2"},
        "slack://hunter2,x",
        {"url": ["hunter2"]},
    ],
)
@pytest.mark.parametrize("command", [("check", "--offline"), ("run", "--file", "x")])
def test_a_bad_receiver_is_an_error_at_the_start_that_shows_no_secret(cli, entry, command):
    done = cli(*command, config={"notify": [entry]})
    assert done.status == 2 and "notify[0]" in done.err and "hunter2" not in done.err + done.out


@pytest.mark.parametrize("command", [("check", "--offline"), ("run", "--file", "x")])
def test_a_teams_file_cannot_name_a_receiver(cli, tmp_path, command):
    (tmp_path / "team.yaml").write_text(f"models: {{a: {{}}}}\nnotify: [{{url: '{SLACK}'}}]")
    done = cli(*command, config={"include": ["team.yaml"]})
    assert done.status == 2 and "line 2: `notify` can stand only in the main config" in done.err
    assert "hunter2" not in done.err


def test_check_sends_a_test_to_each_receiver_and_names_the_one_that_fails(cli, inbox):
    notify = [{"webhook": inbox.url}, {"webhook": f"http://127.0.0.1:{free_port()}/hunter2"}]
    assert cli("check", config={"notify": notify}).status == 0 and not inbox.posts
    done = cli("check", "--notify", config={"notify": notify})
    assert done.status == 1 and inbox.heard() == [("RecalldTest", "firing")]
    assert "notify[1] (webhook) failed: ConnectError" in done.err and "hunter2" not in done.err
    assert cli("check", "--notify", config={}).status == 2


def test_an_erasure_reaches_a_waiting_message_only_if_it_is_the_teams_own(inbox):
    inbox.replies = [(500, b"")] * 1000
    engine = hooked(inbox, windows=[]).minutes(5, 0.2)
    with pytest.raises(ConfigError, match="empty"):
        erase(engine.loop, [" "], None, True)
    for team, stays in ((("pay*",), True), (("default",), False)):
        erase(engine.loop, ["Diagnosis"], team, True)
        with engine.store.transaction():
            assert (b"Diagnosis" in zstandard.decompress(engine.store.lock_outbox())) == stays
