"""`recalld init` and `recalld export`."""

import json
import random

import pytest
import yaml

from recalld.config.values import DAY, HOUR, MINUTE
from tests.support.engine import NOW
from tests.support.messages import past_csv
from tests.support.programs import ROOT


@pytest.fixture
def written(tmp_path):
    return lambda: yaml.safe_load((tmp_path / "recalld.yaml").read_text())


def test_a_file_gives_fields_a_positive_class_and_an_objective_that_finds_its_drop(
    cli, tmp_path, written
):
    (tmp_path / "my file.csv").write_text(past_csv(NOW))
    done = cli("init", "my file.csv")
    config = written()
    [goal] = config.pop("objectives")
    assert config["positive"] == "fraud" and config["fields"]["answer"] == "true_class"
    assert goal["class"] == "fraud" and 0.78 <= goal["at_least"] <= 0.87
    assert "still breached" in done.out and "recalld run -c recalld.yaml" in done.out
    assert "'@my file.csv'" in done.out and done.status == 0 and not done.err
    assert cli("check", "--offline", "-c", "recalld.yaml").status == 0
    assert len((tmp_path / "recalld.yaml").read_text().splitlines()) < 20


def test_scores_of_the_common_class_make_that_the_positive_one(cli, tmp_path, written):
    rows = "answer,prediction,score\n" + "ok,ok,0.9\n" * 900 + "bad,bad,0.2\n" * 300
    (tmp_path / "a.csv").write_text(rows)
    cli("init", "a.csv")
    assert (written()["positive"], written()["objectives"][0]["class"]) == ("ok", "bad")


@pytest.mark.parametrize(("delay", "days", "horizon"), [(5 * HOUR, 10, "10h"), (2 * DAY, 2, "14d")])
def test_the_horizon_follows_the_delays_unless_the_data_is_too_short_to_show_them(
    cli, tmp_path, written, delay, days, horizon
):
    rng, lines = random.Random(1), []
    for n in range(600):
        time = NOW + n * days * DAY // 600
        lines.append({"id": n, "prediction": n % 2, "timestamp": time})
        lines.append({"id": n, "answer": n % 2, "timestamp": time + rng.randrange(MINUTE, delay)})
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert "99% of the answers came within" in cli("init", "a.jsonl").out
    assert written()["join"] == {"horizon": horizon}


def test_each_model_gets_its_own_target_and_its_name_stays_text(cli, tmp_path, written):
    names = ["no", "${HOME}", "a: #b"]
    rows = (
        f"{m},{n % 3},{n % 3 if n % 10 > at else 9}\n"
        for at, m in enumerate(names)
        for n in range(900)
    )
    (tmp_path / "a.csv").write_text("model,answer,prediction\n" + "".join(rows))
    cli("init", "a.csv")
    checks = json.loads(
        cli("report", "a.csv", "--gate", "--format", "json", "-c", "recalld.yaml").out
    )
    assert {each["model"]: each["at_least"] for each in checks["checks"]} == dict(
        zip(names, (0.85, 0.75, 0.65), strict=True)
    )


def test_a_topic_gives_a_config_that_reads_it(cli, broker, written):
    records = [{"y_true": n % 2, "y_pred": n % 2} for n in range(300)]
    broker.send(topic := broker.topic(), records)
    assert cli("init", "--brokers", broker.address, "--topic", topic).status == 0
    assert written()["kafka"] == {"topics": [topic], "bootstrap_servers": broker.address}
    assert cli("peek", "-c", "recalld.yaml").status == 0 and written()["objectives"]


def test_it_overwrites_nothing_and_writes_nothing_that_would_not_work(cli, tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n")
    (tmp_path / "b.csv").write_text("answer,prediction\n1,1\n")
    assert [cli("init", *each).status for each in ((), ("a.csv",), ("gone.csv",))] == [2, 1, 1]
    done = cli("init", "b.csv", "--notify", "nonsense://hunter2")
    assert done.status == 2 and "hunter2" not in done.err and not list(tmp_path.glob("*.yaml"))
    assert cli("init", "b.csv", "--webhook", "http://127.0.0.1:1/hunter2").status == 0
    path = tmp_path / "recalld.yaml"
    assert path.stat().st_mode & 0o077 == 0
    before = path.read_text()
    assert "is here already" in cli("init", "b.csv").err and path.read_text() == before


def test_export_writes_the_rules_and_the_dashboards(cli, tmp_path):
    assert cli("export", "out/deep").status == 0
    found = {path.name: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")}
    shipped = [ROOT / "deploy/prometheus/alerts.yaml", *ROOT.glob("deploy/grafana/dashboards/*")]
    assert found == {path.name: path.read_bytes() for path in shipped}
