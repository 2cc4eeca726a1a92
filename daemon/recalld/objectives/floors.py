"""The target of a class that is new, and so has no past of its own for `max_drop` to go by."""

import numpy as np

from recalld.arrays import summed
from recalld.counting.addresses import PartColumns, offset_of, part_of, scope_of
from recalld.counting.keys import Family, PairSum, Scope
from recalld.counting.table import Table
from recalld.scores.ratios import ratio

_SHARE = 0.5
"""Of the mean recall that the model had on its other classes."""
_FEWEST_BEFORE = 200
_WOULD_HAVE_SHOWN = 10
"""A class is new, and not just rare, if at its share it would have had so many answers before."""


def floors(model: str, table: Table, parts: PartColumns) -> dict[str, float]:
    """By class, for those that appeared after the model had a past."""
    part, size = part_of(table.addresses), len(parts.names)
    is_pair = (parts.family[part] < Family.MATCH) & ~parts.settled[part] & (parts.answer[part] > 0)
    is_pair &= offset_of(table.addresses) <= PairSum.WEIGHTED
    is_pair &= table.places([Scope(model)])[scope_of(table.addresses)] == 0
    rows = is_pair[table.trail.slots]
    time, pairs, own = (
        table.trail.times()[rows],
        table.trail.values[rows],
        part[table.trail.slots[rows]],
    )
    answer, hits = parts.answer[own], pairs * (parts.answer[own] == parts.prediction[own])

    classes, first = np.unique(answer, return_index=True)
    earlier = time.searchsorted(time[first])
    before, members = np.append(0, pairs.cumsum())[earlier], summed(answer, pairs, size)[classes]
    ever = summed(parts.answer[part], table.all * is_pair, size)[classes]
    expected = before * ratio(members, pairs.sum() - before)
    is_new = (before >= _FEWEST_BEFORE) & (expected >= _WOULD_HAVE_SHOWN) & (members >= ever)
    found = {}
    for class_, end in zip(classes[is_new].tolist(), earlier[is_new].tolist(), strict=True):
        recalls = ratio(*(summed(answer[:end], each[:end], size) for each in (hits, pairs)))
        if floor := round(_SHARE * float(np.nanmean(recalls)), 2):
            found[parts.names[class_]] = floor
    return found
