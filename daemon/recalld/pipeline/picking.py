"""One batch's way through `review`: it is picked from, joined, and its picks are queued."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
from msgspec.structs import replace

from recalld.config.settings import Config
from recalld.events.event import Events, concatenate
from recalld.events.experience import Experience
from recalld.join.entry import keys_of
from recalld.join.joiner import Joined
from recalld.parsing.sheet import Parsed
from recalld.review.picker import Picker
from recalld.review.showing import shown_of
from recalld.store.codec import pack
from recalld.store.picks import Pick


class Picking:
    def __init__(self, config: Config, live: bool) -> None:
        self._config, self._picker, self._live = config, Picker(config, not live), live

    def join(
        self,
        parsed: Parsed,
        past: Mapping[str, Experience],
        join: Callable[[Events, Collection[str]], Joined],
    ) -> tuple[Joined, list[Pick], dict[str, Experience]]:
        picked = self._picker.pick(parsed.events, past)
        experience = picked.experience
        pickers = [m for m in {*past, *experience} if self._config.picker_of(m) == m]
        joined = join(picked.to_join, pickers)
        for model, lessons in self._picker.lessons(joined.events).items():
            experience[model] = replace(
                experience.get(model, Experience()), lessons=lessons.lessons
            )
        joined.ledger.merge(picked.ledger)
        passed = picked.passed.without_records(joined.uncounted).for_counting()
        picks = self._picks(parsed, picked.to_join, joined.opened) if self._live else []
        return joined._replace(events=concatenate([joined.events, passed])), picks, experience

    def _picks(
        self, parsed: Parsed, events: Events, opened: Mapping[tuple[str, bytes], int]
    ) -> list[Pick]:
        found: dict[tuple[str, bytes], Pick] = {}
        by_picks = np.array([each.stratum.by_picks for each in events.combinations], bool)
        events = events.take(by_picks[events.code])
        ids, origins = events.column("id").tolist(), events.column("origin").tolist()
        for code, name, key, origin in zip(
            events.code.tolist(), ids, keys_of(ids), origins, strict=True
        ):
            model = events.combinations[code].model
            if (model, key) in opened and (model, key) not in found:
                body = pack(shown_of(self._config, parsed, model, name, origin))
                found[model, key] = Pick(model, key, opened[model, key], body)
        return list(found.values())
