"""How the names and patterns of models stand to each other."""

import re
from collections.abc import Iterable, Iterator

from recalld.names import matches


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
    """Of patterns, each with its owner: every two of different owners that overlap."""
    open_: list[tuple[str, str, str]] = []
    for start, key, owner in sorted((fixed_start(key), key, owner) for key, owner in claims):
        open_ = [each for each in open_ if start.startswith(each[0])]
        for _, earlier, its_owner in open_:
            if its_owner != owner and overlap(earlier, key):
                yield earlier, its_owner, key, owner
        open_.append((start, key, owner))
