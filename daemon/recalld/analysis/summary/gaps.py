"""A model's gaps between groups, in one window."""

from collections.abc import Iterator
from itertools import product
from typing import get_args

import numpy as np

from recalld.analysis.query.counts import ALL
from recalld.analysis.query.view import View
from recalld.analysis.scores.cards import Cards
from recalld.analysis.scores.changes import Shares
from recalld.analysis.scores.differences import Difference, difference_of_shares
from recalld.analysis.scores.matrix import Outcomes
from recalld.analysis.summary.shapes import GapRow, ShownGaps
from recalld.arrays import Bools, Floats, summed
from recalld.config.model import GapRatio
from recalld.config.values import Window
from recalld.ingest.parsing.known_names import NO_VALUE

_NEGLIGIBLE = 0.02
"""Of the others' predictions: so many may lie in values whose ratio is unknown."""
_MOST_CLASSES = 20
_MOST_SHOWN = 200


def gaps(cards: Cards, metric: str, class_: str) -> Difference:
    """Each value's ratio minus that of all the others. NaN where either cannot be known.

    `cards` has one card for each value.
    """
    shares, known, unit = _shares(cards, metric, class_)
    own = Shares(*(each * known for each in shares))
    others = Shares(*((each.sum() - each).clip(min=0).round(9) for each in own))
    predictions = summed(cards.predicted.window, cards.predicted.predictions, cards.size)
    unknown = predictions * ~known
    known = known & (unknown.sum() - unknown <= _NEGLIGIBLE * (predictions.sum() - predictions))
    found = difference_of_shares(own, others, (unit, np.full(cards.size, (unit * known).max())))
    return found._replace(own=np.where(known, found.own, np.nan))


def _shares(cards: Cards, metric: str, class_: str) -> tuple[Shares, Bools, Floats]:
    """By value: its hits and misses, whether its ratio is known, and what one pair weighs."""
    matrices = cards.matrices
    predicted = cards.predicted
    size = cards.size
    place = list(matrices.names).index(class_) if class_ in matrices.names else -1
    if metric == "predicted_share" and not matrices.multilabel:
        hits, misses = (
            summed(predicted.window, predicted.size * e, size)
            for e in (predicted.class_ == place, predicted.class_ != place)
        )
        return (
            Shares(hits, misses, hits * cards.unit, misses * cards.unit),
            hits + misses > 0,
            cards.unit,
        )
    own = matrices.rows.class_ == place
    sums = list[Floats]()
    for outcomes, whole in (
        (matrices.outcomes, matrices.whole.weight),
        (matrices.squared_outcomes, matrices.whole.squares),
    ):
        tp, fp, fn = (matrices.by_window(each * own) for each in outcomes[:3])
        sums += _hits_and_misses(metric, Outcomes(tp, fp, fn, (whole - tp - fp - fn).clip(min=0)))
    if metric == "precision":
        unsure = summed(predicted.window, predicted.unsure & (predicted.class_ == place), size) > 0
        return (
            Shares(*sums),
            ~unsure & cards.knows_of(metric, class_),
            matrices.by_window(matrices.units[0] * own),
        )
    return Shares(*sums), cards.knows_of(metric, class_), matrices.unit


def _hits_and_misses(metric: str, outcomes: Outcomes) -> tuple[Floats, Floats]:
    tp, fp, fn, tn = outcomes
    return {
        "recall": (tp, fn),
        "precision": (tp, fp),
        "false_positive_rate": (fp, tn),
        "predicted_share": (tp + fp, fn + tn),
    }[metric]


def gap_rows(view: View, model: str, window: Window) -> Iterator[GapRow]:
    """A row for each gap of a model. The bounds hold all together, however often read."""
    settings = view.config.model(model)
    assert settings.gaps
    scopes = [scope for scope in view.segments(model) if scope.segment in settings.gaps.of]
    # Those with no value may belong to any group, so they are none, nor among the others.
    scopes = [scope for scope in scopes if scope.value != NO_VALUE]
    at_most = settings.gaps.at_most
    tried = list(product(get_args(GapRatio), _classes(view, model)))
    for segment in settings.gaps.of:
        own = [scope for scope in scopes if scope.segment == segment]
        if len(own) < 2:
            continue
        cards = settled = view.cards(own, [window], scores=False)
        if settings.default_answer is not None:
            settled = view.cards(own, [window], scores=False, settled=True)
        for metric, class_ in tried:
            waits = metric != "predicted_share" and settings.rests_on_defaults(metric, class_)
            found = gaps(settled if waits else cards, metric, class_)
            radius = found.radius(among=len(scopes) * len(tried))
            for at in np.flatnonzero(np.isfinite(found.value + radius)).tolist():
                gap = float(found.value[at])
                reach = float(radius[at])
                is_bound = at_most is not None and metric in settings.gaps.metrics
                yield {
                    "segment": segment,
                    "value": own[at].value,
                    "metric": metric,
                    "class": class_,
                    "ratio": float(found.own[at]),
                    "others": float(found.base[at]),
                    "gap": gap,
                    "lower": max(-1, gap - reach),
                    "upper": min(1, gap + reach),
                    "exceeded": is_bound and abs(gap) - reach > (at_most or 0),
                }


def _classes(view: View, model: str) -> list[str]:
    """The classes that get gaps. Of a model with many, only those that its settings name."""
    settings = view.config.model(model)
    classes = sorted({*view.classes(model), *view.predicted_classes(model)})
    if len(classes) <= _MOST_CLASSES:
        return classes
    named = (settings.positive, *(goal.class_ for goal in settings.objectives))
    return sorted({settings.respelt(name) for name in named if name})


def shown_gaps(view: View, model: str, window: Window, class_: str | None) -> ShownGaps | None:
    """The surest first. Of other classes than the one in view, only those that are too wide."""
    if not (settings := view.config.model(model).gaps):
        return None
    rows = [
        r for r in gap_rows(view, model, window) if r["exceeded"] or class_ in (None, r["class"])
    ]
    rows.sort(key=lambda r: (not r["exceeded"], class_ != r["class"], min(-r["lower"], r["upper"])))
    ever = rows if window == ALL or settings.at_most is None else gap_rows(view, model, ALL)
    wide = sorted((r for r in ever if r["exceeded"]), key=lambda r: -abs(r["gap"]))
    return {"at_most": settings.at_most, "rows": rows[:_MOST_SHOWN], "too_wide": wide[:_MOST_SHOWN]}
