"""False pages in 30 days from 1,000 steady series, and the median minutes to catch a drop to 0.60.

The simulation is that of the `alerts` benchmark. A cell has both, without a budget and with
`false_pages: 1`.
"""

import os

import numpy as np

from recalld.objectives.budget import margin_for
from tests.benchmarks.measure import table
from tests.support.courses import DAY, minutes_to_open, spans_of

SERIES = 1000
DROPS = int(os.environ.get("DROPS", 200))


def cell(hourly, budget):
    margin, rng = margin_for(SERIES, budget), np.random.default_rng(hourly)
    false = sum(len(spans_of(rng, hourly, [(30 * DAY, 0.85)], 1, margin)) for _ in range(SERIES))
    return f"{false} / {minutes_to_open(hourly, 0.6, DROPS, 1, margin):.0f}"


def main(folder):
    rows = ((hourly, cell(hourly, None), cell(hourly, 1)) for hourly in (5, 50, 500))
    table(("positives an hour", "no budget", "a budget of 1"), rows)
