"""The join on SQLite, with random UUIDs, beside bare inserts. `WAITING` sets the larger size."""

import hashlib
import os
import random
import sqlite3
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context

import psutil

from recalld.pipeline.loop import calm_collector
from recalld.store.sqlite import SqliteStore
from tests.benchmarks.measure import table
from tests.support.engine import Engine

WAITING = int(os.environ.get("WAITING", 10_000_000))
TIMED, BATCH = 400_000, 20_000


def uuid_of(number):
    text = hashlib.md5(b"%d" % number).hexdigest().encode()
    return b"-".join((text[:8], text[8:12], text[12:16], text[16:20], text[20:]))


def prediction(number):
    return b'{"id":"%b","model":"fraud","prediction":%d,"score":0.25}' % (
        uuid_of(number),
        number % 2,
    )


def answer(number):
    return b'{"id":"%b","answer":1}' % uuid_of(number)


def joined(path, waiting):
    """Fill the store, then time new predictions mixed evenly with answers to waiting ones."""
    calm_collector()
    engine, process, peak = Engine(SqliteStore(path), join={"horizon": "14d"}), psutil.Process(), 0

    def send(events):
        nonlocal peak
        began = time.perf_counter()
        engine.send(*events).wait(1000)
        peak = max(peak, process.memory_info().rss)
        return time.perf_counter() - began

    for start in range(0, waiting, BATCH):
        send(list(map(prediction, range(start, start + BATCH))))
    disk = sum(each.stat().st_size for each in path.parent.glob(f"{path.name}*")) / waiting
    half, seconds, timed = BATCH // 2, 0, min(TIMED, 2 * waiting)
    answered = random.Random(1).sample(range(waiting), timed // 2)
    for start in range(0, timed // 2, half):
        new = map(prediction, range(waiting + start, waiting + start + half))
        seconds += send([*new, *map(answer, answered[start : start + half])])
    metrics = engine.metrics()
    assert (metrics("pairs_total"), metrics("pending", half="prediction")) == (timed // 2, waiting)
    return timed / seconds, peak / 1e6, disk


def bare(path, waiting):
    """One table of UUID keys, as durable as the store, with no index, reads or counting."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -64000;"
            "CREATE TABLE halves (key BLOB PRIMARY KEY, body BLOB) WITHOUT ROWID"
        )
        with database:
            rows = ((os.urandom(16), bytes(40)) for _ in range(waiting))
            database.execute("CREATE TEMP TABLE unsorted (key, body)")
            database.executemany("INSERT INTO unsorted VALUES (?, ?)", rows)
            database.execute("INSERT INTO halves SELECT * FROM unsorted ORDER BY key")
        seconds, timed = 0, min(TIMED, 2 * waiting)
        for _ in range(timed // BATCH):
            batch, began = (
                [(os.urandom(16), bytes(40)) for _ in range(BATCH)],
                time.perf_counter(),
            )
            with database:
                database.executemany("INSERT INTO halves VALUES (?, ?)", batch)
            seconds += time.perf_counter() - began
    return timed / seconds


def main(folder):
    rows = []
    for waiting in (100_000, WAITING):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            speed, megabytes, disk = fresh.submit(
                joined, folder / f"join{waiting}.db", waiting
            ).result()
        inserts = bare(folder / f"bare{waiting}.db", waiting)
        figures = (f"{n:,.0f}" for n in (waiting, speed, inserts))
        rows.append((*figures, f"{speed / inserts:.2f}", f"{megabytes:.0f}", f"{disk:.0f}"))
    table(
        ("waiting", "halves a second", "bare inserts", "ratio", "peak MB", "bytes of disk each"),
        rows,
    )
