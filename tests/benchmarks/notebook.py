"""Seconds for a report on a million rows in pandas. Rivals that do not import are left out."""

import os
import time
from statistics import median

import numpy as np
import pandas as pd

from tests.benchmarks.measure import ROUNDS

ROWS = int(os.environ.get("ROWS", 1_000_000))
# Else the rivals report their use to their makers.
os.environ.update(NML_DISABLE_USAGE_LOGGING="1", DO_NOT_TRACK="1", EVIDENTLY_DISABLE_TELEMETRY="1")


def by_recalld(frame):
    import recalld

    return lambda: recalld.evaluate(frame).scores


def by_scikit_learn(frame):
    from sklearn.metrics import classification_report

    return lambda: classification_report(frame["answer"], frame["prediction"])


def by_evidently(frame):
    from evidently import BinaryClassification, DataDefinition, Dataset, Report
    from evidently.presets import ClassificationPreset

    task = BinaryClassification(
        target="answer", prediction_labels="prediction", pos_label=min(set(frame["answer"]) - {0})
    )
    columns = DataDefinition(classification=[task])
    return lambda: Report([ClassificationPreset()]).run(Dataset.from_pandas(frame, columns))


def by_nannyml(frame):
    import nannyml

    frame = frame.assign(score=frame["prediction"] * 1.0)  # it insists on one

    def report():
        calculator = nannyml.PerformanceCalculator(
            metrics=["accuracy", "precision", "recall", "f1"],
            y_true="answer",
            y_pred="prediction",
            y_pred_proba="score",
            problem_type="classification_binary",
        )
        return calculator.fit(frame[:10_000]).calculate(frame)

    return report


def seconds(report):
    began = time.perf_counter()
    report()
    return time.perf_counter() - began


def main(folder):
    rng = np.random.default_rng(0)
    answer = (rng.random(ROWS) < 0.3).astype(int)
    numbers = pd.DataFrame({"answer": answer, "prediction": answer ^ (rng.random(ROWS) < 0.1)})
    words = numbers.apply(lambda column: column.map({0: "legit", 1: "fraud"}))
    for classes, frame in {"0 and 1": numbers, "words": words}.items():
        for rival in (by_recalld, by_scikit_learn, by_evidently, by_nannyml):
            if rival is by_nannyml and frame is words:  # its two classes must be 0 and 1
                continue
            try:
                report = rival(frame)
            except ImportError:
                continue
            taken = median(seconds(report) for _ in range(ROUNDS))
            print(f"{classes:8} {rival.__name__[3:]:13} {taken:6.2f}", flush=True)
