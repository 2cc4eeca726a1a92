"""Strata follow whatever chose the answers, and counts are read as they were gathered."""

import json

import numpy as np
import pytest
from pytest import approx

from recalld.config.values import DAY, HOUR, MINUTE, SECOND
from recalld.errors import ConfigError
from tests.support import crossings
from tests.support.crossings import Way
from tests.support.engine import NOW, Engine, pair, said, told

SAMPLED = {"join": {"sampled": True, "horizon": "2d"}}
GOAL = {"class": 1, "at_least": 0.8}


def reviewed(chance, size=20_000, shadow=None, seed=1, rounds=1, **config):
    """`chance` is that of a review, by score. With several, each round takes the next."""
    rng, engine = np.random.default_rng(seed), None
    for each in chance if isinstance(chance, list) else [chance] * rounds:
        way = Way(SAMPLED, each)
        engine = engine or Engine(**crossings.config_of(way, [""], shadow) | config)
        predictions, answers, _ = crossings.traffic(rng, way, "", engine.now, size, shadow)
        engine.send(*predictions).wait(crossings.ROUND).send(*answers)
    return engine


def near_threshold(score):
    return crossings.WAYS["sampled near the threshold"].answered(score)


@pytest.mark.slow
def test_a_queue_that_is_sorted_by_score_gives_no_recall_and_names_the_scores():
    engine = reviewed(lambda score: score >= 0.3, objectives=[GOAL]).wait(HOUR)
    metrics = engine.metrics()
    assert metrics("recall", class_="1") is metrics("precision", class_="0") is None
    assert metrics("roc_auc") is metrics("estimated_recall") is None
    assert metrics("precision", class_="1") == approx(crossings.truth("old")["precision"], abs=0.03)
    assert metrics("objective_breached") == metrics("objective_enough_data") == 0
    why = "no prediction of '0' with a score from 0 to 0.3"
    assert why in engine.detail(model="old")["warnings"][0]
    assert why in engine.history("old")[0]["left_out"]


@pytest.mark.slow
def test_flagged_scores_that_are_never_reviewed_leave_out_precision_too():
    metrics = reviewed(lambda score: np.where(score >= 0.9, 0, 0.5)).metrics()
    assert metrics("precision", class_="1") is None and metrics("precision", class_="0") > 0.9


def test_a_queue_that_is_sorted_by_confidence_is_seen_among_several_classes():
    engine = Engine(**SAMPLED, classes=["a", "b", "c"])
    engine.send(*(said(n, [0.4, 0.3, 0.3] if n < 100 else [0.9, 0.05, 0.05]) for n in range(900)))
    assert engine.send(*(told(n, "abc"[n % 3]) for n in range(100))).metrics()("accuracy") is None


@pytest.mark.slow
def test_reviews_that_are_likelier_near_the_threshold_give_the_truth_and_no_page():
    engine = reviewed(near_threshold, 3000, rounds=30, objectives=[GOAL])
    metrics = engine.metrics()
    assert metrics("recall", class_="1") == approx(crossings.truth("old")["recall"], abs=0.015)
    assert not engine.breaches() and metrics("objective_enough_data") == 1


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_turn_to_reviews_near_the_threshold_and_back_is_no_drop(seed):
    def evenly(score):
        return np.where(score >= 0.5, 0.9, 0.08)

    chances = ([evenly] * 25 + [near_threshold] * 25) * 2
    assert not reviewed(chances, 150, seed=seed, objectives=[GOAL]).breaches()


@pytest.mark.slow
def test_even_reviews_are_no_more_than_a_tenth_wider_for_having_scores():
    def width(engine):
        metrics = engine.metrics()
        return metrics("recall_upper", class_="1") - metrics("recall_lower", class_="1")

    way, widths = crossings.WAYS["sampled by class"], []
    for seed in range(20):
        events, answers, _ = crossings.traffic(
            np.random.default_rng(seed), way, "", NOW, 3000, None
        )
        unscored = [said(e["id"], e["score"] >= 0.5) for e in events]
        both = (
            Engine(**SAMPLED, threshold=0.5).send(*each, *answers) for each in (events, unscored)
        )
        widths.append(list(map(width, both)))
    assert np.mean(widths, axis=0)[0] <= 1.1 * np.mean(widths, axis=0)[1]


