"""Picks the mistakes of a batch that may be kept as examples."""

from collections.abc import Hashable
from math import isfinite

import numpy as np
from msgspec import Struct

from recalld.arrays import Numbering, newest_of_each
from recalld.config.settings import Config
from recalld.errors import Refusal
from recalld.ingest.event import Combination, Events, Role
from recalld.names import id_name, show, shown_id

KEPT = 20
"""For each breach, each objective's class, and each side of a comparison."""
KEPT_TIES = 1000


class Example(Struct, frozen=True, array_like=True):
    """One wrong prediction, or the retraction of one."""

    names: Combination
    id: str | None
    time: int
    score: float | None
    retracted: bool = False
    tied: bool = False
    """It is no mistake, but an id whose votes are tied."""
    delay: int = 0
    """How long after its prediction it is dated."""


def examples_in(events: Events, resolution: int, config: Config) -> list[Example]:
    """Enough that, for any objective and any stretch of time, its newest mistakes are there."""
    if events.name is None:
        return []
    events = events.take(events.has(Role.PAIR | Role.TIED)).with_segments().compact()
    kinds = Numbering[Hashable]([None])
    kind = kinds.of(_kind(names, config) for names in events.combinations)[events.code]
    if (tied := events.has(Role.TIED)).any():
        models = (e.model if config.model(e.model).examples else None for e in events.combinations)
        kind = np.where(tied, kinds.of(models)[events.code], kind)
    events = events.take(kind > 0)
    kind = kind[kind > 0]
    group = events.time // resolution * len(kinds) + kind
    retracted = events.has(Role.RETRACT)
    # A pair that this batch corrects must not use up the room.
    chosen = newest_of_each(group, events.time, KEPT + int(np.count_nonzero(retracted)))
    events = events.take(np.union1d(chosen, np.flatnonzero(retracted | events.has(Role.TIED))))
    columns = (events.column(name).tolist() for name in ("code", "name", "time", "score"))
    roles = [events.has(role).tolist() for role in (Role.RETRACT, Role.TIED)]
    roles.append(events.column("delay").tolist())
    return [
        Example(
            events.combinations[code], _id(name), time, score if isfinite(score) else None, *marks
        )
        for code, name, time, score, *marks in zip(*columns, *roles, strict=True)
    ]


def _kind(names: Combination, config: Config) -> Hashable:
    """A key for mistakes that compete for the same room. None for what is no example."""
    settings = config.model(names.model)
    right = names.answer == names.prediction
    if not settings.examples or (right and not names.versus):
        return None
    if names.versus:
        return (names.model, right) if right != (names.answer == names.versus[1]) else None
    watched = {goal.segment for goal in settings.objectives}
    return *names[:3], *(each for each in names.segments if each[0] in watched)


def _id(sent: object) -> str | None:
    try:
        name = id_name(sent)
    except Refusal:
        return show(sent)
    return name and shown_id(name)
