"""What each model has been given since it was last saved."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter, itemgetter
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from recalld.arrays import Ints, Numbering, distinct, runs
from recalld.counting.examples import Example
from recalld.counting.keys import Part, Scope
from recalld.counting.last_pairs import by_model
from recalld.counting.tally import PAIRED, Counts, Tally
from recalld.events.event import Events, concatenate
from recalld.state.additions import portions

_AMOUNT = np.dtype(
    [
        ("scope", np.int32),
        ("part", np.int32),
        ("offset", np.int16),
        ("time", np.int64),
        ("value", np.float64),
        ("amends", np.int32),
    ]
)
"""As bytes, one model's amounts from many tallies are joined in a single step."""
_SHARE_BYTES, _PAIR_BYTES, _EXAMPLE_BYTES = 200, 300, 500
_PORTION_BYTES = 4 * 2**20
_T = TypeVar("_T")


class Share(NamedTuple):
    """One model's part of one tally."""

    sequence: int
    amounts: bytes
    history: bytes | None
    tail: Events | None
    examples: Sequence[Example]
    paired: int

    @property
    def size(self) -> int:
        size = _SHARE_BYTES + len(self.amounts) + len(self.history or b"")
        return size + _PAIR_BYTES * len(self.tail or ()) + _EXAMPLE_BYTES * len(self.examples)


@dataclass(frozen=True, slots=True)
class ModelBacklog:
    after: int = 0
    """The last that was dropped, since the store has it."""
    held: list[Share] = field(default_factory=list)
    """It only ever grows."""

    def between(self, after: int, up_to: int) -> list[Share]:
        return [each for each in self.held if after < each.sequence <= up_to]

    def portions(self, after: int, up_to: int) -> Iterator[list[Share]]:
        return portions(self.between(after, up_to), lambda each: len(each.amounts), _PORTION_BYTES)


class _Listed(Numbering[_T], Generic[_T]):
    """Another thread may read `things` while this grows."""

    def __init__(self) -> None:
        self.things: list[_T] = []

    def __missing__(self, thing: _T) -> int:
        self.things.append(thing)
        return super().__missing__(thing)


class Backlog:
    """Only the loop changes it. Any thread may read it, with no lock."""

    def __init__(self) -> None:
        self.size = 0
        self._shares: dict[str, ModelBacklog] = {}
        self._values, self._parts = _Listed[tuple[str, str]](), _Listed[Part]()

    def add(self, tally: Tally, sequence: int) -> None:
        amounts, history = (self._split(c, tally.epoch) for c in (tally.counts, tally.history))
        tails = dict(by_model(tally.tail)) if tally.tail else {}
        examples = defaultdict[str, list[Example]](list)
        for each in tally.examples:
            examples[each.names.model].append(each)
        for model in {**amounts, **history, **tails, **examples}:
            share = Share(
                sequence,
                amounts.get(model, b""),
                None if tally.history is None else history.get(model, b""),
                tails.get(model),
                examples.get(model, ()),
                tally.newest.get((model, PAIRED), 0),
            )
            if model not in self._shares:
                self._shares[model] = ModelBacklog()
            self._shares[model].held.append(share)
            self.size += share.size

    def of(self, model: str) -> ModelBacklog:
        return self._shares.get(model) or ModelBacklog()

    def models(self) -> list[str]:
        """Those that have a share."""
        return [model for model, shares in list(self._shares.items()) if shares.held]

    def drop(self, model: str, up_to: int) -> None:
        shares = self.of(model)
        if gone := shares.between(0, up_to):
            self._shares[model] = ModelBacklog(gone[-1].sequence, shares.held[len(gone) :])
            self.size -= sum(each.size for each in gone)

    def forget(self, model: str, sequence: int) -> None:
        """Counts in memory then miss something, so they are read anew from the store."""
        self.drop(model, sequence)
        self._shares[model] = ModelBacklog(sequence)

    def tally(self, model: str, shares: Sequence[Share], segments: bool = True) -> Tally:
        """All of them as one. Without `segments`, it is only good for the model's own sums."""
        tally = Tally(self._counts(model, [each.amounts for each in shares], segments))
        if segments and any(each.history is not None for each in shares):
            dated = [each.amounts if each.history is None else each.history for each in shares]
            tally.history = self._counts(model, dated, segments)
        if tails := [each.tail for each in shares if each.tail]:
            tally.tail = concatenate(tails)
        tally.examples = [example for each in shares for example in each.examples]
        if paired := max(map(attrgetter("paired"), shares)):
            tally.newest[model, PAIRED] = paired
        return tally

    def _split(self, counts: Counts | None, epoch: int) -> dict[str, bytes]:
        if not counts:
            return {}
        models = Numbering[str]()
        model = models.of(map(itemgetter(0), counts.scopes))
        # A stable sort of small numbers takes linear time.
        model = model.astype(np.min_scalar_type(-len(models)))[counts.scope]
        amounts = np.empty(len(counts), _AMOUNT)
        amounts["scope"] = self._values.of(map(itemgetter(1, 2), counts.scopes))[counts.scope]
        amounts["part"] = self._parts.of(counts.parts)[counts.part]
        amounts["offset"], amounts["time"] = counts.offset, counts.time
        amounts["value"] = counts.value
        amounts["amends"] = np.where(counts.amends, counts.amends, -epoch - 1)
        order, names, width = np.argsort(model, kind="stable"), list(models), _AMOUNT.itemsize
        raw = amounts.view(f"V{width}").take(order).tobytes()
        return {names[at]: raw[r.start * width : r.stop * width] for at, r in runs(model[order])}

    def _counts(self, model: str, pieces: list[bytes], segments: bool) -> Counts:
        amounts = np.frombuffer(b"".join(pieces), _AMOUNT)
        values, scope = _used(amounts["scope"], self._values.things)
        if not segments:
            own = np.array([not segment for segment, _ in values], bool)
            amounts = amounts.take(np.flatnonzero(own[scope]))
            values, scope = _used(amounts["scope"], self._values.things)
        parts, part = _used(amounts["part"], self._parts.things)
        return Counts(
            [Scope(model, *each) for each in values],
            parts,
            scope.astype(np.int32),
            part.astype(np.int32),
            *(amounts[name].copy() for name in ("offset", "time", "value", "amends")),
        )


def _used(numbers: Ints, things: list[_T]) -> tuple[list[_T], Ints]:
    used, place = distinct(numbers.astype(np.int64))
    return [things[at] for at in used.tolist()], place
