"""Brings a store to the present format, and copies one store to another."""

from typing import Any

from msgspec import Raw, Struct

from recalld.errors import Failure
from recalld.join.entry import Answer, Prediction, decode, scheduled
from recalld.logs import log
from recalld.state.store import format3, schema
from recalld.state.store.codec import Unreadable, pack, unpack
from recalld.state.store.format1 import Conversion
from recalld.state.store.store import Store


def migrate(store: Store, up_to: int | None = None) -> None:
    """Call inside a transaction that no other process can be migrating in."""
    found = store.format()
    if 0 < found < schema.FORMAT:
        log.info("Upgrading %s from format %d. A large state takes minutes.", store.name, found)
    for version, statements in enumerate(schema.MIGRATIONS[found:up_to], found + 1):
        for statement in statements:
            if statement != schema.CONVERT:
                store.run(statement.format(**store.dialect))
            elif found == version - 1 or (found and version == 4):
                try:  # each of the first two gives the shapes of format 3
                    {2: _convert_first_format, 3: _convert_second_format, 4: format3.convert}[
                        version
                    ](store)
                except Unreadable as error:
                    raise store.damaged(str(error)) from None
        store.run("UPDATE recalld_head SET format = ?", version)


def copy(source: Store, target: Store, halves: bool = True) -> None:
    """Copy one moment of a store, even while it is in use, into an empty one.

    The copy has the present format, and the source keeps its own.
    """
    with source.transaction(read_only=True), target.transaction():
        if target.sequence() or target.positions():
            raise Failure(f"{target.name} already holds recalld's state. It was not changed.")
        for table in schema.TABLES:
            target.run(f"DROP TABLE recalld_{table}")
        migrate(target, up_to=(version := source.format()))
        for table, columns in schema.tables_of(version).items():
            target.run(f"DELETE FROM recalld_{table}")
            if table == "halves" and not halves:
                continue
            insert = f"INSERT INTO recalld_{table} VALUES ({', '.join('?' * len(columns))})"
            for page in source.pages(table, columns):
                target.run_many(insert, page)
        migrate(target)


def _convert_second_format(store: Store) -> None:
    for name, sequence, body in store.models():
        if converted := converted_model(body):
            store.put_model(name, sequence, 0, converted)


def _convert_first_format(store: Store) -> None:
    after, snapshot = store.snapshot()
    conversion = Conversion(snapshot)
    sequence = store.sequence()
    for number in range(after + 1, sequence + 1):
        if not (found := store.journal(number - 1, number)):
            raise Unreadable("deltas are missing from its journal")
        store.put_delta(number, pack(conversion.delta(found[0])))
    store.drop_journal(after)
    stored_ids, horizon = 0, 0
    for page in store.pages("halves", schema.tables_of(1)["halves"]):
        keys, dues, bodies = zip(*page, strict=True)
        store.run_many("INSERT INTO recalld_visits VALUES (?, ?, ?)", scheduled(keys, dues))
        # Format 1 did not keep its horizon, so take the longest that any half was given.
        for due, entry in zip(dues[:200], map(decode, bodies), strict=False):
            halves: list[Prediction | Answer] = [*entry.predictions, *entry.answers]
            horizon = max(horizon, due - min(half.time for half in halves))
        stored_ids += len(page)
    for name, counts in conversion.models():
        store.put_model(name, after, 0, pack(counts))
    if snapshot or sequence:
        store.put_snapshot(after, pack(conversion.head(stored_ids, horizon)))


_RATES = 10
"""Their place in a saved state of the test."""
_NO_STRATUM = (0, 0, "")


class _SecondModel(Struct):
    sums: Raw
    last_pairs: Raw
    objectives: list[tuple[Raw, str, dict[str, Any]]] | None
    examples: Raw


def converted_model(body: bytes) -> bytes | None:
    """A model of format 2 as one of format 3; None if they are the same. Raises Unreadable.

    An objective's test kept its sampling rates by predicted class, and now by stratum too.
    """
    model = unpack(body, _SecondModel)
    changed = False
    for _, _, detector in model.objectives or ():
        for state in detector["marks"]:
            rates = {}
            for name, (weight, squares, predictions, kept, waiting, predicted_at) in state[
                _RATES
            ].items():
                long = predictions + waiting, kept
                rates[name, _NO_STRATUM] = (
                    weight,
                    squares,
                    predictions,
                    kept,
                    waiting,
                    predicted_at,
                    *long,
                )
            state[_RATES], changed = rates, changed or bool(rates)
    return pack(model) if changed else None
