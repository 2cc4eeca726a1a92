"""False pages in 30 days from 1,000 steady series with `false_pages: 1`, and what that costs.

The simulation is that of the `alerts` benchmark. The cost is in the median minutes to catch a drop,
without the budget and with it.
"""

import os

import numpy as np

from recalld.analysis.objectives.cusum import margin_for
from tests.benchmarks.measure import table
from tests.support.courses import DAY, minutes_to_open, spans_of

SERIES = 1000
DROPS = int(os.environ.get("DROPS", 200))


def row(hourly):
    margin, rng = margin_for(SERIES, 1), np.random.default_rng(hourly)
    false = sum(len(spans_of(rng, hourly, [(30 * DAY, 0.85)], 1, margin)) for _ in range(SERIES))
    delays = (
        " / ".join(f"{minutes_to_open(hourly, to, DROPS, 1, each):.0f}" for each in (0, margin))
        for to in (0.6, 0.72)
    )
    return f"{hourly:,}", false, *delays


def main(folder):
    headings = "positives an hour", "false pages", "a drop to 0.60", "a drop to 0.72"
    table(headings, map(row, (5, 50, 500, 3_000, 50_000)))
