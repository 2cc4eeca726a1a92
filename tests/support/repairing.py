"""Repairs of an Engine."""

import json
from contextlib import closing

from recalld.counts.periods import Period
from recalld.daemon.recounting import Order, Recount
from recalld.daemon.repairs import check, repair


def replace(engine, folder, records, since, until, models=("default",), yes=True):
    """With None for records, the period is dropped."""
    path = folder / "right.jsonl"
    path.write_text("".join(json.dumps(each) + "\n" for each in records or ()))
    order = Order(models, Period(since, until), [] if records is None else [path])
    check(engine.loop, order)
    state = engine.loop.journal.state
    with closing(Recount(order, state.config, state.plan, engine.now)) as recount:
        if records is not None:
            recount.read(bool)
        return repair(engine.loop, recount, yes)
