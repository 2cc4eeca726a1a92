"""How far a breach's onset is from the truth, in minutes, for a drop from 0.85 to 0.70."""

import numpy as np

from tests.benchmarks.measure import table
from tests.support.simulation import onset_errors


def main(folder):
    errors = {rate: np.abs(onset_errors(rate, to=0.7, runs=300)) for rate in (50, 500, 5000)}
    rows = [
        (f"{rate:,}", len(each), *np.quantile(each, [0.5, 0.9]).round())
        for rate, each in errors.items()
    ]
    table(("positives an hour", "drops found in 10 hours, of 300", "median", "90%"), rows)
