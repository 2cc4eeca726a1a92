"""Moves history from the journal into the store's days, and reads both back."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import chain
from zoneinfo import ZoneInfo

from recalld.config.history import History
from recalld.counting.history import Day, by_day, history_in
from recalld.counting.plan import HISTORY, Plan
from recalld.counting.tally import Counts, Tally
from recalld.logs import Throttle
from recalld.pipeline.loading import tallies_in
from recalld.store.codec import Unreadable, pack, unpack
from recalld.store.shapes import Head
from recalld.store.store import Store, StoredDay

_warnings = Throttle(burst=1)


@dataclass
class _OnlyPlan:
    """Reads a tally without its bulk."""

    plan: Plan | None = None


def write_history(store: Store, settings: History | None, counts: Counts, now: int | None) -> None:
    """Call in the transaction that drops the additions that these come from."""
    for model, day in by_day(counts, (settings or History()).timezone):
        if now is not None and settings and day.finish < now - settings.keep:
            _warnings.warn(
                "old",
                "Some predictions are older than `history.keep`, so the history leaves them out.",
            )
            continue
        for stored in store.days(model, day.start, day.start + 1):
            day = day.plus(_opened(stored)) if stored.start == day.start else day
        store.put_day(model, _packed(day))


def age_history(store: Store, plan: Plan, settings: History | None, now: int) -> bool:
    """A part of it. Returns whether there is more."""
    if HISTORY not in plan.gathered:
        store.drop_days(2**62)
    if not settings:
        return False
    store.drop_days(now - settings.keep)
    for model, stored in (old := store.hourly_days(now - settings.hours)):
        store.put_day(model, _packed(_opened(stored).rolled_up()))
    return bool(old)


class StoredHistory:
    """One moment of a store's history: its days, the models' additions, and the journal."""

    def __init__(self, store: Store, zone: ZoneInfo, only: str | None) -> None:
        self._store, self._zone = store, zone
        after, body = store.snapshot()
        self._plan = (unpack(body, Head) if body else Head()).plan
        numbers = range(after + 1, store.sequence() + 1)
        for number in numbers:
            self._plan = unpack(store.journal(number - 1, number)[0], _OnlyPlan).plan or self._plan
        self._models, self._unsaved = set[str](), defaultdict[str, list[Day]](list)
        self._saved_up_to = cache(lambda model: max(store.addition_sizes(model), default=(0,))[0])
        tallies = (self._not_saved(number, only) for number in numbers)
        for counts in history_in(tallies, self._plan):
            for model, day in by_day(counts, zone):
                self._unsaved[model].append(day)

    def models(self) -> list[str]:
        if HISTORY not in self._plan.gathered:
            return []
        stored = self._store.models_with_days() | self._store.models_with_additions()
        return sorted(stored | self._models)

    def days(self, model: str, since: int, until: int) -> Iterator[Day]:
        """Those that overlap this time. Several may have the same start."""
        yield from map(_opened, self._store.days(model, since, until))
        added = tallies_in(self._store, [body for _, body in self._store.additions(model)])
        days = (day for c in history_in(added, self._plan) for _, day in by_day(c, self._zone))
        for day in chain(days, self._unsaved.get(model, ())):
            if day.finish > since and day.start < until:
                yield day

    def _not_saved(self, number: int, only: str | None) -> Tally:
        tally = unpack(self._store.journal(number - 1, number)[0], Tally)
        counts = tally.counts if tally.history is None else tally.history
        if not counts:
            return Tally()
        models = {scope.model for scope in counts.scopes}
        self._models |= models
        wanted = {m for m in models if only in (None, m) and self._saved_up_to(m) < number}
        own = counts if wanted == models else counts.of_models(wanted.__contains__)
        return Tally(own, epoch=tally.epoch)


@contextmanager
def read_history(
    store: Store, settings: History | None, only: str | None = None
) -> Iterator[StoredHistory]:
    """With `only`, no other model may be asked for."""
    try:
        with store.transaction(read_only=True):
            yield StoredHistory(store, (settings or History()).timezone, only)
    except Unreadable as error:
        raise store.damaged(str(error)) from None


def _opened(stored: StoredDay) -> Day:
    return Day(stored.start, stored.finish, bool(stored.hourly), unpack(stored.body, Counts))


def _packed(day: Day) -> StoredDay:
    return StoredDay(day.start, day.finish, int(day.hourly), pack(day.counts))
