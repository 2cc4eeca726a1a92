"""How often 95% intervals hold the truth, and a worse model passes the gate, in a simulation.

Each run has 2,400 predictions, 15% of them positive, with corrections, a config change and a
restart. Coverage is the least among recall, precision, F1 and accuracy. The new model's recall is
0.035 lower, the margin is 0.03, and the gate is read 8 times.
"""

import os

import numpy as np

from tests.benchmarks.measure import table
from tests.support.crossings import RATIOS, WAYS, coverage, simulated

RUNS, AT_ONCE = int(os.environ.get("RUNS", 500)), 100
SCOPES = ("old", "a segment", "shadow")


def main(folder):
    headings = "answers", "the model", "a segment", "its shadow", "left out"
    table((*headings, "gate, paired", "gate, unpaired"), map(row, WAYS))


def row(name):
    paired, unpaired = (
        [simulated(WAYS[name], AT_ONCE, kind, seed=seed) for seed in range(runs // AT_ONCE)]
        for kind, runs in (("paired", RUNS), ("unpaired", max(AT_ONCE, RUNS // 2)))
    )
    held = {key: [run for each in paired for run in each.covered[key]] for key in paired[0].covered}
    least = (min(coverage(held[scope, ratio]) for ratio in RATIOS) for scope in SCOPES)
    absent = max(np.mean([each is None for each in runs]) for runs in held.values())
    passed = (np.mean([each.passed for each in kind]) for kind in (paired, unpaired))
    return name, *(f"{share:.1%}" for share in (*least, absent, *passed))
