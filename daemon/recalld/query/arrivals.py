"""How a model's answers came in during some stretches of time."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from recalld.counting.keys import ArrivalSum, Family, Scope
from recalld.query.counts import Stretch
from recalld.query.view import View


class Arrivals(NamedTuple):
    length: int
    """Of the part of the stretch in which the model ran."""
    by_reviewer: Counter[str]
    delay: float | None
    """The mean, in milliseconds."""


def arrivals(view: View, scope: Scope, stretches: Sequence[Stretch]) -> list[Arrivals]:
    """Only a joined model has reviewers and a delay, and only as a whole."""
    totals = view.totals({scope.model: [scope]}, stretches, scores=False)
    totals = totals.take(view.measures.family[totals.measure] == Family.ARRIVALS)
    table, found = view.table(scope.model), []
    first, last = int(table.trail.time[:1].sum()), table.newest
    unnamed: dict[str, str] = {}
    for at, stretch in enumerate(stretches):
        names, seconds = Counter[str](), 0.0
        for _, measure, offset, value in zip(*totals.take(totals.window == at), strict=True):
            if offset == ArrivalSum.ANSWERS:
                name = view.measures.listed[measure].about
                if name and not view.has_details:
                    name = unnamed.setdefault(name, f"Reviewer {len(unnamed) + 1}")
                names[name] += int(value)
            else:
                seconds += float(value)
        length = sum(max(0, min(end, last) - max(start, first)) for start, end in stretch.ranges)
        found.append(Arrivals(length, names, 1000 * seconds / names.total() if names else None))
    return found
