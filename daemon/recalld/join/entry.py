"""All that is kept for one id, and when to look at it again. A field may only be added at the end.

An entry always has a timer no later than it is due. Timers are stored some hundreds to a row, so
that a half costs no index entry of its own. One that comes early, or for an entry that is gone,
does no harm.
"""

import secrets
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence, Set
from functools import partial
from hashlib import blake2b
from math import inf
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from recalld.arrays import Ints
from recalld.counts.plan import Plan
from recalld.ingest.event import AS_NOW, NO_LAG, NO_STRATUM, Events, Segments, Stratum, Value
from recalld.ingest.sampler import Offer
from recalld.names import WITHDRAWN

_TIMER = np.dtype([("key", "V16"), ("after", "<i8")])
TIMERS_IN_A_ROW = 256


class Attached(msgspec.Struct, array_like=True, gc=False):
    """What few models keep of a prediction."""

    name: str | None
    """The id, for examples."""
    chances: bytes | None
    features: bytes | None = None


class Counted(msgspec.Struct, array_like=True, gc=False):
    """The pair that a prediction is counted as."""

    answer: Value
    time: int
    weight: float | None = None
    epoch: int = 0
    extras: int = AS_NOW
    lag: int = NO_LAG


class Versus(msgspec.Struct, array_like=True, gc=False):
    """What a prediction is counted as together with its baseline's."""

    model: str
    value: str
    withheld: bool
    epoch: int
    pair: Counted | None = None
    settled: bool = False


class Voter(NamedTuple):
    name: str
    agreeing: int
    """How many of the others gave the same answer."""


class Votes(msgspec.Struct, array_like=True, gc=False):
    """What is counted of an id that several people answered."""

    time: int
    epoch: int
    voters: list[Voter]
    tied: bool
    taken_back: Counted | None = None
    """The pair that stood before the tie."""


class Prediction(msgspec.Struct, array_like=True, gc=False):
    """A stored prediction, with all that has been counted of it, so that it can be undone."""

    model: str
    value: Value
    time: int
    counted: Counted | None = None
    score: float | None = None
    weight: float | None = None
    segments: Segments = ()
    settled: bool = False
    """Its horizon has passed."""
    untimed: bool = False
    positive: str | None = None
    """The class that the score was sent for."""
    withheld_in: int | None = None
    """If it is withheld, the epoch in which it was counted so."""
    unusable: bool = False
    """It has an answer, but the model's classes lack one of the two."""
    undone: int = 0
    """How often it has lost its pair."""
    attached: Attached | None = None
    versus: Versus | None = None
    stratum: Stratum = NO_STRATUM
    epoch: int = 0
    """That in which it was read."""
    is_open_pick: bool = False
    offer: Offer | None = None
    """Until it is decided whether it is a pick."""
    votes: Votes | None = None
    dated_on_arrival: bool = False


class Answer(msgspec.Struct, array_like=True, gc=False):
    """A stored answer. It is `used` once a prediction has taken it."""

    model: str
    value: Value
    time: int
    used: bool = False
    weight: float | None = None
    untimed: bool = False
    stream: int = 0
    claimed: int = 0
    superseded: bool = False
    """Another is known to be newer, though its time does not say so."""
    served: tuple[str, ...] = ()
    """The models whose prediction it answered, where that is no longer kept."""
    reviewer: str | None = None
    serves: tuple[str, ...] | None = None
    """The patterns of the only models that it may serve."""
    epoch: int = 0
    """That in which it was read."""
    waited_for_repair: bool = False
    """A repair brought its prediction, so the next repair leaves it to wait again."""

    @property
    def who(self) -> str:
        """A key for its reviewer. Answers with no name are taken to be one person's."""
        return (self.reviewer or "").casefold()


class Entry(msgspec.Struct, array_like=True, gc=False):
    """The predictions and answers of one id. Both lists are in the order of `when`."""

    predictions: list[Prediction] = []
    answers: list[Answer] = []
    kept_until: int = 0
    """Nothing expires before this."""
    aside: list[Prediction] = []
    """Uses of the id that no answer has yet parted from another. They count nowhere."""
    team: str = ""
    """Whose share of `limits.waiting` it takes."""


Half = TypeVar("Half", Prediction, Answer)

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Entry).decode


def keys_of(ids: Iterable[str]) -> list[bytes]:
    """128 bits of each id: the same size for any id, and no collision in practice."""
    keys = []
    fresh = blake2b(digest_size=16).copy
    for name in map(str.encode, ids):
        (hashed := fresh()).update(name)
        keys.append(hashed.digest())
    return keys


def in_key_order(events: Events) -> tuple[Events, list[bytes], Ints]:
    """The events, their keys, and the row that each had.

    It is the order of the store's pages. Whatever is made of them then lies in that order in
    memory too, which saves a fifth of the join's time.
    """
    keys = np.frombuffer(b"".join(keys_of(events.column("id").tolist())), "V16")
    order = keys.view(">u8")[::2].astype(np.uint64).argsort()
    return events.take(order), keys[order].tolist(), order


