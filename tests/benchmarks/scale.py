"""Many scored binary models with three segments, posted in arrays and scraped every 15 s.

`LOADS` picks rows by number, such as 0,2. With `RELEASED=1`, the last release runs each as well.
"""

import json
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np

from tests.benchmarks.measure import Watched, cpu_seconds, table, versions
from tests.support.daemon import Recalld

CONFIG = {"http": {"ingest": True}, "segments": {name: name for name in "abc"}, "threshold": 0.5}
LOADS = (
    # Models, values of each segment, events, and the hours that they span.
    (100, 10, 600_000, 0),
    (1000, 10, 600_000, 0),
    (2000, 100, 1_500_000, 24),
    (2000, 100, 6_000_000, 24),
)
POSTED = 2000


def bodies(models, values, events, hours=0, prefix="m", ago=None):
    """They span `hours`, up to `ago` seconds before now. With neither, they bear no time."""
    rng, end = np.random.default_rng(1), time.time() - (ago or 0)
    is_dated = hours or ago is not None
    for sent in range(0, events, POSTED):
        dated = {"timestamp": end - 3600 * hours * (1 - sent / events)} if is_dated else {}
        answers = rng.random(POSTED) < 0.3
        scores = (1 / (1 + np.exp(1 - rng.normal(2.0 * answers)))).round(5)
        columns = rng.integers(models, size=POSTED), *rng.integers(values, size=(3, POSTED))
        rows = zip(*(c.tolist() for c in (*columns, answers, scores)), strict=True)
        yield json.dumps(
            [
                {"model": f"{prefix}{m}", "a": a, "b": b, "c": c, "answer": y, "score": s} | dated
                for m, a, b, c, y, s in rows
            ]
        )


def peak_megabytes(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def scraped(daemon):
    began = time.perf_counter()
    text = daemon.http.get("/metrics", timeout=600).content
    return time.perf_counter() - began, text.count(b"\nrecalld_")


def post(daemon, body):
    began = time.perf_counter()
    assert daemon.http.post("/v1/events", content=body, timeout=600).json()["accepted"] == POSTED
    return time.perf_counter() - began


def measure(folder, models, values, events, hours, **options):
    with Watched(folder, CONFIG, **options) as daemon:
        posts, peaks, start = [], [], cpu_seconds(daemon.process.pid)
        for body in bodies(models, values, events, hours):
            posts.append(post(daemon, body))
            peaks.append(peak_megabytes(daemon))
        counting = cpu_seconds(daemon.process.pid) - start
        busy = max(seconds for seconds, _ in daemon.scrapes)
        idle, series = scraped(daemon)
        return (
            f"{events / counting:,.0f}",
            f"{1000 * median(posts):,.0f}",
            f"{1000 * max(posts):,.0f}",
            f"{peaks[2 * len(peaks) // 3]:,.0f}",
            f"{peak_megabytes(daemon):,.0f}",
            f"{busy:.1f}" if daemon.scrapes[1:] else "-",
            f"{idle:.1f}",
            f"{series:,}",
        )


def saved(folder, **options):
    """What the save at a stop writes after one post, with 1,000 models held."""
    config = CONFIG | {"state": str(state := folder / f"{time.time_ns()}.db")}
    with Recalld(folder, config, **options) as daemon:
        daemon.ready()
        for body in bodies(1000, 10, 200_000):
            post(daemon, body)
        for _ in range(2):  # a long save is cut short by a stop
            daemon.stop()
            daemon.start().ready()
        held, before = daemon.metrics()("limit_used", limit="memory"), _rows(state)
        post(daemon, next(bodies(1000, 10, POSTED)))
        daemon.stop()
    return f"{held / 1e6:,.0f}", f"{sum(size for *_, size in _rows(state) - before) / 1e6:.1f}"


def _rows(state):
    with closing(sqlite3.connect(state)) as db:
        names = "SELECT name FROM sqlite_master WHERE name LIKE 'recalld_%' AND sql LIKE '%body%'"
        bodies = (
            (t, body) for [t] in db.execute(names) for [body] in db.execute(f"SELECT body FROM {t}")
        )
        return {(name, hash(body), len(body)) for name, body in bodies}


def renamed(folder, **config):
    """Five models that are renamed every week, for half a year."""
    config = CONFIG | config | {"state": str(folder / f"{time.time_ns()}.db")}
    with Recalld(folder, config) as daemon:
        daemon.ready()
        for week in range(26):
            for body in bodies(5, 10, 10_000, prefix=f"week{week}-", ago=(25 - week) * 7 * 86400):
                post(daemon, body)
        time.sleep(11)
        return daemon.metrics()("limit_used", limit="memory") / 1e6, *scraped(daemon)


def main(folder):
    programs = versions()
    chosen = os.environ.get("LOADS")
    loads = [LOADS[int(at)] for at in chosen.split(",")] if chosen else LOADS
    headings = "", "models", "values", "events", "over hours", "events per CPU second"
    headings += "median post, ms", "slowest post, ms", "peak MB at two thirds", "peak MB"
    table(
        (*headings, "slowest scrape, s", "idle scrape, s", "series"),
        (
            (name, *(f"{n:,}" for n in load), *measure(folder, *load, **options))
            for load in loads
            for name, options in programs.items()
        ),
    )
    if chosen:
        return
    rows = ((name, *saved(folder, **options)) for name, options in programs.items())
    table(("after 2,000 events", "MB of counts", "MB saved"), rows)
    runs = {"off": renamed(folder), "3d": renamed(folder, retire_after="3d")}
    rows = [(name, f"{mb:.1f}", f"{s:.2f}", f"{n:,}") for name, (mb, s, n) in runs.items()]
    table(("`retire_after`, 26 weeks of renaming", "MB of counts", "scrape, s", "series"), rows)
