"""Seconds from produce to /metrics, at half of the load that each client can take."""

import multiprocessing
import re
import time

import numpy as np
from confluent_kafka import Producer

from tests.benchmarks.events import Stream
from tests.benchmarks.measure import Watched, table
from tests.benchmarks.rivals import run_daemon
from tests.support.broker import Broker
from tests.support.daemon import kafka_config

SECONDS = 20


def produce(address, topic, rate, results):
    """Reports when each hundredth of a second's events began to be sent, and how many preceded."""
    events = list(Stream(int(rate / 100)))
    producer = Producer({"bootstrap.servers": address, "compression.type": "lz4"})
    producer.list_topics(topic)
    began, sent = time.time(), []
    for tick in range(SECONDS * 100):
        time.sleep(max(0, began + tick / 100 - time.time()))
        sent.append((time.time(), (tick + 1) * len(events)))
        for event in events:
            producer.produce(topic, event)
        producer.poll(0)
    producer.flush()
    results.put(sent)


def main(folder):
    stream, rows, context = Stream(2_000_000), [], multiprocessing.get_context("spawn")
    with Broker(folder) as broker:
        broker.send(backlog := broker.topic(), stream)
        for client, end in (("kafka-python", 500_000), ("librdkafka", stream.size)):
            config = {"kafka": kafka_config(broker, backlog, client=client)}
            [full], _ = run_daemon(folder, config, stream, 40_000, end)
            topic, results, seen = broker.topic(), context.Queue(), []
            with Watched(folder, {"kafka": kafka_config(broker, topic, client=client)}) as daemon:
                arguments = broker.address, topic, full.per_second / 2, results
                context.Process(target=produce, args=arguments).start()
                sent = None
                while not sent or seen[-1][1] < sent[-1][1]:
                    text = daemon.http.get("/metrics").text
                    seen.append(
                        (time.time(), float(re.search(r"\nrecalld_records_total (\S+)", text)[1]))
                    )
                    sent = sent or (None if results.empty() else results.get())
                    time.sleep(0.1)
            (sent_at, counts), (seen_at, shown) = np.array(sent).T, np.array(seen).T
            delays = seen_at[shown.searchsorted(counts)] - sent_at
            rate = counts[-1] / (sent_at[-1] - sent_at[0])
            figures = (f"{delay:.2f}" for delay in np.percentile(delays, [50, 99, 100]))
            rows.append((client, f"{rate:,.0f}", f"{rate / full.per_second:.2f}", *figures))
    table(("", "events per second", "of full load", "median", "99%", "most"), rows)
