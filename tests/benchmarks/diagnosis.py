"""How often the diagnosis is right and wrong, for faults planted in IMDB's and the census's scores.

A cell has the shares of breaches that are diagnosed rightly and wrongly. The rest are `unknown`.
Recall loses from 15% to 50% of itself, and half of the runs go through the join. There a
lost feed is no breach, so it is left out.
"""

import os
from itertools import product

import numpy as np

from tests.benchmarks.measure import table
from tests.support.planting import PLANTS, planted
from tests.support.reviewing import public_pool

RUNS = int(os.environ.get("RUNS", 10))
"""For each set, size of fault and way of answering."""


def cell(pools, plant, pairs, scored=True):
    cases = product(range(RUNS), pools, (0.15, 0.3, 0.5), (False, True))
    found = np.array(
        [
            breach["diagnosis"]
            for seed, (_, pool, loss, join) in enumerate(cases)
            for breach in planted(seed, pool, plant, loss, pairs, join, scored)[-1:]
        ]
    )
    right, unknown = np.mean(found == PLANTS[plant]), np.mean(found == "unknown")
    return f"{right:.0%} / {abs(1 - right - unknown):.0%}"


def main(folder):
    pools = [public_pool(name, positives=None) for name in ("imdb", "census")]
    rows = (
        (
            plant.__name__.replace("_", " "),
            *(cell(pools, plant, pairs) for pairs in (300, 1000, 3000)),
            cell(pools, plant, 3000, scored=False),
        )
        for plant in PLANTS
    )
    table(("pairs since the onset", "300", "1,000", "3,000", "3,000, with no scores"), rows)
