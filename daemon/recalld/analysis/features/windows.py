"""Each feature's drift, and its share of missing values, in each window."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from recalld.analysis.features.rows import FIFTHS, Rows, bins_of
from recalld.analysis.query.view import View
from recalld.analysis.scores.drift import drift
from recalld.analysis.scores.ratios import ratio
from recalld.arrays import Floats, Ints, summed
from recalld.config.values import Window
from recalld.counts.downsampling import window_start
from recalld.counts.keys import Family, Scope
from recalld.ingest.features import layout_names
from recalld.ingest.ledger import Stat


def drifts(view: View, rows: Rows, windows: Sequence[Window]) -> Floats:
    """By feature and window, against the rest of the sample. NaN where there is none."""
    starts = rows.time.searchsorted(
        [window_start(w.span, view.now) if w.span else 0 for w in windows]
    )
    found = []
    for codes in rows.codes:
        bins = bins_of(codes, rows.words, FIFTHS)
        bin_, amounts = bins.of(codes), list[Floats]()
        for start in starts.tolist():
            now, before = (
                _observations(bin_[part], rows.weight[part], bins.size)
                for part in (slice(start, None), slice(start))
            )
            amounts += now, now + before
        window, kind = np.divmod(np.arange(len(amounts) * bins.size), bins.size)
        past = np.where(np.arange(len(amounts)) % 2, -1, np.arange(len(amounts)) + 1)
        found.append(drift(window, kind, np.ravel(amounts), past, np.ones(len(past)))[::2])
    return np.array(found)


def _observations(bin_: Ints, weight: Floats, size: int) -> Floats:
    """By bin, as so many rows of equal weight would be as sure."""
    sums, squares = (summed(bin_, each, size + 1)[:size] for each in (weight, weight**2))
    return np.nan_to_num(sums * ratio(sums.sum(), squares.sum()))


def missing_shares(view: View, model: str, windows: Sequence[Window]) -> dict[str, Floats]:
    """By feature and window. They are counted, and not sampled."""
    totals = view.counts.totals({Scope(model): 0}, windows, scores=False)
    totals = totals.take(view.measures.family[totals.measure] == Family.FEATURES)
    sums = defaultdict[str, Floats](lambda: np.zeros((2, len(windows))))
    for window, measure, offset, amount in zip(*(each.tolist() for each in totals), strict=True):
        names = layout_names(view.measures.listed[measure].about)
        for name in names[offset - 1 : offset] if offset else names:
            sums[name][int(not offset), window] += amount
    return {
        name: ratio(*each)
        for name, each in sorted(sums.items())
        if view.config.model(model).watches(name)
        and not view.ledger.of(Stat.NO_FEATURE, model, name)
    }
