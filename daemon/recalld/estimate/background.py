"""What each model's whole past says about how to read any window of it."""

from collections.abc import Callable

import numpy as np

from recalld.arrays import Bools, Ints, greatest, summed
from recalld.config.model import Model
from recalld.config.settings import Config
from recalld.counting.keys import Family
from recalld.estimate.estimator import Background, Estimator
from recalld.scores.cards import Cards
from recalld.scores.estimates import ESTIMATE_BINS, calibration
from recalld.scores.ratios import ratio

_OFTEN = 100
_STRAY = 0.05


def backgrounds(
    config: Config,
    settings: Model,
    of_window: Ints,
    has_scores: bool,
    whole_past: Callable[[bool], Estimator],
) -> Background:
    """`whole_past` gives a window for each model, of all its pairs or of the settled ones."""
    models, weighted = int(of_window[-1]) + 1, config.selection(settings).weighted
    heaviest, (chances, rightness) = np.zeros(models), np.full((2, models, ESTIMATE_BINS), np.nan)
    unanswered: list[list[str]] = [[] for _ in range(models)]
    if not (weighted or has_scores):
        return Background(heaviest, chances, rightness, of_window, unanswered)
    maker = whole_past(False)
    past = maker.cards()
    if weighted:
        matrices, said = past.matrices, past.predicted
        heaviest = matrices.unit
        never = (said.made >= _OFTEN) & (said.pairs == 0) & (said.withheld == 0)
        for row in np.flatnonzero(never & (settings.default_answer is None)).tolist():
            unanswered[said.window[row]].append(matrices.names[said.class_[row]])
    if has_scores:
        # Reported answers come early and default ones late, so only settled pairs are fair.
        teacher = whole_past(True) if settings.default_answer else maker
        fair = ~maker.weighs_unanswered(past)
        taught = (
            (Family.SCORES, chances, fair & _has_two_classes(past, settings)),
            (Family.TOP, rightness, fair),
        )
        for family, learned, usable in (each for each in taught if teacher.has(each[0])):
            lessons = teacher.lessons(family)
            for model in np.flatnonzero(usable).tolist():
                if (found := calibration(lessons, model)) is not None:
                    learned[model] = found
    return Background(heaviest, chances, rightness, of_window, unanswered)


def _has_two_classes(past: Cards, settings: Model) -> Bools:
    """But for a few strays."""
    matrices = past.matrices
    tp, fp, fn, _ = matrices.observed_outcomes
    others = (2 * tp + fp + fn) * (
        matrices.rows.class_ != list(matrices.names).index(settings.positive_class)
    )
    commonest = greatest(matrices.rows.window, others, past.size)
    strays = summed(matrices.rows.window, others, past.size) - commonest
    return ratio(strays, 2 * matrices.whole.pairs) < _STRAY
