"""`state replace` loads a year into a daemon that counts live events, beside `report` on that file.

The CPU is that of the command and of the daemon together, with the command's start-up.
"""

import os
import threading
import time
from datetime import UTC, datetime, timedelta

import psutil

from tests.benchmarks.events import Stream
from tests.benchmarks.files import timed
from tests.benchmarks.measure import cpu_seconds, table
from tests.support.daemon import RECALLD, Recalld
from tests.support.engine import pair

PLAIN = {"objectives": [{"class": "fraud", "at_least": 0.8}]}
RICH = PLAIN | {"positive": "fraud", "segments": {"country": "country", "device": "device"}}
LOADS = [
    (*each, size) for each in (("plain", PLAIN), ("rich", RICH)) for size in (10**6, 3 * 10**6)
]


def post_live(daemon, done, seconds, megabytes):
    while not done.wait(0.2):
        began = time.perf_counter()
        daemon.post([pair("fraud", "fraud", model="model0")] * 10).raise_for_status()
        seconds.append(time.perf_counter() - began)
        megabytes.append(psutil.Process(daemon.process.pid).memory_info().rss / 1e6)


def backfill(daemon, path):
    """CPU seconds, the slowest live post, the daemon's peak, and how many live pairs there were."""
    today, done, seconds, megabytes = datetime.now(UTC).date(), threading.Event(), [], []
    period = "--since", f"{today.year - 2}-01-01", "--until", str(today - timedelta(days=1))
    live = threading.Thread(target=post_live, args=(daemon, done, seconds, megabytes))
    before = cpu_seconds(daemon.process.pid)
    live.start()
    out, own, _ = timed(
        *RECALLD,
        "state",
        "replace",
        path,
        "--model",
        "model0",
        *period,
        "--url",
        daemon.url,
        "--yes",
    )
    done.set()
    live.join()
    assert "Done." in out, out
    spent = own + cpu_seconds(daemon.process.pid) - before
    return spent, max(seconds), max(megabytes), 10 * len(seconds)


def main(folder):
    os.environ["RECALLD_TOKEN"] = token = "a-token-for-the-benchmark"
    http = {"ingest": True, "tokens": [{"token": token, "may": ["post", "read", "manage"]}]}
    path, rows = folder / "year.jsonl", []
    for name, config, size in LOADS:
        with path.open("wb") as file:
            stream = Stream(size, rich=config is RICH, minutes=365 * 1440, ago=3 * 1440)
            file.writelines(line + b"\n" for line in stream)
        state = {"state": str(folder / f"{name}{size}.db"), "http": http}
        with Recalld(folder, config | state) as daemon:
            daemon.ready().http.headers["Authorization"] = f"Bearer {token}"
            spent, slowest, peak, live = backfill(daemon, path)
            assert daemon.metrics()("samples", model="model0", window="all") == size + live
            _, by_report, _ = timed(*RECALLD, "report", path, "-c", daemon.config_path)
        speeds = f"{size / spent:,.0f}", f"{by_report / spent:.2f}"
        rows.append((name, f"{size:,}", *speeds, f"{peak:.0f}", f"{slowest:.2f}"))
    speeds = "rows per CPU second", "of `report`"
    table(("", "rows", *speeds, "the daemon's peak MB", "slowest live post, s"), rows)
