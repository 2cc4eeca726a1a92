"""What a kind of count is. Each model has one count of each kind."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from recalld.arrays import Bools, Floats, Ints
from recalld.config.model import Model
from recalld.config.settings import Config
from recalld.counting.addresses import Parts
from recalld.counting.examples import Example
from recalld.counting.keys import Scope
from recalld.counting.plan import Plan
from recalld.counting.spellings import Spellings
from recalld.events.event import Events
from recalld.events.ledger import Ledger

_Stored = TypeVar("_Stored", covariant=True)
_Seen = TypeVar("_Seen", covariant=True)


@dataclass
class Context:
    """What all the counts of one scoreboard share."""

    config: Config
    plan: Plan
    parts: Parts = field(default_factory=Parts)
    forgets: bool = True
    """False over files, where the whole past is kept in full detail."""
    on_names: Callable[[str, list[Scope], list[str]], None] = lambda model, scopes, classes: None
    """Told of a model's new scopes and classes."""

    ledger: Ledger = field(default_factory=Ledger)
    newest: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """The time of the latest event, by model and half."""
    spellings: Spellings = field(default_factory=Spellings)
    packs_tightly: bool = False
    is_short_of_memory: Callable[[str], bool] = lambda model: False
    watched: dict[str, int] = field(default_factory=dict)
    """By model: how many series its objectives watch."""
    margins: Mapping[str, float] | None = None
    """By team, for the limits of their tests. None leaves each as it was stored."""

    _spelt: tuple[Config, object, Config] | None = None
    _births: dict[tuple[str, str], int] = field(default_factory=dict)

    def born(self, model: str, name: str) -> int | None:
        """As the plan says, or last said: another replica's config must not stop this one's."""
        if (born := self.plan.born(model, name)) is not None:
            self._births[model, name] = born
        return self._births.get((model, name))

    def margin(self, model: str) -> float | None:
        return None if self.margins is None else self.margins.get(self.config.teams.of(model), 0)

    def settings(self, model: str) -> Model:
        return self.spelt_config().model(model)

    def spelt_config(self) -> Config:
        """The config, in which each model also knows its own spelling of its answers."""
        config, spellings = self.config, self.spellings.by_model
        if not spellings:
            return config
        if not (self._spelt and self._spelt[0] is config and self._spelt[1] is spellings):
            self._spelt = config, spellings, config.with_spellings(spellings)
        return self._spelt[2]


class Amounts(NamedTuple):
    """One model's amounts. `scope` is a place in `scopes`, and `part` a number of `Parts`."""

    scopes: list[Scope]
    scope: Ints
    part: Ints
    offset: Ints
    time: Ints
    value: Floats
    epoch: Ints
    """Only a count that was born by then takes the amount."""
    amends: Bools

    def of_scopes(self, kept: list[bool]) -> "Amounts":
        rows, places = np.flatnonzero(np.array(kept, bool)[self.scope]), np.cumsum(kept) - 1
        columns: list[Any] = [column[rows] for column in self[2:]]
        return Amounts(list(compress(self.scopes, kept)), places[self.scope[rows]], *columns)


@dataclass
class Addition:
    """What some tallies hold about one model, in their order."""

    amounts: Amounts | None = None
    tails: list[Events] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    paired: int = 0
    """When the latest answer came to a pair that is dated by its prediction."""


class Count(Protocol[_Stored, _Seen]):
    """Made from a model's name, the Context and what `stored` once gave, if anything.

    The scoreboard calls one method at a time. None may block or raise.
    """

    def add(self, addition: Addition, now: int) -> None:
        """The result must not depend on how tallies were grouped into additions."""

    def tidy(self, now: int) -> None:
        """Give back the memory of what has become too old."""

    def size(self) -> int:
        """About how many bytes it holds."""

    def stored(self) -> _Stored:
        """All that it holds, in a shape that later releases must still read."""

    def view(self, now: int) -> _Seen:
        """Something that no later call changes."""
