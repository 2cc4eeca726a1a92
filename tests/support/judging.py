"""Simulated judges and people, answering known predictions through the product's own loop."""

import numpy as np

from recalld.analysis.scores.card import each_card
from recalld.config.values import DAY, HOUR
from recalld.counts.keys import Scope
from tests.support.engine import NOW, Engine
from tests.support.reviewing import Team

JUDGED = {"join": {"horizon": "3d"}, "fields": {"reviewer": "by"}, "judges": ["llm-*"]}


def right(share):
    return lambda rng, answers, said: answers ^ (rng.random(len(answers)) > share)


def errs_with_the_model(rng, answers, said):
    """It repeats four in five of the model's mistakes, and makes a few of its own."""
    return np.where(rng.random(len(said)) < 0.8, said, answers) ^ (rng.random(len(said)) < 0.02)


def evenly(rng, disputed):
    return np.ones(len(disputed))


def mostly_disputes(rng, disputed):
    return np.where(disputed, 8.0, 1.0)


def events_of(rng, pool, size, people, judge, first=0, sees=1, chosen=evenly, name="llm-v1"):
    """And the answers and predictions. People check only what the judge has seen."""
    drawn = rng.integers(len(pool[0]), size=size)
    answers, said = pool[0][drawn], pool[1][drawn]
    verdicts, seen = judge(rng, answers, said), rng.random(size) < sees
    odds = chosen(rng, verdicts != said) * seen
    checked = rng.random(size) < people * odds / odds.sum()
    events = [{"id": first + n, "prediction": p} for n, p in enumerate(said.tolist())]
    for by, rows, values in ((name, seen, verdicts), ("a person", checked, answers)):
        rows = np.flatnonzero(rows).tolist()
        events += [{"id": first + n, "answer": bool(values[n]), "by": by} for n in rows]
    return events, answers, said


def estimated(seed, pool, size, people, judge, **more):
    """The scores, and the recall of the run's own predictions."""
    events, answers, said = events_of(
        np.random.default_rng(seed), pool, size, people, judge, **more
    )
    view = Engine(**JUDGED, windows=[], history="off").send(*events).view()
    [card] = each_card(view.cards([Scope("default")], [view.windows["all"]], scores=False))
    return card.overall | card.of_class("1"), said[answers].mean()


def days_of(seed, phases, size=1000, people=100, watch=lambda engine: None):
    """`phases` are of days, a pool, a judge and its name. Recall has the objective 0.85."""
    goal = {"class": 1, "at_least": 0.85, "step": "1h"}
    engine = Engine(**JUDGED, windows=["24h"], history="off", objectives=[goal])
    rng = np.random.default_rng(seed)
    for days, pool, judge, name in phases:
        for _ in range(days):
            first, start = (engine.now - NOW) // DAY * size, engine.now
            events, *_ = events_of(rng, pool, size, people, judge, first, name=name)
            engine.now += DAY
            engine.send(*(e | {"timestamp": start + e["id"] % size * DAY // size} for e in events))
            watch(engine)
    return engine.wait(4 * HOUR)


def has_moved(engine):
    return any("judge has moved" in each for each in engine.detail("24h")["warnings"])


class JudgedTeam(Team):
    """Its judge answers each prediction a minute after it was made."""

    def __init__(self, seed, judge, **config):
        super().__init__(seed, **JUDGED | config)
        self.judge = judge

    def predictions(self, pool):
        events = super().predictions(pool)
        answers, said = (np.array(each[-len(events) :]) for each in (self.truth, self.said))
        return events + [
            {"id": e["id"], "answer": v, "by": "llm-v1", "timestamp": e["timestamp"] + 60_000}
            for e, v in zip(events, self.judge(self.rng, answers, said).tolist(), strict=True)
        ]
