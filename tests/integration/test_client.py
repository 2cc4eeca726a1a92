"""`recalld.client`, against a real daemon."""

import asyncio
import json
import logging
import re
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from datetime import UTC, datetime

import httpx
import numpy as np
import pytest
import yaml

from recalld.client import Client
from tests.support.monitoring import serving
from tests.support.programs import ROOT, Program, free_port, until

OPEN = {"http": {"ingest": True}}


def python(code, *arguments):
    return subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=60
    )


def test_numpy_values_and_times_are_read_as_they_were_when_logged(run, caplog):
    daemon, chances = run(OPEN | {"threshold": 0.7}).ready(), np.array([0.1, 0.2, 0.7], np.float32)
    with Client(daemon.url) as client:
        client.log(
            model="a",
            answer=np.int64(2),
            prediction=chances,
            timestamp=datetime(2025, 11, 2, tzinfo=UTC),
        )
        chances[:] = 1, 0, 0
        client.log(
            model="b",
            answer=np.True_,
            score=np.float32(0.7),
            timestamp=np.datetime64("2025-11-02T00:00:00"),
        )
        client.log(answer=object())
        client.log(answer=1, prediction=0.5, self="a field like any other")
        assert client.flush()
        assert (client.accepted, client.refused, client.dropped) == (2, 1, 1)
    metrics = daemon.metrics()
    assert (metrics.cells(model="a"), metrics.cells(model="b")) == (
        {("2", "2"): 1},
        {("1", "1"): 1},
    )
    assert {each.value for each in metrics.matching("last_event_timestamp_seconds")} == {1762041600}
    assert "looks like a score" in caplog.text and "cannot be sent" in caplog.text


def test_threads_and_coroutines_count_once_through_kills(run):
    daemon = run(OPEN | {"limits": {"body_bytes": 20_000}}).ready()

    async def serve():
        for _ in range(5000):
            client.log(answer=1, prediction=1)
            await asyncio.sleep(0.0005)

    with Client(daemon.url) as client:
        threads = [threading.Thread(target=lambda: asyncio.run(serve())) for _ in range(4)]
        for thread in threads:
            thread.start()
        for least in (1000, 6000):
            until(lambda n=least: client.accepted > n)
            daemon.kill()
            daemon.start()
        for thread in threads:
            thread.join()
        assert client.flush(60)
    assert daemon.metrics()("pairs_total") == client.accepted == 20_000


def test_a_retry_carries_the_same_key_and_body():
    seen = []

    def answer(method, path, headers, body):
        seen.append((path, headers["Authorization"], headers["Idempotency-Key"], body))
        return (503, b"") if len(seen) < 3 else (200, b'{"accepted": 1, "refused": []}')

    with serving(answer) as url, Client(f"{url}/behind/", "secret") as client:
        client.log(answer=1)
    assert (
        len(seen) == 3
        and len(set(seen)) == 1
        and seen[0][:2] == ("/behind/v1/events", "Bearer secret")
    )


def test_with_no_daemon_the_queue_is_bounded_and_closing_gives_up(caplog):
    with caplog.at_level(logging.WARNING), serving(lambda *_: (503, b"")) as url:
        with Client(url, max_queue=10, close_timeout=0.3) as client:
            for _ in range(100):
                client.log(answer=1, prediction=1)
            assert not client.flush(0.1)
        client.log(answer=1)
    assert (client.accepted, client.dropped) == (0, 101)
    assert "the queue is full" in caplog.text and "before the client closed" in caplog.text


def test_a_wrong_token_is_told_and_not_shown(run, caplog):
    with Client(run({"http": {"ingest": True, "token": "right"}}).ready().url, "hunter2") as client:
        client.log(answer=1, prediction=1)
    assert client.refused == 1 and "401" in caplog.text and "hunter2" not in caplog.text


