"""Every score of one window, under its metric name. What is undefined is left out."""

from dataclasses import dataclass
from functools import cached_property, partial

from recalld.config.model import Model
from recalld.scores import histogram, matrix, ratios
from recalld.scores.histogram import Curve, Scored
from recalld.scores.matrix import Formula, Matrix
from recalld.scores.ratios import Outcomes

Scores = dict[str, float]


@dataclass(frozen=True)
class Scorecard:
    settings: Model
    matrix: Matrix
    scored: Scored | None = None
    expected: Outcomes | None = None

    @cached_property
    def curve(self) -> Curve | None:
        return self.scored.curve() if self.scored else None

    @cached_property
    def overall(self) -> Scores:
        counts = self.matrix
        scores = {"samples": counts.whole.pairs, "accuracy": matrix.accuracy(counts)}
        scores |= _interval("accuracy", scores["accuracy"], *counts.whole[1:])
        averages = {"macro": matrix.macro, "weighted": matrix.weighted}
        if counts.multilabel:
            averages["micro"] = matrix.micro
        else:
            scores["balanced_accuracy"] = matrix.balanced_accuracy(counts)
            scores["majority_accuracy"] = matrix.majority_accuracy(counts)
            scores["mcc"] = matrix.mcc(counts)
            scores["kappa"] = matrix.kappa(counts)
        for prefix, average in averages.items():
            for name, formula in self._formulas.items():
                scores[f"{prefix}_{name}"] = average(counts, formula)
        if self.settings.costs:
            scores["cost"] = matrix.cost(counts, self.settings.prices)
        if self.curve:
            scores["roc_auc"] = histogram.roc_auc(self.curve)
            scores["average_precision"] = histogram.average_precision(self.curve)
        if self.scored:
            scores["brier"] = histogram.brier(self.scored)
            scores["log_loss"] = histogram.log_loss(self.scored)
            scores["calibration_error"] = histogram.calibration_error(self.scored)
        if guess := self.expected:
            scores["estimated_samples"] = round(sum(guess), 6)
            scores["estimated_accuracy"] = ratios.ratio(guess.tp + guess.tn, sum(guess))
            scores["estimated_precision"] = ratios.precision(guess)
            scores["estimated_recall"] = ratios.recall(guess)
            scores["estimated_f1"] = ratios.fbeta(guess)
        return _defined(scores)

    @cached_property
    def by_class(self) -> dict[str, Scores]:
        return {name: self.of_class(name) for name in self.matrix.outcomes}

    def of_class(self, name: str) -> Scores:
        if name not in self.matrix.outcomes:
            return {}
        own, squared = self.matrix.outcomes[name], self.matrix.squared_outcomes[name]
        scores = {metric: formula(own) for metric, formula in self._formulas.items()}
        scores["specificity"] = ratios.specificity(own)
        scores["support"] = own.tp + own.fn
        scores |= _interval("recall", scores["recall"], own.tp + own.fn, squared.tp + squared.fn)
        scores |= _interval(
            "precision", scores["precision"], own.tp + own.fp, squared.tp + squared.fp
        )
        return _defined(scores)

    @cached_property
    def _formulas(self) -> dict[str, Formula]:
        formulas: dict[str, Formula] = {
            "precision": ratios.precision,
            "recall": ratios.recall,
            "f1": ratios.fbeta,
        }
        if self.settings.beta:
            formulas["fbeta"] = partial(ratios.fbeta, beta=self.settings.beta)
        return formulas


def _interval(name: str, share: float | None, weight: float, squares: float) -> Scores:
    if share is None:
        return {}
    lower, upper = ratios.wilson(share, ratios.effective_size(weight, squares))
    return {f"{name}_lower": lower, f"{name}_upper": upper}


def _defined(scores: dict[str, float | None]) -> Scores:
    return {name: value for name, value in scores.items() if value is not None}
