"""Coverage, by seeded simulation: each model is one run against a known truth."""

import numpy as np
import pytest
from pytest import approx

from recalld.analysis.query.counts import ALL
from recalld.analysis.scores.card import each_card
from recalld.config.load import parse_config
from recalld.counts.keys import Scope
from recalld.ingest.event import Combination, Events, Role, concatenate
from recalld.state.state import State
from tests.support.engine import NOW, Engine, pair
from tests.support.simulation import apply

RUNS = 400
BINARY = np.array([[8.7, 0.3], [0.25, 0.75]])
"""By answer and prediction, for each positive."""


def truths(shares):
    tp, said, true = np.diag(shares), shares.sum(axis=0), shares.sum(axis=1)
    f1 = 2 * tp / (said + true)
    of_class = {"recall": tp[1] / true[1], "precision": tp[1] / said[1], "f1": f1[1]}
    macro = {"f1": f1, "recall": tp / true, "precision": tp / said}
    of_all = {f"macro_{name}": each.mean() for name, each in macro.items()}
    return of_class | of_all | {"accuracy": tp.sum() / shares.sum()}


def simulated(shares, positives, rate_of, how="weight"):
    """Each run's scores. `rate_of` gives the chance of a review for some predictions of a class."""
    rng, runs = np.random.default_rng(positives), []
    for run in range(RUNS):
        cell = np.arange(shares.size).repeat(rng.poisson(shares.ravel() * positives))
        answer, said = np.divmod(cell, len(shares))
        rate = rate_of(rng, answer, said)
        seen = rng.random(len(cell)) < rate
        names = [
            Combination(str(run), str(a) if a < len(shares) else None, str(p))
            for a in range(len(shares) + 1)
            for p in range(len(shares))
        ]
        events = Events(names, np.where(seen, cell, shares.size + said), np.full(len(cell), NOW))
        events.role = np.where(seen, Role.WHOLE, Role.PREDICTED | Role.FIRST)
        events.weight = 1 / rate if how == "weight" else None
        runs.append(events.take(seen) if how == "weight" else events)
    config = {"fields": {"weight": "w"}} if how == "weight" else {"join": {"sampled": True}}
    apply(board := State(parse_config(config | {"windows": []})), concatenate(runs), NOW)
    view = board.view(NOW)
    groups = view.cards_in_groups(map(Scope, view.models), [ALL])
    return [card.overall | card.of_class("1") for *_, cards in groups for card in each_card(cards)]


def assert_covered(runs, shares):
    for name, truth in truths(shares).items():
        held = [
            run[f"{name}_lower"] <= truth <= run[f"{name}_upper"] for run in runs if name in run
        ]
        assert len(held) > RUNS / 3 and np.mean(held) >= 0.92, (name, np.mean(held))


def flagged_all(rate):
    return lambda rng, answer, said: np.where(said == 1, 1, rate)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["weight", "sampled"])
@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5, 1])
@pytest.mark.parametrize("positives", [100, 1000])
def test_intervals_hold_when_the_unflagged_are_sampled(positives, rate, how):
    runs = simulated(BINARY, positives, flagged_all(rate), how)
    assert_covered(runs, BINARY)
    if positives == 1000:
        assert np.median([run["recall_upper"] - run["recall_lower"] for run in runs]) <= 0.55


RATES = {
    "few flagged are let through": lambda rng, answer, said: np.where(said == 1, 0.05, 1),
    "all alike": lambda rng, answer, said: np.full(len(said), 0.03),
    "spread from 1% to 100%": lambda rng, answer, said: 10 ** rng.uniform(-2, 0, len(said)),
    "near misses are reviewed more": lambda rng, answer, said: np.where(
        (said == 1) | (rng.random(len(said)) < 0.05 + 0.6 * answer), 1, 0.01
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", RATES)
@pytest.mark.parametrize("positives", [100, 1000])
def test_intervals_hold_with_weights_that_vary(positives, name):
    assert_covered(simulated(BINARY, positives, RATES[name]), BINARY)


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.1, 1])
def test_intervals_hold_for_six_classes(rate):
    shares = (np.eye(6) * 0.76 + 0.04) * np.array([[5], [1], [1], [2], [0.5], [1]])
    assert_covered(
        simulated(shares, 200, lambda rng, a, said: np.where(said == 0, rate, 1)), shares
    )


def test_with_no_weights_the_bounds_are_wilsons():
    metrics = Engine().send(*[pair(1, 1)] * 8, *[pair(1, 0)] * 2).metrics()
    for name, labels in (("recall", {"class_": "1"}), ("accuracy", {})):
        bounds = [metrics(f"{name}_{end}", **labels) for end in ("lower", "upper")]
        assert bounds == approx([0.4901625, 0.9433178])
    assert metrics("precision_lower", class_="1") == approx(0.6755924)
