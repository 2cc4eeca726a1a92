"""Counts the files of a repair apart, as `report` would, while the daemon goes on."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recalld.analysis.objectives.incidents import exactness
from recalld.config.settings import Config
from recalld.counts.block import Block, Use, merged
from recalld.counts.delta import Delta
from recalld.counts.downsampling import TrailAge, coarsened, trail_resolution
from recalld.counts.periods import Period
from recalld.counts.plan import Plan
from recalld.daemon.journal import Journal
from recalld.daemon.loop import Loop
from recalld.errors import Failure
from recalld.health import Health
from recalld.ingest.event import ANY_MODEL
from recalld.ingest.ledger import Stat
from recalld.ingest.parsing.sheet import Parsed
from recalld.ingest.parsing.times import iso
from recalld.names import counted, show
from recalld.sources.files.once import Files
from recalld.sources.source import Batch
from recalld.sources.sql.opening import every_record
from recalld.state.repairs import ModelRows, Replacement
from recalld.state.state import State
from recalld.state.store.sqlite import SqliteStore
from recalld.state.store.store import Commit


class Order(NamedTuple):
    """What a repair is asked to do. With neither files nor `sql`, it drops the period."""

    models: Sequence[str]
    period: Period
    files: Sequence[Path] = ()
    encoding: str = "utf-8"
    sql: bool = False

    @property
    def drops(self) -> bool:
        return not (self.files or self.sql)


class Recount:
    """The counts of a repair's files.

    It has a scratch store, so close it. `progress` is told how many bytes have been read.
    """

    def __init__(self, order: Order, config: Config, plan: Plan, now: int) -> None:
        self.order = order
        self.config = config
        self.plan = plan
        self._now = now
        self.store = SqliteStore(None)
        self.replacements: dict[str, Replacement] = {}
        config = config.model_copy(update={"retire_after": None}).without_picking()
        self._journal = Journal(config, self.store, live=False)
        self._journal.catch_up(now)
        self._journal.commit(Delta(plan=plan), Commit(), now)  # so that its epochs are the daemon's
        self.state.context.is_repairable = True
        self.state.context.cuts = order.period

    @property
    def state(self) -> State:
        return self._journal.state

    def close(self) -> None:
        self.store.close()

    def read(self, progress: Callable[[int], object]) -> None:
        """Raises Failure unless the records are of just these models and this period."""
        order = self.order
        config = self.state.config
        then = every_record(config) if order.sql else ()
        files = Files(sorted(order.files), config, order.encoding, progress, then)
        loop = Loop(self._journal, [files], Health(), lambda: self._now, False, self._screen)
        while not files.finished:
            loop.turn()
        while loop.expire():
            pass
        for model in order.models:
            if (model, "prediction") not in self.state.snapshot.newest:
                raise Failure(f"{self._why_none(model)} Nothing was changed.")
        self._journal.save(self._now)
        self.replacements = {model: self._replacement(model) for model in order.models}

    def _screen(self, parsed: Parsed, batch: Batch) -> None:
        """A table may hold more than is asked for, and a file may not."""
        events = parsed.events
        order = self.order
        parsed.newest = self._now
        predicts = events.where(lambda names: names.prediction is not None)
        faults = {
            "is of another model": events.where(
                lambda c: c.model not in (ANY_MODEL, *order.models)
            ),
            "has no time": predicts & ~events.column("timed"),
            "lies outside the period": predicts & ~order.period.holds(events.time),
        }
        for fault, rows in faults.items():
            if rows.any() and (order.files or fault == "has no time"):
                at = int(rows.argmax())
                model = events.combinations[events.code[at]].model
                time = int(events.time[at])
                about = f"{show(model)}, {iso(time)}"
                place = _place(batch, int(events.column("origin")[at]))
                text = f"{place} {fault}" + ("" if fault == "has no time" else f" ({about})")
                raise Failure(f"{text}. Nothing was changed.")
        parsed.events = events.take(~np.logical_or.reduce(list(faults.values())))

    @property
    def first_refusal(self) -> str:
        """A table may hold other teams' records, of which nothing is told."""
        for note in self.state.snapshot.notes:
            if self.order.files or note.model in self.order.models:
                return f" {note.place}: {note.message}"
        return ""

    def _why_none(self, model: str) -> str:
        records = self.state.ledger.of(Stat.RECORDS)
        first = self.first_refusal
        if not records:
            return "There are no records. To take a period out, use `recalld state drop`."
        return f"There is no prediction of {show(model)} in {counted(records, 'record')}.{first}"

    def _replacement(self, model: str) -> Replacement:
        state = self.state
        now = self._now
        period = self.order.period
        resolution = trail_resolution(state.config.model(model))
        with state.holding() as models:
            own = models.get(model)
            cuts, as_of = exactness(own.breaches(state.moment(now)), resolution, now)
            ages = {model: TrailAge(min(now, as_of), resolution, [*cuts, *period])}
            stored = own.stored()
        rows = ModelRows(state, self.store, model, now)
        blocks = list[Block]()
        for block in rows.of(period):
            blocks += (
                block.having(Use.TOTAL | Use.WINDOWS),
                merged([coarsened(block.having(Use.TRAIL), ages)]),
            )
        return Replacement(merged([*blocks, *(day.counts for day in rows.days(period))]), stored)


def _place(batch: Batch, number: int) -> str:
    for records in batch.records:
        if number < len(records.values):
            break
        number -= len(records.values)
    return records.place(number)
