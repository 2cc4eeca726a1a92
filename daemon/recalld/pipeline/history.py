"""Moves history from the journal into the store's days, and reads both back."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from recalld.arrays import Numbering, once_each
from recalld.config.history import History
from recalld.config.values import DAY
from recalld.counting.history import Day, by_day, history_in
from recalld.counting.plan import HISTORY, Plan
from recalld.counting.tally import Counts, Tally, added_up
from recalld.logs import log
from recalld.store.codec import Unreadable, pack, unpack
from recalld.store.shapes import Head
from recalld.store.store import Store, StoredDay

_GROUPS = 16


@dataclass
class _OnlyPlan:
    """Reads a tally without its bulk."""

    plan: Plan | None = None


def write_history(
    store: Store, plan: Plan, settings: History | None, journal: list[bytes], now: int | None
) -> None:
    """Call in the transaction that drops these tallies. With no `now`, nothing ages."""
    if HISTORY not in plan.gathered:
        store.drop_days(2**62)
        return
    oldest = 2**62
    for counts in _by_models(_history_in(journal, plan)):
        oldest = counts.time.min(initial=oldest)
        for model, day in by_day(counts, (settings or History()).timezone):
            for stored in store.days(model, day.start, day.start + 1):
                day = day.plus(_opened(stored)) if stored.start == day.start else day
            store.put_day(model, _packed(day))
    if now is not None and settings:
        if oldest < now - settings.keep - DAY:
            log.warning(
                "Some predictions are older than `history.keep`, so the history leaves them out."
            )
        store.drop_days(now - settings.keep)
        for model, stored in store.hourly_days(now - settings.hours):
            store.put_day(model, _packed(_opened(stored).rolled_up()))


class StoredHistory:
    """One moment of a store's history."""

    def __init__(self, store: Store, zone: ZoneInfo, only: str | None) -> None:
        self._store = store
        after, body = store.snapshot()
        plan = (unpack(body, Head) if body else Head()).plan
        journal = store.journal(after)
        for tally in journal:
            plan = unpack(tally, _OnlyPlan).plan or plan
        self._models, self._unsaved = set[str](), defaultdict[str, list[Day]](list)
        for counts in _history_in(journal, plan):
            self._models.update(scope.model for scope in counts.scopes)
            for model, day in by_day(counts.of_models(lambda name: only in (None, name)), zone):
                self._unsaved[model].append(day)

    def models(self) -> list[str]:
        return sorted(self._store.models_with_days() | self._models)

    def days(self, model: str, since: int, until: int) -> Iterator[Day]:
        """Those that overlap this time. Several may have the same start."""
        yield from map(_opened, self._store.days(model, since, until))
        yield from (d for d in self._unsaved.get(model, ()) if d.finish > since and d.start < until)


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


def _history_in(journal: list[bytes], plan: Plan) -> Iterator[Counts]:
    return history_in((unpack(body, Tally) for body in journal), plan)


def _by_models(pieces: Iterable[Counts]) -> Iterator[Counts]:
    """In groups of whole models, so that a day is written once. The other groups wait packed."""
    models, groups = Numbering[str](), defaultdict[int, list[bytes]](list)
    for counts in pieces:
        group = models.of(scope.model for scope in counts.scopes)[counts.scope] % _GROUPS
        for number in once_each(group).tolist():
            groups[number].append(pack(counts.take(group == number)))
    for bodies in groups.values():
        yield added_up(unpack(body, Counts) for body in bodies)


def _opened(stored: StoredDay) -> Day:
    return Day(stored.start, stored.finish, bool(stored.hourly), unpack(stored.body, Counts))


def _packed(day: Day) -> StoredDay:
    return StoredDay(day.start, day.finish, int(day.hourly), pack(day.counts))
