"""Many scored binary models with three segments, posted in arrays and scraped meanwhile.

`LOADS` picks rows by number, such as 0,2. With `RELEASED=1`, the last release runs each as well.
"""

import json
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np

from tests.benchmarks.measure import cpu_seconds, table, versions
from tests.support.daemon import Recalld

CONFIG = {"http": {"ingest": True}, "segments": {name: name for name in "abc"}, "threshold": 0.5}
OBJECTIVE = {"objectives": [{"class": 1, "at_least": 0.5}]}
LOADS = (
    # Models, values of each segment, events, and the hours that they span.
    (100, 10, 600_000, 0),
    (1000, 10, 600_000, 0),
    (2000, 100, 1_500_000, 24),
    (2000, 100, 6_000_000, 24),
)
POSTED = 2000
EVENTS_A_SCRAPE, MOST_SCRAPES = 200_000, 10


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


def until_all_is_shown(daemon, events):
    while True:
        text = daemon.http.get("/metrics", timeout=600).content
        if sum(map(float, re.findall(rb"\nrecalld_pairs_total\S+ (\S+)", text))) == events:
            return text.count(b"\nrecalld_")


def until_idle(daemon):
    """The CPU seconds that it has used by then."""
    before = -1
    while (used := cpu_seconds(daemon.process.pid)) > before + 0.2:
        before = used
        time.sleep(1)
    return used


def measure(folder, models, values, events, hours, **options):
    """Each version gets the same scrapes. What it puts off until the last one counts too."""
    config = CONFIG | OBJECTIVE | {"state": str(folder / f"{time.time_ns()}.db")}
    every = max(EVENTS_A_SCRAPE, events // MOST_SCRAPES) // POSTED
    with Recalld(folder, config, **options) as daemon, ThreadPoolExecutor(1) as scraper:
        start, posts, peaks, scrapes = cpu_seconds(daemon.ready().process.pid), [], [], []
        for number, body in enumerate(bodies(models, values, events, hours)):
            if number % every == 0:
                scrapes.append(scraper.submit(scraped, daemon))
            posts.append(post(daemon, body))
            peaks.append(peak_megabytes(daemon))
        slowest = max(each.result()[0] for each in scrapes)
        until_idle(daemon)
        began = time.perf_counter()
        series = until_all_is_shown(daemon, events)
        rendering = time.perf_counter() - began
        return (
            f"{events / (cpu_seconds(daemon.process.pid) - start):,.0f}",
            f"{1000 * median(posts):,.0f}",
            f"{1000 * max(posts):,.0f}",
            f"{peaks[2 * len(peaks) // 3]:,.0f}",
            f"{peak_megabytes(daemon):,.0f}",
            f"{slowest:.1f}",
            f"{rendering:.1f}",
            f"{series:,}",
        )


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
        (*headings, "slowest scrape, s", "last rendering, s", "series"),
        (
            (name, *(f"{n:,}" for n in load), *measure(folder, *load, **options))
            for load in loads
            for name, options in programs.items()
        ),
    )
    if chosen:
        return
    runs = {"off": renamed(folder), "3d": renamed(folder, retire_after="3d")}
    rows = [(name, f"{mb:.1f}", f"{s:.2f}", f"{n:,}") for name, (mb, s, n) in runs.items()]
    table(("`retire_after`, 26 weeks of renaming", "MB of counts", "scrape, s", "series"), rows)
