"""Notices predictions that come for a day that was complete. They may be counted twice."""

import numpy as np

from recalld.arrays import Bools, Numbering
from recalld.config.times import History
from recalld.config.values import HOUR
from recalld.counts.block import Block, Stamps, Use
from recalld.counts.history import QUARTER, Periods
from recalld.counts.keys import Family, Measure
from recalld.ingest.event import Events
from recalld.state.state import State

_STRAGGLERS = HOUR


def are_late(events: Events, state: State, watermark: int) -> Bools:
    """A day is complete once the model has gone on to a later one, and its horizon has passed.

    So a first load in order of time is never late, and nor is a backlog: it holds the watermark.
    """
    days = Periods("day", (state.config.history or History()).timezone)
    cutoffs = dict[str, int]()
    for model in {each.model for each in events.combinations}:
        join, newest = (
            state.config.model(model).join,
            state.snapshot.newest.get((model, "prediction"), 0),
        )
        passed = min(newest - _STRAGGLERS, watermark - (join.horizon if join else 0))
        cutoffs[model] = days.start(passed) if passed > 0 else 0
    before = [
        cutoffs[c.model] if c.prediction is not None and not c.versus else 0
        for c in events.combinations
    ]
    return events.time < np.array(before, np.int64)[events.code]


def count_late(events: Events, epoch: int) -> Block:
    models = Numbering[str]()
    model = models.of(each.model for each in events.combinations)[events.code]
    times, stamp = np.unique(events.time // QUARTER * QUARTER, return_inverse=True)
    none, stamps = np.zeros(len(events), np.int8), Stamps.of(times, Use.HISTORY, epoch)
    columns = model, none, none, none, stamp, np.ones(len(events))
    return Block(list(models), [("", "")], [Measure(Family.LATE)], stamps, *columns)
