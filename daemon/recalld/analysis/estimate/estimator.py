"""The one step from counts to Cards, which every ratio and interval is read from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recalld.analysis.estimate.background import Background
from recalld.analysis.estimate.corrections import Corrections, Read
from recalld.analysis.estimate.counts import Totals, WindowCounts
from recalld.analysis.estimate.judging import gains, judging
from recalld.analysis.estimate.scored import (
    about_positive,
    expected_outcomes,
    histograms,
    looks_like_confidence,
    multiclass_scores,
)
from recalld.analysis.estimate.weights import Weights
from recalld.analysis.scores.cards import Cards, Predicted, Spread, Uncovered, Unknown, Why
from recalld.analysis.scores.changes import Shares
from recalld.analysis.scores.matrix import Outcomes
from recalld.arrays import Bools, Floats, Ints, ratio, summed
from recalld.config.model import Model
from recalld.counts.keys import Family, MeasureColumns, PairSum


class Windows(NamedTuple):
    """What is known of each window beside its counts."""

    model: Ints
    """Its place in the Background."""
    of_last_pairs: Bools
    past: Ints
    """The window that holds all of its scope's past; -1 where no drift is measured."""

    @classmethod
    def of_one_model(cls, size: int) -> "Windows":
        return cls(np.zeros(size, np.int64), np.zeros(size, bool), np.full(size, -1))


def estimate(
    settings: Model,
    measures: MeasureColumns,
    totals: Totals,
    windows: Windows,
    background: Background,
    settled: bool = False,
    sampled: bool = False,
    reads: Sequence[Read] = (),
) -> Cards:
    """Weighs the counts of some windows by what they stand for, and notes what is unknown.

    With `settled`, only the pairs whose horizon has passed are read.

    `sampled` is for joint counts, whose answers the other model's settings may have chosen. `reads`
    are for the models with a sign that their answered predictions are not like the rest.
    """
    size = len(windows.model)
    model = windows.model
    also = {name for names in background.unanswered for name in names}
    counts = WindowCounts(settings, measures, totals, size, settled, also)
    corrections = None
    if reads:
        has_defaults = settings.default_answer and not settled
        old = WindowCounts(settings, measures, totals, size, True, also) if has_defaults else None
        corrections = Corrections(counts, reads, old)
    weights = Weights(
        counts,
        sampled or settings.sampled,
        background.weighted[model],
        windows.of_last_pairs,
        background.withholds[model],
        corrections,
    )
    matrices = weights.matrices()
    predicted = weights.predicted()
    matrices = replace(matrices, heaviest=np.maximum(matrices.heaviest, background.heaviest[model]))
    unknown = Unknown.none(matrices)
    if corrections:
        unknown = corrections.unknown(matrices, weights.uncovered)
    cells = weights.cells()
    judged = None
    if counts.verdict.any():
        judged = judging(counts, cells)
        # Only where there is a verdict, so that no window depends on those beside it.
        has = judged.model.whole.pairs > 0
        found = gains(cells, weights.groups(), matrices).items()
        own = {
            n: np.where(has if n == "accuracy" else has[matrices.rows.window], g, 1)
            for n, g in found
        }
        matrices = replace(matrices, gains=own)
    # The pairs of a `lastN` window are no fair sample of scaled predictions.
    is_sample = summed(predicted.window, predicted.why == Why.LAST_PAIRS, size) == 0
    predicted_scores = about_positive(counts, counts.of(Family.PREDICTED_SCORES))
    top = counts.of(Family.PREDICTED_TOP)
    predictions = summed(counts.strata.window, counts.strata.predictions, size)
    with_weights = summed(counts.strata.window, counts.strata.with_weights, size)
    # Where predictions carry weights, those that were let through stand for the withheld.
    stood_for = background.weighs_predictions[model]
    predicted_scores, top = (
        each.take(is_sample[each.window] & ~(measures.exact[each.measure] & stood_for[each.window]))
        for each in (predicted_scores, top)
    )

    rows = counts.observed.rows
    binary = summed(rows.window, rows.class_ != counts.positive, size) <= 1
    fair = binary | bool(settings.positive and settings.classes)
    if settings.positive:  # one class against the rest
        fair |= summed(rows.window, rows.class_ == counts.positive, size) > 0
    multiclass = None
    if len(top.value) or counts.has(Family.TOP):
        rightness = background.rightness[model[top.window], top.offset]
        multiclass = multiclass_scores(counts, weights, top, rightness)
        fair &= binary | multiclass.complete  # a confidence is a score only between two classes
    scored, ignored = histograms(counts, weights, Family.SCORES, fair)

    is_flagged = counts.prediction(predicted_scores) == counts.positive
    doubted = looks_like_confidence(
        predicted_scores.window, is_flagged, predicted_scores.offset, predicted_scores.value, size
    )
    chance = background.chances[model[predicted_scores.window], predicted_scores.offset]
    expected = expected_outcomes(
        predicted_scores.window, is_flagged, predicted_scores.value, chance, size
    )
    known = binary & ~ignored & ~doubted & ~np.isnan(background.chances[model, 0])
    if multiclass:
        predicted_scores = Totals.joined(
            [predicted_scores.take(multiclass.predictions[predicted_scores.window] <= 0), top]
        )

    return Cards(
        settings,
        matrices,
        cells,
        counts.cells.amount,
        measures.strata,
        _with_unanswered(predicted, weights.uncovered, counts.names, background, model),
        weights.uncovered,
        unknown,
        scored,
        ignored | doubted,
        Outcomes(*(np.where(known, each.clip(min=0), np.nan) for each in expected)),
        doubted,
        Spread(predicted_scores.window, predicted_scores.offset, predicted_scores.value),
        multiclass,
        windows.past,
        np.where((predictions == 0) | (with_weights > 0), matrices.unit, 1),
        judged,
        _agreement(counts),
        _decisions(counts),
    )


def _agreement(counts: WindowCounts) -> Floats:
    window, measure, _, ids = counts.of(Family.VOTES)
    unanimous = summed(window, ids * counts.measures.exact[measure], counts.size)
    return ratio(unanimous, summed(window, ids, counts.size))


def _decisions(counts: WindowCounts) -> Shares:
    window, measure, offset, value = counts.of(Family.DECISIONS)
    return Shares._make(
        summed(
            window,
            value * (offset == which) * (counts.measures.exact[measure] == side),
            counts.size,
        )
        for which in (PairSum.WEIGHT, PairSum.SQUARES)
        for side in (True, False)
    )


def _with_unanswered(
    predicted: Predicted,
    uncovered: dict[int, list[Uncovered]],
    names: list[str],
    background: Background,
    model: Ints,
) -> Predicted:
    """Weights stand for nothing in a class that never has an answer, in whatever window."""
    missing = []
    for window in np.flatnonzero(
        [bool(background.unanswered[at]) for at in model.tolist()]
    ).tolist():
        for name in background.unanswered[model[window]]:
            missing.append(window * len(names) + names.index(name))
            if all(each.class_ != name for each in uncovered.setdefault(window, [])):
                uncovered[window].append(Uncovered(Why.NONE_ANSWERED, name))
    if not missing:
        return predicted
    held = predicted.window * len(names) + predicted.class_
    keys = np.union1d(held, missing)
    columns = [np.zeros(len(keys), each.dtype) for each in predicted]
    for column, values in zip(columns, predicted, strict=True):
        column[keys.searchsorted(held)] = values
    both = Predicted._make(columns)
    both.window[:], both.class_[:] = np.divmod(keys, len(names))
    both.why[keys.searchsorted(missing)] = Why.NONE_ANSWERED
    return both
