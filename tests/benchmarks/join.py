"""Halves per CPU second on random UUIDs, from Kafka: 400,000 predictions, then 200,000 answers.

`WAITING` is how many more are waiting already in the larger run.
"""

import hashlib
import os
import random
import shutil
import sqlite3
import subprocess
import time
import uuid
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import confluent_kafka
import msgspec
import psutil
import psycopg

from recalld.join.entry import keys_of
from tests.benchmarks.measure import ROUNDS, Speed, cpu_seconds, earlier, ratio, speeds_table, table
from tests.support.broker import Broker
from tests.support.daemon import RECALLD, Recalld, kafka_config
from tests.support.postgres import Postgres
from tests.support.programs import Program, find, jars, until
from tests.support.released import released

HERE = Path(__file__).parent
WAITING = int(os.environ.get("WAITING", 10_000_000))
PREDICTIONS = 400_000
SQLITE, RELEASED, STREAMS = "recalld, SQLite", "the last release, SQLite", "Kafka Streams, RocksDB"
POSTGRES = "recalld, PostgreSQL (with the server's CPU)"


def uuid_of(number):
    return str(uuid.UUID(bytes=hashlib.md5(b"%d" % number).digest()))


def send(broker, topic, numbers, form):
    """Keyed by id, so that Kafka Streams is spared a repartition."""
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": broker.address, "compression.type": "lz4"}
    )
    for sent, name in enumerate(map(uuid_of, numbers), 1):
        producer.produce(topic, (form % name).encode(), name.encode())
        if sent % 50_000 == 0:
            producer.flush()
    assert producer.flush(60) == 0


def timed(broker, topics, program, progress, first, answered=None, helpers=lambda: 0):
    """Each load is sent while the program is stopped, so that it always has a backlog."""
    process, predicted = psutil.Process(program.process.pid), range(first, first + PREDICTIONS)
    answered = answered or random.Random(1).sample(predicted, PREDICTIONS // 2)
    loads = (
        (predicted, '{"id":"%s","model":"fraud","prediction":1,"score":0.75}'),
        (answered, '{"id":"%s","answer":1}'),
    )
    cpu = wall = peak = 0
    for topic, (numbers, form) in zip(topics, loads, strict=True):
        goal = progress() + len(numbers)
        process.suspend()
        send(broker, topic, numbers, form)
        before, began = cpu_seconds(process.pid) + helpers(), time.perf_counter()
        process.resume()
        while progress() < goal:
            assert program.process.poll() is None, program.log()
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        cpu += cpu_seconds(process.pid) + helpers() - before
        wall += time.perf_counter() - began
    return Speed(1.5 * PREDICTIONS / cpu, 1.5 * PREDICTIONS / wall, peak / 1e6)


def run_daemon(folder, broker, state, answered=None, **options):
    """With `answered`, a first load is not timed, so that the store is in its steady state."""
    topics, shared = (broker.topic(), broker.topic()), "://" in state
    kafka = kafka_config(
        broker, *topics, client="librdkafka", options={"session.timeout.ms": 45_000}
    )

    def progress():
        opened = (
            psycopg.connect(state) if shared else sqlite3.connect(f"file:{state}?mode=ro", uri=True)
        )
        with closing(opened) as database:
            return database.execute("SELECT sum(next) FROM recalld_positions").fetchone()[0] or 0

    def server():
        with psycopg.connect(state) as database:
            select = (
                "SELECT pid FROM pg_stat_activity WHERE application_name = 'recalld' OR "
                "datname IS NULL"
            )
            return sum(cpu_seconds(pid) for [pid] in database.execute(select))

    with Recalld(folder, {"kafka": kafka, "join": {}, "state": state}, **options) as daemon:
        until(lambda: daemon.http.get("/readyz").status_code == 200, 900, daemon.log)
        loads = [answered[::2], answered[1::2]] if answered else [None]
        for number, some in enumerate(loads):
            first = WAITING + number * PREDICTIONS
            speed = timed(
                broker, topics, daemon, progress, first, some, server if shared else lambda: 0
            )
        daemon.counted(len(loads) * PREDICTIONS // 2)
    return speed


def run_streams(folder, broker, java):
    topics, state = (broker.topic(), broker.topic()), folder / uuid.uuid4().hex
    with Program(
        [*java, "Join", state, broker.address, *topics], state.with_suffix(".log")
    ) as program:

        def counts():
            lines = [line.split() for line in program.log().split("\n")[:-1] if line[:1].isdigit()]
            return list(map(int, lines[-1])) if lines else [0, 0]

        timed(broker, topics, program, lambda: counts()[0], 0)  # to warm the compiler up
        speed = timed(broker, topics, program, lambda: counts()[0], PREDICTIONS)
        until(lambda: counts()[1] == PREDICTIONS, what=program.log)
    return speed


def crowded_state(folder):
    """In format 1, which this version migrates. It is written in order, to be quick."""
    path, now = folder / "crowded.db", time.time_ns() // 10**6
    with Recalld(folder, {"http": {"ingest": True}, "state": str(path)}, env=released(1)) as daemon:
        daemon.ready().stop()
    body = msgspec.msgpack.encode([[["fraud", "1", now, None, 0.75, None, [], False, False]], []])
    with closing(sqlite3.connect(path)) as database, database:
        keys = sorted(keys_of(map(uuid_of, range(WAITING))))
        rows = ((key, now + 14 * 86_400_000, body) for key in keys)
        database.executemany("INSERT INTO recalld_halves VALUES (?, ?, ?)", rows)
    return path


def main(folder):
    libraries, speeds = jars(HERE / "streams" / "pom.xml"), defaultdict(list)
    subprocess.run(
        [find("javac"), "-cp", libraries, "-d", folder, HERE / "streams" / "Join.java"], check=True
    )
    java = [find("java"), "-Xmx256m", "-XX:+UseSerialGC", "-cp", f"{libraries}:{folder}"]
    with Broker(folder) as broker, Postgres() as postgres:
        for number in range(ROUNDS):
            speeds[SQLITE].append(run_daemon(folder, broker, f"{folder}/new{number}.db"))
            speeds[RELEASED].append(
                run_daemon(folder, broker, f"{folder}/old{number}.db", env=earlier())
            )
            speeds[STREAMS].append(run_streams(folder, broker, java))
            speeds[POSTGRES].append(run_daemon(folder, broker, postgres.database()))
        speeds_table(speeds)
        compared = ((SQLITE, RELEASED), (SQLITE, STREAMS), (POSTGRES, STREAMS))
        table(
            ("per CPU second", "ratio"),
            [(f"{a} / {b}", ratio(speeds[a], speeds[b])) for a, b in compared],
        )
        if not WAITING:
            return
        crowded, answered = (
            crowded_state(folder),
            random.Random(2).sample(range(WAITING), PREDICTIONS),
        )
        copy = str(shutil.copy(crowded, folder / "copy.db"))
        old = run_daemon(folder, broker, copy, answered, env=released(1))
        own = folder / "own.db"
        subprocess.run([*RECALLD, "state", "backup", own, "--state", crowded], check=True)
        files = {SQLITE: own, f"{SQLITE}, on a file of format 1": crowded}
        new = {name: run_daemon(folder, broker, str(db), answered) for name, db in files.items()}
    table(
        (f"with {WAITING:,} waiting", "halves per CPU second", "peak MB", "of the first release"),
        [
            (name, f"{each[0]:,.0f}", f"{each.megabytes:.0f}", f"{each[0] / old[0]:.2f}")
            for name, each in (new | {"the first release, SQLite": old}).items()
        ],
    )
