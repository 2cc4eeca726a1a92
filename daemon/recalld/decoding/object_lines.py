"""JSON Lines kept as one text, which decodes faster than its lines do one by one."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np


class ObjectLines(Sequence[str]):
    """Each line begins with `{` and ends with `}`.

    No JSON value holds `}` and then `{`, so none spans two lines. Thus if the text holds as many
    values as lines, each line is one of them.
    """

    def __init__(self, text: str, count: int, longest: int) -> None:
        self.text = text
        self.longest = longest
        self._count = count

    @classmethod
    def of(cls, text: str) -> "ObjectLines | None":
        """
        >>> [len(ObjectLines.of(text) or ()) for text in ("{}\\n{}", "{}\\n\\n{}", "{\\n}")]
        [2, 0, 0]
        """
        raw = np.frombuffer(f"\n{text}\n".encode(errors="replace"), np.uint8)
        ends = np.flatnonzero(raw == ord("\n"))
        if (raw[ends[:-1] + 1] != ord("{")).any() or (raw[ends[1:] - 1] != ord("}")).any():
            return None
        return cls(text, len(ends) - 1, int(np.diff(ends).max()) - 1)

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __getitem__(self, at: Any) -> Any:
        return self._lines[at]
