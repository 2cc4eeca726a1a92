"""All that is kept for one id. These shapes are stored, so a change needs a format version."""

from hashlib import blake2b
from typing import NamedTuple

import msgspec

from recalld.events.event import Segments, Value


class Counted(msgspec.Struct, array_like=True, gc=False):
    """The pair that a prediction is counted as."""

    answer: Value
    time: int
    weight: float | None = None


class Prediction(msgspec.Struct, array_like=True, gc=False):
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


class Answer(msgspec.Struct, array_like=True, gc=False):
    model: str
    value: Value
    time: int
    used: bool = False
    weight: float | None = None
    untimed: bool = False


class Entry(msgspec.Struct, array_like=True, gc=False):
    predictions: list[Prediction] = []
    answers: list[Answer] = []


class Changes(NamedTuple):
    """What a batch does to the stored entries. `was` is the body that it read."""

    added: list[tuple[bytes, int, bytes]]
    """Key, due time and body."""
    changed: list[tuple[bytes, int, bytes, bytes]]
    """Key, due time, body and `was`."""
    removed: list[tuple[bytes, bytes]]
    """Key and `was`."""


encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Entry).decode


def key_of(name: str) -> bytes:
    """128 bits of an id: the same size for any id, and no collision in practice."""
    return blake2b(name.encode(), digest_size=16).digest()
