"""The sampled pairs as the hits and misses of one ratio, weighed by the estimator."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from recalld.analysis.features.rows import FeatureRows, Inputs
from recalld.analysis.query.view import View
from recalld.analysis.scores import intervals
from recalld.analysis.scores.cards import Cards
from recalld.analysis.scores.changes import Shares
from recalld.analysis.scores.intervals import Bounds, Seen
from recalld.arrays import Bools, Floats, Ints, ratio, summed
from recalld.config.model import Model, Sampling
from recalld.ingest.event import Combination
from recalld.names import is_abstention

Grouping = Callable[[FeatureRows], Ints]
"""Gives each row's group. The number after the last stands for none."""

_SURE = 3.5
_STRETCHES = 20


class Uneven(Enum):
    """What to do where one part of the traffic has its mistakes answered more often than others."""

    IMPOSSIBLE = auto()
    """All are answered, or carry their weights; or it comes of the mistakes themselves."""
    CORRECT = auto()
    LEAVE_OUT = auto()


@dataclass(frozen=True)
class _Flagged:
    """Rows, and whether each has the prediction of a hit."""

    rows: FeatureRows
    weight: Floats
    is_flagged: Bools

    def log_odds(self, group: Ints, size: int) -> tuple[Floats, Floats]:
        """By group: the log odds of being unflagged, and its variance. Each side has half a row
        more, so that none is empty."""
        found, variance = np.zeros((2, size))
        for sign, own in ((1, ~self.is_flagged), (-1, self.is_flagged)):
            weight = self.weight * own
            unit = (weight**2).sum() / weight.sum() if weight.any() else 1
            part = summed(group, weight, size + 1)[:size] + unit / 2
            squares = summed(group, weight**2, size + 1)[:size] + unit**2 / 2
            found += sign * np.log(part)
            variance += squares / part**2
        return found, variance


@dataclass(frozen=True)
class FeatureTrials:
    """A row for each sampled pair that the ratio counts."""

    rows: FeatureRows
    sums: Shares
    uneven: Uneven = Uneven.IMPOSSIBLE
    sides: tuple[_Flagged, _Flagged] | None = None
    """All the predictions, and all the pairs, of the same time."""

    def take(self, which: Bools) -> "FeatureTrials":
        return replace(self, rows=self.rows.take(which), sums=self.sums.take(which))

    def by(self, group_of: Grouping, size: int) -> Shares:
        """The hits and misses of each group of rows. One whose ratio cannot be known is empty."""
        group = group_of(self.rows)
        found = Shares(*(summed(group, each, size + 1)[:size] for each in self.sums))
        if not self.sides:
            return found
        (of_predictions, a), (answered, b) = (
            s.log_odds(group_of(s.rows), size) for s in self.sides
        )
        differs = abs(of_predictions - answered) > _SURE * np.sqrt(a + b)
        if self.uneven is Uneven.LEAVE_OUT:
            return Shares(*(each * ~differs for each in found))
        factor = np.where(differs, np.exp(of_predictions - answered), 1)
        misses = found.misses * factor
        squares = found.miss_squares * factor**2 + differs * (a + b) * misses**2
        known = ~differs | (a + b < 1)
        return Shares(
            *(each * known for each in found._replace(misses=misses, miss_squares=squares))
        )

    def bounds(self, shares: Shares) -> Bounds:
        hits, misses, hit_squares, miss_squares = (each.sum() for each in self.sums)
        units = [
            np.full(len(shares.hits), squares / weight if weight else 1)
            for weight, squares in ((hits, hit_squares), (misses, miss_squares))
        ]
        seen = Seen(shares.hits, shares.hit_squares, units[0])
        missed = Seen(shares.misses, shares.miss_squares, units[1])
        return intervals.of_share(seen, missed, (units[0] != 1) & (units[0] != 2) | (units[1] != 1))


