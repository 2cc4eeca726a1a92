"""Takes a batch from each source in turn, and rests one whose service is away."""

import time
from collections.abc import Callable, Sequence

from recalld.errors import Outage
from recalld.health import Health
from recalld.sources.source import Batch, Source
from recalld.store.store import Fenced

RETRY_SECONDS = 1
_WAIT_SECONDS = 0.2


class Sources:
    def __init__(self, sources: Sequence[Source], health: Health) -> None:
        self._sources, self._health = sources, health
        self._resting: dict[Source, float] = {}

    def take(self, count: Callable[[Source, Batch], None], hurry: bool) -> None:
        """Raises Outage only for the store."""
        wait = 0 if hurry else _WAIT_SECONDS if len(self._sources) == 1 else 0.02
        for source in self._sources:
            if self._resting.get(source, 0) > time.monotonic():
                time.sleep(wait)
                continue
            try:
                if batch := source.poll(wait):
                    count(source, batch)
            except Fenced:
                source.rewind()
            except Outage as outage:
                if outage.part == "store":
                    raise
                self._health.report(outage.part, str(outage))
                self._resting[source] = time.monotonic() + RETRY_SECONDS
                source.rewind()

    def rewind(self) -> None:
        for source in self._sources:
            source.rewind()

    def watermark(self, now: int) -> int:
        """All that any source had been sent by this time is committed."""
        return min(source.watermark(now) or 0 for source in self._sources)
