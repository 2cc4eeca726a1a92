"""What a checkpoint stores beside the blocks; and anything stored as MessagePack in Zstandard."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
import numpy as np
import zstandard

from recalld.analysis.objectives.verdicts import StoredDetector
from recalld.counts.delta import Delta
from recalld.counts.examples import Example
from recalld.counts.keys import Classes
from recalld.counts.plan import Plan
from recalld.counts.sample import Sample
from recalld.ingest.event import Events


@dataclass
class Head:
    """All that is about no one model."""

    plan: Plan = field(default_factory=Plan)
    rest: Delta = field(default_factory=Delta)


@dataclass
class StoredModel:
    """The stored form of a ModelState."""

    classes: Classes = field(default_factory=Classes)
    newest: int = 0
    """The time of its newest count."""
    heard: list[tuple[tuple[str, str], int]] = field(default_factory=list)
    """Each segment and value, with the time of its latest event."""
    last_pairs: Events | None = None
    objectives: list[StoredDetector] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    sample: Sample = field(default_factory=Sample)


_T = TypeVar("_T")


class Unreadable(Exception):
    """A stored body is damaged, or has another shape than was expected."""


def _from_array(array: Any) -> tuple[str, Any]:
    return array.dtype.str, array.tolist() if array.dtype.hasobject else array.tobytes()


def _to_array(_: type, stored: Any) -> Any:
    return (np.array if isinstance(stored[1], list) else np.frombuffer)(stored[1], stored[0])


def pack(value: object) -> bytes:
    raw = msgspec.msgpack.encode(value, enc_hook=_from_array)
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(raw)


def unpack(body: bytes, shape: type[_T]) -> _T:
    try:
        return msgspec.msgpack.decode(zstandard.decompress(body), type=shape, dec_hook=_to_array)
    except (zstandard.ZstdError, msgspec.MsgspecError, MemoryError) as error:
        raise Unreadable(str(error)) from None