def test_forked_children_send_their_own_events_and_all_flush_at_exit(run):
    daemon = run(OPEN).ready()
    code = """
import multiprocessing, os, sys
from recalld.client import Client
client = Client(sys.argv[1])
client.log(model="parent", answer=1, prediction=1)
if not os.fork():
    client.log(model="fork", answer=1, prediction=1)
    sys.exit()
os.wait()
event = {"model": "worker", "answer": 1, "prediction": 1}
child = multiprocessing.get_context("fork").Process(target=client.log, kwargs=event)
child.start()
child.join()
"""
    assert python(code, daemon.url).returncode == 0
    counted = daemon.metrics().matching("pairs_total")
    assert {each.labels["model"]: each.value for each in counted} == {
        "parent": 1,
        "fork": 1,
        "worker": 1,
    }


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_that_ends_its_workers_loses_nothing(run, tmp_path, method):
    daemon = run({"http": {"ingest": True}}).ready()
    (script := tmp_path / "pool.py").write_text(f"""
import multiprocessing
from recalld.client import Client
client = Client({daemon.url!r})
def work(n):
    client.log(answer=1, prediction=1)
if __name__ == "__main__":
    for _ in range(3):
        with multiprocessing.get_context({method!r}).Pool(3) as pool:
            pool.map(work, range(50), 5)
""")
    subprocess.run([sys.executable, script], check=True, timeout=60)
    assert daemon.metrics().sum("pairs_total") == 150


def test_a_worker_ends_though_the_signal_does_not_wake_its_main_thread(run):
    """As when it comes just before that thread waits for the next task."""
    daemon = run({"http": {"ingest": True}}).ready()
    code = """
import multiprocessing, signal, sys, threading
from recalld.client import Client
def work():
    Client(sys.argv[1]).log(answer=1, prediction=1)
    to_itself = lambda: signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
    threading.Timer(0.1, to_itself).start()
    multiprocessing.Semaphore(0).acquire()
worker = multiprocessing.get_context("fork").Process(target=work)
worker.start()
worker.join(20)
print(worker.exitcode)
worker.kill()
"""
    assert int(python(code, daemon.url).stdout) == -signal.SIGTERM
    assert daemon.metrics().sum("pairs_total") == 1


def test_it_loads_only_the_standard_library():
    code = "import sys, json; before = set(sys.modules); import recalld.client;"
    code += "print(json.dumps(list(set(sys.modules) - before)))"
    loaded = {
        name
        for name in json.loads(python(code).stdout)
        if name.partition(".")[0] not in sys.stdlib_module_names
    }
    assert loaded == {"recalld", "recalld.client"}


@pytest.mark.parametrize("server", ["uvicorn", "gunicorn"])
def test_the_documented_service_and_table_give_a_score(run, tmp_path, server):
    with closing(sqlite3.connect(tmp_path / "reviews.db")) as reviews, reviews:
        reviews.execute(
            "CREATE TABLE reviews (request_id, verdict, updated_at DEFAULT CURRENT_TIMESTAMP)"
        )
        reviews.execute("INSERT INTO reviews (request_id, verdict) VALUES (7, 'spam')")
    daemon, port = (
        run(yaml.safe_load((ROOT / "config" / "table.yaml").read_text())).ready(),
        free_port(),
    )
    [code] = re.findall(
        r"```python\n(from fastapi.*?)```", (ROOT / "docs" / "services.md").read_text(), re.DOTALL
    )
    assert len([line for line in code.splitlines() if line]) <= 10
    (tmp_path / "service.py").write_text(code.replace("http://127.0.0.1:9721", daemon.url))
    (tmp_path / "model.py").write_text("def classify(text): return 'spam'")
    flags = {
        "uvicorn": ["--port", port],
        "gunicorn": [
            "--preload",
            "-w",
            2,
            "-k",
            "uvicorn.workers.UvicornWorker",
            "-b",
            f"127.0.0.1:{port}",
        ],
    }
    with Program(
        [sys.executable, "-m", server, "service:app", *flags[server]],
        tmp_path / "service.log",
        cwd=tmp_path,
    ) as service:
        url = f"http://127.0.0.1:{port}/predict?id=7&text=hello"
        until(lambda: httpx.post(url, trust_env=False).raise_for_status(), what=service.log)
        service.stop(seconds=20)
    assert daemon.counted(1).cells() == {("spam", "spam"): 1}
