"""Scores under weights, `join.sampled` and `fields.withheld`."""

import json

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics as sk

from recalld.config.values import DAY, HOUR, MINUTE
from recalld.errors import ConfigError
from tests.support.engine import NOW, Engine, pair, said, told
from tests.support.oracle import assert_as_scikit_learn
from tests.support.programs import ROOT

SAMPLED = {"join": {"sampled": True, "horizon": "2d"}}
BLOCKING = {
    "join": {"horizon": "1d", "default_answer": 0},
    "fields": {"withheld": "action == 'block'"},
}


def reviewed(prefix, time, delay=HOUR):
    """100 flagged, all reviewed; 1,000 not, of which 100 are. Recall is 80 / (80 + 20)."""
    flagged = [said(f"{prefix}f{n}", 1, timestamp=time) for n in range(100)]
    others = [said(f"{prefix}u{n}", 0, timestamp=time) for n in range(1000)]
    answers = [told(f"{prefix}f{n}", n < 80, timestamp=time + delay) for n in range(100)]
    answers += [told(f"{prefix}u{n}", n < 2, timestamp=time + delay) for n in range(100)]
    return flagged + others + answers


def test_sampled_pairs_weigh_as_scikit_learn_would_for_every_segment_and_score():
    rng = np.random.default_rng(1)
    answer, site = rng.random(6000) < 0.2, rng.integers(2, size=6000)
    score = 1 / (1 + np.exp(1.5 - rng.normal(2.5 * answer)))
    flagged = score >= 0.5
    seen = np.zeros(6000, bool)
    for each in (0, 1):  # evenly along the scores, so that each class is one pool
        ranked = np.flatnonzero(site == each)[score[site == each].argsort()]
        place = (np.arange(len(ranked)) + 5) % 10
        seen[ranked] = place < np.where(flagged[ranked], 9, 1 + 2 * each)
    engine = Engine(**SAMPLED, threshold=0.5, segments={"site": "site"})
    engine.send(*({"id": n, "score": float(score[n]), "site": int(site[n])} for n in range(6000)))
    metrics = (
        engine.send(*(told(int(n), bool(answer[n])) for n in np.flatnonzero(seen)))
        .restart()
        .metrics()
    )
    for prefix, own, labels in (("", site >= 0, {}), ("segment_", site == 1, {"value": "1"})):
        scale = [(own & (flagged == f)).sum() / (own & seen & (flagged == f)).sum() for f in (0, 1)]
        rows = own & seen
        weights = np.array(scale)[flagged[rows].astype(int)]
        both = ([str(int(v)) for v in column[rows]] for column in (answer, flagged))
        assert_as_scikit_learn(metrics, *both, weights, prefix, window="5m", **labels)
        for name, oracle in (("roc_auc", sk.roc_auc_score), ("log_loss", sk.log_loss)):
            expected = oracle(answer[rows], score[rows], sample_weight=weights)
            assert metrics(prefix + name, **labels) == approx(expected, abs=0.003)
    assert metrics("estimated_recall") == approx(flagged[answer].mean(), abs=0.05)
    assert metrics("true_positives_total", class_="1") == (seen & answer & flagged).sum()


@pytest.mark.slow
def test_predictions_too_young_for_an_answer_do_not_distort_the_rates():
    engine = Engine(**SAMPLED)
    for hour in range(2, 10):
        engine.send(*reviewed(hour, NOW - hour * HOUR))
    metrics = engine.send(*(said(n, 0, timestamp=NOW - MINUTE) for n in range(30_000))).metrics()
    assert [metrics("recall", class_="1", window=w) for w in ("24h", "all")] == approx([0.8, 0.8])
    engine.send(pair(1, 1, id="quick"))
    assert engine.metrics()("recall", class_="1", window="5m") is None
    assert "too young" in engine.detail("5m")["warnings"][0]


def test_a_burst_whose_answers_are_a_little_overdue_is_still_young():
    engine = Engine(**SAMPLED)
    for minutes in range(2, 42, 4):
        engine.send(*reviewed(minutes, NOW - minutes * MINUTE, delay=2 * MINUTE))
    burst = (said(n, 1, timestamp=NOW - 3 * MINUTE - 10_000 + 6 * n) for n in range(12_000))
    assert engine.send(*burst).metrics()("recall", class_="1") == approx(0.8, abs=0.01)


def test_a_class_with_no_review_leaves_only_precision_and_says_why():
    engine = Engine(**SAMPLED, windows=["last50"]).send(pair(1, 1, id=1), said(2, 0))
    metrics = engine.metrics()
    assert (metrics("precision", class_="1"), metrics("samples")) == (1, 1)
    assert (
        not {"recall", "accuracy", "f1", "macro_f1", "confusion", "support"}
        & metrics.by_name.keys()
    )
    assert "no prediction of '0' has an answer" in engine.detail()["warnings"][0]
    assert engine.send(told(2, 1)).metrics()("recall", class_="1") == 0.5
    assert engine.metrics()("recall", class_="1", window="last50") is None
    assert "`lastN`" in engine.detail("last50")["warnings"][0]


