"""What a person's answer is worth beside a simulated judge, on IMDB's predictions.

Its worth is the variance of recall from as many even answers and no judge, over the mean squared
error of recall with the judge. Both errors are against the recall of the run's own predictions.
Intervals are held to that of all the predictions that runs draw from.
"""

import os

import numpy as np

from recalld.config.values import DAY
from tests.benchmarks.measure import table
from tests.support import judging
from tests.support.engine import NOW
from tests.support.judging import JudgedTeam, days_of, errs_with_the_model, has_moved, right
from tests.support.reviewing import public_pool, recall_of, uniform_variance

RUNS = int(os.environ.get("RUNS", 400))
JUDGES = {
    "right 95% of the time": (right(0.95), {}),
    "right 85% of the time": (right(0.85), {}),
    "useless": (right(0.5), {}),
    "errs where the model errs": (errs_with_the_model, {}),
    "95%, and sees a third": (right(0.95), {"sees": 1 / 3}),
    "95%, and people check mostly disputes": (right(0.95), {"chosen": judging.mostly_disputes}),
}


def worth(pool, size, runs):
    known = [(scores, own) for scores, own in runs if "recall" in scores]
    recall, lower, upper, pairs = (
        np.array([scores[key] for scores, _ in known])
        for key in ("recall", "recall_lower", "recall_upper", "samples")
    )
    error = np.mean((recall - [own for _, own in known]) ** 2)
    held = np.sum((lower <= recall_of(*pool[:2])) & (recall_of(*pool[:2]) <= upper)) / len(runs)
    return f"{uniform_variance(pool, pairs.mean(), size) / error:.2f} / {held:.1%}"


def sampled(pool, judge, more, people):
    size = 10 * people
    return worth(
        pool, size, [judging.estimated(n, pool, size, people, judge, **more) for n in range(RUNS)]
    )


def picked(pool, judge):
    teams = (JudgedTeam(seed, judge, per_day=100).run(pool, 5) for seed in range(RUNS // 2))
    return worth(pool, 15_000, [(team.scores(), team.true_recall()) for team in teams])


def alerting(pool, later, judge, name):
    """Pages in 30 days, the days to the first after the change, and if the judge is flagged."""
    pages, delays, moved = [], [], []
    for seed in range(RUNS // 10):
        flags = []
        phases = (15, pool, right(0.95), "llm-v1"), (15, later, judge, name)
        engine = days_of(seed, phases, watch=lambda e, f=flags: f.append(has_moved(e)))
        starts = [(b.start - NOW) / DAY - 15 for b in engine.view().verdicts[0].breaches]
        pages.append(len(starts))
        delays.append(min((s for s in starts if s > 0), default=np.inf))
        moved.append(any(flags))
    delay = "" if later is pool else f"{np.median(delays):.1f}"
    return f"{np.mean(pages):.2f}", delay, f"{np.mean(moved):.0%}"


def main(folder):
    pool = answers, said, _ = public_pool("imdb", positives=None)
    rows = (
        (
            name,
            *(sampled(pool, *each, n) for n in (100, 500)),
            "" if each[1] else picked(pool, each[0]),
        )
        for name, each in JUDGES.items()
    )
    table(("the judge (worth / intervals hold)", "100 answers", "500 answers", "500 picks"), rows)
    worse = answers, said & (np.random.default_rng(0).random(len(said)) < 0.75), None
    cases = {
        "nothing": (pool, right(0.95), "llm-v1"),
        "the judge falls to 75%": (pool, right(0.75), "llm-v1"),
        "a new judge, right 75% of the time": (pool, right(0.75), "llm-v2"),
        "recall falls to 0.67, and the judge sides with the model": (
            worse,
            errs_with_the_model,
            "llm-v1",
        ),
    }
    headings = "after 15 days", "pages in 30 days", "median days to the page", "judge flagged"
    table(headings, ((name, *alerting(pool, *case)) for name, case in cases.items()))
