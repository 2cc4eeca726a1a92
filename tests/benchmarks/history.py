"""A year of one model's history: its disk, and the seconds to serve it."""

import json
import sqlite3
import time
from contextlib import closing

import numpy as np

from tests.benchmarks.measure import ROUNDS, spread, table
from tests.support.daemon import Recalld

MODELS = {
    "2 classes": (2, 0),
    "2 classes, 30 segment values": (2, 10),
    "10 classes, 30 segment values": (10, 10),
}
AN_HOUR = 100


def main(folder):
    rows, rng = [], np.random.default_rng(1)
    for number, (name, (classes, values)) in enumerate(MODELS.items()):
        state, segments = folder / f"{number}.db", {key: key for key in "abc" if values}
        with Recalld(
            folder, {"http": {"ingest": True}, "state": str(state), "segments": segments}
        ) as daemon:
            daemon.ready()
            for times in np.array_split(
                time.time() - np.arange(365 * 24 * AN_HOUR) * 3600 / AN_HOUR, 30
            ):
                answers, other = rng.integers(classes, size=(2, len(times)))
                columns = times, answers, np.where(rng.random(len(times)) < 0.8, answers, other)
                columns += tuple(rng.integers(values or 1, size=(3, len(times))))
                keys = "timestamp", "answer", "prediction", *"abc"
                lines = (
                    json.dumps(dict(zip(keys, row, strict=True)))
                    for row in zip(*(c.tolist() for c in columns), strict=True)
                )
                daemon.http.post("/v1/events", content="\n".join(lines)).raise_for_status()
            assert daemon.stop() == 0
            daemon.start().ready()
            seconds = []
            for _ in range(ROUNDS):
                began = time.perf_counter()
                served = daemon.http.get("/v1/history?model=default&by=day&since=366d").json()
                seconds.append(time.perf_counter() - began)
            assert sum(row["samples"] for row in served) == 365 * 24 * AN_HOUR * classes
        with closing(sqlite3.connect(state)) as database:
            [size] = database.execute("SELECT sum(length(body)) FROM recalld_history").fetchone()
        rows.append((name, f"{size / 1e6:.2f}", spread(seconds, 2)))
    table(("", "MB", "seconds, by day"), rows)