def payments(let_through, weight=None):
    events = [said(f"b{n}", 1, action="block") for n in range(40 - let_through)]
    events += [said(f"p{n}", 1, w=weight) for n in range(let_through)]
    events += [said(f"u{n}", 0) for n in range(100)]
    return (
        events
        + [told(f"p{n}", 1) for n in range(let_through * 4 // 5)]
        + [told(f"u{n}", 1) for n in range(8)]
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_those_let_through_stand_for_the_blocked_who_take_no_default(weighted):
    fields = BLOCKING["fields"] | ({"weight": "w"} if weighted else {})
    engine = Engine(join=BLOCKING["join"], fields=fields).send(*payments(10, weight=4))
    assert engine.metrics()("recall", class_="1") == approx(0.8)
    metrics = engine.wait(2 * DAY).save().restart().metrics()
    assert [metrics(name, class_="1") for name in ("precision", "recall")] == approx([0.8, 0.8])
    assert (metrics("samples"), metrics("withheld_total"), metrics.sum("pending")) == (110, 30, 0)
    assert engine.detail()["basis"][1] == {
        "prediction": "1",
        "pairs": 10,
        "stands_for": 40,
        "withheld": 30,
    }


def test_with_none_let_through_recall_is_absent_and_no_objective_pages():
    engine = Engine(**BLOCKING, objectives=[{"class": 1, "at_least": 0.8}])
    metrics = engine.send(*payments(0)).wait(2 * DAY).metrics()
    assert metrics("recall", class_="1") is metrics("accuracy") is None
    assert metrics("objective_breached") == metrics("objective_enough_data") == 0
    assert "withheld" in engine.detail()["warnings"][0]


def test_a_withheld_prediction_that_is_answered_after_all_stands_for_itself():
    engine = Engine(**BLOCKING).send(said(1, 1, action="block"), said(2, 1, action="block"))
    assert engine.send(told(1, 1)).metrics().cells() == {("1", "1"): 2}
    assert engine.send(told(2, 0)).metrics().cells() == {("1", "1"): 1, ("0", "1"): 1}


def test_withheld_needs_no_join_and_must_be_true_or_false():
    engine = Engine(fields={"withheld": "blocked"})
    engine.send(
        {"prediction": 1, "blocked": "TRUE"},
        pair(1, 1, blocked=False),
        pair(1, 0),
        pair(1, 1, blocked="block"),
    )
    assert engine.metrics()("recall", class_="1") == approx(2 / 3)
    assert "neither true nor false" in engine.refusals()


@pytest.mark.parametrize(
    "config",
    [
        SAMPLED | {"fields": {"weight": "w"}},
        SAMPLED | {"kafka": {"topics": [{"name": "t", "fields": {"weight": "w"}}]}},
        SAMPLED | {"models": {"m": {"join": {"default_answer": 0}}}},
        SAMPLED | {"multilabel": True},
    ],
)
def test_settings_that_contradict_each_other_are_refused(config):
    with pytest.raises(ConfigError, match="sampled"):
        Engine(**config)


def test_uneven_answers_with_no_setting_are_named_with_the_settings_that_would_help(caplog):
    engine = Engine(join={}).send(*reviewed("", NOW - DAY))
    engine.loop.log_warnings(fewest=20)
    assert "predictions of '1' are answered more" in caplog.text and "sampled: true" in caplog.text
    assert "withheld: FIELD" in str(engine.detail()["warnings"])
    even = Engine(join={}).send(
        *(said(n, n % 2) for n in range(400)), *(told(n, 1) for n in range(99))
    )
    assert "sampled" not in str(even.detail()["warnings"])


def test_it_says_how_many_more_reviews_would_do_and_that_many_do():
    def engine_with(reviews):
        unflagged = [pair(n < reviews * 0.02, 0, w=10_000 / reviews) for n in range(reviews)]
        engine = Engine(fields={"weight": "w"}, objectives=[{"class": 1, "at_least": 0.7}])
        return engine.send(*[pair(1, 1)] * 800, *unflagged)

    [advice] = [w for w in engine_with(100).detail()["warnings"] if "reviews" in w]
    assert advice.endswith("more reviews a day of what is predicted '0' would do.")
    more = int(advice.split("About ")[1].split()[0].replace(",", ""))
    assert 300 < more < 2000 and engine_with(100 + more).metrics()("recall_lower", class_="1") > 0.7


def test_the_moderation_and_fraud_examples_give_the_true_ratios(cli, tmp_path):
    def scores(name, events):
        (tmp_path / "e.jsonl").write_text("\n".join(map(json.dumps, events)))
        return cli(
            "report", "e.jsonl", "-c", ROOT / "config" / name, "--format", "prometheus"
        ).metrics

    names = ("ok", "abuse")
    posts = [
        {"post_id": e["id"], "timestamp": e["timestamp"]}
        | ({"verdict": names[e["answer"]]} if "answer" in e else {"abuse_score": e["prediction"]})
        for e in reviewed("", NOW, delay=0)
    ]
    assert scores("moderation.yaml", posts)("recall", class_="abuse") == approx(0.8)
    paid = [
        {"payment_id": e["id"], "timestamp": NOW, "action": e.get("action")}
        | ({"outcome": "fraud"} if "answer" in e else {"risk": e["prediction"]})
        for e in payments(10)
    ]
    metrics = scores(
        "fraud.yaml", [*paid, {"payment_id": "last", "risk": 0, "timestamp": NOW + 15 * DAY}]
    )
    assert [metrics(name, class_="fraud") for name in ("precision", "recall")] == approx([0.8, 0.8])
