"""A scoreboard as it is stored."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from recalld.config.settings import Config
from recalld.counting.keys import Key, width
from recalld.counting.tally import Tally
from recalld.counting.windows import Slices
from recalld.objectives.verdicts import Subject
from recalld.objectives.watch import Watch
from recalld.scores.matrix import Floats, Ints

_NOT_BY_MODEL = ("rejected", "lost", "restarted")
"""The ledger's counters that have a label, which is not a model."""


@dataclass
class Snapshot:
    """Slots count through the blocks of `keys`, in order."""

    keys: list[Key] = field(default_factory=list)
    sums: dict[str, tuple[Ints, Floats]] = field(default_factory=dict)
    slices: dict[int, Slices] = field(default_factory=dict)
    """By the span of each time window."""
    gathered: list[str] = field(default_factory=list)
    """What the config had it gather."""
    rest: Tally = field(default_factory=Tally)
    watches: list[tuple[Subject, Watch]] = field(default_factory=list)

    def starts_empty(self, config: Config) -> list[str]:
        """What this config asks for that was not being gathered."""
        return [what for name, what in gathered(config).items() if name not in self.gathered]

    def without(self, chosen: Callable[[str], bool]) -> "Snapshot":
        """The same, with nothing of the chosen models."""
        kept = [not chosen(key[0]) for key in self.keys]
        stays = np.array(kept, bool).repeat([width(key) for key in self.keys] or 0)
        moved = stays.cumsum() - 1

        def placed(slots: Ints, values: Floats) -> tuple[Ints, Floats]:
            return moved[slots[stays[slots]]], values[stays[slots]]

        rest, tail = self.rest, self.rest.tail
        if tail:
            tail = tail.take(np.array([not chosen(names.model) for names in tail.kinds])[tail.code])
        ledger = {
            key: amount
            for key, amount in rest.ledger.items()
            if len(key) == 1 or key[0] in _NOT_BY_MODEL or not chosen(key[1])
        }
        newest = {key: time for key, time in rest.newest.items() if not chosen(key[0])}
        return Snapshot(
            [key for key, keep in zip(self.keys, kept, strict=True) if keep],
            {name: placed(*sums) for name, sums in self.sums.items()},
            {span: {t: placed(*s) for t, s in held.items()} for span, held in self.slices.items()},
            self.gathered,
            Tally(None, ledger, newest, rest.notes, tail),
            [each for each in self.watches if not chosen(each[0].model)],
        )


def gathered(config: Config) -> dict[str, str]:
    """Descriptions, under names that are equal where the stored counts are of use."""
    found = {
        f"{w.span} {w.last}": f"the window {w.name}" for w in config.windows if w.name != "all"
    }
    for model in config.every_model:
        described = [f"the segment {name}" for name in model.segments]
        described += ["multi-label counts"] * model.multilabel
        described += [f"scores of the class {model.positive}"] * bool(model.positive)
        for goal in model.objectives:
            about = " ".join(filter(None, (goal.metric, goal.class_, goal.segment, goal.value)))
            described.append(f"the {goal.kind} objective on {about} (step {goal.step // 1000}s)")
        found |= {what: what for what in described}
    return found
