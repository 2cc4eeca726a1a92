"""Adds amounts to one model's Table, and lets it age."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from recalld.arrays import Ints, Numbering, distinct, summed
from recalld.counting.addresses import address, part_of, scope_of
from recalld.counting.keys import Family, Part, Scope
from recalld.counting.kind import Addition, Amounts, Context
from recalld.counting.plan import DELAYS, TRAIL, slice_length
from recalld.counting.slices import Slices
from recalld.counting.table import Table
from recalld.counting.trail import Exactness, coarsened, trail_grain, trail_offsets

_SCOPE_BYTES = 400


@dataclass
class StoredSums:
    parts: list[Part]
    table: Table
    """Its addresses count through `parts`."""


def window_start(span: int, now: int) -> int:
    """When the oldest slice that is still in the window begins."""
    return now - span - (now - span) % slice_length(span)


class Sums:
    """`exactness` says where the trail may not grow coarser."""

    LEAST_SIZE = 6000
    table: Table

    def __init__(
        self,
        model: str,
        context: Context,
        stored: StoredSums | None,
        exactness: Callable[[int], Exactness],
    ) -> None:
        self._model, self._context, self._exactness = model, context, exactness
        self._grain = trail_grain(context.settings(model))
        self._hold(self._opened(stored) if stored else Table())
        if stored:
            self._announce(self.table.scopes, self.table.addresses)

    def add(self, addition: Addition, now: int) -> None:
        if not (amounts := addition.amounts):
            return
        scope = self._number_scopes(amounts)
        slots = self._slots(address(scope, amounts.part, amounts.offset))
        trail = self._trail(amounts, scope, slots)
        table, size = self.table, len(self.table.all)
        first, touched = table.first, table.touched.copy()
        if first is not None or amounts.amends.any():
            first = table.all if first is None else first
            first = first + summed(slots, amounts.value * ~amounts.amends, size)
        np.maximum.at(touched, scope, amounts.time)
        paired = table.paired
        if addition.paired or paired is not None:
            paired = np.zeros(len(touched), np.int64)
            if table.paired is not None:
                paired[: len(table.paired)] = table.paired
            answered = scope[self._context.parts.columns().family[amounts.part] < Family.MADE]
            paired[answered] = np.maximum(paired[answered], addition.paired)
        windows, family = {}, self._context.parts.columns().family[amounts.part]
        for window in self._context.plan.windows:
            key, start = (window.span, window.born), window_start(window.span, now)
            inside = (amounts.time >= start) & (amounts.epoch >= window.born)
            inside &= family < Family.DELAYS
            starts = amounts.time[inside] // slice_length(window.span) * slice_length(window.span)
            held = table.windows.get(key, Slices()).without_older(start)
            windows[key] = held.plus(starts, slots[inside], amounts.value[inside])
        everything = table.all + summed(slots, amounts.value, size)
        self.table = replace(
            table,
            touched=touched,
            all=everything,
            first=first,
            windows=windows,
            trail=trail,
            paired=paired,
        )

    def tidy(self, now: int) -> None:
        starts = {(w.span, w.born): window_start(w.span, now) for w in self._context.plan.windows}
        trail = self.table.trail
        if len(trail.starts) and self._context.forgets:
            trail = coarsened(
                trail, int(self.table.touched.max()), self._grain, self._exactness(now)
            )
        self.table = replace(self.table.tidied(starts, self._context.packs_tightly), trail=trail)

    def size(self) -> int:
        table = self.table
        by_slot = 20 + 8 * (table.first is not None)
        sliced = sum(each.size for each in (table.trail, *table.windows.values()))
        sliced += sum(each.size for each in table.packed.values())
        return (
            self.LEAST_SIZE + _SCOPE_BYTES * len(table.scopes) + by_slot * len(table.all) + sliced
        )

    def stored(self) -> StoredSums:
        table = self.table
        used, numbers = distinct(part_of(table.addresses))
        listed = self._context.parts.listed
        return StoredSums([listed[at] for at in used.tolist()], table.with_parts(numbers))

    def view(self, now: int) -> Table:
        return self.table

    def _opened(self, stored: StoredSums) -> Table:
        numbers = self._context.parts.number(stored.parts)
        return stored.table.with_parts(numbers[part_of(stored.table.addresses)])

    def edges(self, segment: str) -> list[int]:
        """When the pairs and predictions of the model, and of each value, began and ended."""
        table, columns = self.table, self._context.parts.columns()
        part, scope = part_of(table.addresses), scope_of(table.addresses)
        wanted = np.array([each.segment in ("", segment) for each in table.scopes], bool)[scope]
        is_made = columns.family[part] == Family.MADE
        rows = (wanted & (is_made | (columns.family[part] == Family.CELL)))[table.trail.slots]
        kind = (scope * 3 + np.where(is_made, 2, columns.settled[part]))[table.trail.slots[rows]]
        times = table.trail.times()[rows]
        firsts, lasts = (
            each[np.unique(order, return_index=True)[1]]
            for each, order in ((times, kind), (times[::-1], kind[::-1]))
        )
        return [*firsts.tolist(), *lasts.tolist(), *(lasts + self._grain).tolist()]

    def keep_only(self, kept: Callable[[Scope], bool]) -> None:
        self._hold(self.table.of_scopes(np.array(list(map(kept, self.table.scopes)), bool)))

    def own_share(self) -> float:
        """About how much of its size is not the segments'."""
        own = np.array([not scope.segment for scope in self.table.scopes], bool)
        return 1.0 if own.all() else float(own[scope_of(self.table.addresses)].mean())

    def _hold(self, table: Table) -> None:
        self.table = table
        self._numbers = Numbering({scope: number for number, scope in enumerate(table.scopes)})
        self._order = np.argsort(table.addresses).astype(np.int32)

    def _number_scopes(self, amounts: Amounts) -> Ints:
        numbers = self._numbers.of(amounts.scopes)
        if new := list(compress(amounts.scopes, (numbers >= len(self.table.scopes)).tolist())):
            touched = np.concatenate([self.table.touched, np.zeros(len(new), np.int64)])
            self.table = replace(self.table, scopes=self.table.scopes + new, touched=touched)
            self._context.on_names(self._model, new, [])
        return numbers[amounts.scope]

    def _slots(self, addresses: Ints) -> Ints:
        """Each address's slot. One that has none gets one."""
        wanted, place = np.unique(addresses, return_inverse=True)
        table, order = self.table, self._order
        at, slots = table.addresses[order].searchsorted(wanted), np.zeros(len(wanted), np.int64)
        new = at == len(order)
        slots[~new] = order[at[~new]]
        new[~new] = table.addresses[slots[~new]] != wanted[~new]
        if added := int(np.count_nonzero(new)):
            slots[new] = len(order) + np.arange(added)
            self._order = np.insert(order, at[new], slots[new])
            empty = np.zeros(added)
            self.table = replace(
                table,
                addresses=np.concatenate([table.addresses, wanted[new]]),
                all=np.concatenate([table.all, empty]),
                first=None if table.first is None else np.concatenate([table.first, empty]),
            )
            self._announce([], wanted[new])
        return slots[place]

    def _announce(self, scopes: list[Scope], addresses: Ints) -> None:
        columns, parts = (
            self._context.parts.columns(),
            np.flatnonzero(np.bincount(part_of(addresses))),
        )
        used = np.union1d(columns.answer[parts], columns.prediction[parts]).tolist()
        self._context.on_names(self._model, scopes, [columns.names[at] for at in used if at])
        sides = (np.unique(side[parts]).tolist() for side in (columns.answer, columns.prediction))
        answers, predictions = ([columns.names[at] for at in side if at] for side in sides)
        named = self._context.config.model(self._model).classes_in_use
        self._context.spellings.learn(self._model, [*answers, *named], predictions)

    def _trail(self, amounts: Amounts, scope: Ints, slots: Ints) -> Slices:
        """It may add slots."""
        born = self._context.born(self._model, TRAIL)
        if born is None:
            return self.table.trail
        watched = bool(self._context.settings(self._model).objectives)
        explains = np.array([watched and not each.segment for each in amounts.scopes])[
            amounts.scope
        ]
        family = self._context.parts.columns().family[amounts.part]
        offset = trail_offsets(family, amounts.offset, explains)
        wanted = (offset >= 0) & (amounts.epoch >= born)
        # A prediction from before delays were counted would have only its late answers.
        first = self._context.born(self._model, DELAYS)
        wanted &= (family < Family.DELAYS) | (first is not None and amounts.epoch >= first)
        if (moved := wanted & (offset != amounts.offset)).any():
            slots = slots.copy()
            slots[moved] = self._slots(address(scope[moved], amounts.part[moved], offset[moved]))
        starts = amounts.time[wanted] // self._grain * self._grain
        return self.table.trail.plus(starts, slots[wanted], amounts.value[wanted])
