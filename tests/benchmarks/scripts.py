"""What teams write today, and the bare loops. `scripts.py NAME BROKER TOPIC COUNT`.

Each prints its progress, then its confusion matrix, and then waits to be ended.
"""

import collections
import gc
import itertools
import json
import signal
import sys
import uuid

from prometheus_client import Counter, Gauge


def python_batches(broker, topic):
    from kafka import KafkaConsumer

    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=broker,
        group_id=uuid.uuid4().hex,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        max_poll_records=2000,
        metrics_enabled=False,
    )
    while True:
        yield from consumer.poll(5000).values()


def librdkafka_batches(broker, topic):
    from confluent_kafka import Consumer

    settings = {"bootstrap.servers": broker, "group.id": uuid.uuid4().hex, "check.crcs": True}
    settings |= {"auto.offset.reset": "earliest", "enable.auto.commit": False}
    settings |= {"queued.min.messages": 20_000, "max.partition.fetch.bytes": 2**18}
    consumer = Consumer(
        settings | {"fetch.queue.backoff.ms": 10, "enable.auto.offset.store": False}
    )
    consumer.subscribe([topic])
    while True:
        yield consumer.consume(2000, 0.2)


def with_progress(batches, count):
    done = 0
    for batch in batches:
        yield batch if len(batch) <= count - done else batch[: count - done]
        done += len(batch)
        print(min(done, count), flush=True)
        if done >= count:
            return


def river(lines):
    from river import metrics, utils

    kinds = metrics.Accuracy, metrics.Precision, metrics.Recall, metrics.F1
    rolling = [utils.Rolling(kind(), window_size=1000) for kind in kinds]
    for line in lines:
        event = json.loads(line)
        answer, prediction = event["answer"] == "fraud", event["prediction"] == "fraud"
        for metric in rolling:
            metric.update(answer, prediction)
        yield event, rolling


def river_script(messages):
    gauges, cells = (
        [Gauge(n, n) for n in ("accuracy", "precision", "recall", "f1")],
        collections.Counter(),
    )
    for event, rolling in river(message.value for message in messages):
        for gauge, metric in zip(gauges, rolling, strict=True):
            gauge.set(metric.get())
        cells[event["answer"], event["prediction"]] += 1
    return cells


def lean_script(messages):
    counter = Counter("pairs", "Pairs.", ["model", "answer", "prediction"])
    for message in messages:
        event = json.loads(message.value)
        counter.labels(event["model"], event["answer"], event["prediction"]).inc()
    samples = (each for each in counter.collect()[0].samples if each.name == "pairs_total")
    return {(each.labels["answer"], each.labels["prediction"]): each.value for each in samples}


if __name__ == "__main__":
    name, broker, topic, count = sys.argv[1:]
    if name.startswith("bare"):
        gc.set_threshold(100_000, 10, 10)  # as recalld does, so that this is its limit
    source = librdkafka_batches if name == "bare_librdkafka" else python_batches
    batches = with_progress(source(broker, topic), int(count))
    if name.startswith("bare"):
        cells = {("read", "only"): sum(map(len, batches))}
    else:
        cells = globals()[name](itertools.chain.from_iterable(batches))
    print(json.dumps([[*cell, n] for cell, n in cells.items()]), flush=True)
    signal.pause()
