"""The target of a class that is new, and so has no past of its own for `max_drop` to go by."""

import numpy as np

from recalld.arrays import summed
from recalld.counting.keys import Family, PairSum, Scope
from recalld.counting.table import Table
from recalld.scores.ratios import ratio

_SHARE = 0.5
"""Of the mean recall that the model had on its other classes."""
_FEWEST_BEFORE = 200
_WOULD_HAVE_SHOWN = 10
"""A class is new, and not just rare, if at its share it would have had so many answers before."""


def floors(model: str, table: Table) -> dict[str, float]:
    """By class, for those that appeared after the model had a past."""
    measures, measure, size = table.measures, table.measure, len(table.measures.names)
    is_pair = (table.family < Family.MATCH) & ~measures.settled[measure]
    is_pair &= (measures.answer[measure] > 0) & (table.offset <= PairSum.WEIGHTED)
    is_pair &= table.places([Scope(model)]) == 0
    rows = is_pair[table.trail.series]
    time, pairs = table.trail.time[rows], table.trail.amount[rows]
    own = measure[table.trail.series[rows]]
    answer, hits = measures.answer[own], pairs * (measures.answer[own] == measures.prediction[own])

    classes, first = np.unique(answer, return_index=True)
    earlier = time.searchsorted(time[first])
    before, members = np.append(0, pairs.cumsum())[earlier], summed(answer, pairs, size)[classes]
    ever = summed(measures.answer[measure], table.all * is_pair, size)[classes]
    expected = before * ratio(members, pairs.sum() - before)
    is_new = (before >= _FEWEST_BEFORE) & (expected >= _WOULD_HAVE_SHOWN) & (members >= ever)
    found = {}
    for class_, end in zip(classes[is_new].tolist(), earlier[is_new].tolist(), strict=True):
        recalls = ratio(*(summed(answer[:end], each[:end], size) for each in (hits, pairs)))
        if floor := round(_SHARE * float(np.nanmean(recalls)), 2):
            found[measures.names[class_]] = floor
    return found
