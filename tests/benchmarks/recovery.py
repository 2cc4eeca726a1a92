"""How breaches of `at_least: 0.8` end, in the simulation of the `alerts` benchmark.

A cell has the median minutes to open and to close a drop that lasts three times as long as it took
to open, and the share of second drops, four days later, that page.
"""

import os

import numpy as np

from tests.benchmarks.measure import table
from tests.support.courses import DAY, courses, lasting, spans_of

RUNS = int(os.environ.get("RUNS", 200))
VOLUMES = {"5": (5, 1), "50": (50, 1), "500": (500, 1), "50,000": (50_000, 1)}
VOLUMES["500, 5% of misses seen"] = 500, 20


def cell(hourly, weight, to):
    opened, closed, again = courses(hourly, to, RUNS, weight)
    return f"{opened:.0f} / {closed:.0f} / {again:.0%}"


def deeper(hourly, weight, to):
    phases = (DAY, 0.85), (10 * DAY, 0.6), (3 * DAY, to)
    runs = (spans_of(np.random.default_rng(n), hourly, phases, weight) for n in range(RUNS // 4))
    return f"{np.mean([any(span.deeper for span in spans) for spans in runs]):.0%}"


def main(folder):
    rows = [(f"a drop to {to}", *(cell(*v, to) for v in VOLUMES.values())) for to in (0.6, 0.2)]
    for to in (0.4, 0.65, 0.72):
        shares = (f"{lasting(hourly, to, RUNS // 4, w):.0%}" for hourly, w in VOLUMES.values())
        rows.append((f"20 days at {to} are one breach", *shares))
    for name, to in (("0.6 throughout", 0.6), ("0.6, then 0.3", 0.3)):
        rows.append((f"{name}: called deeper", *(deeper(*v, to) for v in VOLUMES.values())))
    table(("positives an hour", *VOLUMES), rows)
