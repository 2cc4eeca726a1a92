"""A year of one model's history: its disk, and the seconds to serve it.

Each is taken just after the year is posted, and again once the daily upkeep has folded it.
"""

import json
import sqlite3
import time
from contextlib import closing

import numpy as np

from recalld.config.values import wall_clock
from recalld.state.store.sqlite import SqliteStore
from tests.benchmarks.measure import ROUNDS, spread, table
from tests.support.daemon import Recalld
from tests.support.engine import Engine

MODELS = {
    "2 classes": (2, 0),
    "2 classes, 30 segment values": (2, 10),
    "10 classes, 30 segment values": (10, 10),
}
AN_HOUR = 100
PAIRS = 365 * 24 * AN_HOUR


def post_a_year(daemon, rng, classes, values):
    for times in np.array_split(time.time() - np.arange(PAIRS) * 3600 / AN_HOUR, 30):
        answers, other = rng.integers(classes, size=(2, len(times)))
        columns = times, answers, np.where(rng.random(len(times)) < 0.8, answers, other)
        columns += tuple(rng.integers(values or 1, size=(3, len(times))))
        keys = "timestamp", "answer", "prediction", *"abc"
        lines = (
            json.dumps(dict(zip(keys, row, strict=True)))
            for row in zip(*(c.tolist() for c in columns), strict=True)
        )
        daemon.http.post("/v1/events", content="\n".join(lines)).raise_for_status()


def megabytes(state):
    with closing(sqlite3.connect(state)) as database:
        [size] = database.execute("SELECT total(length(body)) FROM recalld_history").fetchone()
    return f"{size / 1e6:.2f}"


def seconds_to_serve(daemon, classes):
    seconds = []
    with daemon:
        daemon.ready()
        for _ in range(ROUNDS):
            began = time.perf_counter()
            served = daemon.http.get("/v1/history?model=default&by=day&since=366d").json()
            seconds.append(time.perf_counter() - began)
    assert sum(row["samples"] for row in served) == PAIRS * classes
    return spread(seconds, 2)


def fold(state, config):
    with closing(SqliteStore(state)) as store:
        engine = Engine(store, **config)
        engine.now = wall_clock()
        engine.save()


def main(folder):
    rows, rng = [], np.random.default_rng(1)
    for number, (name, (classes, values)) in enumerate(MODELS.items()):
        state, segments = folder / f"{number}.db", {key: key for key in "abc" if values}
        config = {"http": {"ingest": True}, "state": str(state), "segments": segments}
        with Recalld(folder, config) as daemon:
            post_a_year(daemon.ready(), rng, classes, values)
            assert daemon.stop() == 0
        rows.append((name, "just posted", megabytes(state), seconds_to_serve(daemon, classes)))
        fold(state, config)
        rows.append((name, "folded", megabytes(state), seconds_to_serve(daemon, classes)))
    table(("", "", "MB", "seconds, by day"), rows)
