"""Forgets models, or only their objectives: on a running daemon, or with none."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from recalld.config.settings import Config
from recalld.counts.block import merged
from recalld.counts.delta import Delta
from recalld.counts.plan import Plan
from recalld.ingest.ledger import Ledger
from recalld.join.entry import Answer, Changes, Prediction, decode, drop_halves, encode
from recalld.join.entry_changes import note_ids
from recalld.state.store.codec import Head, Unreadable, pack, unpack
from recalld.state.store.shards import Shards, StoreReader, bodies_of, put_shard, shards_in
from recalld.state.store.store import Move, Store


def chosen(models: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """A pattern needs a *. Without one, it is only that name."""
    wild = [each for each in patterns if "*" in each]
    return sorted(m for m in models if m in patterns or any(fnmatchcase(m, each) for each in wild))


def forgetting(
    plan: Plan, config: Config, models: list[str], only_objectives: bool, now: int
) -> Delta:
    """The delta that makes every replica forget them. Its checkpoint erases their rows."""
    if only_objectives:
        return Delta(plan=plan.without_objectives(config, models, now))
    return Delta(plan=plan.without_models(models, now), forgotten=models, checkpoint=now)


def without_halves(
    rows: Iterable[tuple[bytes, bytes]], is_gone: Callable[[Prediction | Answer], bool]
) -> tuple[Changes, Ledger]:
    changed = []
    removed = []
    by_team = Counter[str]()
    for key, was in sorted(rows):
        entry = decode(was)
        halves: list[Prediction | Answer] = [*entry.predictions, *entry.aside, *entry.answers]
        if not any(map(is_gone, halves)):
            continue
        drop_halves(entry, is_gone)
        if entry.predictions or entry.answers:
            changed.append((key, encode(entry), was))
        else:
            removed.append((key, was))
            by_team[entry.team] += 1
    note_ids(ledger := Ledger(), by_team, -1)
    return Changes((), changed, removed), ledger


class StoredJournal(NamedTuple):
    """A store's snapshot and the deltas after it, at one moment."""

    after: int
    head: Head
    deltas: list[Delta]

    @classmethod
    def of(cls, store: Store) -> "StoredJournal":
        _, snapshot, journal = store.read(None)
        after, body = snapshot or (0, b"")
        try:
            head = unpack(body, Head) if body else Head()
            return cls(after, head, [unpack(each, Delta) for each in journal])
        except Unreadable as error:
            raise store.damaged(str(error)) from None

    @property
    def plan(self) -> Plan:
        return next((each.plan for each in reversed(self.deltas) if each.plan), self.head.plan)

    @property
    def models(self) -> list[str]:
        named = set[str]()
        for delta in (self.head.rest, *self.deltas):
            named = named.difference(delta.forgotten).union(model for model, _ in delta.newest)
        return sorted(named - {""})


def forget_offline(store: Store, stored: StoredJournal, models: list[str]) -> None:
    """Remove their counts, objectives and waiting halves. It needs no config, so nothing ages."""
    gone = set(models)
    opened = Shards(StoreReader(store)).opened

    def stays(model: str) -> bool:
        return model not in gone

    with store.transaction():
        for model in models:
            store.remove_model(model)
        for shard in (*shards_in(store, False), *shards_in(store, True)):
            if shard.size and any(map(shard.may_hold, models)):
                block = merged(map(opened, bodies_of(store, shard.first))).of_models(stays)
                put_shard(store, shard.first, shard.sequence, block)
        rest = stored.head.rest.of_models(stays)
        rest.ledger = ledger = Ledger(rest.ledger)
        for page in store.pages("entries"):
            changes, fewer = without_halves(page, lambda half: half.model in gone)
            store.change_halves(changes)
            ledger.merge(fewer)
        store.put_snapshot(stored.after, pack(Head(stored.head.plan, rest)))
        store.drop_journal(stored.after)
        for sequence, delta in enumerate(stored.deltas, stored.after + 1):
            store.put_delta(sequence, pack(delta.of_models(stays)))
    store.erase_deleted(thoroughly=True)


def start_over(store: Store, moves: Sequence[Move]) -> None:
    """Empty the counts and the join, and move the positions, as one change."""
    with store.transaction():
        store.empty()
        for move in moves:
            store.move(move)
        store.put_snapshot(store.sequence(), pack(Head()))
