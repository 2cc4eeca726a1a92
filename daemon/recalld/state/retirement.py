"""Which models `retire_after` takes off the metrics and out of memory."""

from collections.abc import Mapping
from contextlib import suppress

from recalld.config.values import in_words
from recalld.counting.kind import Context
from recalld.errors import Outage
from recalld.logs import log
from recalld.names import show
from recalld.query.view import Extent
from recalld.state.residents import Residents


class Retirement:
    """An idle model stays while it has an open breach, or is the baseline of one that stays."""

    def __init__(self, context: Context, residents: Residents) -> None:
        self._context, self._residents = context, residents
        self._heard_before: dict[str, int] = {}
        self._retired: dict[str, int] = {}
        """With the time of the latest event then."""

    def heard_before(self, times: Mapping[str, int]) -> None:
        self._heard_before = dict(times)

    def forget(self, name: str) -> None:
        self._heard_before.pop(name, None)
        self._retired.pop(name, None)
        self._residents.retire(name)

    def has(self, name: str) -> bool:
        return name in self._retired

    def live(
        self, newest: Mapping[tuple[str, str], int], up_to: int, now: int, quietly: bool = False
    ) -> dict[str, bool]:
        """Each model that is not retired, and whether it has had an event. The rest are let go."""
        heard, config = dict(self._heard_before), self._context.config
        for (model, _), time in newest.items():
            if model and time >= heard.get(model, 0):
                heard[model] = time
        live = dict.fromkeys(config.named, False) | dict.fromkeys(heard, True)
        if not config.retire_after:
            return live
        since = now - config.retire_after
        idle = {name for name, time in heard.items() if time < since}
        idle = {
            n
            for n in idle
            if self._retired.get(n) == heard[n] or not self._is_breached(n, up_to, now)
        }
        while needed := idle & {config.baseline_of(n) for n in heard if n not in idle}:
            idle -= needed
        for name in idle:
            if self._retired.get(name) != heard[name]:
                self._residents.retire(name)
                if not quietly:
                    idle_for = in_words(now - heard[name])
                    log.info(
                        "The model %s is retired: it has been idle for %s.", show(name), idle_for
                    )
        self._retired = {name: heard[name] for name in idle}
        return {name: had for name, had in live.items() if name not in idle}

    def _is_breached(self, name: str, up_to: int, now: int) -> bool:
        if not self._context.settings(name).objectives:
            return False
        with suppress(Outage):
            counts = self._residents.get(name, Extent.OWN, up_to, now)
            return any(breach.end is None for breach in counts.objectives.breaches(now))
        return True
