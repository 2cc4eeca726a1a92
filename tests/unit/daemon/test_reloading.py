"""What is stored follows a changed config, or the change is refused."""

from contextlib import closing

import pytest

from recalld.config.values import DAY, HOUR, MINUTE
from recalld.errors import ConfigError
from recalld.state.store.opening import open_store
from tests.support.engine import Engine, pair, said, told

JOIN = {"horizon": "1d"}
USUAL = {
    "windows": ["30d", "last9"],
    "join": {"horizon": "10d"},
    "objectives": [{"class": 1, "max_drop": 0.1}],
}


@pytest.fixture(params=["reload", "restart"])
def change(request):
    return lambda engine, **config: getattr(engine.save(), request.param)(**config)


def breached():
    engine = Engine(**USUAL).send(said("waits", 1))
    for recall in [90] * 5 + [40] * 5:
        engine.send(*(pair(1, n < recall) for n in range(100))).wait(MINUTE)
    assert engine.metrics()("objective_breached") == 1
    return engine


def test_a_day_without_the_usual_config_destroys_nothing_and_says_so(change, caplog):
    engine = change(breached(), beta=1).send(pair(1, 1)).wait(DAY)
    assert (
        "no longer names: the window 30d; the window last9; the max_drop objective" in caplog.text
    )
    metrics = change(engine, **USUAL).send(told("waits", 1)).metrics()
    assert [metrics("samples", window=name) for name in ("30d", "last9")] == [1002, 9]
    assert (metrics("objective_breached"), metrics("objective")) == (1, pytest.approx(0.8))


def test_what_no_config_has_named_for_a_week_goes_with_a_log_line(change, caplog):
    engine = change(breached(), beta=1).wait(7 * DAY + HOUR).wait(MINUTE)
    assert "no longer kept: the window 30d" in caplog.text
    assert engine.wait(3 * DAY).metrics()("expired_total", half="prediction") == 1
    metrics = change(engine.send(pair(1, 1)), **USUAL).metrics()
    assert metrics("samples", window="30d") == metrics.sum("objective_breached") == 0


def test_a_new_window_or_objective_takes_no_correction_of_an_earlier_pair(change):
    engine = Engine(join=JOIN, windows=["1h"]).send(pair(1, 1, id="old"))
    change(engine, join=JOIN, windows=["1h", "2h"], objectives=[{"class": 1, "at_least": 0.8}])
    engine.send(pair(1, 1, id="new"), pair(1, 1, id="newer")).wait(1000)
    metrics = engine.send(told("old", 0), told("newer", 0)).restart().metrics()
    assert metrics.cells("2h") == {("1", "1"): 1, ("0", "1"): 1}
    assert metrics.cells("1h") == {("1", "1"): 1, ("0", "1"): 2}
    [stored] = engine.stored().objectives
    assert stored.detector.sums.tolist() == [1, 1, 0, 0]


def test_a_replica_with_the_old_config_fills_the_new_window_too(postgres):
    url = postgres.database()
    with closing(open_store(url)) as one, closing(open_store(url)) as other:
        new, old = Engine(one, windows=["1h"]), Engine(other, windows=["1h"])
        new.reload(windows=["1h", "2h"])
        old.send(pair(1, 1)).save().send(pair(1, 0)).save()
        assert new.restart().metrics()("samples", window="2h") == 2


@pytest.mark.parametrize(
    "later",
    [
        {"classes": ["Legit", "Fraud"], "positive": "Fraud"},
        {"classes": ["ok", "Fraud"], "positive": "Fraud", "aliases": {"legit": "ok"}},
    ],
)
def test_counts_halves_and_verdicts_follow_respelt_classes(change, later):
    usual = {"join": JOIN, "objectives": [{"class": "fraud", "at_least": 0.8}]}
    engine = Engine(**usual, classes=["legit", "fraud"], positive="fraud")
    for names in (range(50), range(50, 100)):
        engine.send(*(said(n, ["legit", "fraud"][n % 2], score=n % 2) for n in names))
    engine.send(*(told(n, ["legit", "fraud"][n % 2]) for n in range(50)), told(0, "fraud")).wait(
        MINUTE
    )
    change(engine, **usual, **later).send(*(told(n, ["legit", "fraud"][n % 2]) for n in range(100)))
    metrics = engine.wait(9 * MINUTE).metrics()
    assert metrics.cells() == {(name, name): 50 for name in later["classes"]}
    assert (metrics("roc_auc"), metrics("brier"), metrics("objective_breached")) == (1, 0, 0)
    assert metrics("true_positives_total", class_="Fraud") == 50


def test_a_waiting_class_that_is_no_longer_listed_makes_no_wrong_pair(change):
    engine = change(Engine(join=JOIN).send(said(1, 1)), join=JOIN, classes=["legit", "fraud"])
    metrics = engine.send(told(1, "fraud")).metrics()
    assert (metrics("pairs_total"), metrics("unusable_total")) == (0, 1)


def test_a_waiting_score_stays_about_the_class_that_it_was_sent_for(change):
    usual = {"join": JOIN, "classes": ["a", "b"]}
    engine = Engine(**usual, positive="a").send(said(1, "a", score=0.9), said(2, "b", score=0.1))
    metrics = change(engine, **usual, positive="b").send(told(1, "a"), told(2, "b")).metrics()
    assert (metrics("accuracy"), metrics("roc_auc")) == (1, None)
    assert change(engine, **usual, positive="a").metrics()("roc_auc") == 1


def test_multilabel_cannot_be_toggled_for_a_model_with_counts(change):
    engine = Engine(models={"tags": {"multilabel": True}}).send(pair(1, 1))
    change(engine, models={"tags": {"multilabel": False}})
    with pytest.raises(ConfigError, match="'default' is stored without `multilabel`"):
        change(engine, multilabel=True)
    assert engine.restart(beta=1).metrics()("pairs_total") == 1


@pytest.mark.parametrize(("horizon", "expired"), [("1h", 1), ("3d", 0)])
def test_waiting_halves_follow_another_horizon(change, horizon, expired):
    engine = change(Engine(join=JOIN).send(said(1, 1)), join={"horizon": horizon})
    assert engine.wait(HOUR // 2).metrics()("expired_total", half="prediction") == 0
    engine.wait(2 * HOUR if expired else 2 * DAY)
    assert engine.metrics()("expired_total", half="prediction") == expired
