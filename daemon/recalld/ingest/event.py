"""Events, held by column. Each distinct combination of names is held once, as a Combination."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from enum import IntFlag
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from recalld.arrays import Ints, Numbering, as_rows, distinct, groups, once_each
from recalld.config.model import Sampling

Value = str | tuple[str, ...]
"""A class, or a sorted set of them under `multilabel`."""
Segments = tuple[tuple[str, str], ...]

_Key = TypeVar("_Key", bound=Hashable)

DEFAULT_MODEL = "default"
ANY_MODEL = ""
"""The model of an answer that names none. It serves every model that predicted its id."""

ALL_KEPT_UP_TO = 32
FEWEST_KEPT = 24


def names_in(value: Value | None) -> set[str]:
    return {value} if isinstance(value, str) else set(value or ())


class Role(IntFlag):
    """What an event adds to the counts. Without the join, every event is WHOLE."""

    PAIR = 1
    FIRST = 2
    """It was not counted before; else it is part of a correction."""
    RETRACT = 4
    PREDICTED = 8
    """A prediction, answered or not."""
    SETTLED = 16
    """A pair whose horizon has passed, under `default_answer`."""
    GIVEN_UP = 32
    """A prediction whose horizon has passed with no answer."""
    RESTORED = 64
    """A correction of a pair that a tie had taken back."""
    VOTES = 128
    """An id that several people answered. The next two say more of it."""
    UNANIMOUS = 256
    TIED = 512
    WHOLE = PAIR | FIRST | PREDICTED


class Extras(IntFlag):
    """The counts that hold only some pairs. The values are stored."""

    SCORES = 1
    SEGMENT_SCORES = 2
    """Only a stored pair may lack it."""
    RANKS = 4


NO_SEGMENT = -1
NO_LAG = -1
AS_NOW = -1
"""For an epoch or for Extras: whatever applies when the event is counted."""
_SCALED = int(Sampling.SCALED)
_PICKED = int(Sampling.PICKED)


class Stratum(NamedTuple):
    """Beside its predicted class, what may have decided whether a prediction got an answer."""

    sampling: int = 0
    """The Sampling when it was read. For 0, see `Config.scales_unstated`."""
    band: int = 0
    """Of the score of the model that acts; 0 for none."""
    acted: str = ""
    """For a shadow, the prediction of the model that acts."""
    judge: str = ""
    verdict: str = ""
    """The judge's answer, which foretells a person's."""

    def agrees(self, prediction: object) -> bool | None:
        """Whether the verdict is that prediction; None without one."""
        return self.verdict == prediction if self.verdict else None

    @property
    def scaled(self) -> bool:
        return bool(self.sampling & _SCALED)

    @property
    def by_picks(self) -> bool:
        """Then a prediction has a weight if it was picked, and else none."""
        return bool(self.sampling & _PICKED)


NO_STRATUM = Stratum()


class Combination(NamedTuple):
    """The names of an event: all that is not a number or an id. Many events share one."""

    model: str
    answer: Value | None
    prediction: Value | None
    segments: Segments = ()
    positive: str | None = None
    """The class that `score` is the probability of, if that is known."""
    withheld: bool = False
    versus: tuple[str, str] | None = None
    """A baseline, and its prediction for the same id. Such an event adds only to joint counts."""
    stratum: Stratum = NO_STRATUM


MODEL: Callable[[Combination], str] = attrgetter("model")


class CombinationList(list[Combination]):
    """The combinations that a parser has met, with what has been worked out of each.

    Only one thread adds to it, and nothing is ever removed.
    """

    def __init__(self, first: Sequence[Combination] = ()) -> None:
        super().__init__(first)
        self._numbered: dict[object, tuple[Numbering[Any], list[Any], Ints]] = {}
        self._models: tuple[list[str], Ints] = [], np.zeros(0, np.int64)
        self._is_met = np.zeros(0, bool)

    def numbered(self, key: Callable[[Combination], _Key]) -> tuple[list[_Key], Ints]:
        """The distinct keys, and each combination's place among them."""
        numbering, keys, places = self._numbered.get(key) or (Numbering(), [], np.zeros(0, int))
        if len(places) < len(self):
            places = np.append(places, numbering.of(map(key, self[len(places) :])))
            keys += islice(numbering, len(keys), None)
            self._numbered[key] = numbering, keys, places
        return keys, places

    def models(self) -> tuple[list[str], Ints]:
        """The sorted names of the models, and each combination's place among them."""
        if len(self._models[1]) < len(self):
            names, places = self.numbered(MODEL)
            ordered = sorted(names)
            self._models = ordered, Numbering(ordered).of(names)[places]
        return self._models

    def first_met(self, codes: Ints) -> list[Combination]:
        """The combinations of these codes that no earlier call was given."""
        self._is_met.resize(len(self), refcheck=False)
        new = once_each(codes[~self._is_met[codes]])
        self._is_met[new] = True
        return [self[code] for code in new.tolist()]


