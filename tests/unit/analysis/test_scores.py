import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics as sk
from sklearn.preprocessing import MultiLabelBinarizer

from recalld.config.values import HOUR, MINUTE
from tests.support.data import path_of
from tests.support.engine import Engine, pair
from tests.support.estimates import census_blocks
from tests.support.oracle import assert_as_scikit_learn

classes = st.sampled_from(["a", "b", "c", "7"])
weights = st.sampled_from([None, 0.25, 1, 3, 10.5])


@pytest.mark.slow
@given(
    st.lists(st.tuples(classes, classes, weights, st.sampled_from(["x", "y", None])), min_size=1)
)
def test_weighted_scores_of_the_whole_and_of_each_segment_are_scikit_learns(rows):
    costs = {"a": {"b": 5}, "b": {"b": -1}}
    engine = Engine(fields={"weight": "w"}, segments={"site": "at.site"}, beta=2, costs=costs)
    metrics = engine.send(*(pair(a, p, w=w, at={"site": site}) for a, p, w, site in rows)).metrics()

    def columns(chosen):
        return [r[0] for r in chosen], [r[1] for r in chosen], [r[2] or 1 for r in chosen]

    answers, predictions, weight = columns(rows)
    assert_as_scikit_learn(metrics, answers, predictions, weight, window="all")
    for site in {row[3] for row in rows}:
        own = columns([row for row in rows if row[3] == site])
        assert_as_scikit_learn(metrics, *own, "segment_", window="5m", value=site or "(none)")
    options = {"beta": 2, "average": "macro", "sample_weight": weight, "zero_division": 0}
    assert metrics("macro_fbeta") == approx(sk.fbeta_score(answers, predictions, **options))
    assert metrics("cost") == approx(
        sum(costs.get(a, {}).get(p, 0) * (w or 1) for a, p, w, _ in rows)
    )


def assert_multilabel_as_scikit_learn(metrics, answers, predictions, weight=None):
    binarizer = MultiLabelBinarizer().fit(answers + predictions)
    both = binarizer.transform(answers), binarizer.transform(predictions)
    assert metrics("accuracy") == approx(sk.accuracy_score(*both, sample_weight=weight))
    for average in ("micro", "macro", "weighted", None):
        options = {"average": average, "sample_weight": weight, "zero_division": 0}
        values = sk.precision_recall_fscore_support(*both, **options)
        for name, value in zip(("precision", "recall", "f1"), values[:3], strict=True):
            if average:
                assert (metrics(f"{average}_{name}") or 0) == approx(value)
            else:
                own = {s.labels["class"]: s.value for s in metrics.matching(name, window="all")}
                assert [own.get(str(c), 0) for c in binarizer.classes_] == approx(value.tolist())
    tn = sk.multilabel_confusion_matrix(*both, sample_weight=weight)[:, 0, 0].sum()
    assert metrics.sum("outcomes", window="all", outcome="tn") == approx(tn)


@pytest.mark.slow
@given(st.lists(st.tuples(st.lists(classes, max_size=3), st.lists(classes, max_size=3), weights)))
def test_multilabel_scores_are_scikit_learns(rows):
    rows = [(["a"], ["b", "c"], None), *rows]
    engine = Engine(multilabel=True, fields={"weight": "w"})
    metrics = engine.send(*(pair(a, p, w=w) for a, p, w in rows)).metrics()
    answers, predictions, weight = map(list, zip(*rows, strict=True))
    assert_multilabel_as_scikit_learn(metrics, answers, predictions, [w or 1 for w in weight])
    assert metrics("samples") == metrics("pairs_total") == len(rows)
    assert metrics("mcc") is metrics("confusion") is None


@pytest.mark.slow
def test_real_multilabel_predictions_score_as_in_scikit_learn(cli):
    path = path_of("audioset.jsonl.gz")
    rows = list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))
    metrics = cli("report", path, "--format", "prometheus", config={"multilabel": True}).metrics
    assert_multilabel_as_scikit_learn(
        metrics, *([r[k] for r in rows] for k in ("answer", "prediction"))
    )


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("centre", "spread"), [(0, 1), (-10, 1), (-16, 0.5), (9, 1), (0, 0.05), (0, 8)], ids=str
)
def test_score_metrics_are_scikit_learns_wherever_the_scores_pile_up(centre, spread, weighted):
    rng = np.random.default_rng(7)
    answers = (rng.random(20_000) < 0.05).astype(int)
    scores = 1 / (1 + np.exp(-centre - spread * rng.normal(1.5 * answers)))
    weight = rng.choice([1, 10] if weighted else [1], len(answers))
    rows = zip(answers.tolist(), scores.tolist(), weight.tolist(), strict=True)
    engine = Engine(threshold=0.5, fields={"weight": "w"}, segments={"site": "site"})
    metrics = engine.send(
        *({"answer": a, "score": s, "w": w, "site": "x"} for a, s, w in rows)
    ).metrics()
    given = {"sample_weight": weight}
    auc = sk.roc_auc_score(answers, scores, **given)
    assert metrics("roc_auc") == approx(auc, abs=0.001)
    assert metrics("segment_roc_auc") == approx(auc, abs=0.003)
    assert metrics("average_precision") == approx(
        sk.average_precision_score(answers, scores, **given), abs=0.01
    )
    assert metrics("log_loss") == approx(sk.log_loss(answers, scores, **given))
    assert metrics("brier") == approx(sk.brier_score_loss(answers, scores, **given))
    gaps = np.bincount((scores * 10).astype(int).clip(max=9), (answers - scores) * weight)
    assert metrics("calibration_error") == approx(np.abs(gaps).sum() / weight.sum())