@pytest.mark.slow
def test_a_shadow_is_weighed_by_the_prediction_of_the_model_that_acts():
    engine = reviewed(lambda score: np.where(score >= 0.5, 1, 0.1), 40_000, "paired", seed=2)
    metrics, truth = engine.restart().metrics(), crossings.truth("new")
    for name in ("recall", "precision"):
        low, high = (
            metrics(f"{name}_{end}", model="new", class_="1") for end in ("lower", "upper")
        )
        assert truth[name] - 0.07 < low < truth[name] < high < truth[name] + 0.07


def test_a_shadow_of_a_model_whose_unflagged_are_never_reviewed_has_no_precision():
    engine = reviewed(lambda score: score >= 0.5, 3000, "paired")
    assert engine.metrics()("precision", model="new", class_="1") is None
    assert "its baseline predicted '0'" in str(engine.detail(model="new")["warnings"])
    assert "For 'new', no prediction of" in engine.compared()["summary"]


def test_what_the_model_that_acts_withheld_takes_no_default_in_its_shadow():
    join, models = {"horizon": "1h", "default_answer": 0}, {"new": {"baseline": "old"}}
    engine = Engine(join=join, models=models, fields={"withheld": "blocked"})
    engine.send(*(said(n, 1, model="new") for n in range(40)))
    engine.send(*(said(n, 1, model="old", blocked=n >= 10) for n in range(40)))
    metrics = engine.send(*(told(n, 1) for n in range(8))).wait(2 * HOUR).metrics()
    assert metrics("precision", model="new", class_="1") == approx(0.8)
    assert (metrics("withheld_total", model="new"), metrics.sum("pending")) == (30, 0)


@pytest.mark.slow
def test_young_predictions_change_no_difference_period_or_breach():
    engine = reviewed(
        crossings.WAYS["sampled by class"].answered,
        2000,
        "unpaired",
        rounds=8,
        objectives=[GOAL | {"at_least": 0.99}],
    )

    def figures():
        [day] = engine.history("new", **{"class": "1"})
        return engine.compared()["difference"], day["recall"], engine.breaches()[0]["during"]

    before = figures()
    engine.send(
        *({"id": f"{m}{n}", "score": 0.9, "model": m} for m in ("old", "new") for n in range(9000))
    )
    engine.send(told("old0", 1), told("new0", 1))
    assert figures() == approx(before, abs=0.002)


@pytest.mark.slow
def test_in_their_first_hour_steady_models_stand_for_all_but_their_last_few_predictions():
    rng, engine = np.random.default_rng(1), Engine(**SAMPLED)
    rows = [(f"m{m}", at, int(rng.random() < 0.1)) for m in range(20) for at in range(3000)]
    engine.now += 3000 * SECOND
    engine.send(
        *(said(f"{m} {at}", p, model=m, timestamp=NOW + at * SECOND) for m, at, p in rows),
        *(
            told(f"{m} {at}", p, timestamp=NOW + (at + 5) * SECOND)
            for m, at, p in rows
            if at < 2995 and rng.random() < (0.5 if p else 0.01)
        ),
    )
    assert engine.metrics().sum("support", window="all") == approx(60_000, rel=0.012)


def test_the_last_pairs_are_not_compared():
    engine = Engine(windows=["1h", "last100"]).send(
        pair(1, 1, model="new"), pair(1, 1, model="old")
    )
    with pytest.raises(ConfigError, match=r"last100 .* is not compared"):
        engine.compared(baseline="old", window="last100")


def payments(prefix=""):
    """Half of the flagged are blocked. Recall is 90 / 100."""
    flagged = [pair(1, 1, id=f"{prefix}p{n}") for n in range(45)]
    flagged += [said(f"{prefix}b{n}", 1, blocked=True) for n in range(45)]
    return flagged + [pair(n < 10, 0, id=f"{prefix}u{n}") for n in range(100)]


@pytest.mark.slow
@pytest.mark.parametrize("own", ["weight", "withheld"])
def test_the_fields_of_another_source_change_nothing(own):
    table = {
        "url": "sqlite://",
        "table": "t",
        "fields": {"weight": "w"} if own == "withheld" else {"withheld": "x"},
    }
    config = {
        "join": {"horizon": "1d"},
        "fields": {"withheld": "blocked"} if own == "withheld" else {},
    }
    found = []
    for sql in ([], [table]):
        engine = Engine(**config, sql=sql, objectives=[GOAL], windows=["5m"])
        for minute in range(10):
            engine.send(*payments(minute), said(minute, 0)).wait(MINUTE)
        metrics = engine.send(told(0, 0)).metrics()
        found.append(
            [
                s
                for name in ("recall", "samples", "objective_evidence")
                for s in metrics.matching(name)
            ]
        )
    assert found[0] == found[1]
    assert own == "weight" or metrics("recall", class_="1") == approx(0.9)


