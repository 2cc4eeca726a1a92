"""scikit-learn's value for every windowed metric."""

import warnings

import numpy as np
from pytest import approx
from sklearn import metrics as sk


def assert_as_scikit_learn(found, answers, predictions, weights=None, prefix="", **labels):
    def got(name, **more):
        return found(prefix + name, **labels, **more)

    assert got("samples") in ((len(answers),) if answers else (0, None))
    if not answers:
        assert got("accuracy") is got("macro_recall") is got("mcc") is None
        assert not found.matching(prefix + "recall", **labels)
        return
    names, both = sorted({*answers, *predictions}), (answers, predictions)
    given = {"sample_weight": weights}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = {
            "accuracy": sk.accuracy_score(*both, **given),
            "balanced_accuracy": sk.balanced_accuracy_score(*both, **given),
            "kappa": sk.cohen_kappa_score(*both, **given) if len(names) > 1 else None,
            "mcc": sk.matthews_corrcoef(*both, **given)
            if all(len({*s}) > 1 for s in both)
            else None,
        }
        for average in ("macro", "weighted"):
            values = sk.precision_recall_fscore_support(*both, average=average, **given)
            expected |= {f"{average}_{n}": v for n, v in zip(_RATIOS, values[:3], strict=True)}
        each = sk.precision_recall_fscore_support(*both, zero_division=np.nan, **given)
        squares = sk.multilabel_confusion_matrix(*both, **given)
    expected["majority_accuracy"] = each[3].max() / each[3].sum()
    for name, value in expected.items():
        assert got(name) == approx(value, abs=1e-9), name
    for name, values in zip((*_RATIOS, "support"), each, strict=True):
        exported = {s.labels["class"]: s.value for s in found.matching(prefix + name, **labels)}
        assert exported == approx({c: v for c, v in zip(names, values, strict=True) if v == v}), (
            name
        )
    outcomes = found.matching(prefix + "outcomes", **labels)
    assert {(s.labels["class"], s.labels["outcome"]): s.value for s in outcomes} == approx(
        {
            (class_, outcome): value
            for class_, square in zip(names, squares, strict=True)
            for outcome, value in zip(("tn", "fp", "fn", "tp"), square.ravel(), strict=True)
        },
        abs=1e-9,
    )


_RATIOS = ("precision", "recall", "f1")
