"""One batch's way through `review`: it is picked from, joined, and learned from."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
from msgspec.structs import replace

from recalld.config.settings import Config
from recalld.events.event import Events, concatenate
from recalld.events.experience import Experience
from recalld.join.joiner import Joined
from recalld.parsing.sheet import Parsed
from recalld.review.picker import Picker
from recalld.review.showing import shown_of
from recalld.store.codec import pack


class Picking:
    def __init__(self, config: Config, live: bool) -> None:
        self._config, self._picker, self._live = config, Picker(config, not live), live

    def join(
        self,
        parsed: Parsed,
        past: Mapping[str, Experience],
        join: Callable[[Events, Collection[str]], Joined],
    ) -> tuple[Joined, dict[str, Experience]]:
        picked = self._picker.pick(parsed.events, past)
        if self._live:
            self._show(parsed, picked.to_join)
        pickers = [m for m in {*past, *picked.experience} if self._config.picker_of(m) == m]
        joined = join(picked.to_join, pickers)
        joined.ledger.merge(picked.ledger)
        passed = picked.passed.without_records(joined.uncounted).for_counting()
        experience = self.learned(joined, picked.experience)
        return joined._replace(events=concatenate([joined.events, passed])), experience

    def learned(self, joined: Joined, so_far: Mapping[str, Experience]) -> dict[str, Experience]:
        found = dict(so_far)
        for model, more in self._picker.decisions(joined.picks.decided).items():
            found[model] = found.get(model, Experience()).plus(more)
        for model, more in self._picker.lessons(joined.events).items():
            found[model] = replace(found.get(model, Experience()), lessons=more.lessons)
        return found

    def _show(self, parsed: Parsed, events: Events) -> None:
        events = events.take(np.not_equal(events.column("offer"), np.array(None)))
        columns = (events.column(name).tolist() for name in ("code", "id", "origin", "offer"))
        for code, name, origin, offer in zip(*columns, strict=True):
            model = events.combinations[code].model
            offer.shown = pack(shown_of(self._config, parsed, model, name, origin))
