"""What a source hands to the parser, the rows that it is decoded to, and what becomes of each."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate, repeat
from typing import Any, NamedTuple, Protocol

from recalld.errors import Refusal

Row = dict[str, Any]
Headers = Sequence[tuple[str, bytes | None]]
NOT_TEXT = "\ufffd"
"""In the name of a header, it stands for bytes that are not UTF-8."""

WRITTEN = "_written"
"""In a Protobuf row: the same row without the zeros that stand for fields that were not written."""
Decoder = Callable[[bytes, str | None, int], object]
"""Takes a Frame's body and message, and `limits.rows`. Gives a row, or JSON still to be parsed."""
Uncounted = dict[int, Refusal | None]
"""The records that are not counted, by index: refused, or passed over (None)."""

Column = list[Any]


class Garbled(str):
    """Stands in a column for a half that is there, but cannot be read. It says why."""


class Frame(NamedTuple):
    """A record that was written with a schema from a registry."""

    kind: str
    """Which of the registry's ids names the schema."""
    schema: str
    body: bytes
    message: str | None = None
    """The name of a Protobuf message; None if the body begins with its place."""


class Sender(NamedTuple):
    """The team's token that some records were posted with."""

    name: str
    models: tuple[str, ...] | None
    """Patterns; None for every model."""
    may_predict: bool


@dataclass
class Records:
    """Consecutive records of one topic, file or request.

    A value is JSON (bytes or text), a row that is decoded already, a Refusal, or None for a
    tombstone. The functions take a record's index.
    """

    values: Sequence[Any]
    place: Callable[[int], str]
    topic: str | None = None
    times: Callable[[], Sequence[int]] | None = None
    key: Callable[[int], bytes | None] | None = None
    headers: Callable[[int], Headers | None] | None = None
    decode: Callable[[Frame, int], object] | None = None
    """Its second argument is `limits.rows`. Raises Refusal."""
    all_text: bool = False
    """The rows come from CSV, so a list is spelled as text."""
    size: int = 0
    """About how many bytes they took, where the source has to know."""
    most_rows: int | None = None
    """In all of them together."""
    stream: str | None = None
    """Names the file or topic, whose later records were written later."""
    sent_once: bool = False
    """The stream never repeats a record, so one that is like an earlier one is a change back."""
    mixed: bool = False
    """Most are about something else, so one with no half is passed over and not refused."""
    sender: Sender | None = None


class Refused(NamedTuple):
    """A record that is not counted, with its place and the reason."""

    records: Records
    at: int
    refusal: Refusal
    number: int
    """Through the batch."""

    @property
    def place(self) -> str:
        return self.records.place(self.at)


def refused(batch: Sequence[Records], uncounted: Uncounted) -> list[Refused]:
    """The refused records of a batch. `uncounted` numbers the records through the whole batch."""
    starts = [0, *accumulate(len(records.values) for records in batch)]
    found = []
    for number in sorted(uncounted):
        if refusal := uncounted[number]:
            part = bisect_right(starts, number) - 1
            found.append(Refused(batch[part], number - starts[part], refusal, number))
    return found


class Rows(Protocol):
    """Decoded records, which can be read by column."""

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
        """Each row's value for a key. None where a row lacks it."""


class DictRows:
    """Rows that are held as dicts. It notes in `asked` which columns were read."""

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
        self.keys = set(keys)
        self.flat = flat
        self._order = keys
        self._size = size
        self._read = cache(read)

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
