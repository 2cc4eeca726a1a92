"""Replicas on PostgreSQL, and a restart with full windows."""

import time
from contextlib import ExitStack, closing
from unittest.mock import patch

import numpy as np
from confluent_kafka import Producer

from recalld.config.values import DAY, HOUR, MINUTE, wall_clock
from recalld.pipeline.journal import Journal
from recalld.sources.source import BATCH_RECORDS
from recalld.store.sqlite import SqliteStore
from tests.benchmarks.events import Stream
from tests.benchmarks.measure import ROUNDS, cpu_seconds, spread, table
from tests.support.broker import Broker
from tests.support.daemon import Recalld, kafka_config
from tests.support.engine import Engine
from tests.support.postgres import Postgres
from tests.support.programs import until

PARTITIONS = 8


def partitions_of(daemon):
    return len(daemon.metrics().matching("consumer_lag_records"))


def shared(folder, broker, postgres, count, client):
    """Events per CPU second of all replicas together, and seconds to take over from one."""
    stream = Stream(2_000_000 if client == "librdkafka" else 500_000)
    topic = broker.topic(PARTITIONS)
    config = {"kafka": kafka_config(broker, topic, client=client), "state": postgres.database()}
    with ExitStack() as running:
        daemons = [running.enter_context(Recalld(folder, config)) for _ in range(count)]
        until(lambda: all(partitions_of(each) == PARTITIONS / count for each in daemons))
        # Sent in one transaction, so that the replicas meet it all at once, as a backlog.
        producer = Producer(
            {
                "bootstrap.servers": broker.address,
                "transactional.id": topic,
                "compression.type": "lz4",
                "log_level": 0,
            }
        )
        producer.init_transactions()
        producer.begin_transaction()
        for number, event in enumerate(stream):
            producer.produce(topic, event, partition=number % PARTITIONS)
            if number % 50_000 == 0:
                producer.flush()
        before = sum(cpu_seconds(each.process.pid) for each in daemons)
        producer.commit_transaction()
        daemons[0].counted(stream.size)
        seconds = sum(cpu_seconds(each.process.pid) for each in daemons) - before
        for each in daemons:
            stream.check(each.counted(stream.size).text)
        began = time.perf_counter()
        daemons.pop().stop()
        until(lambda: not daemons or sum(map(partitions_of, daemons)) == PARTITIONS)
        return stream.size / seconds, time.perf_counter() - began


def restart(folder):
    """Seconds from starting the process until it is ready, after a kill; and the state's size."""
    path, now, rng = folder / "full.db", wall_clock(), np.random.default_rng(1)
    times = [*range(now - DAY, now - HOUR, 12 * MINUTE), *range(now - HOUR, now, MINUTE // 2)]
    with closing(SqliteStore(path)) as store:
        engine = Engine(store)
        for engine.now in times:
            pairs = rng.integers(2, size=(10_000, 2)).tolist()
            engine.send(
                *(
                    b'{"model":"m%d","answer":%d,"prediction":%d}' % (n % 1000, *p)
                    for n, p in enumerate(pairs)
                )
            )
    seconds = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        with Recalld(folder, {"http": {"ingest": True}, "state": str(path)}) as daemon:
            daemon.ready()
            seconds.append(time.perf_counter() - began)
            assert daemon.http.get("/v1/scores").json()["records"] == 10_000 * len(times)
    return max(seconds), path.stat().st_size / 1e6


def applying(models, classes):
    """Milliseconds for a replica to apply another's tally of one full batch; and its kilobytes."""
    events = list(Stream(BATCH_RECORDS, models, classes, minutes=0.2 / 60))
    writer = Engine()
    writer.now = wall_clock()
    reader = Journal(writer.config, writer.store)
    milliseconds = []
    for _ in range(20):
        with patch.object(writer.loop.journal, "chores", None):  # a save would cut the journal
            writer.send(*events)
        began = time.perf_counter()
        reader.catch_up(writer.now)
        milliseconds.append((time.perf_counter() - began) * 1000)
    return f"{np.median(milliseconds):.1f}", f"{len(writer.store.read(19).journal[0]) / 1000:.1f}"


def main(folder):
    rows = []
    with Broker(folder) as broker, Postgres() as postgres:
        for client in ("kafka-python", "librdkafka"):
            runs = [
                [shared(folder, broker, postgres, n, client) for n in (1, 4)] for _ in range(ROUNDS)
            ]
            one, four = np.array(runs).transpose(1, 2, 0)
            cost = spread(one[0] / four[0], 2)
            rows.append((client, spread(one[0]), spread(four[0]), cost, f"{four[1].max():.1f}"))
    table(("events per CPU second", "one", "four", "cost of four", "seconds to take over"), rows)
    rows = [(f"{m} of {c} classes", *applying(m, c)) for m, c in ((1, 2), (200, 10))]
    table(("models", "ms to apply a tally", "kB"), rows)
    print(
        "Restart with 1,000 models and full windows: {:.1f} s at most, from {:.0f} MB.".format(
            *restart(folder)
        )
    )
