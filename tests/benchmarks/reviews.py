"""What a pick is worth, on public predictions that are thinned to 5% positives.

Each run starts cold, and has 14 days of 3,000 predictions and 200 picks. A pick's worth is the
variance of recall from as many even reviews, over the mean squared error of recall from the picks.
Both errors are against the recall of the run's own predictions. Intervals are held to that of all
the predictions that runs draw from.
"""

import json
import os
import time

import numpy as np

from recalld.config.values import DAY, HOUR
from tests.benchmarks.measure import table
from tests.support.engine import NOW, Engine
from tests.support.reviewing import Team, public_pool, recall_of, uniform_variance

RUNS = int(os.environ.get("RUNS", 200))
GOAL = [{"class": 1, "at_least": 0.75, "step": "10m"}]


def pools():
    answers, said, scores = imdb = public_pool("imdb", flagged=0.05)
    yield "IMDB, flagging 5%", imdb
    yield "census, flagging 5%", public_pool("census", flagged=0.05)
    yield "IMDB, flagging 14% as it does", public_pool("imdb")
    yield "IMDB, scores to the 8th power", (answers, said, scores**8)
    yield "IMDB, shuffled scores", (answers, said, np.random.default_rng(0).permutation(scores))
    yield "IMDB, no score", (answers, said, None)


def worth(name, pool):
    teams = (Team(seed).run(pool, 14) for seed in range(RUNS))
    found = [team.scores() | {"own": team.true_recall()} for team in teams]
    truth = recall_of(*pool[:2])
    own, recall, lower, upper, pairs = (
        np.array([each[key] for each in found])
        for key in ("own", "recall", "recall_lower", "recall_upper", "samples")
    )
    gain = uniform_variance(pool, pairs.mean(), 42_000) / np.mean((recall - own) ** 2)
    held = np.mean((lower <= truth) & (truth <= upper))
    return name, f"{gain:.2f}", f"{held:.1%}", f"{pairs.min() / 14:.0f} to {pairs.max() / 14:.0f}"


def with_new_misses(pool, share=0.45):
    """So many of the positives become a kind that the model is sure is negative."""
    answers, said, scores = pool
    rng = np.random.default_rng(0)
    hidden = answers & (rng.random(len(answers)) < share)
    surest = np.sort(scores[~answers])[: (~answers).sum() // 2]
    return answers, said & ~hidden, np.where(hidden, rng.choice(surest, len(scores)), scores)


class Even(Team):
    """The same budget, spent at random."""

    def run(self, pool, days):
        for _ in range(round(2 * days)):
            events = self.predictions(pool)
            self.engine.send(*events)
            self.answer(each["id"] for each in events if self.rng.random() < 200 / self.a_day)
        return self


def alerting(name, make, pool):
    steady = [make(seed).run(pool, 30).engine.wait(HOUR).breaches() for seed in range(RUNS // 5)]
    delays, worse = [], with_new_misses(pool)
    for seed in range(RUNS // 5):
        team = make(seed).run(pool, 7).run(worse, 21)
        starts = [b.start for b in team.engine.wait(HOUR).view().verdicts[0].breaches]
        delays.append(min((s - NOW for s in starts if s > NOW + 7 * DAY), default=np.inf) / DAY - 7)
    caught = np.mean(np.isfinite(delays))
    return (
        name,
        f"{np.mean(list(map(len, steady))):.2f}",
        f"{caught:.0%}",
        f"{np.median(delays):.1f}",
    )


def speed(**config):
    """Of 400,000 predictions over four days, with no Kafka."""
    engine, rng, spent = Engine(join={}, **config), np.random.default_rng(0), 0
    for start in range(0, 400_000, 20_000):
        events = [
            {"id": f"{rng.integers(2**62):032x}", "prediction": int(s > 0.5), "score": s}
            | {"timestamp": NOW - 4 * DAY + (start + n) * 864}
            for n, s in enumerate((rng.random(20_000) ** 4).round(4).tolist())
        ]
        values, began = [json.dumps(each).encode() for each in events], time.process_time()
        engine.send(*values)
        spent += time.process_time() - began
    return 400_000 / spent


def main(folder):
    table(("", "a pick is worth", "intervals hold", "picks a day"), (worth(*p) for p in pools()))
    makers = {
        "picks": lambda seed: Team(seed, objectives=GOAL),
        "even reviews": lambda seed: Even(seed, objectives=GOAL, review=None),
    }
    pool, headings = (
        public_pool("imdb", flagged=0.08),
        ("false pages in 30 days", "caught in 21 days"),
    )
    table(("", *headings, "median days"), (alerting(*each, pool) for each in makers.items()))
    joined, picked = speed(), speed(review={"per_day": 1000})
    row = f"{joined:,.0f}", f"{picked:,.0f}", f"{picked / joined:.1f}"
    table(("predictions per CPU second, joined", "with 1% picked", "ratio"), [row])
