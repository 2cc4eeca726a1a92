"""Decoded records, which are read a key at a time."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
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


class ColumnRows(Sequence[Row]):
    """Records that are held by column already, so that no row need be made for most.

    `read` gives one of the columns, and is not asked for those that nothing needs.
    """

    def __init__(
        self, keys: list[str], size: int, read: Callable[[str], Column], flat: bool
    ) -> None:
        self.keys, self.flat = set(keys), flat
        self._order, self._size, self._read = keys, size, cache(read)

    @cached_property
    def dicts(self) -> list[Row]:
        columns = zip(*map(self._read, self._order), strict=True)
        return [dict(zip(self._order, each, strict=True)) for each in columns] or [{}] * self._size

    def row(self, at: int) -> Row:
        return self.dicts[at]

    def column(self, key: str) -> Column:
        return list(self._read(key)) if key in self.keys else [None] * self._size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, at: Any) -> Any:
        return self.dicts[at]
