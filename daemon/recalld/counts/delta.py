"""The result of one batch. Deltas add, in the order of the journal."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple
from zlib import crc32

import numpy as np

from recalld.config.values import DAY, MINUTE
from recalld.counts.block import Block, merged
from recalld.counts.examples import Example
from recalld.counts.plan import Plan
from recalld.ingest.event import Combination, Events
from recalld.ingest.features import Words
from recalld.ingest.ledger import Line
from recalld.ingest.sampler import SamplerState


class Note(NamedTuple):
    """A refusal, as the status page shows it."""

    time: int
    place: str
    reason: str
    message: str
    model: str = ""
    """That which the record names, if that could be read."""
    sender: str = ""
    """The name of the team's token that posted it."""

    @property
    def digest(self) -> int:
        return crc32(repr(tuple(self)).encode())


PAIRED = "pair"
"""Beside the two halves in `Delta.newest`: the latest answer that made a joined pair."""
NOTABLE_SILENCE = 20 * MINUTE
_REMEMBERED = 15 * DAY
_NO_HALF = "", ""
Half = tuple[str, str]
"""A model, and `prediction`, `answer` or PAIRED."""


class Rhythm(NamedTuple):
    """When a model's predictions, or its answers, began, and the longest silences since."""

    first: int
    silences: tuple[tuple[int, int], ...] = ()
    """The end and the length of each recent one that no later one has outlasted."""

    def longest(self, newest: int) -> int:
        """The longest silence in the 15 days before the newest event."""
        return next((length for end, length in self.silences if end > newest - _REMEMBERED), 0)

    def after(self, end: int, length: int) -> "Rhythm":
        """The rhythm with one more silence."""
        kept = (each for each in self.silences if each[1] > length and each[0] > end - _REMEMBERED)
        return Rhythm(self.first, (*kept, (end, length)))


@dataclass
class Delta:
    """All that one commit adds to the state. The journal is a list of these."""

    counts: Block = field(default_factory=Block)
    ledger: dict[Line, float] = field(default_factory=dict)
    newest: dict[tuple[str, str], int] = field(default_factory=dict)
    """The time of the latest event, by model and half."""
    notes: list[Note] = field(default_factory=list)
    tail: Events | None = None
    """What `lastN` windows need of the batch."""
    plan: Plan | None = None
    """The plan from here on, if the config has changed."""
    examples: list[Example] = field(default_factory=list)
    sample: Events | None = None
    """Rows for the models' samples of features."""
    words: dict[str, Words] = field(default_factory=dict)
    """By model, for those rows."""
    samplers: dict[str, SamplerState] = field(default_factory=dict)
    """By the model that picks."""
    rhythms: dict[tuple[str, str], Rhythm] = field(default_factory=dict)
    """Like `newest`. Only the snapshot has them."""
    forgotten: list[str] = field(default_factory=list)
    """Models of which all earlier deltas no longer count."""
    replaced: dict[str, bytes] = field(default_factory=dict)
    """The whole stored state of each model that a repair or an erasure has changed."""
    erased_notes: list[int] = field(default_factory=list)
    """Their digests."""
    checkpoint: int = 0
    """If it asks for a checkpoint of all up to itself: the time."""

    def of_models(self, wanted: Callable[[str], bool]) -> "Delta":
        """Only what is about the wanted models, or about none."""

        def own(events: Events | None) -> Events | None:
            return (
                events.take(events.where(lambda c: wanted(c.model))).compact() if events else None
            )

        return replace(
            self,
            counts=merged([self.counts.of_models(wanted)]),
            ledger={
                line: n for line, n in self.ledger.items() if wanted(line.model) or not line.model
            },
            newest={key: time for key, time in self.newest.items() if wanted(key[0]) or not key[0]},
            rhythms={key: each for key, each in self.rhythms.items() if wanted(key[0])},
            tail=own(self.tail),
            sample=own(self.sample),
            replaced={model: each for model, each in self.replaced.items() if wanted(model)},
            words={model: each for model, each in self.words.items() if wanted(model)},
            notes=[note for note in self.notes if wanted(note.model) or not note.model],
            examples=[each for each in self.examples if wanted(each.names.model)],
            samplers={model: each for model, each in self.samplers.items() if wanted(model)},
        )


def with_newest(
    was: dict[Half, int], rhythms: dict[Half, Rhythm], new: dict[Half, int]
) -> tuple[dict[Half, int], dict[Half, Rhythm]]:
    """The latest times and the rhythms, after a delta's times. Most need only be copied."""
    newest = was | new
    before = np.fromiter(map(was.get, new, new.values()), np.int64, len(new))
    silences = np.fromiter(new.values(), np.int64, len(new)) - before
    unusual = list(compress(new, ((silences < 0) | (silences > NOTABLE_SILENCE)).tolist()))
    if len(rhythms) < len(newest):
        unusual += new.keys() - rhythms.keys() - set(unusual)
    changed = {}
    for half in unusual:
        last = was.get(half, new[half])
        newest[half] = max(last, new[half])
        if new[half] >= last or half not in rhythms:
            changed[half] = rhythms.get(half, Rhythm(last)).after(new[half], newest[half] - last)
    return newest, rhythms | changed if changed else rhythms


def newest_times(events: Events) -> dict[tuple[str, str], int]:
    found = dict[tuple[str, str], int]()
    for half_of in (_of_prediction, _of_answer):
        halves, half = events.grouped(half_of)
        latest = np.zeros(len(halves), np.int64)
        np.maximum.at(latest, half, events.time)
        found.update(zip(halves, latest.tolist(), strict=True))
    found.pop(_NO_HALF, None)
    return found


def _of_prediction(names: Combination) -> tuple[str, str]:
    return _NO_HALF if names.prediction is None else (names.model, "prediction")


def _of_answer(names: Combination) -> tuple[str, str]:
    return _NO_HALF if names.answer is None else (names.model, "answer")
