"""Messages from a real daemon."""

import os
import re
import shlex
import subprocess
import sys
import time

from tests.support.daemon import RECALLD, Recalld
from tests.support.engine import pair
from tests.support.messages import GOAL, past_csv, receiving
from tests.support.monitoring import Alertmanager, Prometheus
from tests.support.programs import ROOT, find, until


def misses():
    return [pair(1, 0, timestamp=time.time() - 150)] * 500


def test_three_commands_go_from_a_wheel_and_a_csv_to_a_message(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    site = ["--target", tmp_path / "site", *tmp_path.glob("*.whl")]
    subprocess.run([*pip, "install", "--no-deps", *site], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    (tmp_path / "predictions.csv").write_text(past_csv(int(time.time() - 600) * 1000))

    def recalld(*arguments):
        command = [*RECALLD, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    with receiving() as inbox:
        told = recalld("init", "predictions.csv", "--webhook", inbox.url)
        run, curl = (shlex.split(line) for line in re.findall(r"  (?:recalld run|curl) .*", told))
        with Recalld(tmp_path, None, *run[2:], env=environment) as daemon:
            curl[-1] = curl[-1].replace("9721", str(daemon.ready().port))
            subprocess.run([find("curl"), "--noproxy", "*", *curl[1:]], cwd=tmp_path, check=True)
            [alert] = until(inbox.alerts, 60, daemon.log)
            assert daemon.stop() == 0
    assert alert["annotations"]["summary"] == "Recall of fraud has dropped in the model default."
    assert recalld("export", "out").count("Wrote") == 4
    assert "RecalldRecallDrop" in (tmp_path / "out" / "alerts.yaml").read_text()


def test_the_webhook_has_the_shape_and_labels_of_a_real_alertmanagers(run, tmp_path):
    def shape(value):
        if isinstance(value, dict):
            return {
                k: type(v) if k.endswith(("Labels", "labels")) else shape(v)
                for k, v in value.items()
            }
        return [shape(value[0])] if isinstance(value, list) else type(value)

    with receiving() as inbox:
        config = GOAL | {"http": {"ingest": True}, "notify": [{"webhook": f"{inbox.url}/own"}]}
        daemon = run(config | {"labels": {"team": "pay"}}).ready()
        with (
            Alertmanager(tmp_path, f"{inbox.url}/theirs") as alertmanager,
            Prometheus(tmp_path, [daemon], alertmanager),
        ):
            daemon.post(misses())
            until(lambda: inbox.alerts("/own") and inbox.alerts("/theirs"), 90, daemon.log)
    own, theirs = (dict(inbox.posts)[path] for path in ("/own", "/theirs"))
    assert shape(own) == shape(theirs)
    [own], [theirs] = own["alerts"], theirs["alerts"]
    assert own["labels"] | {"job": "recalld"} == theirs["labels"]
    assert (own["endsAt"], own["annotations"]["summary"]) == (
        theirs["endsAt"],
        theirs["annotations"]["summary"],
    )


def test_a_message_outlasts_a_kill_and_a_failing_receiver_shows_on_the_page(run, visit):
    with receiving() as inbox:
        inbox.replies = [(503, b"")] * 1000
        daemon = run(
            GOAL | {"http": {"ingest": True}, "notify": [{"webhook": f"{inbox.url}/hunter2"}]}
        )
        daemon.ready().post(misses())
        daemon.until(lambda metrics: metrics("alert_receiver_failing"))
        visit(daemon).get_by_text("Messages to notify[0] (webhook) keep failing").wait_for()
        assert daemon.http.get("/readyz").status_code == 200
        daemon.kill()
        inbox.replies.clear()
        daemon.start()
        until(lambda: ("RecalldRecallDrop", "firing") in inbox.heard(), 90, daemon.log)
        assert daemon.stop() == 0
        daemon.start().ready()
        time.sleep(2)
    assert (
        inbox.heard().count(("RecalldRecallDrop", "firing")) == 1 and "hunter2" not in daemon.log()
    )
