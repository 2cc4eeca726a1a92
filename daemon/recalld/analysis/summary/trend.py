"""A model's four ratios across a window, for the page's small charts."""

from itertools import pairwise
from typing import cast

import numpy as np

from recalld.analysis.query.counts import Stretch
from recalld.analysis.query.view import View
from recalld.analysis.scores.card import each_card
from recalld.analysis.summary.overview import FOUR_RATIOS, four_ratios
from recalld.analysis.summary.shapes import Point, Ratios, Trend
from recalld.counts.keys import Scope
from recalld.counts.plan import slice_length

_WIDEST = 0.35
"""A point takes in so many slices that its interval is about this wide at most."""


def trend(view: View, model: str, name: str, class_: str | None) -> Trend | None:
    """It borrows a longer window if its own is no span of time, or began after an open drop."""
    onsets = [b.onset for v in view.verdicts_of(model) for b in v.breaches if b.end is None]
    wanted = max(view.windows[name].span or 2**62, view.now - min(onsets, default=view.now))
    spans = sorted(view.config.every_window, key=lambda each: each.span)
    window = next((each for each in spans if each.span >= wanted), spans[-1])
    if not window.span:
        return None
    [whole] = each_card(view.cards([Scope(model)], [window], scores=False), FOUR_RATIOS)
    ratios = four_ratios(whole, class_)
    width = ratios.get("recall_upper", 0) - ratios.get("recall_lower", 0)
    starts = np.unique(view.counts.samples(Scope(model), window)[1].time)
    length = slice_length(window.span)
    ranges = _ranges(starts.tolist(), length, max(1, int((_WIDEST / max(width, 0.01)) ** 2)))
    cards = view.cards([Scope(model)], [Stretch([each], window) for each in ranges], scores=False)
    # A short stretch may lack the very predictions that make the window's ratio unknown.
    unknown = [name for name, value in ratios.items() if value is None]
    points: list[Point] = [
        {"time": start, "end": end, **_without(four_ratios(card, class_), unknown)}
        for (start, end), card in zip(ranges, each_card(cards, FOUR_RATIOS), strict=True)
        if card.pairs
    ]
    has_just_begun = len(points) > 1 and points[-1]["time"] + length > view.now
    if has_just_begun and points[-1]["samples"] < points[-2]["samples"] / 2:
        points.pop()  # it would draw a spike of noise
    return {
        "window": window.name,
        "start": view.now - window.span,
        "end": view.now,
        "points": points,
    }


def _without(ratios: Ratios, names: list[str]) -> Ratios:
    kept = {key: value for key, value in ratios.items() if not key.startswith(tuple(names))}
    return cast(Ratios, kept | dict.fromkeys(names))


def _ranges(starts: list[int], length: int, most: int) -> list[tuple[int, int]]:
    """Measures the time that the slices cover into about equal stretches of whole slices.

    >>> _ranges([0, 10, 50], 10, 2), len(_ranges([0, 10, 50], 10, 99))
    ([(0, 30), (30, 60)], 6)
    """
    if not starts:
        return []
    slices = (starts[-1] - starts[0]) // length + 1
    edges = np.linspace(0, slices, min(most, slices) + 1).round().astype(np.int64)
    return list(pairwise((starts[0] + edges * length).tolist()))
