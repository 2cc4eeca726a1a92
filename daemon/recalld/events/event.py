"""Events, held by column. Each distinct combination of names is held once, as a Combination."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Value = str | tuple[str, ...]
"""A class, or a sorted set of them under `multilabel`."""
Segments = tuple[tuple[str, str], ...]

ANY_MODEL = ""
"""The model of an answer that names none. It serves every model that predicted its id."""

# What an event adds to the counts. Without the join, every event is WHOLE.
PAIR = 1
FIRST = 2  # the pair was not counted before; else it is a correction
RETRACT = 4  # take the pair away
PREDICTED = 8  # a prediction, for the estimates
SETTLED = 16  # a pair whose answer can no longer change
WHOLE = PAIR | FIRST | PREDICTED


class Combination(NamedTuple):
    model: str
    answer: Value | None
    prediction: Value | None
    segments: Segments = ()
    positive: str | None = None
    """The class that `score` is the probability of, if that is known."""


@dataclass
class Events:
    """A column that is None has its default in every event."""

    kinds: list[Combination]
    code: NDArray[np.int64]
    """Each event's place in `kinds`."""
    time: NDArray[np.int64]
    score: NDArray[np.float64] | None = None
    weight: NDArray[np.float64] | None = None
    role: NDArray[np.int64] | None = None
    ref: NDArray[np.int64] | None = None
    """Ties a correction to its pair."""
    id: NDArray[np.object_] | None = None
    timed: NDArray[np.bool_] | None = None
    """False where the time is only the time of reading."""
    origin: NDArray[np.int64] | None = None
    """The number of the event's record in its batch."""

    def __len__(self) -> int:
        return len(self.code)

    def column(self, name: str) -> NDArray[Any]:
        held: NDArray[Any] | None = getattr(self, name)
        return np.full(len(self), _DEFAULTS[name]) if held is None else held

    def take(self, which: NDArray[Any]) -> "Events":
        held = ((name, getattr(self, name)) for name in _COLUMNS)
        return Events(self.kinds, **{name: c[which] for name, c in held if c is not None})

    def compact(self) -> "Events":
        """The same events, with only the kinds that they use."""
        used = np.flatnonzero(np.bincount(self.code))
        places = np.zeros(len(self.kinds), np.int64)
        places[used] = np.arange(len(used))
        kinds = [self.kinds[code] for code in used.tolist()]
        return replace(self, kinds=kinds, code=places[self.code])


_COLUMNS = [field.name for field in fields(Events)][1:]
_DEFAULTS = {
    "score": np.nan,
    "weight": np.nan,
    "role": WHOLE,
    "ref": 0,
    "id": None,
    "timed": True,
    "origin": 0,
}


def concatenate(parts: Sequence[Events]) -> Events:
    parts = [part for part in parts if len(part)]
    if len(parts) <= 1:
        return parts[0] if parts else Events([], np.zeros(0, np.int64), np.zeros(0, np.int64))
    columns = {
        name: np.concatenate([part.column(name) for part in parts])
        for name in _COLUMNS
        if any(getattr(part, name) is not None for part in parts)
    }
    if all(part.kinds is parts[0].kinds for part in parts):
        return Events(parts[0].kinds, **columns)
    places: dict[Combination, int] = {}
    columns["code"] = np.concatenate(
        [
            np.array([places.setdefault(names, len(places)) for names in part.kinds])[part.code]
            for part in map(Events.compact, parts)
        ]
    )
    return Events(list(places), **columns)
