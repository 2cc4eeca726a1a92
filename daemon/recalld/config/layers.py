"""Each model's settings: the general ones, then each pattern that it matches, then its own."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from recalld.config.model import Model, SegmentBaseline
from recalld.logs import log
from recalld.names import is_pattern, matches, show

_MOST_REMEMBERED = 50_000


class Layers(dict[str, Model]):
    """Each model's settings by its name, worked out when they are first asked for.

    By name. Models with the same layers share one object. `check` raises ValueError.
    """

    def __init__(
        self, general: Model, blocks: Mapping[str, Model], check: Callable[[Model], None]
    ) -> None:
        self._general = general
        self._blocks = blocks
        self._check = check
        self._patterns = list(filter(is_pattern, blocks))
        self._by_keys: dict[tuple[str, ...], Model] = {(): general}

    def keys_of(self, name: str) -> tuple[str, ...]:
        """The blocks that apply, the strongest last. A pattern's are those that cover it."""
        own = [name] if name in self._blocks and not is_pattern(name) else []
        return (*(each for each in self._patterns if name and matches(name, each)), *own)

    def __missing__(self, name: str) -> Model:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        if (keys := self.keys_of(name)) not in self._by_keys:
            merged = reduce(_inherit, map(self._blocks.__getitem__, keys), self._general)
            self._by_keys[keys] = merged if name in self._blocks else self._usable(merged, keys)
        return self.setdefault(name, self._by_keys[keys])

    def _usable(self, merged: Model, keys: tuple[str, ...]) -> Model:
        """Which patterns meet is only known once a name comes that matches them all."""
        try:
            self._check(merged)
        except ValueError as error:
            patterns = " and ".join(map(show, keys))
            log.warning(
                "The patterns %s do not go together, so the last applies: %s.", patterns, error
            )
            return self[keys[-1]]
        return merged


def _inherit(base: Model, own: Model) -> Model:
    given = own.model_fields_set
    merged: dict[str, Any] = {
        key: getattr(own if key in given else base, key) for key in Model.model_fields
    }
    if own.join and base.join:
        merged["join"] = base.join.model_copy(update=own.join.model_dump(exclude_unset=True))
    if own.review and base.review:
        settings = {key: getattr(own.review, key) for key in own.review.model_fields_set}
        merged["review"] = base.review.model_copy(update=settings)
    merged["labels"] = base.labels | own.labels
    # A general setting about a class or segment that this model lacks is not about this model.
    lacks_segment = (
        isinstance(base.baseline, SegmentBaseline)
        and base.baseline.segment not in merged["segments"]
    )
    if isinstance(base.threshold, dict):
        takes_threshold = merged["multilabel"] and all(map(own.listed, base.threshold))
    elif merged["multilabel"] or base.multilabel:
        takes_threshold = merged["multilabel"] == base.multilabel
    else:
        takes_threshold = len(own.classes) <= 2
    fits: dict[str, Any] = {
        "positive": base.positive if base.positive and own.listed(base.positive) else None,
        "aliases": {k: v for k, v in base.aliases.items() if v is None or own.listed(v)},
        "costs": base.costs if all(map(own.listed, base.costs)) else {},
        "threshold": base.threshold if takes_threshold else None,
        "judges": () if merged["multilabel"] or not merged["join"] else base.judges,
        "gaps": base.gaps if base.gaps and {*base.gaps.of} <= {*merged["segments"]} else None,
        "top_k": () if own.multilabel else base.top_k,
        "baseline": None if own.multilabel or lacks_segment else base.baseline,
        "objectives": tuple(
            goal
            for goal in base.objectives
            if (goal.class_ is None or own.listed(goal.class_))
            and (goal.segment is None or goal.segment in merged["segments"])
            and (goal.metric != "coverage" or merged["abstain"])
        ),
    }
    return Model.model_construct(**merged | {k: v for k, v in fits.items() if k not in given})
