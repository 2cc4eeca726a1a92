"""What the loop asks of a source."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from recalld.events.records import Records, Uncounted
from recalld.store.store import Move

BATCH_RECORDS = 40_000
BATCH_BYTES = 8 * 2**20


@dataclass
class Batch:
    records: Sequence[Records] = ()
    moves: Sequence[Move] = ()
    ledger: dict[tuple[str, ...], float] = field(default_factory=dict)


class Source(ABC):
    """After each batch, the loop calls `seal` and `committed`, or else `rewind`."""

    @abstractmethod
    def poll(self, wait: float) -> Batch | None:
        """The next records. Blocks for about `wait` seconds if there are none. May raise Outage."""

    def seal(self, batch: Batch, uncounted: Uncounted, now: int) -> list[tuple[bytes, int, bytes]]:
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

    def close(self) -> None:
        return
