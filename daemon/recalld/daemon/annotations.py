"""Label Studio names a deleted annotation only by its number, so each one's id is remembered."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recalld.ingest.event import Combination, Events
from recalld.join.entry import keys_of
from recalld.names import WITHDRAWN
from recalld.state.store.codec import pack, unpack
from recalld.state.store.store import Receipt, Store


class Annotation(NamedTuple):
    """The answer that one of Label Studio's annotations gave."""

    id: str
    model: str
    reviewer: str | None
    time: int


def with_deletions(
    events: Events, store: Store, horizon: int
) -> tuple[Events, list[Receipt], list[int]]:
    """The events, in which each deletion names what it takes back; the receipts that remember the
    new annotations; and the records of deletions that are of no known one."""
    names, serves = events.column("annotation"), events.column("serves")
    rows = np.flatnonzero(np.not_equal(names, np.array(None))).tolist()
    keys = keys_of(f"\0{names[row]} {serves[row]}" for row in rows)
    stored = store.bodies("receipts", keys)
    new = dict[bytes, Receipt]()
    unknown = []
    events = events.take(np.arange(len(events)))
    ids = events.column("id")
    reviewers = events.column("reviewer")
    combinations = list(events.combinations)
    for row, key in zip(rows, keys, strict=True):
        own = combinations[events.code[row]]
        time = int(events.time[row])
        body = new[key].body if key in new else stored.get(key)
        if own.answer != WITHDRAWN:
            if not body and ids[row]:
                annotation = Annotation(ids[row], own.model, reviewers[row], time)
                new[key] = Receipt(key, time + horizon, pack(annotation))
        elif body:
            was = unpack(body, Annotation)
            ids[row] = was.id
            reviewers[row] = was.reviewer
            events.time[row] = max(time, was.time)
            events.code[row] = len(combinations)
            combinations.append(Combination(was.model, WITHDRAWN, None))
        else:
            unknown.append(row)
    events = replace(events, combinations=combinations, id=ids, reviewer=reviewers)
    records = events.column("origin")[unknown].tolist()
    return (
        events.take(np.setdiff1d(np.arange(len(events)), unknown).astype(int)),
        list(new.values()),
        records,
    )
