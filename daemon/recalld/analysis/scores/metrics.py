"""Every windowed metric, in one table that the exporter, JSON, reports and `check` all read."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from recalld.analysis.scores import histogram, intervals, matrix, multiclass
from recalld.analysis.scores.cards import Cards
from recalld.analysis.scores.drift import drift
from recalld.analysis.scores.intervals import Bounds
from recalld.analysis.scores.matrix import Formula, Matrices, Outcomes
from recalld.analysis.scores.series import (
    Fineness,
    Label,
    Metric,
    Series,
    each_class,
    each_k,
    each_outcome,
    each_predicted,
    each_reason,
    each_window,
    largest_cells,
)
from recalld.arrays import Floats, ratio, summed
from recalld.config.model import Model

_BY_CLASS = {"precision": matrix.precision, "recall": matrix.recall, "f1": matrix.fbeta}

_DRIFT_BINS = 8
"""So many bins of the scores are taken together."""


def each_judged_class(cards: Cards) -> Series:
    return _classes(cards.judging and cards.judging.model)


def each_checked_class(cards: Cards) -> Series:
    return _classes(cards.judging and cards.judging.judge)


def _classes(matrices: Matrices | None) -> Series:
    if not matrices:
        none = np.zeros(0, np.int64)
        return Series(none, (Label("class", [], none),))
    return Series(matrices.rows.window, (Label("class", matrices.names, matrices.rows.class_),))


def _formula(
    side: str, formula: Callable[[Matrices], Floats], by_class: bool = False
) -> Callable[[Cards], Floats]:
    def of_cards(cards: Cards) -> Floats:
        if cards.judging:
            return formula(getattr(cards.judging, side))
        return np.full(0 if by_class else cards.size, np.nan)

    return of_cards


def _of_outcomes(formula: matrix.Formula) -> Callable[[Matrices], Floats]:
    return lambda matrices: formula(matrices.outcomes)


def judge_metrics() -> Iterator[Metric]:
    judged = partial(Metric, applies=lambda s: s.judges, needs_all=False, detail=Fineness.CORE)
    alone = "against the judge alone, uncorrected."
    size = _formula("model", lambda matrices: matrices.whole.pairs)
    yield judged("judged_samples", "Predictions that have a judge's verdict.", size)
    yield judged("judged_accuracy", f"Accuracy {alone}", _formula("model", matrix.accuracy))
    for name, formula in _BY_CLASS.items():
        of_cards = _formula("model", _of_outcomes(formula), by_class=True)
        yield judged(f"judged_{name}", f"{name.title()} {alone}", of_cards, each_judged_class)

    judge = partial(Metric, applies=lambda s: s.judges, of_segments=False, detail=Fineness.CORE)
    about = "the judge against the people."
    size = _formula("judge", lambda matrices: matrices.whole.pairs)
    yield judge("judge_samples", "Verdicts that a person has checked.", size, needs_all=False)
    yield judge("judge_accuracy", f"Accuracy of {about}", _formula("judge", matrix.accuracy))
    for end in intervals.Bounds._fields:
        text = f"The {end} end of the 95% interval of the judge's accuracy."
        yield judge(f"judge_accuracy_{end}", text, _formula("judge", partial(_end, end)))
    for name in ("precision", "recall"):
        of_cards = _formula("judge", _of_outcomes(_BY_CLASS[name]), by_class=True)
        yield judge(f"judge_{name}", f"{name.title()} of {about}", of_cards, each_checked_class)


def _end(end: str, matrices: Matrices) -> Floats:
    return np.where(matrices.whole.pairs > 0, getattr(intervals.accuracy(matrices), end), np.nan)


def _of_matrix(formula: Callable[[Matrices], Floats]) -> Callable[[Cards], Floats]:
    return lambda cards: formula(cards.matrices)


def _of_class(formula: Formula) -> Callable[[Cards], Floats]:
    return lambda cards: formula(cards.matrices.outcomes)


def _of_scores(formula: Callable[[histogram.Histograms], Floats]) -> Callable[[Cards], Floats]:
    return lambda cards: np.where(cards.ignored, np.nan, formula(cards.scored))


def _of_multiclass(formula: Callable[[multiclass.Multiclass], Floats]) -> Callable[[Cards], Floats]:
    return lambda cards: (
        np.where(cards.multiclass.ignored, np.nan, formula(cards.multiclass))
        if cards.multiclass
        else np.full(cards.size, np.nan)
    )


def _either(
    binary: Callable[[Cards], Floats], otherwise: Callable[[multiclass.Multiclass], Floats]
) -> Callable[[Cards], Floats]:
    """A formula that prefers several classes' probabilities to one class's score."""

    def formula(cards: Cards) -> Floats:
        own = binary(cards)
        if not cards.multiclass:
            return own
        other = _of_multiclass(otherwise)(cards)
        return np.where(np.isnan(own) | (cards.multiclass.complete & ~np.isnan(other)), other, own)

    return formula


def _value(name: str, matrices: Matrices) -> Floats:
    if name == "accuracy":
        return matrix.accuracy(matrices)
    return _BY_CLASS[name](matrices.outcomes)


def _if_known(cards: Cards, name: str) -> Floats:
    return np.where(cards.knows(name), _value(name, cards.matrices), np.nan)


def _observed(cards: Cards, name: str) -> Floats:
    """A ratio of the pairs as they came, where that differs from the corrected one."""
    plain = _value(name, cards.once(Matrices.unweighted))
    return np.where(abs(plain - _if_known(cards, name)) < 1e-9, np.nan, plain)


def _main_ratio(name: str, text: str, interval: Callable[[Matrices], Bounds]) -> Iterator[Metric]:
    """One that is left out only if the missing answers could move that very ratio."""
    series = each_window if name == "accuracy" else each_class
    metric = _core(name, text, partial(_if_known, name=name), series, needs_all=False)
    yield from _bounded(metric, interval)
    yield metric._replace(
        name=f"observed_{name}",
        help=f"The plain {name} of the pairs seen, where the ratio is corrected or left out.",
        formula=partial(_observed, name=name),
        of_segments=False,
    )


def _largest_cells(cards: Cards) -> Floats:
    matrices = cards.matrices
    cells = cards.matrices.largest(cards.most_cells)
    return np.where(cards.has_cells[matrices.window[cells]], matrices.weights[cells], np.nan)


def _top_k(cards: Cards) -> Floats:
    each = (
        _of_multiclass(lambda s, k=k: multiclass.top_k_accuracy(s.ranks, k, cards.size))(cards)  # type: ignore[misc]
        for k in cards.settings.top_k
    )
    return np.stack(list(each), axis=1).ravel()


def _predicted_share(cards: Cards) -> Floats:
    series = each_predicted(cards)
    predicted = cards.predicted
    width = len(cards.matrices.names)
    rows = series.window * width + series.labels[0].which
    own = predicted.class_ > 0
    sizes = summed(
        rows.searchsorted((predicted.window * width + predicted.class_)[own]),
        predicted.size[own],
        len(rows),
    )
    return ratio(sizes, summed(series.window, sizes, cards.size)[series.window])


def _prediction_drift(cards: Cards) -> Floats:
    predicted = cards.predicted
    return drift(predicted.window, predicted.class_, predicted.size, cards.past, cards.unit)


def _score_drift(cards: Cards) -> Floats:
    window, bins, weight = cards.predicted_scores
    return drift(window, bins // _DRIFT_BINS, weight, cards.past, cards.unit)


def _estimated(formula: Formula) -> Callable[[Cards], Floats]:
    return lambda cards: formula(cards.expected)


def _total(outcomes: Outcomes) -> Floats:
    return outcomes.tp + outcomes.fp + outcomes.fn + outcomes.tn


def _fbeta(cards: Cards) -> Formula:
    return partial(matrix.fbeta, beta=cards.settings.beta or 1)


def _single(settings: Model) -> bool:
    return not settings.multilabel


def _bounded(
    metric: Metric, interval: Callable[[Matrices], Bounds], of_segments: bool = True
) -> Iterator[Metric]:
    """A metric, and the two ends of its interval. `of_segments` is for the ends."""

    def end(cards: Cards, at: int) -> Floats:
        return np.where(np.isnan(metric.formula(cards)), np.nan, cards.once(interval)[at])

    yield metric
    for at, name in enumerate(Bounds._fields):
        yield metric._replace(
            name=f"{metric.name}_{name}",
            help=f"The {name} end of the 95% interval of {metric.name.replace('_', ' ')}.",
            formula=partial(end, at=at),
            of_segments=of_segments,
            detail=Fineness.SCORES,
        )


def _averages() -> Iterator[Metric]:
    formulas: dict[str, tuple[str, Callable[[Cards], Formula]]] = {
        "precision": ("precision", lambda cards: matrix.precision),
        "recall": ("recall", lambda cards: matrix.recall),
        "f1": ("F1", lambda cards: matrix.fbeta),
        "fbeta": ("F-beta", _fbeta),
    }
    averages = {
        "macro": (matrix.macro, "Mean {} of the classes seen."),
        "weighted": (matrix.weighted, "Mean {}, weighed by support."),
        "micro": (matrix.micro, "The {} of all classes pooled."),
    }

    bounds = {
        "macro_precision": intervals.macro_precision,
        "macro_recall": intervals.macro_recall,
        "macro_f1": intervals.macro_f1,
    }

    def row(prefix: str, key: str) -> Metric:
        average, text = averages[prefix]
        name, formula = formulas[key]
        return Metric(
            f"{prefix}_{key}",
            text.format(name),
            lambda cards: average(cards.matrices, formula(cards)),
            applies=lambda s: (s.beta or key != "fbeta") and (s.multilabel or prefix != "micro"),
            detail=Fineness.CORE if prefix == "macro" else Fineness.SCORES,
        )

    for metric in (row(prefix, key) for prefix in averages for key in formulas):
        if metric.name in bounds:
            yield from _bounded(metric, bounds[metric.name], metric.name == "macro_f1")
        else:
            yield metric


_core = partial(Metric, detail=Fineness.CORE)
_by_class = partial(Metric, series=each_class)
_unless_multilabel = partial(Metric, applies=_single)
_estimate = partial(Metric, applies=_single, needs_all=False)
_before_answers = partial(_estimate, of_segments=False)

# fmt: off
METRICS: tuple[Metric, ...] = (
    _core("samples", "Pairs in the window.",
          lambda cards: cards.matrices.whole.pairs, needs_all=False),
    *_main_ratio("accuracy", "Share of pairs whose prediction is the answer.", intervals.accuracy),
    _core("ratio_unknown", "1 while a ratio is left out for more than a denominator of 0.",
          lambda cards: np.ones(len(each_reason(cards).window)), each_reason,
          needs_all=False, of_segments=False),
    _core("coverage", "Share of the predictions that are decisions.",
          lambda cards: cards.decisions.value, applies=lambda settings: settings.abstain,
          needs_all=False),
    _unless_multilabel("balanced_accuracy", "Mean recall of the classes that occur as answers.",
                       _of_matrix(matrix.balanced_accuracy)),
    _unless_multilabel("majority_accuracy", "Accuracy of always guessing the commonest answer.",
                       _of_matrix(matrix.majority_accuracy)),
    _unless_multilabel("mcc", "Matthews correlation of answers and predictions.",
                       _of_matrix(matrix.mcc)),
    _unless_multilabel("kappa", "Cohen's kappa.", _of_matrix(matrix.kappa)),
    *_averages(),
    Metric("cost", "Sum of each confusion cell times its configured cost.",
           lambda cards: matrix.cost(cards.matrices, cards.settings.prices),
           applies=lambda settings: settings.costs),
    _unless_multilabel("roc_auc", "Area under the ROC curve.", _of_scores(histogram.roc_auc)),
    _unless_multilabel("average_precision", "Area under the precision-recall curve, by steps.",
                       _of_scores(histogram.average_precision)),
    _unless_multilabel("log_loss", "Mean negative log of the probability given to the answer.",
                       _either(_of_scores(histogram.log_loss), multiclass.log_loss)),
    _unless_multilabel("brier", "Mean squared distance from score to answer.",
                       _of_scores(histogram.brier)),
    _unless_multilabel("calibration_error",
                       "Mean gap between score and share of positives, in ten buckets.",
                       _either(_of_scores(histogram.calibration_error),
                               lambda s: histogram.calibration_error(s.top))),
    _unless_multilabel("macro_roc_auc", "Mean ROC AUC of each class against the rest.",
                       _of_multiclass(multiclass.macro_roc_auc), of_segments=False),
    Metric("top_k_accuracy", "Share of pairs whose answer is among the k likeliest classes.",
           _top_k, each_k, applies=lambda settings: settings.top_k),
    _before_answers("predicted_share", "The class's share of the predictions, answered or not.",
                    _predicted_share, each_predicted),
    _before_answers("prediction_drift", "How far the predicted classes are from the model's past.",
                    _prediction_drift),
    _before_answers("score_drift", "How far the scores are from the model's past.", _score_drift),
    _estimate("estimated_samples", "Weight of the scored predictions behind the estimates.",
              _either(_estimated(lambda guess: _total(guess).round(6)),
                      multiclass.estimated_samples)),
    _estimate("estimated_accuracy", "Estimate of accuracy from scores alone.",
              _either(_estimated(lambda guess: ratio(guess.tp + guess.tn, _total(guess))),
                      lambda s: ratio(s.expected_right, s.predictions))),
    _estimate("estimated_precision",
              "Estimate of the positive class's precision from scores alone.",
              _estimated(matrix.precision)),
    _estimate("estimated_recall", "Estimate of the positive class's recall from scores alone.",
              _estimated(matrix.recall)),
    _estimate("estimated_f1", "Estimate of the positive class's F1 from scores alone.",
              _estimated(matrix.fbeta)),
    *_main_ratio("precision", "Share of the class's predictions that were right.",
                 intervals.precision),
    *_main_ratio("recall", "Share of the class's members that the model found.", intervals.recall),
    *_main_ratio("f1", "Harmonic mean of precision and recall.", intervals.f1),
    _by_class("fbeta", "F-beta, with the configured beta.",
              lambda cards: _fbeta(cards)(cards.matrices.outcomes),
              applies=lambda settings: settings.beta),
    _by_class("specificity", "Share of all other pairs that the model kept out of the class.",
              _of_class(matrix.specificity)),
    _by_class("support", "Pairs whose answer is the class.",
              _of_class(lambda outcomes: outcomes.tp + outcomes.fn)),
    Metric("outcomes", "True and false positives and negatives of the class against the rest.",
           _of_class(lambda outcomes: np.stack(outcomes, axis=1).ravel()), each_outcome,
           detail=Fineness.CELLS),
    Metric("confusion", "The largest cells of the confusion matrix.",
           _largest_cells, largest_cells, detail=Fineness.CELLS, needs_all=False),
    *judge_metrics(),
    _core("reviewer_agreement", "Share of the ids with several answers on which all people agree.",
          lambda cards: cards.agreement, applies=lambda settings: settings.join,
          needs_all=False, of_segments=False),
)
# fmt: on
