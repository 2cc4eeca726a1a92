"""What each event's probabilities say of its prediction and its answer."""

from collections.abc import Iterator
from math import nan
from typing import NamedTuple

import numpy as np

from recalld.arrays import Floats
from recalld.config.model import Model
from recalld.config.settings import Config
from recalld.counts.keys import UNRANKED
from recalld.ingest.event import ALL_KEPT_UP_TO, Events, Probabilities, unpack_probabilities

Ranked = tuple[int, str, bool, float, float]
"""An event; a class, or none for all that are not the answer; whether it is the answer; its
probability; and its share of the event's weight."""


class Measured(NamedTuple):
    """What each event's probabilities tell. NaN where it has none, or they do not tell."""

    confidence: Floats
    """The prediction's probability. Infinite where what was sent were no probabilities."""
    of_answer: Floats
    rank: Floats
    ranked: list[Ranked]


def measured(events: Events, config: Config) -> Measured:
    figures = np.full((len(events), 3), nan)
    ranked = list[Ranked]()
    for row, (code, packed) in enumerate(
        zip(events.code.tolist(), events.column("chances"), strict=True)
    ):
        if not packed:
            continue
        names = events.combinations[code]
        chances = unpack_probabilities(packed)
        settings = config.model(names.model)
        place = _place(chances, names.prediction, settings)
        figures[row, 0] = np.inf if place is None else chances.values[place]
        if place is None or not isinstance(names.answer, str):
            continue
        rank = _place(chances, names.answer, settings)
        figures[row, 2] = UNRANKED + len(chances.names) if rank is None else rank
        if (own := _of_answer(chances, names.answer, rank)) is not None:
            figures[row, 1] = own
            ranked += [(row, names.answer, True, own, 1), *_others(row, chances, rank, own)]
    return Measured(figures[:, 0], figures[:, 1], figures[:, 2], ranked)


def _place(chances: Probabilities, name: object, settings: Model) -> int | None:
    if name in chances.names:
        return chances.names.index(name)
    respelt = settings.respelt  # it may have waited through a change of spelling
    same = (at for at, each in enumerate(chances.names) if respelt(each) == respelt(str(name)))
    return next(same, None)


def _rest(chances: Probabilities) -> float:
    return max(0, 1 - sum(chances.values))


def _of_answer(chances: Probabilities, answer: str, rank: int | None) -> float | None:
    """The answer's probability. None for a class that was not kept, unless it alone was not."""
    if not chances.classes:
        return None
    if rank is not None:
        return chances.values[rank]
    if chances.answered and chances.answered[0] == answer:
        return chances.answered[1]
    return _rest(chances) if chances.classes - len(chances.names) == 1 else None


def _others(row: int, chances: Probabilities, rank: int | None, own: float) -> Iterator[Ranked]:
    """The entries of the classes that are not the answer. If many, they share one histogram."""
    few = chances.classes <= ALL_KEPT_UP_TO
    share = 1 if few else 1 / (chances.classes - 1)
    for at, (name, value) in enumerate(zip(chances.names, chances.values, strict=True)):
        if at != rank:
            yield row, name if few else "", False, value, share
    if unlisted := chances.classes - len(chances.names) - (rank is None):
        yield (
            row,
            "",
            False,
            max(0, _rest(chances) - own * (rank is None)) / unlisted,
            share * unlisted,
        )
