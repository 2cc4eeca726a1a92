"""When to look at each entry again. An entry always has a visit no later than it is due.

Visits are stored some hundreds to a row, so that a half costs no index entry of its own. One that
comes early, or for an entry that is gone, does no harm.
"""

import secrets
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

import numpy as np

from recalld.arrays import Ints

_VISIT = np.dtype([("key", "V16"), ("after", "<i8")])
VISITS_IN_A_ROW = 256


class Visits(NamedTuple):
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
    scheduled: Sequence[Visits] = ()
    visited: Sequence[int] = ()
    """Tags."""


def scheduled(keys: Sequence[bytes], dues: Ints | Sequence[int]) -> list[Visits]:
    visits = np.zeros(len(keys), _VISIT)
    visits["key"], visits["after"] = np.frombuffer(b"".join(keys), "V16"), dues
    visits, rows = visits[np.argsort(visits["after"], kind="stable")], []
    for start in range(0, len(keys), VISITS_IN_A_ROW):
        some = visits[start : start + VISITS_IN_A_ROW]
        due = int(some["after"][0])
        some["after"] -= due
        rows.append(Visits(secrets.randbits(63), due, some.tobytes()))
    return rows


def without(rows: Iterable[Visits], keys: Set[bytes]) -> Changes:
    """What takes some keys out of these visits."""
    own = [row for row in rows if not keys.isdisjoint(listed([row]))]
    kept = {key: due for key, due in listed(own).items() if key not in keys}
    return Changes(
        scheduled=scheduled(list(kept), list(kept.values())), visited=[r.tag for r in own]
    )


def listed(rows: Iterable[Visits]) -> dict[bytes, int]:
    """Each key's earliest visit.

    >>> listed(scheduled([b"a" * 16, b"a" * 16], [9, 5]))
    {b'aaaaaaaaaaaaaaaa': 5}
    """
    found: dict[bytes, int] = {}
    for _, due, body in rows:
        for key, after in np.frombuffer(body, _VISIT).tolist():
            found[key] = min(due + after, found.get(key, due + after))
    return found
