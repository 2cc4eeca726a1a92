"""Watching another process work through events, and printing the figures."""

import os
import sqlite3
import threading
import time
from contextlib import closing
from itertools import chain
from statistics import median
from typing import NamedTuple

import psutil

from tests.support.daemon import Recalld
from tests.support.released import RELEASES, released

ROUNDS = int(os.environ.get("ROUNDS", 5))


class Speed(NamedTuple):
    per_cpu_second: float
    per_second: float
    megabytes: float


def earlier():
    """The last release, or the one that stored the format in `AGAINST`."""
    return released(int(os.environ.get("AGAINST", max(RELEASES))))


def versions():
    """The options that start this recalld, and with `RELEASED=1` the last release, by name."""
    last = {"released": {"env": earlier()}} if os.environ.get("RELEASED") else {}
    return {"recalld": {}} | last


def cpu_seconds(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


def watch(program, progress, start, end):
    """The speed from when `progress()` passes `start` until it passes `end`."""
    process, marks, peak, deadline = psutil.Process(program.process.pid), [], 0, time.time() + 900
    for goal in (start, end):
        while (done := progress()) < goal:
            assert program.process.poll() is None and time.time() < deadline, program.log()
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        marks.append((done, cpu_seconds(process.pid), time.perf_counter()))
    events, cpu, wall = (after - before for before, after in zip(*marks, strict=True))
    return Speed(events / cpu, events / wall, peak / 1e6)


class Watched(Recalld):
    """A daemon with its own SQLite file, scraped `every` so many seconds as Prometheus would."""

    def __init__(self, folder, config, every=15, **options):
        self.state = folder / f"{time.time_ns()}.db"
        self.every, self.scrapes = every, []
        super().__init__(folder, config | {"state": str(self.state)}, **options)

    def start(self):
        super().start().ready()
        threading.Thread(target=self._scrape, daemon=True).start()
        return self

    def _scrape(self):
        while self.process.poll() is None:
            began = time.perf_counter()
            try:
                series = self.http.get("/metrics", timeout=600).content.count(b"\nrecalld_")
            except Exception:
                return
            self.scrapes.append((time.perf_counter() - began, series))
            time.sleep(max(0, self.every - self.scrapes[-1][0]))

    def progress(self):
        with closing(sqlite3.connect(f"file:{self.state}?mode=ro", uri=True)) as database:
            return database.execute("SELECT total(next) FROM recalld_positions").fetchone()[0]


def spread(values, digits=0):
    middle, least, most = (f"{of(values):,.{digits}f}" for of in (median, min, max))
    return f"{middle} ({least} to {most})"


def ratio(ours, theirs, field=0):
    """Round by round, since a shared machine's speed drifts."""
    return spread([a[field] / b[field] for a, b in zip(ours, theirs, strict=True)], 2)


def table(headings, rows):
    for row in chain([headings, ["---"] * len(headings)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def speeds_table(speeds):
    rows = [(name, *map(spread, zip(*each, strict=True))) for name, each in speeds.items()]
    table(("", "events per CPU second", "events per second", "peak MB"), rows)
