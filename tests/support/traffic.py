"""Live traffic for Kafka and for a table, and the counts that it should give."""

import json
import random
import threading
import time
import uuid
from collections import Counter
from contextlib import closing, suppress

import psycopg
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

_PATIENCE = 5


class Traffic(threading.Thread):
    """Whole pairs, halves on two topics, repeats, corrections, bad records and aborts.

    A broker's restart can leave a producer unusable, and its last commit in doubt. So a new one
    takes over after any error, and Kafka is asked at the end which transactions it kept.
    """

    def __init__(self, broker, topics, seed):
        super().__init__(daemon=True)
        self._broker, self._topics = broker, topics
        self._random = random.Random(seed)
        self._stopping = threading.Event()
        self._name = uuid.uuid4().hex
        self._time = int(time.time() * 1000)
        self._transactions = []
        self._acknowledged = {}
        """By a transaction's number: True if it was committed, and False if aborted."""
        self._has_ended = False

    def run(self):
        while not self._has_ended:
            with suppress(KafkaException):
                self._send_until_stopped(self._producer())

    def finish(self):
        """The cells, the number of records, and how many of them are bad."""
        self._stopping.set()
        self.join(120)
        assert self._has_ended
        kept = self._kept()
        assert all((number in kept) == keep for number, keep in self._acknowledged.items())
        committed = [event for number in sorted(kept) for event in self._transactions[number]]
        cells, halves = Counter(), {"prediction": {}, "answer": {}}
        for event in committed:
            if "id" in event:
                [half] = event.keys() & halves
                halves[half][event["id"]] = event[half]
            elif event:
                cells[event["answer"], event["prediction"]] += 1
        for name, prediction in halves["prediction"].items():
            if name in halves["answer"]:
                cells[halves["answer"][name], prediction] += 1
        return cells, len(committed), committed.count({})

    def _producer(self):
        """It fences the one before, and ends any transaction that that one left open."""
        producer = Producer(
            {
                "bootstrap.servers": self._broker.address,
                "transactional.id": self._name,
                "topic.metadata.refresh.interval.ms": 2000,
                "reconnect.backoff.max.ms": 500,
                "sticky.partitioning.linger.ms": 0,
                "log_level": 0,
            }
        )
        producer.init_transactions(_PATIENCE)
        return producer

    def _send_until_stopped(self, producer):
        while not self._stopping.wait(0.05):
            self._transaction(producer)
        self._has_ended = True

    def _transaction(self, producer):
        number = len(self._transactions)
        events = [self._event() for _ in range(self._random.randrange(1, 150))]
        keep = self._random.random() > 0.15
        self._transactions.append(events)
        producer.begin_transaction()
        for event in events:
            topic = self._topics["id" in event and "answer" in event]
            producer.produce(topic, json.dumps(event), headers={"transaction": str(number)})
        producer.flush(_PATIENCE)  # so that what is aborted has been written
        (producer.commit_transaction if keep else producer.abort_transaction)(_PATIENCE)
        self._acknowledged[number] = keep

    def _kept(self):
        """The numbers of the transactions that a plain consumer sees."""
        settings = {"bootstrap.servers": self._broker.address, "group.id": self._name}
        ends = {
            (topic, partition): end
            for topic in self._topics
            for partition, end in self._broker.ends(topic).items()
        }
        kept = set()
        with closing(Consumer(settings | {"enable.partition.eof": True})) as consumer:
            consumer.assign([TopicPartition(*each, 0) for each in ends])
            while ends:
                message = consumer.poll(60)
                place = message.topic(), message.partition()
                if not message.error():
                    kept.add(int(dict(message.headers())["transaction"]))
                elif message.offset() >= ends.get(place, 0):
                    ends.pop(place, None)
        return kept

    def _event(self):
        choice, roll = self._random.choice, self._random.random()
        self._time += 1
        name = self._time // 3 - self._random.randrange(100)
        if roll < 0.01:
            return {}
        if roll < 0.4:
            return {"answer": choice("abc"), "prediction": choice("abc")}
        if roll < 0.7:
            return {"id": name, "prediction": "abc"[name % 3], "timestamp": self._time}
        return {"id": name, "answer": choice("abc"), "timestamp": self._time}


class Rows:
    """Pairs in a table of PostgreSQL, in loads that share a cursor value and commit out of
    order."""

    def __init__(self, url, seed):
        self.url, self.cells, self._rng, self._cursor = url, Counter(), random.Random(seed), 0
        with psycopg.connect(url) as database:
            database.execute("CREATE TABLE pairs (answer TEXT, prediction TEXT, n INT)")

    def add(self):
        self._cursor += 2
        self._load(self._cursor, 50)
        time.sleep(1.2)
        self._load(self._cursor - 1, 12_000)

    def _load(self, cursor, size):
        cell = self._rng.choice("ab"), self._rng.choice("ab")
        with psycopg.connect(self.url) as database:
            database.execute(
                "INSERT INTO pairs SELECT %s, %s, %s FROM generate_series(1, %s)",
                (*cell, cursor, size),
            )
        self.cells[cell] += size
