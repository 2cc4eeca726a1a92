"""The fast path for JSON whose keys have all been seen before."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, Literal

import msgspec

from recalld.config.settings import Limits
from recalld.ingest.decoding.json_rows import decode, decode_all
from recalld.ingest.records import Column, DictRows, Records, Row, Rows

_MOST_KEYS = 500
_MOST_WORDS = 64
_WORD = re.compile(r"[^\ud800-\udfff]{0,256}")


class KnownKeys:
    """Decodes into slots, with no dict for each record, and skips the values that nobody reads.

    It learns from rows that were read the slow way, and gives the columns that they would give.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._slots: dict[str, int] = {}
        self._asked: set[str] = set()
        self._words: dict[str, set[str] | None] = {}
        """By key. While they are few, each is decoded to one object, whose hash is known."""
        self._flat = True
        self._decoder: msgspec.json.Decoder[Any] | None = None

    def learn(self, rows: DictRows) -> None:
        """Call once their columns have been taken."""
        kinds = {type(value) for key in rows.asked if self._flat for value in rows.column(key)}
        flat = self._flat and kinds.isdisjoint((list, dict))
        has_new_words = flat and self._learn_words(rows)
        known = rows.keys <= self._slots.keys() and flat == self._flat and not has_new_words
        if known or len(rows.keys | self._slots.keys()) > _MOST_KEYS:
            return
        # msgspec is fastest when the slots are in the order of the keys.
        keys = dict.fromkeys([*rows.dicts[0], *self._slots, *rows.keys])
        slots = {key: number for number, key in enumerate(keys)}
        asked = self._asked | rows.asked
        fields = [
            (f"slot{slot}", self._type_of(key, flat) if key in asked else msgspec.Raw, None)
            for key, slot in slots.items()
        ]
        names = {f"slot{slot}": key for key, slot in slots.items()}
        with suppress(ValueError, TypeError):  # a key that msgspec cannot name, as with a quote
            shape = msgspec.defstruct(
                "Slots", fields, rename=names, forbid_unknown_fields=True, gc=False
            )
            self._decoder = msgspec.json.Decoder(shape)
            self._slots = slots
            self._asked = asked
            self._flat = flat

    def _learn_words(self, rows: DictRows) -> bool:
        """Returns whether any is new."""
        is_new = False
        for key in rows.asked:
            if (words := self._words.get(key, set())) is not None:
                found = words.union(each for each in rows.column(key) if type(each) is str)
                is_new |= len(found) > len(words)
                are_few = len(found) <= _MOST_WORDS and all(map(_WORD.fullmatch, found))
                self._words[key] = found if are_few else None
        return is_new

    def _type_of(self, key: str, flat: bool) -> object:
        words = tuple(self._words.get(key) or ())
        text: Any = Literal[words] if words else str
        return text | int | float | bool | None if flat else Any

    def rows(self, records: Records) -> Rows | None:
        """The records, decoded the fast way. None unless every one of them fits."""
        filled = self._decoder and decode_all(records.values, self._decoder, self._limits)
        return _SlotRows(filled, self._slots, records, self._limits, self._flat) if filled else None


class _SlotRows:
    def __init__(
        self, filled: list[Any], slots: dict[str, int], records: Records, limits: Limits, flat: bool
    ) -> None:
        self.keys = set(slots)
        self.flat = flat
        self._filled = filled
        self._slots = slots
        self._records = records
        self._limits = limits

    @cached_property
    def dicts(self) -> Sequence[Row]:
        return decode(self._records, self._limits, {})

    def row(self, at: int) -> Row:
        row: Row = msgspec.json.decode(self._records.values[at])
        return row

    def column(self, key: str) -> Column:
        return _reader(self._slots[key])(self._filled)


@cache
def _reader(slot: int) -> Callable[[list[Any]], Column]:
    """Compiled, since Python then reads the slot directly: twice as fast as `attrgetter`."""
    reader: Callable[[list[Any]], Column] = eval(f"lambda rows: [r.slot{slot:d} for r in rows]")
    return reader
