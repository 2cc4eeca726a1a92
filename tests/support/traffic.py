"""A transactional producer that knows exactly what it has committed."""

import json
import random
import threading
import time
import uuid
from collections import Counter

import psycopg
from confluent_kafka import KafkaException, Producer


class Traffic(threading.Thread):
    """Whole pairs, halves on two topics, repeats, corrections, bad records and aborts."""

    def __init__(self, broker, topics, seed):
        super().__init__(daemon=True)
        self._random, self._topics, self._stopping = random.Random(seed), topics, threading.Event()
        settings = {"bootstrap.servers": broker.address, "transactional.id": uuid.uuid4().hex}
        settings |= {"topic.metadata.refresh.interval.ms": 2000, "reconnect.backoff.max.ms": 500}
        self._producer = Producer(settings | {"log_level": 0, "sticky.partitioning.linger.ms": 0})
        self._committed, self._time, self._error = [], int(time.time() * 1000), None

    def run(self):
        try:
            self._producer.init_transactions()
            while not self._stopping.wait(0.05):
                self._transaction()
        except BaseException as error:
            self._error = error

    def finish(self):
        """The cells, the number of records, and how many of them are bad."""
        self._stopping.set()
        self.join(120)
        assert not self.is_alive() and self._error is None, self._error
        cells, halves = Counter(), {"prediction": {}, "answer": {}}
        for event in self._committed:
            if "id" in event:
                [half] = event.keys() & halves
                halves[half][event["id"]] = event[half]
            elif event:
                cells[event["answer"], event["prediction"]] += 1
        for name, prediction in halves["prediction"].items():
            if name in halves["answer"]:
                cells[halves["answer"][name], prediction] += 1
        return cells, len(self._committed), self._committed.count({})

    def _transaction(self):
        events = [self._event() for _ in range(self._random.randrange(1, 150))]
        keep = self._random.random() > 0.15
        self._producer.begin_transaction()
        for event in events:
            topic = self._topics["id" in event and "answer" in event]
            self._producer.produce(topic, json.dumps(event).encode())
        self._producer.flush()
        while True:
            try:
                (self._producer.commit_transaction if keep else self._producer.abort_transaction)()
                break
            except KafkaException as error:
                if error.args[0].txn_requires_abort():
                    keep = False
                elif not error.args[0].retriable():
                    raise
        self._committed += events * keep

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
