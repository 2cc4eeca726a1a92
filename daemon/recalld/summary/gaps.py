"""A model's gaps between groups, in one window."""

from collections.abc import Iterator
from itertools import product
from typing import get_args

import numpy as np

from recalld.config.model import GapRatio
from recalld.config.values import Window
from recalld.parsing.known_names import NO_VALUE
from recalld.query.view import View
from recalld.scores.gaps import gaps
from recalld.summary.shapes import GapRow, ShownGaps

_MOST_CLASSES, _MOST_SHOWN = 20, 200


def gap_rows(view: View, model: str, window: Window) -> Iterator[GapRow]:
    """Their bounds hold all together, however often they are read."""
    settings = view.config.model(model)
    assert settings.gaps
    scopes = [scope for scope in view.segments(model) if scope.segment in settings.gaps.of]
    # Those with no value may belong to any group, so they are none, nor among the others.
    scopes = [scope for scope in scopes if scope.value != NO_VALUE]
    at_most, tried = settings.gaps.at_most, list(product(get_args(GapRatio), _classes(view, model)))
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
                gap, reach = float(found.value[at]), float(radius[at])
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
    """Of a model with many, those that its settings name."""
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
    return {"at_most": settings.at_most, "rows": rows[:_MOST_SHOWN]}
