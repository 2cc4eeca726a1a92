"""One model's sums at one moment: in all, by window, and along a trail that grows coarser with age.

Only an address that was counted has a slot, so memory follows the data.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat

import numpy as np

from recalld.arrays import Bools, Floats, Ints, once_each
from recalld.config.model import Sampling
from recalld.counting.addresses import PartColumns, address, offset_of, part_of, scope_of
from recalld.counting.keys import Family, MadeSum, PairSum, Scope
from recalld.counting.packing import Packed
from recalld.counting.slices import Slices

WindowKey = tuple[int, int]
"""A window's span, and the epoch from which on it holds pairs."""

_LOOSE, _PACKED = Slices(), Packed()


@dataclass(frozen=True)
class Table:
    """Never changed, so a view may read it while the loop goes on."""

    scopes: list[Scope] = field(default_factory=list)
    touched: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """By scope: the time of its newest amount."""
    addresses: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """By slot."""
    all: Floats = field(default_factory=lambda: np.zeros(0))
    first: Floats | None = None
    """Like `all` without corrections; None until there is one."""
    windows: dict[WindowKey, Slices] = field(default_factory=dict)
    trail: Slices = field(default_factory=Slices)
    """Pairs and predictions, for the questions that are about some stretch of the past."""
    packed: dict[WindowKey, Packed] = field(default_factory=dict)
    """The rest of `windows`."""
    paired: Ints | None = None
    """By scope, where pairs are dated by their prediction: when the latest answer came."""

    @property
    def heard(self) -> Ints:
        """By scope: the time of its latest event."""
        return self.touched if self.paired is None else np.maximum(self.touched, self.paired)

    def places(self, scopes: Sequence[Scope]) -> Ints:
        """For each of its scopes, the place among these; or -1."""
        places = dict(zip(scopes, range(len(scopes)), strict=True))
        return np.fromiter(map(places.get, self.scopes, repeat(-1)), np.int64, len(self.scopes))

    def slots_of(self, scopes: Sequence[Scope]) -> int:
        """How many slots these scopes have."""
        return int(np.count_nonzero((self.places(scopes) >= 0)[scope_of(self.addresses)]))

    def sampling(self, parts: PartColumns) -> Sampling:
        """Every way in which the model's answers have been chosen."""
        part, offset = part_of(self.addresses), offset_of(self.addresses)
        family, found = parts.family[part], Sampling.NONE
        for at in once_each(parts.stratum[part]).tolist():
            found |= parts.strata[at].sampling
        if ((family == Family.MADE) & (offset == MadeSum.WITHHELD)).any():
            found |= Sampling.WITHHELD
        if ((family <= Family.MATCH) & (offset == PairSum.WEIGHTED)).any():
            found |= Sampling.WEIGHTED
        return found

    def slices(self, key: WindowKey, since: int = -(2**62)) -> Slices:
        """Those of a window that begin from a time on."""
        loose = self.windows.get(key, _LOOSE).between(since, None)
        return self.packed.get(key, _PACKED).since(since).with_loose(loose)

    def total(self, key: WindowKey, since: int) -> Floats:
        """By slot: the sum of those slices."""
        total = self.windows.get(key, _LOOSE).between(since, None).total(len(self.all))
        self.packed.get(key, _PACKED).since(since).add_to(total)
        return total

    def tidied(self, starts: dict[WindowKey, int], tightly: bool = False) -> "Table":
        """With only these windows, each from its start on, and packed."""
        windows, packed = {}, {}
        for key in starts.keys() & self.windows.keys():
            held, loose = self.packed.get(key, _PACKED), self.windows[key]
            packed[key], windows[key] = held.since(starts[key]).taking(
                loose.without_older(starts[key]), tightly
            )
        return replace(self, windows=windows, packed=packed)

    def of_scopes(self, kept: Bools) -> "Table":
        scope = scope_of(self.addresses)
        stays = kept[scope]
        slots = np.where(stays, stays.cumsum() - 1, -1)
        moved = address(
            (kept.cumsum() - 1)[scope], part_of(self.addresses), offset_of(self.addresses)
        )
        return Table(
            [scope for scope, keep in zip(self.scopes, kept.tolist(), strict=True) if keep],
            self.touched[kept],
            moved[stays],
            self.all[stays],
            None if self.first is None else self.first[stays],
            {key: self.slices(key).moved(slots) for key in self.windows},
            self.trail.moved(slots),
            paired=None if self.paired is None else self.paired[kept],
        )

    def with_parts(self, numbers: Ints) -> "Table":
        """With each slot's part given another number."""
        moved = address(scope_of(self.addresses), numbers, offset_of(self.addresses))
        return replace(self, addresses=moved)
