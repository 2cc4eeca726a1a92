"""False pages per 30 days, and median minutes to catch a drop to 0.60, in a seeded simulation.

Recall is 0.85 with an hourly standard deviation of 0.015, and the objective is 0.80.
"""

import numpy as np

from recalld.config.values import MINUTE
from recalld.objectives.cusum import Rule
from recalld.objectives.watch import Watch
from tests.benchmarks.measure import table

MONTHS, DROPS = 120, 300
MONTH, BEFORE, AFTER = 30 * 1440, 7 * 1440, 3 * 1440


def simulate(rng, hourly, minutes, drop_at=None):
    recall = rng.normal(0.85, 0.015, minutes // 60).repeat(60)
    if drop_at:
        recall[drop_at:] = 0.6
    trials = rng.poisson(hourly / 60, minutes)
    return rng.binomial(trials, recall), trials


def objective(**target):
    def pages(hits, trials):
        sums = np.stack([hits, trials, trials], axis=1).ravel().astype(float)
        rule = Rule(target.get("at_least"), target.get("max_drop"), MINUTE)
        turns = Watch(rule, np.arange(len(hits)) + 1, sums).turns(len(hits) + 1)
        return np.array(turns[::2]) - 1

    return pages


def threshold(window, held, fewest):
    def pages(hits, trials):
        found, tried = (np.convolve(each, np.ones(window))[: len(each)] for each in (hits, trials))
        low = (tried >= fewest) & (found < 0.8 * tried)
        firing = np.convolve(low, np.ones(held))[: len(low)] == held
        return np.flatnonzero(np.diff(firing.astype(int), prepend=0) == 1) + 1

    return pages


RULES = {
    "`at_least: 0.8`": objective(at_least=0.8),
    "`max_drop: 0.05`": objective(max_drop=0.05),
    "5-minute recall under 0.80 for 5 minutes": threshold(5, 5, 1),
    "1-hour recall under 0.80, with 30 positives": threshold(60, 1, 30),
}


def judge(pages, hourly):
    rng, delays = np.random.default_rng(hourly), []
    false = sum(len(pages(*simulate(rng, hourly, 12 * MONTH))) for _ in range(MONTHS // 12))
    before = BEFORE * (4 if hourly < 50 else 1)  # time enough to learn a baseline
    for _ in range(DROPS):
        times = pages(*simulate(rng, hourly, before + AFTER, before)) - before
        delays.append(min(times[times > 0], default=np.inf))
    delay = np.median(delays)
    return f"{false / MONTHS:.2f} / {'never' if np.isinf(delay) else round(delay)}"


def main(folder):
    volumes = 5, 50, 500, 50_000
    rows = [(name, *(judge(pages, hourly) for hourly in volumes)) for name, pages in RULES.items()]
    table(("positives an hour", *(f"{hourly:,}" for hourly in volumes)), rows)
