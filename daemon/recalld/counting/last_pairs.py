"""The most recent pairs of each model, for `lastN` windows."""

import numpy as np

from recalld.events.event import FIRST, PAIR, RETRACT, Events, concatenate
from recalld.scores.matrix import Ints


def tail_of(events: Events, last: int) -> Events | None:
    """Each model's `last` new pairs, and every correction."""
    if not last or not len(events):
        return None
    role = events.column("role") & (PAIR | FIRST | RETRACT)
    new, corrected = np.flatnonzero(role == PAIR | FIRST), np.flatnonzero(role == PAIR)
    tail = events.take(np.union1d(new[_last(events.take(new), last)], corrected)).compact()
    tail.id = tail.timed = tail.origin = None
    return tail


def newest_pairs(events: Events, last: int) -> Events:
    return events.take(_last(events, last))


def _last(events: Events, last: int) -> Ints:
    """The rows of each model's last events, in order."""
    if len(events) <= last:
        return np.arange(len(events))
    numbers: dict[str, int] = {}
    model = np.array([numbers.setdefault(k.model, len(numbers)) for k in events.kinds])[events.code]
    order = np.argsort(model, kind="stable")
    from_end = np.bincount(model).cumsum()[model[order]] - np.arange(len(order))
    return np.sort(order[from_end <= last])


class LastPairs:
    def __init__(self, last: int) -> None:
        self._last = last
        self._parts: list[Events] = []
        self._unmerged = 0

    def add(self, tail: Events) -> None:
        self._parts.append(tail)
        self._unmerged += len(tail) + 64
        if self._unmerged > max(4096, len(self._parts[0])):
            self.merged()

    def merged(self) -> Events:
        """The pairs as corrected, oldest first. They are never changed afterwards."""
        if self._unmerged or not self._parts:
            events = concatenate(self._parts)
            new = events.column("role") & FIRST != 0
            rows = np.flatnonzero(new)
            if not new.all():
                # A correction takes its pair's place in the order.
                ref = events.column("ref")
                latest = dict(zip(ref[~new].tolist(), np.flatnonzero(~new).tolist(), strict=True))
                corrected = np.isin(ref[rows], ref[~new])
                rows[corrected] = [latest[each] for each in ref[rows[corrected]].tolist()]
            kept = newest_pairs(events.take(rows), self._last).compact()
            kept.role = None
            self._parts, self._unmerged = [kept], 0
        return self._parts[0]
