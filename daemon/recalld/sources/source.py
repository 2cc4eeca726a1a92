"""What the loop asks of a source."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from recalld.access import Endpoint
from recalld.config.settings import Config
from recalld.health import Health
from recalld.ingest.ledger import Ledger
from recalld.ingest.records import Records, Uncounted
from recalld.state.store.store import Move, Receipt, Store

BATCH_RECORDS = 40_000
BATCH_BYTES = 8 * 2**20


class Remark(Enum):
    """What a sender is told about records that were accepted.

    Its name, in lower case, is a key of the reply to a post.
    """

    LATE = (
        "Some predictions are for days that were complete. If they were sent before, they now "
        "count twice. To set a period right, or to load the past, use `recalld state replace`."
    )
    UNMATCHED = (
        "Some answers have met no prediction, so they change nothing unless one comes. If their "
        "predictions are older than `join.horizon`, use `recalld state replace`."
    )


@dataclass
class Batch:
    """Records that are committed together, with the positions that they move."""

    records: Sequence[Records] = ()
    moves: Sequence[Move] = ()
    ledger: Ledger = field(default_factory=Ledger)
    spent: tuple[bytes, bytes] | None = None
    """The range of the receipts that are no longer needed."""
    remarks: dict[Remark, Sequence[int]] = field(default_factory=dict)
    """The loop notes here, before `seal`, the records that a sender should hear more of."""


class Opening(NamedTuple):
    """What a source is made from."""

    config: Config
    store: Store
    health: Health
    files: Sequence[Path] = ()
    simulated: bool = False


class Source(ABC):
    """After each batch, the loop calls `seal` and `committed`, or else `rewind`."""

    @abstractmethod
    def poll(self, wait: float) -> Batch | None:
        """The next records. Blocks for about `wait` seconds if there are none. May raise Outage."""

    def seal(self, batch: Batch, uncounted: Uncounted, now: int) -> list[Receipt]:
        """Do what must come before the commit, and return receipts to keep with it.

        `uncounted` numbers the records through the batch. It may be called again for one batch.
        """
        return []

    def committed(self, batch: Batch) -> None:
        """The batch is stored, and shown."""
        return

    def rewind(self) -> None:
        """The last batch may or may not be stored. Go on from what the store says."""
        return

    def watermark(self, now: int) -> int | None:
        """A time such that all that had been sent by then is committed; None if none is known."""
        return now

    def routes(self) -> list[Endpoint]:
        """The routes through which it takes records."""
        return []

    def reconfigure(self, config: Config) -> None:
        """The config was reloaded. Its own section of it may be ignored until a restart."""
        return

    def close(self) -> None:
        return
