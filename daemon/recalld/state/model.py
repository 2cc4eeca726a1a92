"""Everything that is counted of one model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from recalld.counting.keys import Scope
from recalld.counting.kind import Addition, Context, Count
from recalld.counting.last_pairs import LastPairs
from recalld.counting.sums import Sums
from recalld.counting.table import Table
from recalld.counting.trail import Exactness, trail_grain
from recalld.estimate.ripeness import ripe_until, settles_after
from recalld.events.ledger import Ledger
from recalld.objectives.mistakes import Mistakes
from recalld.objectives.stretches import exactness
from recalld.objectives.verdicts import Objectives
from recalld.query.view import ModelView
from recalld.store.shapes import StoredModel


class ModelCounts:
    """`sequence` is the number of the last tally that `stored` holds."""

    def __init__(
        self,
        name: str,
        context: Context,
        ledger: Ledger,
        stored: StoredModel,
        sequence: int,
        edges_beside: Callable[[str], list[int]],
    ) -> None:
        self.sequence = sequence
        self._edges = partial(edges_beside, name)
        self._grain = trail_grain(context.settings(name))
        self.unsaved = False
        self.partial = False
        """Some of its segment values are retired, and only the store has them."""
        self._ripe_until: Callable[[int], int] = lambda now: ripe_until(
            name, context, self.sums.table, ledger, now
        )
        self.sums = Sums(name, context, stored.sums, self._exactness)
        self.objectives = Objectives(
            name,
            context,
            stored.objectives,
            self._ripe_until,
            lambda: settles_after(name, context, self.sums.table),
        )
        self._mistakes = Mistakes(name, context, stored.examples, self.objectives.breaches)
        self._kinds: dict[str, Count[Any, Any]] = {
            "sums": self.sums,
            "last_pairs": LastPairs(name, context, stored.last_pairs),
            "objectives": self.objectives,
            "examples": self._mistakes,
        }
        self.size = 0
        self._measure()

    @property
    def touched(self) -> int:
        """The time of the newest thing that was counted."""
        return int(self.sums.table.touched.max(initial=0))

    def add(self, addition: Addition, now: int) -> None:
        for kind in self._kinds.values():
            kind.add(addition, now)
        self.unsaved = True
        self._measure()

    def tidy(self, now: int) -> None:
        for kind in self._kinds.values():
            kind.tidy(now)
        self.unsaved |= self._mistakes.aged
        self._measure()

    def view(self, now: int) -> ModelView:
        seen = {name: kind.view(now) for name, kind in self._kinds.items()}
        return ModelView(**seen, ripe_until=self._ripe_until(now))

    def stored(self, before: StoredModel | None) -> StoredModel:
        """If it is `partial`, give what was stored before, which has the retired values."""
        stored = StoredModel(**{name: kind.stored() for name, kind in self._kinds.items()})
        if before and before.sums:
            stored.sums = self.sums.stored(beside=self._retired(before, lambda scope: True))
        return stored

    def idle_values(self, since: int) -> list[Scope]:
        table = self.sums.table
        idle = (table.scopes[at] for at in np.flatnonzero(table.touched < since).tolist())
        return [scope for scope in idle if scope.segment]

    def retire_values(self, idle: list[Scope]) -> None:
        gone = set(idle)
        self.sums.keep_only(np.array([scope not in gone for scope in self.sums.table.scopes]))
        self.partial = True
        self._measure()

    def take_back(self, stored: StoredModel, wanted: set[Scope]) -> None:
        if stored.sums:
            self.sums.take_back(self._retired(stored, wanted.__contains__))
            self._measure()

    def _retired(self, stored: StoredModel, wanted: Callable[[Scope], bool]) -> Table:
        assert stored.sums
        table = self.sums.opened(stored.sums)
        return table.of_scopes(
            np.array([wanted(s) and not self.sums.has(s) for s in table.scopes], bool)
        )

    def _exactness(self, now: int) -> Exactness:
        """A breach is explained from the counts before and after its onset. So is a comparison."""
        cuts, as_of = exactness(self.objectives.breaches(now), self._grain, now)
        return Exactness(cuts + self._edges(), as_of)

    def _measure(self) -> None:
        self.size = sum(kind.size() for kind in self._kinds.values())
