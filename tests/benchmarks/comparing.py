"""The share of runs in which any reading calls two recalls different, at 60 positives a minute."""

import numpy as np

from tests.benchmarks.measure import table
from tests.support.simulation import ever_apart

CASES = {
    "equal, `all`, 30 readings": (0.88, "all", 30, 400),
    "0.93 against 0.88, `all`, 30 readings": (0.93, "all", 30, 200),
    "equal, a `30m` window, 60 readings": (0.88, "30m", 60, 200),
    "0.93 against 0.88, a `30m` window, 60 readings": (0.93, "30m", 60, 100),
}


def main(folder):
    rows = [
        (
            name,
            runs,
            *(
                f"{np.mean(ever_apart(new, 0.88, paired, runs, window, readings)):.1%}"
                for paired in (True, False)
            ),
        )
        for name, (new, window, readings, runs) in CASES.items()
    ]
    table(("", "runs", "paired", "unpaired"), rows)
