"""How the names and patterns of models stand to each other, and which team each belongs to."""

import re
from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from zlib import crc32

from recalld.names import is_pattern, matches

NO_TEAM = ""
_MOST_REMEMBERED = 50_000


def fixed_start(pattern: str) -> str:
    return re.split(r"[*?]", pattern, maxsplit=1)[0]


def covers(pattern: str, other: str) -> bool:
    """Whether every name that `other` stands for surely matches `pattern`.

    >>> covers("pay-*", "pay-eu-*"), covers("pay-?", "pay-*"), covers("pay-*", "*")
    (True, False, False)
    """
    # A ? cannot stand for a *, which may be no character, or many.
    tried = (other.replace("*", "*" * times) for times in (0, pattern.count("?") + 1))
    return all(matches(each, pattern) for each in tried)


def overlap(one: str, other: str) -> bool:
    """Whether some name matches both.

    >>> overlap("pay-*", "*-eu"), overlap("*-pay", "*-ads"), overlap("a?", "?b"), overlap("a", "b*")
    (True, False, True, False)
    """
    if "*" not in one:
        one, other = other, one
    if "*" not in other:  # it has one length, and each of its ? can be what `one` needs there
        reached = {0}
        for mark in one:
            if mark == "*":
                reached = set(range(min(reached, default=len(other) + 1), len(other) + 1))
            else:
                fits = (at for at in reached if at < len(other) and _fit(mark, other[at]))
                reached = {at + 1 for at in fits}
        return len(other) in reached
    # Whatever lies between their stars fits into the other's.
    starts = zip(one.partition("*")[0], other.partition("*")[0], strict=False)
    ends = zip(one.rpartition("*")[2][::-1], other.rpartition("*")[2][::-1], strict=False)
    return all(_fit(*marks) for marks in (*starts, *ends))


def _fit(one: str, other: str) -> bool:
    return one == other or "?" in (one, other)


def overlapping(claims: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str, str, str]]:
    """Every two patterns that overlap and have different owners, each with its owner."""
    open_: list[tuple[str, str, str]] = []
    for start, key, owner in sorted((fixed_start(key), key, owner) for key, owner in claims):
        open_ = [each for each in open_ if start.startswith(each[0])]
        for _, earlier, its_owner in open_:
            if its_owner != owner and overlap(earlier, key):
                yield earlier, its_owner, key, owner
        open_.append((start, key, owner))


class Teams:
    """Says which team a model belongs to, and what share of each limit a team has.

    Each claim is a team's name and its patterns. The first that covers a model has it.
    """

    def __init__(self, claims: Sequence[tuple[str, Sequence[str]]]) -> None:
        # A team's mark is stored with each id that waits, so it is short.
        self._marks = {
            pattern: f"{crc32(name.encode(errors='replace')):x}"
            for name, patterns in reversed(claims)
            for pattern in patterns
        }
        self._wild = [(fixed_start(p), p) for _, own in claims for p in own if is_pattern(p)]
        self._found: dict[str, str] = {}
        self.count = len({self.of(pattern) for pattern in self._marks})

    def of(self, model: str) -> str:
        """The team of a model's name, or of a pattern."""
        if not self._marks:
            return NO_TEAM
        if (team := self._found.get(model)) is None:
            if len(self._found) > _MOST_REMEMBERED:
                self._found = {}
            near = (each for start, each in self._wild if model.startswith(start))
            pattern = next((each for each in near if covers(each, model)), model)
            team = self._found[model] = self._marks.get(pattern, NO_TEAM)
        return team

    def share(self, limit: int) -> int:
        """What a team may always take. Models of no team have one share between them."""
        return ceil(limit / max(1, self.count))

    def refuse(self, limit: int, by_all: float, by_team: float) -> bool:
        """Whether this use, counting what is asked for, is too much."""
        return by_all > limit and by_team > self.share(limit)