@dataclass
class Events:
    """A column that is None has its default in every event."""

    combinations: list[Combination]
    code: NDArray[np.int64]
    """Each event's place in `combinations`."""
    time: NDArray[np.int64]
    score: NDArray[np.float64] | None = None
    """Infinite where one was sent that lies outside the scale."""
    weight: NDArray[np.float64] | None = None
    role: NDArray[np.int64] | None = None
    ref: NDArray[np.int64] | None = None
    """Ties a correction to its pair."""
    epoch: NDArray[np.int64] | None = None
    """That of the plan under which the event's time passed. Only counts begun by then take it."""
    delay: NDArray[np.int64] | None = None
    """How long after its prediction a pair is dated."""
    chances: NDArray[np.object_] | None = None
    """The packed probabilities of several classes."""
    name: NDArray[np.object_] | None = None
    """The id as it was sent, where examples are kept."""
    id: NDArray[np.object_] | None = None
    timed: NDArray[np.bool_] | None = None
    """False where the time is only the time of reading."""
    claimed: NDArray[np.int64] | None = None
    """The time that was sent, where it lay in the future and was set back; else 0."""
    stream: NDArray[np.int64] | None = None
    """Equal for events whose order of reading is their order of writing; else 0.
    Negative where none of them is a repeat."""
    origin: NDArray[np.int64] | None = None
    """The number of the event's record in its batch."""
    predicted_in: NDArray[np.int64] | None = None
    """Like `epoch`, for the time of the prediction."""
    extras: NDArray[np.int64] | None = None
    """The Extras that hold the pair, or are to."""
    reviewer: NDArray[np.object_] | None = None
    annotation: NDArray[np.object_] | None = None
    """What Label Studio calls an answer. It gives only that when it deletes one."""
    serves: NDArray[np.object_] | None = None
    """The patterns of the only models that an answer may serve."""
    offer: NDArray[np.object_] | None = None
    """An Offer, for each prediction that is or may yet be picked."""
    lag: NDArray[np.int64] | None = None
    """How long after its prediction a pair was first answered; NO_LAG if that is not known."""
    features: NDArray[np.object_] | None = None
    """The packed codes of a prediction's features."""
    draw: NDArray[np.float32] | None = None
    """In a sample: a random number. Rows with the lowest stay."""
    inclusion: NDArray[np.float32] | None = None
    """In a sample: the chance that the row had of staying."""
    segment_codes: NDArray[np.int32] | None = None
    """A row for each event, of places in the next or NO_SEGMENT. Its Combination then has none:
    with several segments, nearly every event would need one of its own."""
    segment_values: list[tuple[str, str]] | None = None

    def __len__(self) -> int:
        return len(self.code)

    def column(self, name: str) -> NDArray[Any]:
        held: NDArray[Any] | None = getattr(self, name)
        return np.full(len(self), _DEFAULTS[name]) if held is None else held

    @property
    def predicted(self) -> NDArray[np.int64]:
        """The time of each one's prediction."""
        return self.time if self.delay is None else self.time - self.delay

    def has(self, role: Role) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = self.column("role") & int(role) != 0
        return found

    def grouped(self, key: Callable[[Combination], _Key]) -> tuple[list[_Key], Ints]:
        """The distinct keys of its combinations, and each event's place among them.

        Pass the same function each time: the parser's list remembers what it gave.
        """
        keys, places = self.known.numbered(key)
        return _in_use(keys, places[self.code])

    def models(self) -> tuple[list[str], Ints]:
        """The sorted names of the events' models, and each event's place among them."""
        names, places = self.known.models()
        return _in_use(names, places[self.code])

    def by_model(self) -> Iterator[tuple[str, Ints]]:
        """Each model, with its rows."""
        names, model = self.models()
        return ((names[at], rows) for at, rows in groups(model))

    def where(self, holds: Callable[[Combination], object]) -> NDArray[np.bool_]:
        """By event: whether this holds for its combination."""
        used, place = _in_use(self.combinations, self.code)
        return np.fromiter(map(bool, map(holds, used)), bool, len(used))[place]

    @property
    def known(self) -> CombinationList:
        known = self.combinations
        return known if isinstance(known, CombinationList) else CombinationList(known)

    def for_counting(self) -> "Events":
        """The events without the columns that only the join reads."""
        names = (
            "id",
            "timed",
            "claimed",
            "stream",
            "origin",
            "reviewer",
            "serves",
            "offer",
            "annotation",
        )
        none: dict[str, Any] = dict.fromkeys(names)
        return replace(self, **none)

    def take(self, which: NDArray[Any]) -> "Events":
        rows = as_rows(which)
        held = ((name, getattr(self, name)) for name in _COLUMNS)
        return replace(self, **{name: c[rows] for name, c in held if c is not None})

    def with_segments(self) -> "Events":
        """The same events, with their segments in their combinations."""
        if self.segment_codes is None or not len(self):
            return replace(self, segment_codes=None, segment_values=None)
        code = self.code
        values = self.segment_values or []
        combinations = []
        for column in self.segment_codes.T:
            code = distinct(code * (len(values) + 1) + column + 1)[1]
        one = np.zeros(code.max() + 1, np.int64)
        one[code] = np.arange(len(code))
        for was, own in zip(self.code[one].tolist(), self.segment_codes[one].tolist(), strict=True):
            model, answer, prediction, _, *rest = cast(tuple[Any, ...], self.combinations[was])
            segments = tuple([values[at] for at in own if at != NO_SEGMENT])
            combinations.append(Combination(model, answer, prediction, segments, *rest))
        return replace(
            self, combinations=combinations, code=code, segment_codes=None, segment_values=None
        )

    def without_records(self, numbers: Collection[int]) -> "Events":
        return self.take(~np.isin(self.column("origin"), list(numbers))) if numbers else self

    def compact(self) -> "Events":
        """The same events, with only the combinations that they use."""
        combinations, code = _in_use(self.combinations, self.code)
        return replace(self, combinations=combinations, code=code)


