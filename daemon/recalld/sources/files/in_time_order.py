"""Past records in the order in which a daemon would have met them, for `--rehearse`."""

import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby, islice
from operator import itemgetter

import numpy as np

from recalld.config.settings import Config
from recalld.config.values import HOUR, wall_clock
from recalld.errors import Failure
from recalld.ingest.parsing.layout import Layout
from recalld.ingest.parsing.times import milliseconds
from recalld.ingest.records import Records
from recalld.sources.files.once import Files
from recalld.sources.source import BATCH_RECORDS, Batch, Source

_AT_ONCE = 6 * HOUR
"""Picking learns from the answers of earlier batches."""

_Kind = tuple[str | None, str | None, bool, bool]
"""Records' `topic`, `stream`, `all_text` and `mixed`."""


class InTimeOrder(Source):
    """Gives the records of some files by their times, after sorting them on disk.

    Those with no time come first, so that such answers are waiting.
    """

    def __init__(self, files: Files, config: Config) -> None:
        self.finished = False
        self._files = files
        self._config = config
        self._batches = self._sorted()

    def poll(self, wait: float) -> Batch:
        batch = next(self._batches, None)
        self.finished = batch is None
        return batch or Batch()

    def watermark(self, now: int) -> int | None:
        return now if self.finished else None

    def _sorted(self) -> Iterator[Batch]:
        with closing(sqlite3.connect("")) as db:
            db.execute("CREATE TABLE records (time INT, kind INT, place TEXT, value BLOB)")
            kinds = self._fill(db)
            if not db.execute("SELECT 1 FROM records WHERE time > 0").fetchone():
                raise Failure("--rehearse needs timestamps, to know what a day's budget covers.")
            rows = db.execute("SELECT * FROM records ORDER BY time, rowid")
            for _, period in groupby(rows, lambda row: row[0] // _AT_ONCE):
                while some := sorted(islice(period, BATCH_RECORDS), key=itemgetter(1)):
                    yield Batch(
                        [_records(list(own), kinds[k]) for k, own in groupby(some, itemgetter(1))]
                    )

    def _fill(self, db: sqlite3.Connection) -> list[_Kind]:
        kinds: dict[_Kind, int] = {}
        layouts: dict[str | None, Layout] = {}
        while not self._files.finished:
            for records in (each for each in self._files.poll(0).records if each.values):
                if records.topic not in layouts:
                    layouts[records.topic] = Layout(self._config, records.topic, [], True)
                layout = layouts[records.topic]
                size = len(records.values)
                sent = layout.read(records, {})[1].get("timestamp", [None] * size)
                time = milliseconds(sent, {}, wall_clock(), layout.times)
                time = np.where(np.isnan(time), records.times() if records.times else 0, time)
                kind = kinds.setdefault(
                    (records.topic, records.stream, records.all_text, records.mixed), len(kinds)
                )
                values = (pickle.dumps(each) for each in records.values)
                places = (records.place(at).encode(errors="replace").decode() for at in range(size))
                rows = zip(
                    time.astype(np.int64).tolist(), [kind] * size, places, values, strict=True
                )
                db.executemany("INSERT INTO records VALUES (?, ?, ?, ?)", rows)
        return list(kinds)


def _records(rows: list[tuple[int, int, str, bytes]], kind: _Kind) -> Records:
    times, _, places, values = zip(*rows, strict=True)
    topic, stream, all_text, mixed = kind
    return Records(
        list(map(pickle.loads, values)),
        places.__getitem__,
        topic,
        lambda: times,
        all_text=all_text,
        stream=stream,
        mixed=mixed,
    )
