"""A fixed number of picks, from predictions that are all at hand.

Those with the least coin for their worth are taken, and the first that is left out sets their
weights: priority sampling (Duffield, Lund and Thorup, 2007).
"""

from collections import Counter, defaultdict

import numpy as np

from recalld.arrays import runs
from recalld.config.settings import Config
from recalld.ingest.parsing.sheet import Parsed
from recalld.ingest.sampler import Kind
from recalld.join.entry import keys_of
from recalld.join.review.budget import shares
from recalld.join.review.importance import Importance
from recalld.join.review.picker import coins, kind_of
from recalld.join.review.showing import Shown, shown_of


class PrioritySample:
    """Picks `size` predictions out of any number, in bounded memory.

    Of each kind it keeps only those with the least coins, which is all that can be picked.
    """

    def __init__(self, config: Config, model: str | None, size: int) -> None:
        self.models: set[str] = set()
        self._config = config
        self._model = model
        self._size = size
        self._seen = Counter[Kind]()
        self._kept = defaultdict[Kind, dict[float, Shown]](dict)
        self._bars: dict[Kind, float] = {}

    def add(self, parsed: Parsed) -> None:
        events = parsed.events
        own = events.where(lambda c: self._is_wanted(c.model) and c.prediction is not None)
        events = events.take(own & np.not_equal(events.column("id"), np.array(None)))
        ids = events.column("id").tolist()
        origins = events.column("origin").tolist()
        coin = coins(ids)
        order = np.lexsort((coin, events.code))
        for code, span in runs(events.code[order]):
            names = events.combinations[code]
            rows = order[span]
            kind = kind_of(names)
            kept = self._kept[kind_of(names)]
            self.models.add(names.model)
            self._seen[kind] += len(rows)
            for row in rows[coin[rows] < self._bars.get(kind, 1)][: self._size + 1].tolist():
                kept[coin[row]] = shown_of(
                    self._config, parsed, names.model, ids[row], origins[row]
                )
            if len(kept) > self._size + 1:
                self._kept[kind] = dict(sorted(kept.items())[: self._size + 1])
                self._bars[kind] = max(self._kept[kind])

    def picks(self) -> list[tuple[Shown, float]]:
        """The picks with their weights, in a random order."""
        [model] = self.models
        kinds = list(self._seen)
        importance = Importance(self._config.model(model), {}, {kind.prediction for kind in kinds})
        each = np.array(list(map(importance.of, kinds)))
        share = shares(each, np.average(each, weights=list(self._seen.values()))).tolist()
        ranked = sorted(
            (
                (coin / own, own, shown)
                for kind, own in zip(kinds, share, strict=True)
                for coin, shown in self._kept[kind].items()
            ),
            key=lambda row: row[0],
        )
        bar = ranked[self._size][0] if len(ranked) > self._size else np.inf
        taken = [(shown, max(1, 1 / (bar * own))) for _, own, shown in ranked[: self._size]]
        return sorted(taken, key=lambda pick: keys_of([pick[0].id]))

    def _is_wanted(self, model: str) -> bool:
        return model == self._model if self._model else self._config.picker_of(model) == model
