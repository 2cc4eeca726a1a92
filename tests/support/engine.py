"""The real loop and store, with a clock and a source that a test drives by hand."""

import json
from itertools import product

from recalld.analysis.query.counts import ALL
from recalld.analysis.summary.breaches import breaches
from recalld.analysis.summary.comparison import comparisons
from recalld.analysis.summary.detail import detail
from recalld.analysis.summary.history import Question, history_rows, past
from recalld.config.load import parse_config
from recalld.counts.keys import Scope
from recalld.daemon.journal import Journal
from recalld.daemon.loop import Loop
from recalld.health import Health
from recalld.ingest.records import Records
from recalld.serve.exporter.exposition import Exposition
from recalld.sources.source import Batch, Source
from recalld.state.store.codec import StoredModel, unpack
from recalld.state.store.sqlite import SqliteStore
from tests.support.metrics import Metrics

NOW = 1_762_041_600_000


class Feed(Source):
    def __init__(self):
        self.batches = []
        self.read_up_to = None

    def poll(self, wait):
        return self.batches.pop(0) if self.batches else None

    def watermark(self, now):
        return self.read_up_to or now


class Engine:
    def __init__(self, store=None, **config):
        self.now = NOW
        self.store = store or SqliteStore(None)
        self.feed = Feed()
        self.restart(**config)

    def restart(self, **config):
        """As after a kill: all that was not committed is gone."""
        if config or not hasattr(self, "config"):
            self.config = parse_config(config)
        self.health, journal = Health(), Journal(self.config, self.store)
        self.loop = Loop(journal, [self.feed], self.health, lambda: self.now)
        self.loop.turn()
        return self

    def send(self, *events, **about):
        values = [e if isinstance(e, bytes | None) else json.dumps(e).encode() for e in events]
        self.feed.batches.append(Batch([Records(values, lambda at: f"record {at}", **about)]))
        self.loop.turn()
        return self

    def wait(self, milliseconds):
        self.now += milliseconds
        self.loop.turn()
        while self.loop.is_busy:
            self.loop.turn()
        return self

    def reload(self, **config):
        """As on SIGHUP."""
        self.config = parse_config(config)
        self.loop.journal.reconfigure(self.config, self.now)
        self.loop.turn()
        return self

    def save(self, whole=True):
        self.loop.journal.save(self.now, whole)
        return self

    def stored(self, model="default"):
        return unpack(self.save().store.model(model)[1], StoredModel)

    def detail(self, window="all", model="default", **more):
        return detail(self.view(), model, window, **more)

    def history(self, model="default", **asked):
        question, view = Question.of(self.config, asked, self.now), self.view()
        return list(history_rows(past(view, model, question), question))

    def breaches(self):
        return breaches(self.view())

    def compared(self, model="new", **asked):
        [found] = comparisons(self.view(), {"model": model, **asked})
        return found

    def view(self):
        return self.loop.view()

    def metrics(self):
        view, exposition = self.view(), Exposition(self.config.metrics)
        exposition.add_scores(view, live=True)
        exposition.add_vitals(self.loop.vitals.conditions(view.ledger, self.now))
        return Metrics(exposition.text().decode())

    def least_count(self):
        """Of any series, in any slice of any window or of the trail."""
        view, found = self.view(), [0]
        for model in view.models:
            scopes = [Scope(model), *view.segments(model, retired=True)]
            found.append(view.totals({model: scopes}, [ALL], True).value.min(initial=0))
            for scope, window in product(scopes[:2], view.config.every_window):
                found.append(view.counts.samples(scope, window)[1].amount.min(initial=0))
        return min(found)

    def refusals(self):
        return " ".join(note.message for note in self.view().notes)


def pair(answer, prediction, **more):
    return {"answer": answer, "prediction": prediction, **more}


def said(name, value, **more):
    return {"id": name, "prediction": value, **more}


def told(name, value, **more):
    return {"id": name, "answer": value, **more}