@pytest.mark.slow
@given(
    st.lists(st.tuples(st.booleans(), st.sampled_from([0, 1e-9, 1e-4, 0.3, 0.5, 0.51, 0.999, 1])))
)
def test_tied_and_certain_scores_are_exact_in_every_kind_of_window(rows):
    rows = [(True, 0.3), (False, 0.5), *rows]
    engine = Engine(threshold=0.5, windows=["5m", "last1000"])
    metrics = engine.send(*({"answer": a, "score": s} for a, s in rows)).metrics()
    oracles = {"roc_auc": sk.roc_auc_score, "average_precision": sk.average_precision_score}
    for name, oracle in (oracles | {"log_loss": sk.log_loss, "brier": sk.brier_score_loss}).items():
        expected = approx(oracle(*zip(*rows, strict=True)))
        assert [each.value for each in metrics.matching(name)] == [expected] * 3


def test_score_metrics_are_absent_where_they_mean_nothing(caplog):
    engine = Engine().send(
        *(pair(n, n, score=0.9, model="digits") for n in range(3)),
        pair(0, 0, score=0.1, model="one class"),
    )
    metrics = engine.send(pair("ham", "spam", score=0.9, model="words")).metrics()
    assert not metrics.matching("roc_auc") and not metrics.matching("estimated_recall")
    assert {each.labels["model"] for each in metrics.matching("brier")} == {"one class"}
    assert "name that class in `positive`" in caplog.text


def test_segment_values_past_the_cap_share_a_bucket_that_survives_a_restart():
    engine = Engine(segments={"user": "user", "new": "new"}, limits={"segment_values": 3})
    engine.send(*(pair(1, 1, user=n, new=n % 2 == 0) for n in range(10))).restart()
    metrics = engine.send(pair(1, 1, user=2, new=True), pair(1, 1, user=99, new=True)).metrics()
    found = {s.labels["value"]: s.value for s in metrics.matching("segment_samples", window="all")}
    assert found == {"0": 1, "1": 1, "2": 2, "(other)": 8, "true": 7, "false": 5}


def predictions_with(rng, skill, prefix, size=4000):
    answers = rng.random(size) < 0.3
    scores = 1 / (1 + np.exp(-np.log(3 / 7) - skill * (rng.normal(skill * answers) - skill / 2)))
    made = [{"id": f"{prefix}{n}", "score": score} for n, score in enumerate(scores.tolist())]
    told = [{"id": f"{prefix}{n}", "answer": answer} for n, answer in enumerate(answers.tolist())]
    return made, told, (scores[answers] >= 0.5).mean()


def test_estimates_wait_for_a_calibration_and_then_see_a_drop_with_no_answers():
    rng, engine = np.random.default_rng(3), Engine(join={"horizon": "1d"}, threshold=0.5)
    made, told, before = predictions_with(rng, 2.5, "old")
    assert engine.send(*made, *told[:400]).metrics()("estimated_recall") is None
    assert engine.send(*told).metrics()("estimated_recall") == approx(before, abs=0.02)
    made, _, after = predictions_with(rng, 1.0, "new")
    metrics = engine.wait(HOUR // 2).send(*made).metrics()
    assert metrics("recall", window="5m", class_="1") is None
    assert metrics("estimated_recall", window="5m") == approx(after, abs=0.04)
    assert after < before - 0.3


@pytest.mark.slow
def test_estimates_are_not_calibrated_on_early_chargebacks_alone():
    engine = Engine(join={"horizon": "1h", "default_answer": 0}, threshold=0.5)
    rng = np.random.default_rng(4)
    for turn in range(4):
        made, told, recall = predictions_with(rng, 2.0, f"{turn}-")
        engine.send(*made, *(each for each in told if each["answer"])).wait(25 * MINUTE)
    assert engine.metrics()("estimated_recall") == approx(recall, abs=0.03)


@pytest.mark.slow
def test_estimated_recall_follows_the_census_without_answers():
    true, estimated, _ = np.array(list(census_blocks())).T
    assert np.abs(true - estimated).mean() <= 0.010
    assert estimated.argmin() == true.argmin() and estimated.min() < 0.6


@pytest.mark.parametrize("positive", ["spam", "SPAM", "spam."])
def test_losses_are_right_from_the_first_batch_however_positive_is_spelt(positive):
    events = pair("spam", "spam", score=0.9), pair("ham", "ham", score=0.3)
    metrics = Engine(positive=positive).send(*events).metrics()
    assert metrics("brier") == pytest.approx((0.1**2 + 0.3**2) / 2)


@pytest.mark.parametrize("positive", ["spam", "SPAM", "Spam"])
@pytest.mark.parametrize("answer", ["spam", "Spam"])
def test_losses_are_right_for_pairs_from_before_the_model_first_says_positive(positive, answer):
    engine = Engine(positive=positive).send(pair(answer, "ham", score=0.2))
    engine.restart().send(pair(answer, "ham", score=0.4))
    engine.send(pair(answer, "spam", score=0.9), pair("ham", "ham", score=0.3))
    metrics = engine.metrics()
    assert metrics("brier") == pytest.approx((0.8**2 + 0.6**2 + 0.1**2 + 0.3**2) / 4)
    assert metrics("roc_auc") == pytest.approx(2 / 3)
