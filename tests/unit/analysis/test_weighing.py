"""Objectives under sampled and withheld answers, by seeded simulation."""

import numpy as np
import pytest

from recalld.config.values import DAY, MINUTE
from tests.support.engine import NOW, Engine, pair, said, told
from tests.support.simulation import board_after, breach_minutes

HOURLY, STEADY = 500, 12 * 1440


def traffic(how, recall, rate=0.05, seed=1):
    """A config, and counts for each minute. A tenth of all predictions are truly positive."""
    rng, minutes = np.random.default_rng(seed), len(recall)
    tp, fn = (rng.poisson(HOURLY / 60 * share) for share in (recall, 1 - recall))
    cells = {("1", "1"): tp, ("1", "0"): fn, ("0", "1"): rng.poisson(1, minutes)}
    cells["0", "0"] = rng.poisson(HOURLY / 60 * 9, minutes)
    seen = {(a, p): rng.binomial(n, rate if p == "0" else 1) for (a, p), n in cells.items()}
    if how == "weight":
        weighed = {(a, p, 1 / rate if p == "0" else 1): n for (a, p), n in seen.items()}
        return {"fields": {"weight": "w"}, "windows": []}, weighed
    unseen = {(None, "0", None): sum(cells[a, "0"] - seen[a, "0"] for a in "01")}
    return {"join": {"sampled": True}, "windows": []}, {
        (*c, None): n for c, n in seen.items()
    } | unseen


GOALS = [
    {"class": 1, "at_least": 0.8},
    {"class": 1, "max_drop": 0.05},
    {"metric": "f1", "class": 1, "at_least": 0.82},
    {"metric": "macro_f1", "at_least": 0.9},
    {"metric": "accuracy", "at_least": 0.965},
]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["weight", "sampled"])
@pytest.mark.parametrize("goal", GOALS, ids=lambda goal: "-".join(map(str, goal.values())))
def test_a_steady_model_is_not_paged_and_a_drop_is(how, goal):
    config, counts = traffic(how, np.repeat([0.85, 0.5], [STEADY, 600]))
    first, *_ = breach_minutes(config | {"objectives": [goal]}, counts) - STEADY
    assert 0 < first < 480


@pytest.mark.slow
@pytest.mark.parametrize("how", ["weight", "sampled"])
def test_the_baseline_is_the_true_recall(how):
    config, counts = traffic(how, np.full(STEADY, 0.85), rate=0.02)
    board, end = board_after(config | {"objectives": GOALS[1:2]}, counts)
    [verdict] = board.view(end).verdicts
    assert verdict.enough_data and verdict.target == pytest.approx(0.8, abs=0.02)


def test_hits_alone_teach_no_baseline_and_are_not_enough_data_when_misses_are_rarely_seen():
    engine = Engine(fields={"weight": "w"}, objectives=GOALS[:2])
    metrics = engine.send(*[pair(1, 1)] * 250, *[pair(0, 0, w=100)] * 20).wait(MINUTE).metrics()
    assert (
        metrics.sum("objective_enough_data") == 0 and metrics("objective", kind="max_drop") is None
    )


@pytest.mark.slow
def test_a_change_in_how_much_is_reviewed_is_no_drop():
    rate = np.tile(np.repeat([0.02, 0.5, 0, 1], 720), 3)
    config, counts = traffic("sampled", np.full(len(rate), 0.85), rate)
    assert not len(breach_minutes(config | {"objectives": GOALS[:1]}, counts))


def test_reviews_of_the_flagged_that_stop_are_no_drop():
    config, counts = traffic("sampled", np.full(2000, 0.85))
    stopped = np.arange(2000) >= 1000
    counts[None, "1", None] = (counts["1", "1", None] + counts["0", "1", None]) * stopped
    for answer in "01":
        counts[answer, "1", None] = counts[answer, "1", None] * ~stopped
    board, end = board_after(config | {"objectives": GOALS[:1]}, counts)
    assert not board.breaches(end) and not board.view(end).verdicts[0].enough_data


@pytest.mark.slow
def test_blocked_payments_neither_page_nor_hide_a_drop():
    join = {"horizon": "1h", "default_answer": 0}
    engine = Engine(join=join, fields={"withheld": "blocked"}, objectives=GOALS[:1])
    for minute, hits in enumerate([85] * 15 + [50] * 15):
        name = f"{minute}-{{}}".format
        events = [said(name(n), n < hits, blocked=n < hits and n % 5 > 0) for n in range(100)]
        engine.send(*events, *(told(e["id"], 1) for e in events if not e["blocked"])).wait(MINUTE)
        assert minute > 15 or engine.metrics()("objective_breached") == 0
    assert engine.metrics()("objective_breached") == 1


@pytest.mark.slow
@pytest.mark.parametrize("gap", [DAY, 30 * MINUTE])
def test_precision_is_judged_on_settled_pairs_after_a_stray_pair_or_a_pause(gap):
    goal = {"metric": "precision", "class": 1, "max_drop": 0.1}
    engine = Engine(objectives=[goal], join={"horizon": "10m", "default_answer": 0})
    engine.send(pair(1, 1, id="old", timestamp=NOW - DAY))
    for minute in range(50):
        names = [f"{minute}-{n}" for n in range(60)]
        engine.send(*(said(n, 1) for n in names), *(told(n, 1) for n in names[:30]))
        assert engine.wait(gap if minute == 25 else MINUTE).metrics()("objective_breached") == 0
    assert engine.metrics()("objective") == pytest.approx(0.4, abs=0.01)
