"""The most recent pairs of a model, for `lastN` windows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from recalld.arrays import Ints, newest_of_each
from recalld.ingest.event import Events, Role, concatenate

_NEW = Role.FIRST | Role.RESTORED


def tail_of(events: Events, last: int) -> Events | None:
    """Each model's `last` new pairs, and every correction."""
    if not last or not len(events):
        return None
    pair = events.has(Role.PAIR)
    first = events.has(_NEW)
    pair &= events.where(lambda names: not names.versus)
    new = np.flatnonzero(pair & first)
    corrected = np.flatnonzero(pair & ~first)
    tail = events.take(np.union1d(new[_last(events.take(new), last)], corrected))
    return replace(
        tail.with_segments().for_counting(),
        name=None,
        predicted_in=None,
        extras=None,
        features=None,
    ).compact()


def by_model(events: Events) -> Iterator[tuple[str, Events]]:
    return ((name, events.take(rows).compact()) for name, rows in events.by_model())


def newest_pairs(events: Events, last: int) -> Events:
    return events.take(_last(events, last))


def _last(events: Events, last: int) -> Ints:
    """The rows of each model's last events, in order."""
    if len(events) <= last:
        return np.arange(len(events))
    _, model = events.models()
    return newest_of_each(model, np.arange(len(model)), last)


def with_tails(pairs: Events | None, tails: Sequence[Events], last: int) -> Events:
    """One model's `last` pairs after some more batches, as corrected, oldest first."""
    events = concatenate([*filter(None, [pairs]), *tails])
    new = events.has(_NEW)
    rows = np.flatnonzero(new)
    if not new.all():
        # A correction takes its pair's place in the order.
        ref = events.column("ref")
        latest = dict(zip(ref[~new].tolist(), np.flatnonzero(~new).tolist(), strict=True))
        corrected = np.isin(ref[rows], ref[~new])
        rows[corrected] = [latest[each] for each in ref[rows[corrected]].tolist()]
        rows = rows[~events.has(Role.RETRACT)[rows]]
    kept = newest_pairs(events.take(rows), last).compact()
    return replace(kept, role=None, epoch=None)