def trials_of(
    view: View, model: str, inputs: Inputs, metric: str, class_: str, cards: Cards, at: int = 0
) -> FeatureTrials | None:
    """The sample's pairs as hits and misses of one ratio. None if the ratio cannot be known.

    The card at `at` must cover the same time as the pairs.
    """
    settings = view.config.model(model)
    if not cards.knows_of(metric, class_)[at]:
        return None
    rows = inputs.predictions if metric == "coverage" else inputs.pairs
    factors = {} if metric == "coverage" else _factors(cards, at)
    by_kind = np.array(
        [
            (*_outcome(settings, each, metric, class_), *factors.get(_cell(settings, each), (1, 1)))
            for each in rows.kinds
        ]
    )
    hit, miss, on_weight, on_squares = by_kind[rows.kind].T
    weight = rows.weight * on_weight
    squares = rows.weight**2 * on_squares
    sums = Shares(hit * weight, miss * weight, hit**2 * squares, miss * squares)
    found = FeatureTrials(rows, sums, _uneven(view, model, metric))
    if found.uneven is not Uneven.IMPOSSIBLE and len(rows):
        predicted = inputs.predictions.within([(rows.predicted.min(), rows.predicted.max() + 1)])
        flags = np.array([class_ in settings.classes_in(each.prediction) for each in rows.kinds])
        decided = np.array([not is_abstention(each.prediction) for each in rows.kinds])
        alike = _as_answered(predicted, predicted.weight * decided[predicted.kind], rows, weight)
        predictions = _Flagged(predicted, alike, flags[predicted.kind])
        found = replace(found, sides=(predictions, _Flagged(rows, weight, flags[rows.kind])))
    return found.take(hit + miss > 0)


def settled_only(inputs: Inputs, settings: Model, now: int) -> Inputs:
    """Only the pairs whose horizon has passed, dated as they then were."""
    assert settings.join
    horizon = settings.join.horizon
    pairs = inputs.pairs.take(inputs.pairs.predicted + horizon <= now)
    dated = pairs.predicted + horizon * (settings.join.time == "answer")
    return inputs._replace(pairs=replace(pairs, time=dated))


def _as_answered(
    predictions: FeatureRows, weight: Floats, pairs: FeatureRows, of_pairs: Floats
) -> Floats:
    """Weights under which the predictions are spread over time as the pairs are."""
    edges = np.quantile(pairs.predicted, np.linspace(0, 1, _STRETCHES))
    edges = np.union1d(edges, np.linspace(pairs.predicted.min(), pairs.predicted.max(), _STRETCHES))
    own, theirs = (edges.searchsorted(each.predicted, "right") for each in (predictions, pairs))
    answered = ratio(summed(theirs, of_pairs, len(edges) + 1), summed(own, weight, len(edges) + 1))
    return np.nan_to_num(answered)[own] * weight


def _uneven(view: View, model: str, metric: str) -> Uneven:
    settings = view.config.model(model)
    if metric not in ("recall", "f1") or settings.multilabel:
        return Uneven.IMPOSSIBLE
    sampling = view.sampling(model)
    if sampling & (Sampling.WEIGHTED | Sampling.PICKED) or settings.default_answer:
        return Uneven.IMPOSSIBLE
    if sampling & Sampling.SCALED:
        return Uneven.CORRECT if metric == "recall" else Uneven.LEAVE_OUT
    is_plain = settings.join and not view.model(model).answering
    return Uneven.LEAVE_OUT if is_plain else Uneven.IMPOSSIBLE


def _factors(cards: Cards, at: int) -> dict[object, tuple[float, float]]:
    """By cell: what the estimator multiplies its weights by, and their squares."""
    cells = cards.cells
    names = cards.matrices.names
    on_weight, on_squares = map(ratio, cells.amount[1:], cards.observed[1:])
    own = (cells.window == at) & np.isfinite(on_weight) & ((on_weight != 1) | (on_squares != 1))
    return {
        (
            names[cells.answer[row]],
            names[cells.prediction[row]],
            cards.strata[cells.stratum[row]],
        ): (on_weight[row], on_squares[row])
        for row in np.flatnonzero(own).tolist()
    }


def _cell(settings: Model, kind: Combination) -> object:
    return settings.respelt(str(kind.answer)), settings.respelt(str(kind.prediction)), kind.stratum


def _outcome(settings: Model, kind: Combination, metric: str, class_: str) -> tuple[int, int]:
    """The hits and misses of one pair. With no class, accuracy stands in."""
    if metric == "coverage":
        return (0, 1) if is_abstention(kind.prediction) else (1, 0)
    true, predicted = map(settings.classes_in, (kind.answer, kind.prediction))
    if not class_:
        return (1, 0) if true == predicted else (0, 1)
    is_true, is_predicted = class_ in true, class_ in predicted
    if is_true and is_predicted:
        return (2 if metric == "f1" else 1), 0
    return 0, int((is_true and metric != "precision") or (is_predicted and metric != "recall"))
