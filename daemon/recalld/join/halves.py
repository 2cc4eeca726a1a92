"""Turns events into the halves that an entry keeps, a column at a time."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from recalld.arrays import Floats, Ints
from recalld.config.settings import Config
from recalld.ingest.event import Events
from recalld.join.entry import Answer, Attached, Prediction
from recalld.names import shown_id


class Halves:
    """Makes the stored form of events' predictions and answers.

    Each list has a half for each event. Its value is None where the event lacks that half.
    """

    def __init__(self, config: Config, epoch: int, live: bool) -> None:
        self._config = config
        self._epoch = epoch
        self._live = live

    def predictions(self, events: Events) -> list[Prediction]:
        names = events.combinations
        code = events.code
        no = repeat(False)
        scored = np.array([bool(each.positive) for each in names], bool)[code]
        score = np.where(scored, events.column("score"), np.nan)
        positives = [*(each.positive for each in names), None]
        halves = map(
            Prediction,
            by_code([each.model for each in names], code),
            by_code([each.prediction for each in names], code),
            events.time.tolist(),
            repeat(None),
            optional(score),
            optional(events.column("weight")),
            by_code([each.segments for each in names], code),
            no,
            self._untimed(events),
            by_code(positives, np.where(np.isnan(score), -1, code)),
            by_code([self._epoch if each.withheld else None for each in names], code),
            no,
            repeat(0),
            self._attached(events),
            repeat(None),
            by_code([each.stratum for each in names], code),
            repeat(self._epoch),
            no,
            repeat(None) if events.offer is None else events.offer.tolist(),
            repeat(None),
            (~events.column("timed")).tolist(),
        )
        return list(halves)

    def answers(self, events: Events, used: bool = False) -> list[Answer]:
        halves = map(
            Answer,
            by_code([each.model for each in events.combinations], events.code),
            by_code([each.answer for each in events.combinations], events.code),
            events.time.tolist(),
            repeat(used),
            optional(events.column("weight")),
            self._untimed(events),
            # With no time of its own, the answer that is read last is the newest.
            np.where(events.column("timed"), events.column("stream"), -1).tolist(),
            events.column("claimed").tolist(),
            repeat(False),
            repeat(()),
            repeat(None) if events.reviewer is None else events.reviewer.tolist(),
            repeat(None) if events.serves is None else events.serves.tolist(),
            repeat(self._epoch),
        )
        return list(halves)

    def _attached(self, events: Events) -> Iterable[Attached | None]:
        if events.name is None and events.chances is None and events.features is None:
            return repeat(None)
        named = [self._config.model(each.model).examples for each in events.combinations]
        columns = (events.column(name).tolist() for name in ("code", "id", "chances", "features"))
        return (
            Attached(shown_id(name) if named[code] else None, chances, features)
            if named[code] or chances or features
            else None
            for code, name, chances, features in zip(*columns, strict=True)
        )

    def _untimed(self, events: Events) -> list[bool]:
        untimed: list[bool] = (~events.column("timed") & (not self._live)).tolist()
        return untimed


def by_code(values: Sequence[object], code: Ints) -> list[Any]:
    """
    >>> by_code([("a", "b"), None], np.array([0, 1, 0]))
    [('a', 'b'), None, ('a', 'b')]
    """
    found: list[Any] = np.fromiter(values, object, len(values))[code].tolist()
    return found


def optional(column: Floats) -> list[Any]:
    """
    >>> optional(np.array([2, np.nan]))
    [2.0, None]
    """
    values: list[Any] = np.where(np.isnan(column), np.array(None), column).tolist()
    return values
