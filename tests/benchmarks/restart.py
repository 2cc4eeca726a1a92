"""Seconds from starting the process until it is ready, with 1,000 models and full windows.

The time after a kill depends on how long the journal happens to be. With `RELEASED=1`, the last
release runs as well.
"""

import time

import numpy as np

from recalld.config.values import DAY, HOUR, MINUTE, wall_clock
from tests.benchmarks.measure import ROUNDS, spread, table, versions
from tests.support.daemon import Recalld

MODELS, POSTED = 1000, 10_000


def filled(folder, **options):
    """A daemon that was killed with pairs in every slice, and how many it had counted."""
    config = {"http": {"ingest": True}, "state": str(folder / f"{time.time_ns()}.db")}
    now, rng = wall_clock(), np.random.default_rng(1)
    times = [*range(now - DAY, now - HOUR, 12 * MINUTE), *range(now - HOUR, now, MINUTE // 2)]
    with Recalld(folder, config, **options) as daemon:
        daemon.ready()
        for at in times:
            events = [
                {"model": f"m{n % MODELS}", "answer": a, "prediction": p, "timestamp": at / 1000}
                for n, (a, p) in enumerate(rng.integers(2, size=(POSTED, 2)).tolist())
            ]
            assert daemon.post(events).json()["accepted"] == POSTED
    return daemon, POSTED * len(times)


def restart(daemon, pairs):
    """Seconds until it is ready, and until its first scrape has ended."""
    began = time.perf_counter()
    with daemon:
        daemon.ready()
        ready = time.perf_counter() - began
        daemon.http.get("/metrics").raise_for_status()
        scraped = time.perf_counter() - began
        daemon.counted(pairs)
    return ready, scraped


def restarts(programs, after):
    rounds = [{name: restart(*each) for name, each in programs.items()} for _ in range(ROUNDS)]
    return [
        (name, after, *(spread([each[name][at] for each in rounds], 1) for at in (0, 1)))
        for name in programs
    ]


def main(folder):
    programs = {name: filled(folder, **options) for name, options in versions().items()}
    rows = restarts(programs, "a kill")
    for daemon, _ in programs.values():
        with daemon:
            daemon.ready().stop()
    rows += restarts(programs, "a clean stop")
    table(("", "after", "seconds until ready", "seconds until scraped"), rows)
