"""False pages per 30 days, and median minutes to catch a drop to 0.60 and 0.20, in a simulation.

Recall is 0.85 with an hourly standard deviation of 0.015, and the objective is 0.80.
"""

import os

import numpy as np

from recalld.analysis.objectives.cusum import Rule
from recalld.analysis.objectives.detector import Detector
from recalld.config.values import MINUTE
from tests.benchmarks.measure import table
from tests.support.simulation import breach_minutes

MONTHS, DROPS = int(os.environ.get("MONTHS", 120)), int(os.environ.get("DROPS", 300))
MONTH, BEFORE, AFTER = 30 * 1440, 7 * 1440, 3 * 1440


def simulate(rng, hourly, minutes, drop_at=None, to=0.6):
    recall = rng.normal(0.85, 0.015, minutes // 60).repeat(60)
    if drop_at:
        recall[drop_at:] = to
    trials = rng.poisson(hourly / 60, minutes)
    return rng.binomial(trials, recall), trials


def objective(**target):
    def pages(hits, trials):
        steps, misses = np.flatnonzero(trials), trials - hits
        sums = np.stack([hits, hits, misses, misses], axis=1)[steps].astype(float)
        rule = Rule(target.get("at_least"), target.get("max_drop"), MINUTE)
        state = Detector.of_steps(rule, steps + 1, sums).state(len(hits) + 1)
        return np.array([span.start for span in state.breaches]) - 1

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


def sampled(**target):
    """Only one miss in 20 is seen, and weighs 20. This goes through the whole engine."""
    goal = {"metric": "recall", "class": 1, **target}
    config = {"fields": {"weight": "w"}, "objectives": [goal], "windows": []}

    def pages(hits, trials):
        rng = np.random.default_rng(int(trials.sum()))
        seen = {("1", "1", 1): hits, ("1", "0", 20): rng.binomial(trials - hits, 0.05)}
        seen["0", "0", 20] = rng.poisson(trials.mean() * 10 * 0.05, len(hits))
        return breach_minutes(config, seen)

    return pages


def judge(pages, hourly, months=MONTHS, drops=DROPS):
    rng, medians = np.random.default_rng(hourly), []
    false = sum(len(pages(*simulate(rng, hourly, 12 * MONTH))) for _ in range(months // 12))
    before = BEFORE * (4 if hourly < 50 else 1)  # time enough to learn a baseline
    for to in (0.6, 0.2):
        runs = (
            pages(*simulate(rng, hourly, before + AFTER, before, to)) - before for _ in range(drops)
        )
        delay = np.median([min(times[times > 0], default=np.inf) for times in runs])
        medians.append("never" if np.isinf(delay) else round(delay))
    return f"{false / months:.2f} / {medians[0]} / {medians[1]}"


def main(folder):
    volumes = 5, 50, 500, 3_000, 50_000
    rows = [(name, *(judge(pages, hourly) for hourly in volumes)) for name, pages in RULES.items()]
    for name, target in (("at_least", 0.8), ("max_drop", 0.05)):
        cell = judge(sampled(**{name: target}), 500, max(12, MONTHS // 5), DROPS // 5)
        rows.append((f"`{name}: {target}`, 5% of misses seen", "", "", cell, "", ""))
    table(("positives an hour", *(f"{hourly:,}" for hourly in volumes)), rows)
