"""Late and missing answers under `join: {}` and one objective, from a cold start.

Each run has 36 days of 400 predictions, 30% of them positive, with a steady recall of 0.85 against
a target of 0.80. Recall, precision, F1 and accuracy are read daily over 24h, weekly over 7d, and
over all time on days 1, 2, 4, 8, 16 and 32. The objective is read every six hours. A row has every
shape of traffic. Delays are log-normal around the medians given.
"""

import os
from itertools import product
from statistics import median

from tests.benchmarks.measure import table
from tests.support.late import ANSWERED, DELAYS, TRAFFIC, drawn, shares, watched

RUNS, DAYS = int(os.environ.get("RUNS", 3)), 36
DROP_AT = 50


def main(folder):
    headings = "answered", "delays", "intervals that hold", "left out"
    cells = list(product(ANSWERED, DELAYS))
    table((*headings, "false pages in 30 days"), (row(at, *cell) for at, cell in enumerate(cells)))
    print("240 positives a night, delays of 3 and 10 days, and a drop from 0.85 to 0.60:\n")
    table(("horizon", "median days to page", "most", "false pages"), map(drop, ("14d", "45d")))


def row(at, *cell):
    shapes = enumerate(TRAFFIC * RUNS)
    streams = (drawn(DAYS, *cell, shape, seed=100 * at + n, a_day=400) for n, shape in shapes)
    runs = [watched(stream, DAYS) for stream in streams]
    held, absent = shares(runs)
    pages = sum(len(each.pages) for each in runs) * 30 / (len(runs) * DAYS)
    return *cell, "none shown" if held is None else f"{held:.1%}", f"{absent:.1%}", f"{pages:.2f}"


def drop(horizon):
    late, false = [], 0
    for seed in range(2 * RUNS):
        stream = drawn(DROP_AT + 12, delays=(3, 10), seed=seed, drop=(DROP_AT, 0.6))
        pages = watched(stream, DROP_AT + 12, join={"horizon": horizon}).pages
        late.append(min((day - DROP_AT for day in pages if day > DROP_AT), default=float("inf")))
        false += sum(day <= DROP_AT for day in pages)
    return horizon, f"{median(late):.1f}", f"{max(late):.1f}", false
