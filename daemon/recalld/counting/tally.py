"""The result of one batch. Tallies add, in the order of the journal."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recalld.arrays import Bools, Floats, Ints, Numbering, distinct, sum_by
from recalld.counting.examples import Example
from recalld.counting.keys import Part, Scope
from recalld.counting.plan import Plan
from recalld.events.event import Events
from recalld.events.experience import Experience
from recalld.events.ledger import Line


@dataclass
class Counts:
    """Amounts to add: to the block of `scopes[scope]` and `parts[part]`, at `offset`."""

    scopes: list[Scope]
    parts: list[Part]
    scope: NDArray[np.int32]
    part: NDArray[np.int32]
    offset: NDArray[np.int16]
    time: Ints
    value: Floats
    amends: NDArray[np.int32]
    """For a correction, 1 more than the epoch that it belongs to. For what is first counted, minus
    that; or 0 if the epoch is its tally's."""

    def __len__(self) -> int:
        return len(self.value)

    def epochs(self, current: int) -> Ints:
        """The epoch that each amount belongs to, in a tally of the `current` one."""
        return np.where(self.amends, np.abs(self.amends) - 1, current)

    def rows(self, which: Bools | Ints) -> "Counts":
        columns = self.scope, self.part, self.offset, self.time, self.value, self.amends
        some: list[Any] = [column[which] for column in columns]
        return Counts(self.scopes, self.parts, *some)

    def take(self, which: Bools | Ints) -> "Counts":
        """Some of the amounts, with only the scopes and parts that they use."""
        scopes, scope = np.unique(self.scope[which], return_inverse=True)
        parts, part = np.unique(self.part[which], return_inverse=True)
        return Counts(
            [self.scopes[at] for at in scopes.tolist()],
            [self.parts[at] for at in parts.tolist()],
            scope.astype(np.int32),
            part.astype(np.int32),
            self.offset[which],
            self.time[which],
            self.value[which],
            self.amends[which],
        )

    def of_models(self, wanted: Callable[[str], bool]) -> "Counts":
        return self.take(np.array([wanted(each.model) for each in self.scopes], bool)[self.scope])


def in_a_row(some: Iterable[Counts | None]) -> Counts | None:
    """One after the other."""
    if not (given := list(filter(None, some))):
        return None
    first = given[0]
    for each in given[1:]:
        first = Counts(
            first.scopes + each.scopes,
            first.parts + each.parts,
            np.append(first.scope, each.scope + len(first.scopes)),
            np.append(first.part, each.part + len(first.parts)),
            np.append(first.offset, each.offset),
            np.append(first.time, each.time),
            np.append(first.value, each.value),
            np.append(first.amends, each.amends),
        )
    return first


def added_up(some: Iterable[Counts]) -> Counts:
    """Equal amounts as one. What they amend is not kept."""
    scopes, parts, none = Numbering[Scope](), Numbering[Part](), np.zeros(0, np.int64)
    columns: list[tuple[Any, ...]] = [(none, none, none, none, np.zeros(0))]
    for each in some:
        scope, part = scopes.of(each.scopes)[each.scope], parts.of(each.parts)[each.part]
        columns.append((scope, part, each.offset, each.time, each.value))
    scope, part, offset, time, value = map(np.concatenate, zip(*columns, strict=True))
    times, time = np.unique(time, return_inverse=True)
    blocks, block = distinct(scope * len(parts) + part)
    width = int(offset.max(initial=0)) + 1
    places, value = sum_by((time * len(blocks) + block) * width + offset, value)
    places, offset = np.divmod(places, width)
    time, block = np.divmod(places, len(blocks) or 1)
    scope_at, part_at = (
        each.astype(np.int32) for each in np.divmod(blocks[block], len(parts) or 1)
    )
    counts = Counts(
        list(scopes),
        list(parts),
        scope_at,
        part_at,
        offset.astype(np.int16),
        times[time],
        value,
        scope_at * 0,
    )
    return counts.take(np.arange(len(counts)))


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


PAIRED = "pair"
"""Beside the two halves in `Tally.newest`: the latest answer to a pair that is dated earlier."""


@dataclass
class Tally:
    counts: Counts | None = None
    ledger: dict[Line, float] = field(default_factory=dict)
    newest: dict[tuple[str, str], int] = field(default_factory=dict)
    """The time of the latest event, by model and half."""
    notes: list[Note] = field(default_factory=list)
    tail: Events | None = None
    """What `lastN` windows need of the batch."""
    epoch: int = 0
    """That of the plan under which it was counted."""
    plan: Plan | None = None
    """The plan from here on, if the config has changed."""
    history: Counts | None = None
    """By the time of the prediction, where that differs from `counts`."""
    examples: list[Example] = field(default_factory=list)
    experience: dict[str, Experience] = field(default_factory=dict)
    """By the model that picks."""
    forgotten: list[str] = field(default_factory=list)
    """Models of which all earlier tallies no longer count."""

    def of_models(self, wanted: Callable[[str], bool]) -> "Tally":
        """Only what is about the wanted models, or about none."""
        tail = self.tail
        if tail:
            kept = np.array([wanted(each.model) for each in tail.combinations])
            tail = tail.take(kept[tail.code]).compact()
        return replace(
            self,
            counts=self.counts and self.counts.of_models(wanted),
            ledger={
                line: n for line, n in self.ledger.items() if wanted(line.model) or not line.model
            },
            newest={key: time for key, time in self.newest.items() if wanted(key[0]) or not key[0]},
            tail=tail,
            notes=[note for note in self.notes if wanted(note.model) or not note.model],
            examples=[each for each in self.examples if wanted(each.names.model)],
            experience={model: each for model, each in self.experience.items() if wanted(model)},
            history=self.history and self.history.of_models(wanted),
        )


def newest_times(events: Events) -> dict[tuple[str, str], int]:
    latest = np.full(len(events.combinations), -1)
    np.maximum.at(latest, events.code, events.time)
    used = np.flatnonzero(latest >= 0)
    used = used[np.argsort(latest[used])]
    predicted, answered = dict[str, int](), dict[str, int]()
    for code, time in zip(used.tolist(), latest[used].tolist(), strict=True):
        names = events.combinations[code]
        if names.prediction is not None:
            predicted[names.model] = time
        if names.answer is not None:
            answered[names.model] = time
    halves = {"prediction": predicted, "answer": answered}
    return {(model, half): time for half in halves for model, time in halves[half].items()}
