"""Notices predictions that come for a day that was complete. They may be counted twice."""

import numpy as np

from recalld.arrays import Bools
from recalld.config.times import History
from recalld.config.values import HOUR
from recalld.counts.block import Block, Stamps, Use
from recalld.counts.history import QUARTER, Periods
from recalld.counts.keys import Family, Measure
from recalld.ingest.event import ANY_MODEL, Combination, Events
from recalld.state.state import State

_STRAGGLERS = HOUR


def are_late(events: Events, state: State, watermark: int) -> Bools:
    """A day is complete once the model has gone on to a later one, and its horizon has passed.

    So a first load in order of time is never late, and nor is a backlog: it holds the watermark.
    """
    config, newest = state.config, state.snapshot.newest
    models, model = events.grouped(_predicted_by)
    passed = np.array([newest.get((each, "prediction"), 0) for each in models]) - _STRAGGLERS
    joins = (config.model(each).join for each in models)
    horizons = [join.horizon if join else 0 for join in joins]
    passed = np.minimum(passed, watermark - np.array(horizons)).clip(min=0)
    days = Periods("day", (config.history or History()).timezone)
    late: Bools = events.time < (days.starts(passed) * (passed > 0))[model]
    return late


def _predicted_by(names: Combination) -> str:
    return names.model if names.prediction is not None and not names.versus else ANY_MODEL


def count_late(events: Events, epoch: int) -> Block:
    models, model = events.models()
    times, stamp = np.unique(events.time // QUARTER * QUARTER, return_inverse=True)
    none, stamps = np.zeros(len(events), np.int8), Stamps.of(times, Use.HISTORY, epoch)
    columns = model, none, none, none, stamp, np.ones(len(events))
    return Block(models, [("", "")], [Measure(Family.LATE)], stamps, *columns)
