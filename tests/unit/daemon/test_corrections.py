"""A correction changes only the counts that hold its pair, and a new count takes no late half."""

from contextlib import closing
from unittest.mock import patch

import pytest
from pytest import approx

from recalld.config.values import HOUR, MINUTE
from recalld.ingest.event import Extras
from recalld.state.store.opening import open_store
from tests.support.engine import Engine, pair, said, told

JOIN = {"horizon": "1d"}
GOAL = {"class": 1, "at_least": 0.8}


@pytest.fixture(params=["saved", "in the journal"])
def change(request):
    def changed(engine, **config):
        return (engine.save() if request.param == "saved" else engine).reload(**config)

    return changed


def least(engine):
    return engine.least_count()


def both(name, answer, new, old):
    return [said(name, new, model="new"), said(name, old, model="old"), told(name, answer)]


def test_ids_from_before_a_baseline_never_enter_the_paired_counts(change):
    engine = Engine(join=JOIN).send(*(e for n in range(50) for e in both(n, 1, 0, 1)))
    change(engine, join=JOIN, models={"new": {"baseline": "old"}})
    engine.send(*(e for n in range(50, 150) for e in both(n, 1, int(n >= 57), 1)))
    found = engine.wait(MINUTE).send(*(told(n, 0) for n in range(50))).compared(metric="accuracy")
    assert (found["kind"], found["pairs"], found["difference"]) == ("paired", 100, approx(-0.07))


def test_paired_counts_follow_their_answers_while_the_config_lacks_the_baseline(change):
    shadow = {"join": JOIN, "models": {"new": {"baseline": "old"}}}
    engine = Engine(**shadow).send(*(e for n in range(10) for e in both(n, 1, 0, 1)[:2]))
    change(engine, join=JOIN).send(*(told(n, 1) for n in range(10))).wait(MINUTE)
    found = change(engine, **shadow).send(told(0, 0)).compared(metric="accuracy")
    assert (found["pairs"], found["difference"]) == (10, approx(-0.8))


def test_a_new_objective_window_or_history_takes_no_late_answer_to_an_earlier_prediction(change):
    join = JOIN | {"time": "prediction", "default_answer": 0}
    engine = Engine(join=join, windows=["24h"], history="off")
    for minute in range(10):
        engine.send(*(said(f"{minute} {n}", n >= 5) for n in range(100)))
        engine.send(*(told(f"{minute} {n}", 1) for n in range(5, 100))).wait(MINUTE)
    change(engine, join=join, windows=["24h", "2h"], objectives=[GOAL])
    engine.send(*(told(f"{minute} {n}", 1) for minute in range(10) for n in range(5))).wait(HOUR)
    metrics = engine.metrics()
    assert metrics("recall", class_="1", window="24h") == approx(0.95)
    assert metrics("samples", window="2h") == 0 and not engine.breaches() and not engine.history()


def appealed(engine):
    """Of 2,000 earlier pairs, 100 turn out to be misses."""
    return engine.send(*(told(n, 1) for n in range(1900, 2000))).wait(10 * MINUTE)


def with_earlier_pairs(store=None, **config):
    engine = Engine(store, join=JOIN, **config)
    return engine.send(*(pair(n < 1900, n < 1900, id=n, model="m") for n in range(2000))).wait(
        MINUTE
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            {"models": {"other": {"objectives": [GOAL]}}},
            {"models": {name: {"objectives": [GOAL]} for name in ("other", "m")}},
        ),
        ({"objectives": [GOAL], "models": {"m": {"objectives": []}}}, {"objectives": [GOAL]}),
    ],
)
def test_an_objective_that_another_model_has_takes_no_earlier_correction(change, before, after):
    engine = appealed(change(with_earlier_pairs(**before), join=JOIN, **after))
    assert not engine.breaches() and engine.metrics()("recall", class_="1") == approx(0.95)


def test_an_objective_that_comes_back_takes_no_correction_of_what_it_missed(change):
    engine = change(Engine(join=JOIN, objectives=[GOAL]).send(pair(1, 1, model="m")), join=JOIN)
    engine.send(*(pair(n < 1900, n < 1900, id=n, model="m") for n in range(2000))).wait(MINUTE)
    assert not appealed(engine.save().reload(join=JOIN, objectives=[GOAL])).breaches()


def test_a_forgotten_objective_takes_no_correction_of_what_it_forgot(cli):
    with closing(open_store("s.db")) as store:
        now = with_earlier_pairs(store, objectives=[GOAL]).now
    config = {"join": JOIN, "objectives": [GOAL], "state": "s.db"}
    assert cli("state", "forget", "m", "--objectives", config=config).status == 0
    with closing(open_store("s.db")) as store:
        engine = Engine(store, **config)
        assert not appealed(engine.wait(now - engine.now)).breaches()


def test_ranks_hold_no_pair_from_before_top_k(change):
    engine = Engine(join=JOIN).send(pair(0, [0.6, 0.3, 0.1], id=1))
    change(engine, join=JOIN, top_k=[2]).send(pair(1, [0.6, 0.3, 0.1], id=2)).wait(MINUTE)
    assert engine.send(told(1, 2)).metrics()("top_k_accuracy") == 1 and least(engine) >= 0


def test_a_stored_pair_whose_score_its_segment_went_without_is_not_taken_from_it(change):
    """Formats 2 and 3 counted pairs so at the memory limit."""
    config = {"join": JOIN, "segments": {"site": "site"}}
    with patch("recalld.join.pairs.extras_for", lambda _: int(Extras.SCORES)):
        engine = Engine(**config).send(pair(1, 1, id=1, score=0.9))
    change(engine, **config).wait(MINUTE).send(told(1, 0))
    assert least(engine) >= 0 and engine.metrics()("brier") == approx(0.81)
    assert (engine.metrics()("segment_samples"), engine.metrics()("segment_brier")) == (1, None)


def test_a_score_that_was_not_counted_is_not_taken_back(change):
    engine = Engine(join=JOIN).send(said(1, 0, score=0.2), told(1, 2))
    change(engine, join=JOIN, positive=1).wait(MINUTE).send(told(1, 0))
    assert least(engine) >= 0