def _in_use(keys: Sequence[_Key], places: Ints) -> tuple[list[_Key], Ints]:
    """Only the keys at these places, and the same places in that shorter list."""
    used, place = distinct(places)
    return [keys[at] for at in used.tolist()], place


_COLUMNS = [field.name for field in fields(Events)][1:-1]
_DEFAULTS = {
    "score": np.nan,
    "weight": np.nan,
    "role": int(Role.WHOLE),
    "epoch": AS_NOW,
    "predicted_in": AS_NOW,
    "extras": AS_NOW,
    "delay": 0,
    "lag": 0,
    "claimed": 0,
    "stream": 0,
    "ref": 0,
    "id": None,
    "name": None,
    "chances": None,
    "features": None,
    "reviewer": None,
    "serves": None,
    "annotation": None,
    "offer": None,
    "timed": True,
    "origin": 0,
}


def concatenate(parts: Sequence[Events]) -> Events:
    """The parts' events in turn. Parts with `segment_codes` must share `segment_values`."""
    parts = [part for part in parts if len(part)]
    if len(parts) <= 1:
        return parts[0] if parts else Events([], np.zeros(0, np.int64), np.zeros(0, np.int64))
    columns: dict[str, Any] = {
        name: np.concatenate([part.column(name) for part in parts])
        for name in _COLUMNS
        if any(getattr(part, name) is not None for part in parts)
    }
    if all(part.combinations is parts[0].combinations for part in parts):
        return replace(parts[0], **columns)
    places = Numbering[Combination]()
    codes = [places.of(part.combinations)[part.code] for part in map(Events.compact, parts)]
    columns["code"] = np.concatenate(codes)
    return replace(parts[0], combinations=list(places), **columns)


class Probabilities(msgspec.Struct, array_like=True, gc=False):
    """What a model gave each class.

    With no `names`, what was sent were no probabilities.
    """

    names: list[str] = []
    """Likeliest first."""
    values: list[float] = []
    classes: int = 0
    """How many had a probability; 0 if only some of the model's classes did."""
    answered: tuple[str, float] | None = None
    """The answer's own, if it came in the same record and is not among the others."""


pack_probabilities = msgspec.msgpack.Encoder().encode
unpack_probabilities = msgspec.msgpack.Decoder(Probabilities).decode
