"""What the states of all models share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from recalld.config.model import Model
from recalld.config.settings import Config
from recalld.counting.downsampling import EVER, TrailRule, trail_grain
from recalld.counting.plan import DELAYS, TRAIL, Plan
from recalld.counting.spellings import Spellings


@dataclass
class Context:
    config: Config
    plan: Plan
    forgets: bool = True
    """False over files, where the whole past is kept in full detail."""
    spellings: Spellings = field(default_factory=Spellings)
    is_short_of_memory: Callable[[str], bool] = lambda model: False
    margins: Mapping[str, float] | None = None
    """By team, for the limits of their tests. None leaves each as it was stored."""

    _spelt: tuple[Config, object, Config] | None = None
    _births: dict[tuple[str, str], int] = field(default_factory=dict)

    def born(self, model: str, name: str) -> int | None:
        """As the plan says, or last said: another replica's config must not stop this one's."""
        if (born := self.plan.born(model, name)) is not None:
            self._births[model, name] = born
        return self._births.get((model, name))

    def trail_rule(self, model: str) -> TrailRule:
        born, delays_born = (self.born(model, name) for name in (TRAIL, DELAYS))
        settings = self.config.model(model)
        return TrailRule(
            EVER if born is None else born,
            EVER if delays_born is None else delays_born,
            trail_grain(settings),
            bool(settings.objectives),
        )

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
