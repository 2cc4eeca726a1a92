"""A binary model's curves, and the thresholds on them."""

from math import floor, log10

import numpy as np

from recalld.analysis.scores.card import Card
from recalld.analysis.scores.histogram import Curve, threshold_for
from recalld.analysis.scores.matrix import Formula, Outcomes, fbeta, precision, recall
from recalld.analysis.summary.shapes import Curves, MetBy
from recalld.config.model_parts import Scale
from recalld.counts.keys import BINS, bin_of, lower_edges

_POINTS = 300
_FEWEST_POSITIVES = 30
_FORMULAS: dict[str, Formula] = {"recall": recall, "precision": precision, "f1": fbeta}


def curves(card: Card, chosen: float | None = None) -> Curves | None:
    """The model's own threshold is among its points, and so is a `chosen` one."""
    if not (whole := card.curve):
        return None
    scale = card.settings.score_scale
    own = _own_threshold(card, whole)
    # Even steps along the ROC curve, which is where the scores are.
    along = whole.tp / whole.tp[-1] + whole.fp / whole.fp[-1]
    steps = np.unique(along.searchsorted(np.linspace(0, 2, _POINTS)).clip(max=len(along) - 1))
    named = [own] if chosen is None or chosen == own else [own, chosen]
    points = [(_place(whole, _chance(each, scale)), each) for each in named]
    points = [(at, each) for at, each in points if at >= 0]
    others = np.setdiff1d(steps, [at for at, _ in points]).tolist()
    points += [(at, _typable(float(whole.thresholds[at]), scale)) for at in others]
    shown = [at for at, _ in sorted(points)]
    return {
        "positive": card.settings.positive_class,
        "threshold": own,
        "thresholds": [each for _, each in sorted(points)],
        "tp": whole.tp[shown].tolist(),
        "fp": whole.fp[shown].tolist(),
        "calibration": card.cards.scored.reliability(card.at),
    }


def accuracy_by_coverage(card: Card) -> list[tuple[float, float]]:
    """Points of coverage and accuracy, from the model's surest decisions to all of them."""
    multiclass = card.cards.multiclass
    if curve := card.curve:
        own = _place(curve, _chance(_own_threshold(card, curve), card.settings.score_scale))
        positives, negatives = (np.diff(each, prepend=0) for each in (curve.tp, curve.fp))
        right = np.where(np.arange(len(positives)) <= own, positives, negatives)
        chance = curve.thresholds.clip(1e-15, 1 - 1e-15)
        log_odds = np.log(chance / (1 - chance))
        order = np.argsort(-abs(log_odds - log_odds[max(own, 0) : own + 2].mean()))
        right = right[order].cumsum()
        whole = (positives + negatives)[order].cumsum()
    elif multiclass and card.whole and (top := multiclass.top.curve(card.at, BINS)):
        right = top.tp
        whole = top.tp + top.fp
    else:
        return []
    shown = np.unique(
        whole.searchsorted(np.linspace(0.02, 1, 50) * whole[-1]).clip(max=len(whole) - 1)
    )
    coverage = whole[shown] / whole[-1] * card.overall.get("coverage", 1)
    return list(zip(coverage.tolist(), (right[shown] / whole[shown]).tolist(), strict=True))


def _own_threshold(card: Card, curve: Curve) -> float:
    """The model's threshold: the config's, or a round number that flags as many as it does."""
    settings = card.settings
    now = card.outcomes(card.settings.positive_class)
    flagged = (now["tp"] + now["fp"]) / sum(now.values())
    if settings.threshold is not None or not flagged:
        return settings.score_scale.sent(settings.cutoff)
    shares = (curve.tp + curve.fp) / (curve.tp[-1] + curve.fp[-1])
    at = int(abs(shares - flagged).argmin())
    lowest = float(curve.thresholds[at])
    # The model's cut may lie inside a bin, which is then flagged in part.
    near = 1 if abs(shares[at] - flagged) > 1e-9 else 0
    for each in (0.5, *(r(lowest * 10**d) / 10**d for d in range(1, 7) for r in (round, floor))):
        if abs(_place(curve, each) - at) <= near and _place(curve, each) >= 0:
            return settings.score_scale.sent(each)
    return _typable(lowest, settings.score_scale)


def _chance(score: float, scale: Scale) -> float:
    return float(scale.chances(np.array([score]))[0])


def _place(curve: Curve, chance: float) -> int:
    """The point of the curve that a threshold gives; -1 if it lies over every score."""
    if chance > 1:
        return -1
    # What `_typable` rounded down from a bin's edge still stands for that bin.
    nudged = chance + 2e-5 * min(chance, 1 - chance)
    edge = lower_edges(BINS)[bin_of(np.array([nudged]))[0]]
    return int(np.count_nonzero(curve.thresholds >= edge)) - 1


def has_enough_positives(card: Card) -> bool:
    """Whether there are enough positive answers to advise a threshold."""
    cells = card.cells(observed=True)
    positive = card.settings.positive_class
    return sum(each.weight for each in cells if each.answer == positive) >= _FEWEST_POSITIVES


def met_by(curve: Curve, target: float, scale: Scale) -> MetBy:
    threshold, found, right = threshold_for(curve, target)
    return {"threshold": _typable(threshold, scale), "recall": found, "precision": right}


def nearest_that_meets(card: Card, metric: str, class_: str | None, target: float) -> MetBy | None:
    """Of the thresholds that reach a target, the one that changes the fewest predictions."""
    if not (curve := card.curve):
        return None
    tp = curve.tp
    fp = curve.fp
    positive = card.settings.positive_class
    own = Outcomes(tp, fp, tp[-1] - tp, fp[-1] - fp)
    other = Outcomes(own.tn, own.fn, own.fp, own.tp)
    if metric == "accuracy":
        values = (own.tp + own.tn) / (tp[-1] + fp[-1])
    elif metric == "macro_f1":
        values = (fbeta(own) + fbeta(other)) / 2
    else:
        values = _FORMULAS[metric](own if class_ == positive else other)
    if not len(meeting := np.flatnonzero(values >= target)):
        return None
    now = card.outcomes(positive)
    at = meeting[abs(tp + fp - now["tp"] - now["fp"])[meeting].argmin()]
    return {
        "threshold": _typable(float(curve.thresholds[at]), card.settings.score_scale),
        "recall": float(recall(own)[at]),
        "precision": float(precision(own)[at]),
    }


def _typable(threshold: float, scale: Scale) -> float:
    """Rounded down, so that the recall is still reached.

    >>> tuple(_typable(each, Scale()) for each in (0.123456789, 0.99999123456789, 0))
    (0.123456, 0.99999123456, 0.0)
    """
    digits = 10 ** (5 - floor(log10(min(threshold, 1 - threshold) or 1)))
    return scale.sent(floor(threshold * digits) / digits)