def when(half: Prediction | Answer) -> float:
    return inf if half.untimed else half.time


def near(one: Prediction | Answer, other: Prediction | Answer, horizon: int) -> bool:
    return abs(one.time - other.time) <= horizon or one.untimed or other.untimed


def rank(answer: Answer) -> tuple[bool, int, str, float]:
    """The newest is the greatest. A tie goes by value, so the order of reading is no matter."""
    return not answer.superseded, answer.time, str(answer.value), answer.weight or 0


def newest(answers: Sequence[Answer]) -> Answer:
    """The newest answer. Of several with one time in one stream, that written last."""
    best = max(reversed(answers), key=rank)
    if len(answers) == 1 or not best.stream:
        return best
    moment = rank(best)[:2], best.stream
    return [each for each in answers if (rank(each)[:2], each.stream) == moment][-1]


def not_withdrawn(answers: Sequence[Answer]) -> list[Answer]:
    """A withdrawal takes back all that its reviewer has said up to its own time."""
    gone = [each for each in answers if each.value == WITHDRAWN]
    return [
        each
        for each in answers
        if not any(each.who == other.who and rank(each)[:2] <= rank(other)[:2] for other in gone)
    ]


def opened(body: bytes, plan: Plan) -> Entry:
    """A stored entry, without the halves of models that have been forgotten since."""
    entry = decode(body)
    if plan.forgotten:
        drop_halves(entry, partial(is_forgotten, plan))
    return entry


def drop_halves(entry: Entry, is_gone: Callable[[Prediction | Answer], bool]) -> None:
    """An answer that names no model goes with the last of the predictions that it served."""
    before = len(entry.predictions)
    entry.predictions = [half for half in entry.predictions if not is_gone(half)]
    entry.aside = [half for half in entry.aside if not is_gone(half)]
    entry.answers = [half for half in entry.answers if not is_gone(half)]
    if before and not entry.predictions:
        entry.answers = [a for a in entry.answers if a.model or not a.used or a.served]


def is_forgotten(plan: Plan, half: Prediction | Answer) -> bool:
    return plan.is_forgotten(half.model, half.epoch)


def around(halves: list[Half], other: Prediction | Answer, reach: int) -> Sequence[Half]:
    """The halves within `reach` of the other or with no time, and perhaps a few more."""
    if len(halves) < 8 or other.untimed:
        return halves
    first = bisect_left(halves, float(other.time - reach), key=when)
    last = bisect_right(halves, float(other.time + reach), key=when)
    return halves[first:last] + halves[bisect_left(halves, inf, key=when) :]


class Timers(NamedTuple):
    """A stored row of timers: the keys of some entries, and when to look at each."""

    tag: int
    due: int
    """That of the first."""
    body: bytes


class Changes(NamedTuple):
    """What a batch does to the stored entries. `was` is the body that it read."""

    added: Sequence[tuple[bytes, bytes]] = ()
    """Key and body."""
    changed: Sequence[tuple[bytes, bytes, bytes]] = ()
    """Key, body and `was`."""
    removed: Sequence[tuple[bytes, bytes]] = ()
    """Key and `was`."""
    scheduled: Sequence[Timers] = ()
    fired: Sequence[int] = ()
    """Tags."""


def scheduled(keys: Sequence[bytes], dues: Ints | Sequence[int]) -> list[Timers]:
    timers = np.zeros(len(keys), _TIMER)
    timers["key"] = np.frombuffer(b"".join(keys), "V16")
    timers["after"] = dues
    timers = timers[np.argsort(timers["after"], kind="stable")]
    rows = []
    for start in range(0, len(keys), TIMERS_IN_A_ROW):
        some = timers[start : start + TIMERS_IN_A_ROW]
        due = int(some["after"][0])
        some["after"] -= due
        rows.append(Timers(secrets.randbits(63), due, some.tobytes()))
    return rows


def without(rows: Iterable[Timers], keys: Set[bytes]) -> Changes:
    """What takes some keys out of these timers."""
    own = [row for row in rows if not keys.isdisjoint(listed([row]))]
    kept = {key: due for key, due in listed(own).items() if key not in keys}
    return Changes(scheduled=scheduled(list(kept), list(kept.values())), fired=[r.tag for r in own])


def listed(rows: Iterable[Timers]) -> dict[bytes, int]:
    """Each key's earliest timer.

    >>> listed(scheduled([b"a" * 16, b"a" * 16], [9, 5]))
    {b'aaaaaaaaaaaaaaaa': 5}
    """
    found: dict[bytes, int] = {}
    for _, due, body in rows:
        for key, after in np.frombuffer(body, _TIMER).tolist():
            found[key] = min(due + after, found.get(key, due + after))
    return found
