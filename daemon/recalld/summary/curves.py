"""A binary model's curves, and the thresholds on them."""

from math import floor, log10

import numpy as np

from recalld.config.scale import Scale
from recalld.scores.card import Card
from recalld.scores.histogram import BINS, Curve, bin_of, lower_edges, threshold_for
from recalld.scores.matrix import Formula
from recalld.scores.ratios import Outcomes, fbeta, precision, recall
from recalld.summary.shapes import Curves, MetBy

_POINTS = 300
_FORMULAS: dict[str, Formula] = {"recall": recall, "precision": precision, "f1": fbeta}


def curves(card: Card) -> Curves | None:
    if not (whole := card.curve):
        return None
    found, alarms, cutoff = whole.tp / whole.tp[-1], whole.fp / whole.fp[-1], card.settings.cutoff
    # Even steps along the ROC curve, which is where the scores are; and the model's own threshold.
    along = (found + alarms).searchsorted(np.linspace(0, 2, _POINTS)).clip(max=len(found) - 1)
    edge = lower_edges(BINS)[bin_of(np.array([cutoff]))[0]]
    own = int(np.count_nonzero(whole.thresholds >= edge)) - 1
    shown = np.union1d(along, [own] if own >= 0 else along)
    curve = Curve(*(column[shown] for column in whole))
    scale = card.settings.score_scale
    thresholds = [
        scale.sent(cutoff) if at == own else _typable(t, scale)
        for at, t in zip(shown, curve.thresholds.tolist(), strict=True)
    ]
    return {
        "positive": card.settings.positive_class,
        "threshold": scale.sent(cutoff),
        "thresholds": thresholds,
        "tp": curve.tp.tolist(),
        "fp": curve.fp.tolist(),
        "calibration": card.cards.scored.reliability(card.at),
    }


def met_by(curve: Curve, target: float, scale: Scale) -> MetBy:
    threshold, found, right = threshold_for(curve, target)
    return {"threshold": _typable(threshold, scale), "recall": found, "precision": right}


def nearest_that_meets(card: Card, metric: str, class_: str | None, target: float) -> MetBy | None:
    """Of the thresholds that reach a target, the one that changes the fewest predictions."""
    if not (curve := card.curve):
        return None
    tp, fp, positive = curve.tp, curve.fp, card.settings.positive_class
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