def test_whole_pairs_from_before_withheld_was_set_stand_only_for_themselves():
    engine = Engine(windows=["3d"]).send(*[pair(1, 1)] * 800, *[pair(1, 0)] * 200).wait(DAY)
    engine.save().reload(windows=["3d"], join={}, fields={"withheld": "blocked"})
    engine.send(
        *(said(n, 1, blocked=n >= 8) for n in range(80)), *(said(-n, 0) for n in range(1, 21))
    )
    metrics = engine.send(*(told(n, 1) for n in range(-20, 8))).metrics()
    days = [row["recall"] for row in engine.history(**{"class": "1"})]
    assert [metrics("recall", class_="1", window=w) for w in ("3d", "all")] + days == approx(
        [0.8] * 4
    )


def test_sampled_counts_stay_scaled_when_the_setting_goes_and_joined_ones_follow_when_it_comes():
    events = [said(n, n < 80) for n in range(1080)] + [told(n, n < 82) for n in range(180)]
    for before, after in ((SAMPLED, {"join": {}}), ({"join": {}}, SAMPLED)):
        engine = Engine(**before).send(*events).save().restart(**after)
        assert engine.metrics()("recall", class_="1") == approx(0.8)


def test_a_change_of_settings_leaves_no_gap_while_the_first_answers_are_awaited():
    engine = Engine(join={}).send(*(pair(n % 2, n % 2, id=n) for n in range(500)))
    engine.save().reload(**SAMPLED).send(said("a", 0), said("b", 1))
    assert engine.metrics()("recall", class_="1") == 1


@pytest.mark.parametrize("config", [SAMPLED, {"join": {}, "fields": {"withheld": "blocked"}}])
def test_the_last_pairs_give_no_estimate_or_share_of_scaled_predictions(config):
    way = Way(config, blocked=lambda score: np.where(score >= 0.5, 0.5, 0))
    predictions, answers, _ = crossings.traffic(np.random.default_rng(1), way, "", NOW, 3000, None)
    engine = Engine(**config, threshold=0.5, windows=["last900"]).send(*predictions, *answers)
    metrics = engine.metrics()
    for name in ("estimated_recall", "estimated_accuracy", "predicted_share", "precision"):
        assert metrics.matching(name, window="all") and not metrics.matching(name, window="last900")
    assert engine.detail("last900", "old")["predicted"] == []


def test_a_class_that_is_never_answered_under_weights_has_its_share_once():
    engine = Engine(join={}, fields={"weight": "w"}, windows=["1h"])
    engine.send(*(pair("a", "a", id=n, w=2) for n in range(1000))).wait(DAY)
    engine.send(*(said(f"n{n}", "b" if n < 400 else "a") for n in range(1000)))
    detail = engine.detail("1h")
    assert sorted((row["class"], row["share"]) for row in detail["predicted"]) == [
        ("a", 0.6),
        ("b", 0.4),
    ]
    assert [row["prediction"] for row in detail["basis"]] == ["a", "b"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_breach_has_the_same_figures_on_the_page_and_in_backtest(cli, tmp_path, seed):
    rng, engine, sent = np.random.default_rng(seed), Engine(objectives=[GOAL]), []
    for at in range(4 * 144):
        recall = 0.5 if 400 <= at < 430 else 0.97 if at < 250 else 0.88
        times = np.sort(rng.integers(10 * MINUTE, size=10)).tolist()
        events = [pair(1, rng.random() < recall, timestamp=engine.now + time) for time in times]
        sent += events
        engine.wait(10 * MINUTE).send(*events)
    (tmp_path / "e.jsonl").write_text("\n".join(map(json.dumps, sent)))
    tested = json.loads(
        cli("backtest", "e.jsonl", "--format", "json", config={"objectives": [GOAL]}).out
    )
    figures = [
        [(b["onset"], b["before"], b["during"]) for b in each]
        for each in (engine.breaches(), tested)
    ]
    assert figures[0] == figures[1] != []
