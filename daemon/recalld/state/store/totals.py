"""Each model's totals by period, once they have left every window. Only a repair reads them."""

from collections.abc import Iterator

from recalld.counts.block import Block, merged
from recalld.counts.periods import Calendar
from recalld.state.store.codec import pack, unpack
from recalld.state.store.store import Store

_ONE = "FROM recalld_totals WHERE model = ? AND start = ?"


def add_totals(store: Store, block: Block, calendar: Calendar) -> None:
    """Call inside a transaction. The block's periods must be those of the calendar."""
    for model, start, own in block.by_model_and(block.stamps.predicted):
        held = calendar.coarsened(_taken(store, model.encode(), start))
        if len(both := merged([held, own])):
            insert = "INSERT INTO recalld_totals VALUES (?, ?, ?, ?)"
            store.run(insert, model.encode(), start, calendar.grows_at(start), pack(both))


def age_totals(store: Store, calendar: Calendar) -> bool:
    """Roll some hours up to days, or days to months. Returns whether there were any."""
    select = "SELECT model, start FROM recalld_totals WHERE grows_at <= ? ORDER BY 1, 2 LIMIT 31"
    due = store.run(select, calendar.now).fetchall()
    blocks = [calendar.coarsened(_taken(store, bytes(model), start)) for model, start in due]
    add_totals(store, merged(blocks), calendar)
    return bool(due)


def totals_of(store: Store, model: str) -> Iterator[Block]:
    select = "SELECT start FROM recalld_totals WHERE model = ? ORDER BY start"
    for [start] in store.run(select, model.encode()).fetchall():
        if found := store.run(f"SELECT body {_ONE}", model.encode(), start).fetchone():
            yield unpack(found[0], Block)


def _taken(store: Store, model: bytes, start: int) -> Block:
    found = store.run(f"SELECT body {_ONE}", model, start).fetchone()
    store.run(f"DELETE {_ONE}", model, start)
    return unpack(found[0], Block) if found else Block()
