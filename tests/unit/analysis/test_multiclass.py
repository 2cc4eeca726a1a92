import gzip
import json

import numpy as np
import pytest
from sklearn import metrics as reference

from recalld.config.values import DAY, HOUR, MINUTE
from recalld.ingest.event import FEWEST_KEPT
from tests.support.data import path_of
from tests.support.engine import Engine, pair, said, told
from tests.support.simulation import drift_warnings


def softmax_model(classes, size, skill, seed=0):
    """Well calibrated: each answer is drawn from the probabilities."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, skill, (size, classes))
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    return (chances.cumsum(axis=1) < rng.random((size, 1))).sum(axis=1), chances


def macro_auc(answers, chances, **more):
    return np.mean(
        [reference.roc_auc_score(answers == c, chances[:, c], **more) for c in set(answers)]
    )


@pytest.mark.slow
def test_cifar_through_the_join_and_a_restart_is_scikit_learns():
    with gzip.open(path_of("cifar10-probabilities.jsonl.gz")) as file:
        rows = list(map(json.loads, file))
    answers, chances = (np.array([row[key] for row in rows]) for key in ("answer", "prediction"))
    engine = Engine(join={}, top_k=[3], segments={"half": "half"}, windows=["1h", "last10000"])
    engine.send(
        *(said(n, row["prediction"], half=n % 2) for n, row in enumerate(rows))
    ).save().restart()
    metrics = (
        engine.send(*(told(n, row["answer"]) for n, row in enumerate(rows)))
        .save()
        .restart()
        .metrics()
    )
    losses = -np.log(chances[np.arange(len(rows)), answers].clip(np.finfo(float).eps))
    for window in ("all", "1h", "last10000"):
        assert metrics("log_loss", window=window) == pytest.approx(losses.mean())
        assert metrics("macro_roc_auc", window=window) == pytest.approx(
            macro_auc(answers, chances), abs=2e-4
        )
        wanted = reference.top_k_accuracy_score(answers, chances, k=3)
        assert metrics("top_k_accuracy", window=window) == pytest.approx(wanted, abs=3e-4)
    assert metrics("segment_log_loss", value="0") == pytest.approx(losses[::2].mean())


def test_weights_and_corrections_hold():
    answers, chances = softmax_model(4, 300, 2)
    weights = 1 + np.arange(300) % 7
    engine = Engine(join={}, fields={"weight": "w"}, top_k=[2])
    engine.send(
        *(
            pair(n % 4, c, id=n, w=w)
            for n, (c, w) in enumerate(zip(chances.tolist(), weights.tolist(), strict=True))
        )
    )
    metrics = engine.wait(MINUTE).send(*map(told, range(300), answers.tolist())).metrics()
    more = {"sample_weight": weights}
    assert metrics("log_loss") == pytest.approx(reference.log_loss(answers, chances, **more))
    assert metrics("top_k_accuracy") == pytest.approx(
        reference.top_k_accuracy_score(answers, chances, k=2, **more)
    )
    assert metrics("macro_roc_auc") == pytest.approx(macro_auc(answers, chances, **more), abs=0.001)


@pytest.mark.slow
def test_a_thousand_classes_keep_a_half_small_and_leave_out_what_that_cannot_tell():
    answers, chances = softmax_model(1000, 1500, 5)
    truth = -np.log(chances[np.arange(1500), answers]).mean(), macro_auc(answers, chances)
    whole = Engine(top_k=[5]).send(*map(pair, answers.tolist(), chances.tolist())).metrics()
    assert (whole("log_loss"), whole("macro_roc_auc")) == (
        pytest.approx(truth[0]),
        pytest.approx(truth[1], abs=0.001),
    )
    engine = Engine(join={}, top_k=[5]).send(*map(said, range(1500), chances.tolist()))
    assert max(len(body) for page in engine.store.pages("entries") for _, body in page) < 400
    joined = engine.send(*map(told, range(1500), answers.tolist())).metrics()
    assert joined("top_k_accuracy") == whole("top_k_accuracy")
    beyond = 1 - reference.top_k_accuracy_score(answers, chances, k=FEWEST_KEPT, labels=range(1000))
    assert beyond > 0.01 and joined("macro_roc_auc") is None and joined("log_loss") is None


def test_accuracy_is_estimated_before_the_answers_and_falls_with_harder_inputs():
    answers, chances = softmax_model(5, 3000, 3)
    engine = Engine(join={}).send(*map(pair, answers.tolist(), chances.tolist())).wait(DAY)
    answers, chances = softmax_model(5, 3000, 1, seed=1)
    metrics = engine.send(*map(said, range(3000), chances.tolist())).metrics()
    truth = np.mean(answers == chances.argmax(axis=1))
    assert metrics("estimated_accuracy", window="1h") == pytest.approx(truth, abs=0.04)
    assert metrics("accuracy") > truth + 0.2 and metrics("score_drift", window="1h") > 0.3


def test_only_the_likeliest_classes_give_no_log_loss():
    ranked = [
        {"label": "a", "score": 0.5},
        {"label": "b", "score": 0.2},
        {"label": "c", "score": 0.1},
    ]
    metrics = Engine(top_k=[2, 5]).send(*(pair(answer, ranked) for answer in "abcd")).metrics()
    assert [metrics("top_k_accuracy", k=k) for k in "25"] == [0.5, None]
    assert (metrics("log_loss"), metrics("macro_roc_auc"), metrics("calibration_error")) == (
        None,
        None,
        0.25,
    )


def test_the_share_of_each_class_counts_predictions_that_still_wait():
    engine = (
        Engine(join={}).send(*(said(n, "a" if n % 4 else "b") for n in range(400))).wait(2 * HOUR)
    )
    metrics = engine.send(*(said(f"x{n}", "a") for n in range(200)), told(0, "b")).metrics()
    assert [metrics("predicted_share", class_=name, window="1h") for name in "ab"] == [1, 0]
    assert metrics("prediction_drift", window="1h") > 0.3 and metrics("prediction_drift") is None


@pytest.mark.slow
def test_drift_is_quiet_through_daily_cycles_and_warns_within_an_hour_of_a_collapse():
    assert drift_warnings(per_hour=500, days=0.3) == []
    [first, *_] = drift_warnings(per_hour=500, days=0.3, collapse_at=300)
    assert 300 < first <= 360
