"""False drift warnings through daily cycles, and the minutes to warn when one class is left."""

from statistics import median

from tests.benchmarks.measure import table
from tests.support.simulation import drift_warnings

DAYS = 60


def delay(positives, seed):
    fired = drift_warnings(500, days=1.15, collapse_at=1440, positives=positives, seed=seed)
    return next((minute - 1440 for minute in fired if minute >= 1440), float("inf"))


def main(folder):
    rows = [(f"{rate:,}", len(drift_warnings(rate, DAYS))) for rate in (50, 500, 50_000)]
    table(("predictions an hour", f"false warnings in {DAYS} days"), rows)
    delays = {share: [delay(share, seed) for seed in range(10)] for share in (0.5, 0.1, 0.05, 0.02)}
    table(
        ("the class that vanishes, at 500 an hour", "median minutes", "most, of 10"),
        [(f"{s:.0%}", median(d), max(d)) for s, d in delays.items()],
    )
