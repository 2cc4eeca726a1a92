"""The events of every benchmark: a seeded stream, and the counts of any prefix of it."""

import time
from collections import Counter

import numpy as np

from tests.support.metrics import Metrics

FLAT = '{"id":"%016x","model":"%s","answer":"%s","prediction":"%s","timestamp":%d}'
NESTED = (
    '{"id":"%016x","model":"%s","review":{"answer":"%s"},"out":[{"class":"%s"}],"timestamp":%d}'
)
NESTED_FIELDS = {"answer": "review.answer", "prediction": "out[0].class"}
RICH = ',"score":%.5f,"version":"v%d","country":"c%d","device":"d%d"}'


class Stream:
    """About 100 bytes an event, dated evenly over `minutes` that ended `ago` minutes before now."""

    def __init__(self, size, models=1, classes=2, shape=FLAT, rich=False, minutes=2, ago=0):
        rng = np.random.default_rng(1)
        self.size, self._shape, self._rich, self._span = size, shape, rich, minutes * 60_000
        self._since = (minutes + ago) * 60_000
        self.names = ["legit", "fraud"] if classes == 2 else [f"class{n}" for n in range(classes)]
        self._models = rng.integers(models, size=size, dtype=np.int16)
        self._answers = rng.integers(classes, size=size, dtype=np.int8)
        guesses = rng.integers(classes, size=size, dtype=np.int8)
        self._predictions = np.where(rng.random(size) < 0.8, self._answers, guesses)

    def __iter__(self):
        rng, names, began = np.random.default_rng(2), self.names, time.time() * 1000 - self._since
        for start in range(0, self.size, 100_000):
            part = slice(start, start + 100_000)
            columns = [c[part].tolist() for c in (self._models, self._answers, self._predictions)]
            ids = rng.integers(2**63, size=len(columns[0])).tolist()
            for n, (name, model, a, p) in enumerate(zip(ids, *columns, strict=True), start):
                sent = began + n * self._span / self.size
                text = self._shape % (name, f"model{model}", names[a], names[p], sent)
                if self._rich:
                    score = (p + name % 99_991 / 100_000) / 2
                    text = text[:-1] + RICH % (score, name % 3, name % 20, name % 7)
                yield text.encode()

    def cells(self, count):
        """Of the first `count` events, over all models."""
        size = len(self.names)
        counts = np.bincount(self._answers[:count].astype(int) * size + self._predictions[:count])
        return {(self.names[n // size], self.names[n % size]): c for n, c in enumerate(counts) if c}

    def check(self, text):
        """Hold recalld's metrics against the events that it says it has read."""
        wanted = ("recalld_confusion", "recalld_records_total")
        lines = [line for line in text.splitlines() if line.startswith(wanted)]
        metrics, found = Metrics("\n".join(lines)), Counter()
        for each in metrics.matching("confusion", window="all"):
            found[each.labels["answer"], each.labels["prediction"]] += each.value
        assert found and found == self.cells(int(metrics("records_total")))
