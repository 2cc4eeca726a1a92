"""The share of runs in which `gaps.at_most: 0.05` is ever exceeded, in 30 readings of 600 each."""

import os

import numpy as np

from tests.benchmarks.measure import table
from tests.support.groups import ever_exceeded

RUNS = int(os.environ.get("RUNS", 100))
CASES = {
    "2 groups, 0.05 apart": [0.85, 0.8],
    "20 groups, one 0.05 lower": [0.85] * 19 + [0.8],
    "2 groups, 0.15 apart": [0.85, 0.7],
    "2 groups, 0.30 apart": [0.85, 0.55],
}


def main(folder):
    def cell(recalls, sampled):
        return f"{np.mean([ever_exceeded(seed, recalls, sampled, 30) for seed in range(RUNS)]):.0%}"

    rows = ((name, cell(each, False), cell(each, True)) for name, each in CASES.items())
    table(("recall", "all answered", "sampled"), rows)
