"""Seconds for one scrape of 200 models of 10 classes, with nothing else to do."""

import time

from recalld.daemon.allocator import calm_collector
from recalld.serve.exporter.exposition import Exposition
from tests.benchmarks.measure import ROUNDS, spread, table
from tests.support.engine import Engine, pair

EXPORTS = {
    "every family": {},
    "without `confusion` and `outcomes`": {"exclude": ["confusion", "outcomes"]},
}


def scrape(engine):
    began, exposition = time.perf_counter(), Exposition(engine.config.metrics)
    exposition.add_scores(engine.view())
    return exposition.text().count(b"\nrecalld_"), time.perf_counter() - began


def main(folder):
    calm_collector()
    events = [pair(n % 10, n // 10 % 10, model=f"model{n // 100}") for n in range(20_000)]
    rows = []
    for name, metrics in EXPORTS.items():
        engine = Engine(metrics=metrics).send(*events)
        series, *seconds = zip(*(scrape(engine) for _ in range(ROUNDS)), strict=True)
        rows.append((name, f"{series[0]:,}", *(spread(each, 2) for each in seconds)))
    table(("", "series", "seconds"), rows)
