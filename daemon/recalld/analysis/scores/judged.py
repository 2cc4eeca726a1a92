"""The metrics of a model against its judge alone, and of the judge against the people."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from recalld.analysis.scores import intervals, matrix, ratios
from recalld.analysis.scores.cards import Cards
from recalld.analysis.scores.matrix import Matrices
from recalld.analysis.scores.series import Fineness, Label, Metric, Series
from recalld.arrays import Floats

_BY_CLASS = {"precision": ratios.precision, "recall": ratios.recall, "f1": ratios.fbeta}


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
