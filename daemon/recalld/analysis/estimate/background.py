"""What each model's whole past says about how to read any window of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recalld.analysis.estimate.corrections import Corrections, Read
from recalld.analysis.estimate.counts import WindowCounts
from recalld.analysis.estimate.scored import calibration, histograms
from recalld.analysis.estimate.weights import SAMPLINGS, Weights
from recalld.arrays import Bools, Floats, greatest, ratio, summed
from recalld.config.model import Sampling
from recalld.counts.keys import ESTIMATE_BINS, Family

_OFTEN = 100
_STRAY = 0.05


class Background(NamedTuple):
    """What the whole past of some models says. Each field has an entry for each model."""

    heaviest: Floats
    """The most that a pair of any predicted class has typically weighed."""
    weighted: Bools
    """And by Sampling: the pairs carry weights."""
    withholds: Bools
    weighs_predictions: Bools
    unanswered: list[list[str]]
    """Under weights: the classes that were often predicted, and never answered."""
    chances: Floats
    """And by bin of the score: how often the answer was positive; NaN if that is not known."""
    rightness: Floats
    """The same for a prediction among several classes, and how often it was right."""

    @classmethod
    def blank(cls, models: int) -> "Background":
        """The Background of models that neither weigh, withhold nor score."""
        chances, rightness = np.full((2, models, ESTIMATE_BINS), np.nan)
        weighted = np.zeros((models, SAMPLINGS), bool)
        withholds = np.zeros(models, bool)
        unanswered: list[list[str]] = [[] for _ in range(models)]
        return cls(
            np.zeros(models), weighted, withholds, withholds.copy(), unanswered, chances, rightness
        )


def background_of(
    past: WindowCounts, settled: WindowCounts | None = None, reads: Sequence[Read] = ()
) -> Background:
    """Learns the Background from counts that have one window, all of its past, for each model.

    `settled` are the pairs whose horizon has passed, for models with a default answer.
    """
    found = Background.blank(past.size)
    rows = past.strata
    weights = Weights(past, past.settings.sampled)
    found.weighs_predictions[:] = summed(rows.window, rows.with_weights, past.size) > 0
    found.weighted[:] = weights.weighted
    found.withholds[:] = summed(rows.window, rows.withheld, past.size) > 0
    samplings = np.array([each.sampling for each in past.measures.strata])[rows.stratum]
    named = summed(rows.window, samplings & Sampling.WEIGHTED > 0, past.size) > 0
    weighs = weights.weighted.any(axis=1)
    found.heaviest[weighs] = weights.matrices().unit[weighs]
    if past.settings.default_answer is None:
        predicted = weights.predicted()
        never = (
            (predicted.predictions >= _OFTEN) & (predicted.pairs == 0) & (predicted.withheld == 0)
        )
        for row in np.flatnonzero(never & (weighs | named)[predicted.window]).tolist():
            found.unanswered[predicted.window[row]].append(past.names[predicted.class_[row]])
    if reads and not settled:
        corrections = Corrections(past, reads)
        weights = Weights(past, past.settings.sampled, corrections=corrections)
        corrections.unknown(weights.matrices(), weights.uncovered)
    _learn_chances(found, past, settled or past, weights)
    return found


def _learn_chances(
    found: Background, past: WindowCounts, teacher: WindowCounts, weights: Weights
) -> None:
    """Reported answers come early and default ones late, so only settled pairs are fair."""
    if not (teacher.has(Family.SCORES) or teacher.has(Family.TOP)):
        return
    if teacher is not past:
        weights = Weights(teacher, past.settings.sampled, found.weighted)
    whole = np.array([not weights.uncovered.get(model) for model in range(past.size)])
    fair = ~_weighs_unanswered(past)
    for family, learned, usable in (
        (Family.SCORES, found.chances, fair & _has_two_classes(past)),
        (Family.TOP, found.rightness, fair),
    ):
        if teacher.has(family):
            lessons, _ = histograms(teacher, weights, family, whole)
            for model in np.flatnonzero(usable).tolist():
                if (chances := calibration(lessons, model)) is not None:
                    learned[model] = chances


def _weighs_unanswered(past: WindowCounts) -> Bools:
    """Predictions have weights and most get no answer, so each is counted as itself and again in
    the weight of another."""
    rows = past.strata
    predictions = summed(rows.window, rows.predictions - rows.withheld, past.size)
    weighted = summed(rows.window, rows.with_weights, past.size) > 0
    unanswered: Bools = past.observed.whole.pairs < predictions / 2
    return weighted & unanswered & (past.settings.default_answer is None)


def _has_two_classes(past: WindowCounts) -> Bools:
    """By model: whether it has only two classes, but for a few strays."""
    matrices = past.observed
    tp, fp, fn, _ = matrices.observed_outcomes
    others = (2 * tp + fp + fn) * (matrices.rows.class_ != past.positive)
    commonest = greatest(matrices.rows.window, others, past.size)
    strays = summed(matrices.rows.window, others, past.size) - commonest
    return ratio(strays, 2 * matrices.whole.pairs) < _STRAY
