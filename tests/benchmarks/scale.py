"""Memory and scrapes with many scored binary models and three segments, against the release."""

import json
import time
from pathlib import Path

import numpy as np

from tests.benchmarks.measure import cpu_seconds, table
from tests.support.daemon import Recalld
from tests.support.released import released

CONFIG = {"http": {"ingest": True}, "segments": {name: name for name in "abc"}, "threshold": 0.5}
LOADS = (
    # Models, values of each segment, events, the hours that they span, and whether the release can
    # run it at all.
    (100, 10, 60_000, 0, True),
    (100, 10, 600_000, 0, False),
    (100, 10, 600_000, 24, False),
    (1000, 10, 600_000, 0, False),
    (500, 100, 150_000, 0, False),
    (500, 100, 1_500_000, 0, False),
    (2000, 100, 1_500_000, 24, False),
)


def bodies(models, values, events, hours=0, prefix="m", ago=None):
    """They span `hours`, up to `ago` seconds before now. With neither, they bear no time."""
    rng, end = np.random.default_rng(1), time.time() - (ago or 0)
    is_dated = hours or ago is not None
    for sent in range(0, events, 5000):
        dated = {"timestamp": end - 3600 * hours * (1 - sent / events)} if is_dated else {}
        answers = rng.random(5000) < 0.3
        scores = (1 / (1 + np.exp(1 - rng.normal(2.0 * answers)))).round(5)
        columns = rng.integers(models, size=5000), *rng.integers(values, size=(3, 5000))
        yield "\n".join(
            json.dumps(
                {"model": f"{prefix}{m}", "a": a, "b": b, "c": c, "answer": y, "score": s} | dated
            )
            for m, a, b, c, y, s in zip(
                *(c.tolist() for c in (*columns, answers, scores)), strict=True
            )
        )


def peak_megabytes(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def scraped(daemon):
    began = time.perf_counter()
    text = daemon.http.get("/metrics", timeout=600).content
    return time.perf_counter() - began, text.count(b"\nrecalld_")


def measure(folder, models, values, events, hours, **options):
    config = CONFIG | {"state": str(folder / f"{time.time_ns()}.db")}
    with Recalld(folder, config, **options) as daemon:
        daemon.ready()
        for body in bodies(models, values, events, hours):
            assert daemon.http.post("/v1/events", content=body).json()["accepted"] == 5000
        counting, (seconds, series) = cpu_seconds(daemon.process.pid), scraped(daemon)
        return events / counting, peak_megabytes(daemon), seconds, series


def renamed(folder, **config):
    """Five models that are renamed every week, for half a year."""
    config = CONFIG | config | {"state": str(folder / f"{time.time_ns()}.db")}
    with Recalld(folder, config) as daemon:
        daemon.ready()
        for week in range(26):
            for body in bodies(5, 10, 10_000, prefix=f"week{week}-", ago=(25 - week) * 7 * 86400):
                daemon.http.post("/v1/events", content=body).raise_for_status()
        time.sleep(11)
        return daemon.metrics()("limit_used", limit="memory") / 1e6, *scraped(daemon)


def main(folder):
    rows = []
    for *load, compared in LOADS:
        speed, peak, seconds, series = measure(folder, *load)
        told = [f"{speed:,.0f}", f"{peak:.0f}", f"{seconds:.1f}", f"{series:,}", "", ""]
        if compared:
            _, old_peak, old_seconds, old_series = measure(folder, *load, env=released())
            told[3:] = (
                f"{series:,} ({old_series:,})",
                f"{peak / old_peak:.2f}",
                f"{old_seconds / seconds:.1f}",
            )
        rows.append((*(f"{n:,}" for n in load), *told))
    headings = "events per CPU second", "peak MB", "scrape, s", "series"
    table(
        (
            "models",
            "values",
            "events",
            "over hours",
            *headings,
            "memory, of the release's",
            "scrape, times as fast",
        ),
        rows,
    )
    runs = {"off": renamed(folder), "3d": renamed(folder, retire_after="3d")}
    rows = [(name, f"{mb:.1f}", f"{s:.2f}", f"{n:,}") for name, (mb, s, n) in runs.items()]
    table(("`retire_after`, 26 weeks of renaming", "MB of counts", "scrape, s", "series"), rows)
