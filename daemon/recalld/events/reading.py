"""What the reader works on, and what it returns."""

from dataclasses import dataclass, field

from recalld.events.event import Events, concatenate
from recalld.events.records import Records, Verdicts
from recalld.events.rows import Column


@dataclass
class Sheet:
    """The columns of one Records, with a row for each event. `faults` is by row."""

    records: Records
    columns: dict[str, Column]
    size: int
    faults: Verdicts = field(default_factory=dict)

    def place(self, row: int) -> str:
        return self.records.place(self.columns["record"][row] if "record" in self.columns else row)


@dataclass
class Reading:
    """Records are numbered through the batch, as in `Events.origin`."""

    size: int = 0
    events: Events = field(default_factory=lambda: concatenate([]))
    verdicts: Verdicts = field(default_factory=dict)
    from_future: int = 0
    scores_ignored: int = 0
    newest: int = 0
    """The latest time that a record can be trusted to have reached."""
