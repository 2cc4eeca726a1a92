"""Decoded records, which are read a key at a time."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, Protocol

from recalld.ingest.records import Row

Column = list[Any]


class Rows(Protocol):
    keys: set[str]
    """Holds every key that a row has, and perhaps others."""
    flat: bool
    """No column that is read holds a list or a mapping. False if that is not known."""

    @property
    def dicts(self) -> Sequence[Row]:
        """The rows whole. This may be slow."""

    def row(self, at: int) -> Row:
        """One of them whole."""

    def column(self, key: str) -> Column:
        """None where a row lacks the key."""


class DictRows:
    def __init__(self, dicts: list[Row]) -> None:
        self.dicts = dicts
        self.keys: set[str] = set().union(*dicts)
        self.flat = False
        self.asked: set[str] = set()

    def row(self, at: int) -> Row:
        return self.dicts[at]

    def column(self, key: str) -> Column:
        self.asked.add(key)
        return list(map(dict.get, self.dicts, repeat(key)))
