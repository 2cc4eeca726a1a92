"""Tries settings on a sample, so that `peek` offers only what works."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from recalld.config.settings import Config
from recalld.errors import ConfigError, Refusal
from recalld.ingest.event import Events
from recalld.ingest.parsing.known_names import KnownNames
from recalld.ingest.parsing.parser import Parser
from recalld.ingest.records import Column, Records, Row
from recalld.logs import hushed
from recalld.names import counted, is_abstention, look

Settings = dict[str, Any]


class Suggestion(NamedTuple):
    """What was recognised. Of several settings for it, the first that does best is offered."""

    text: str
    options: Sequence[Settings] = ()
    by_chance: bool = False
    """All options but the first have nothing for them but how well they agree."""
    untried: bool = False
    """It changes how records are fetched, so the sample cannot show what it does."""
    must_help: bool = False
    """It is a mere guess, unless the pairs then agree better."""


class Attempt(NamedTuple):
    """How well a sample of records is read under one config."""

    config: Config
    rows: Sequence[Row]
    """Out of their envelopes."""
    columns: dict[str, Column]
    refusals: list[Refusal]
    taken: int
    pairs: int
    accuracy: float
    kappa: float

    def beats(self, other: "Attempt") -> bool:
        """Whole pairs that agree no better than chance are not worth more than none."""
        return (self.taken > 0, round(self.kappa, 1), self.taken, self.pairs, self.accuracy) > (
            other.taken > 0,
            round(other.kappa, 1),
            other.taken,
            other.pairs,
            other.accuracy,
        )

    def in_words(self) -> str:
        size = self.taken + len(self.refusals)
        text = f"{self.taken:,} of {counted(size, 'record')} can be counted"
        if self.pairs:
            text += f", with an accuracy of {self.accuracy:.2f} over {counted(self.pairs, 'pair')}"
        return text


class Specimens:
    """A sample of records, on which settings can be tried.

    `config_with` gives the config with some more settings, or raises ConfigError.
    """

    def __init__(
        self, records: Records, config_with: Callable[[Settings], Config], now: int
    ) -> None:
        self._records = records
        self._config_with = config_with
        self._now = now

    def tried(self, settings: Settings) -> Attempt | None:
        """Reads the sample under these settings. None if they make no valid config."""
        try:
            with hushed():
                config = self._config_with(settings)
                parser = Parser(config, KnownNames(config))
                parsed = parser.read([self._records], self._now)
                rows, columns = parser.layout(self._records.topic).read(self._records, {})
        except ConfigError:
            return None
        refusals = list(filter(None, parsed.uncounted.values()))
        taken = parsed.size - len(parsed.uncounted)
        return Attempt(config, rows.dicts, columns, refusals, taken, *_agreement(parsed.events))


def merged(settings: Settings, more: Settings) -> Settings:
    both = dict(settings)
    for key, value in more.items():
        both[key] = both.get(key, {}) | value if isinstance(value, dict) else value
    return both


def _agreement(events: Events) -> tuple[int, float, float]:
    """The whole pairs, their accuracy, and Cohen's kappa."""
    names = [events.combinations[code] for code in events.code.tolist()]
    pairs = [
        (look(str(each.answer)), look(str(each.prediction)))
        for each in names
        if None not in (each.answer, each.prediction) and not is_abstention(each.prediction)
    ]
    if not pairs:
        return 0, 0, 0
    classes, side = np.unique(pairs, return_inverse=True)
    answer, prediction = side.reshape(-1, 2).T
    shares = [
        np.bincount(each, minlength=len(classes)) / len(pairs) for each in (answer, prediction)
    ]
    accuracy = float(np.mean(answer == prediction))
    chance = float(shares[0] @ shares[1])
    return len(pairs), accuracy, (accuracy - chance) / (1 - chance) if chance < 1 else 0
