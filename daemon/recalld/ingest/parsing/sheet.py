"""What the parser works on, and what it returns."""

from bisect import bisect_right
from dataclasses import dataclass, field
from operator import itemgetter

from recalld.ingest.event import Events, concatenate
from recalld.ingest.features import Words
from recalld.ingest.ledger import Ledger
from recalld.ingest.records import Column, Records, Row, Rows, Uncounted


@dataclass
class Sheet:
    """The columns of one Records, with a row for each event. `faults` is by row."""

    records: Records
    columns: dict[str, Column]
    size: int
    faults: Uncounted = field(default_factory=dict)
    ignored: set[int] = field(default_factory=set)
    """Rows that are passed over, while the rest of their record counts."""

    def place(self, row: int) -> str:
        return self.records.place(self.columns["record"][row] if "record" in self.columns else row)


@dataclass
class Parsed:
    """Records are numbered through the batch, as in `Events.origin`."""

    size: int = 0
    events: Events = field(default_factory=lambda: concatenate([]))
    uncounted: Uncounted = field(default_factory=dict)
    refused_models: dict[int, str] = field(default_factory=dict)
    """The model that each of those names."""
    from_future: int = 0
    scores_ignored: int = 0
    rows: list[tuple[int, Rows]] = field(default_factory=list)
    """Under `review`: the records, each run with the number of its first."""
    ledger: Ledger = field(default_factory=Ledger)
    words: dict[str, Words] = field(default_factory=dict)
    """By model, for the events' features."""
    newest: int = 0
    """The latest time that a record can be trusted to have reached."""

    def record(self, number: int) -> Row:
        first, rows = self.rows[bisect_right(self.rows, number, key=itemgetter(0)) - 1]
        return rows.row(number - first)
