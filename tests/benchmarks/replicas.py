"""Replicas on PostgreSQL."""

import time
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from confluent_kafka import Producer

from recalld.config.values import wall_clock
from recalld.daemon.journal import Journal
from recalld.daemon.maintenance import Maintenance
from recalld.sources.source import BATCH_RECORDS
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


def applying(models, classes):
    """Milliseconds for a replica to apply another's delta of one full batch; and its kilobytes."""
    events = list(Stream(BATCH_RECORDS, models, classes, minutes=0.2 / 60))
    writer = Engine()
    writer.now = wall_clock()
    reader = Journal(writer.config, writer.store)
    milliseconds = []
    for _ in range(20):
        with patch.object(Maintenance, "work", return_value=False):  # it would cut the journal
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
    table(("models", "ms to apply a delta", "kB"), rows)
