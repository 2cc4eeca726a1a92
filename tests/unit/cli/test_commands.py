import json
import random
import re
import socket

import pytest

from recalld import errors
from recalld.config.values import DAY
from recalld.logs import Throttle
from tests.support.engine import NOW, Engine, pair


def write(tmp_path, events):
    (tmp_path / "e.jsonl").write_text("\n".join(map(json.dumps, events)))
    return "e.jsonl"


def test_the_report_shows_the_matrix_and_says_when_guessing_would_do_as_well(cli, tmp_path):
    result = cli("report", write(tmp_path, [pair("no", "no")] * 98 + [pair("yes", "no")] * 2))
    assert re.search(r"no +98 +0\s+yes +2 +0", result.out)
    assert "no better than always guessing" in result.out
    assert "no better" not in cli("report", write(tmp_path, [pair(0, 0), pair(1, 1)])).out


def test_a_class_is_never_markup_or_a_control_code_in_the_terminal(cli, tmp_path):
    out = cli("report", write(tmp_path, [pair("[/bold]", "\x1b[2J:smile:")])).out
    assert "[/bold]" in out and "\\x1b[2J:smile:" in out and "\x1b" not in out


def test_the_report_says_which_threshold_meets_the_recall_objective(cli, tmp_path):
    scores = {1: [0.9, 0.8, 0.4, 0.3, 0.1], 0: [0.35, 0.2, 0.05]}
    events = [{"answer": answer, "score": score} for answer in scores for score in scores[answer]]
    config = {"threshold": 0.5, "objectives": [{"class": 1, "at_least": 0.8}]}
    out = cli("report", write(tmp_path, events * 6), config=config).out
    [threshold] = re.findall(r"threshold of (\S+) gives recall 0.800 and precision 0.800", out)
    assert "they are 0.400 and 1.000" in out
    again = cli("report", "e.jsonl", "--format", "json", config={"threshold": threshold})
    assert json.loads(again.out)["models"]["default"]["all"]["ratios"]["recall"] == 0.8


def test_under_report_an_event_from_the_future_does_not_move_now(cli, tmp_path):
    events = [pair(1, 1, timestamp=NOW), pair(1, 0, timestamp="2999-01-01")]
    result = cli("report", write(tmp_path, events), "--format", "prometheus")
    assert result.metrics("samples", window="5m") == 2 and "future" in result.err


def test_strict_fails_on_a_refused_record_but_still_prints(cli, tmp_path):
    name = write(tmp_path, [pair(1, 1), {}])
    assert cli("report", name).status == 0
    result = cli("report", name, "--strict")
    assert result.status == 1 and "1 pair\n" in result.out and "Refused 1 of 2" in result.err


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("run", 2, "nothing to read"),
        ("run --topic a/b", 2, "no topic name"),
        ("run --topic t --listen nowhere", 2, "HOST:PORT"),
        ("run --nope", 2, "--nope"),
        ("report missing.csv", 1, "Cannot read missing.csv"),
        ("report . ", 1, "Cannot read ."),
        ("report x -c missing.yaml", 2, "Cannot read missing.yaml"),
        ("report x --encoding klingon", 2, "--encoding"),
        ("peek", 2, "Give a file"),
        ("state show", 1, "recalld.db"),
    ],
)
def test_a_mistake_gets_one_message_and_its_exit_status(cli, arguments, status, words):
    result = cli(*arguments.split())
    assert (result.status, result.out) == (status, "") and words in result.err


def test_a_port_in_use_is_said_before_anything_is_made(run, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        daemon = run(None, "--file", "x", "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
        assert daemon.process.wait(30) == 1
    assert daemon.log().count("\n") == 1 and "already in use" in daemon.log()
    assert not list(tmp_path.glob("*.db"))


def test_ingest_will_not_listen_beyond_loopback_without_a_token_unless_told(cli):
    config = {"listen": "0.0.0.0:9721", "http": {"ingest": True}}
    assert "http.token" in cli("check", config=config).err
    for way in ({"token": "t"}, {"allow_anonymous": True}):
        assert cli("check", config=config | {"http": {"ingest": True, **way}}).status == 0


def test_a_missing_extra_gets_its_install_command(cli, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda module: None)
    result = cli("check", config={"state": "postgresql://127.0.0.1:1/db"})
    assert result.status == 2 and "pip install '.[postgres]'" in result.err


def test_peek_shows_each_record_and_suggests_fields_that_work(cli, tmp_path):
    name = write(tmp_path, [{"case": {"true_label": "a"}, "outputs": [{"class": "b"}]}])
    lost = cli("peek", name)
    assert lost.status == 1 and "refused (missing_field)" in lost.out
    found = cli("peek", name, config=lost.out[lost.out.rindex("fields:") :])
    assert found.status == 0 and "answer 'a', prediction 'b'" in found.out


@pytest.mark.slow
def test_check_counts_the_series_that_a_full_model_exports(cli):
    config = {
        "classes": ["a", "b", "c"],
        "segments": {"site": "site"},
        "objectives": [{"at_least": 0.8}],
    }
    told = re.search(r"up to (\d+) series, and (\d+) for each", cli("check", config=config).out)
    chances = [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]]
    pairs = [pair(a, p, site="x") for a in "abc" for p in chances] * 60
    metrics = Engine(**config).send(*pairs).wait(2 * DAY).send(*pairs).metrics()
    series = [s for each in metrics.by_name.values() for s in each if "model" in s.labels]
    by_segment = sum("segment" in each.labels for each in series)
    assert (int(told[1]), int(told[2])) == (len(series) - by_segment, by_segment)


def test_check_estimates_the_memory_of_a_model_within_a_factor_of_two(cli):
    told = float(re.search(r"About ([\d.]+) MB", cli("check", config={"windows": ["1h"]}).out)[1])
    engine, rng = Engine(windows=["1h"]), random.Random(1)
    for _ in range(60):
        engine.wait(60_000).send(*(pair(n % 2, n // 2 % 2, score=rng.random()) for n in range(100)))
    assert 0.5 < told * 1e6 / engine.metrics()("limit_used", limit="memory") < 2


def test_warnings_of_one_kind_are_limited_and_the_rest_are_counted(caplog):
    seconds = [0]
    throttle = Throttle(burst=2, clock=lambda: seconds[0])
    for _ in range(10):
        throttle.warn("kind", "bad")
    seconds[0] = 61
    throttle.warn("kind", "bad")
    assert caplog.messages == ["bad", "bad", "bad (Others like it that were not logged: 8.)"]
