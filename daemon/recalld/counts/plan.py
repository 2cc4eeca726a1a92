"""What the store gathers. It follows the config, and outlasts a config that is wrong for a while.

A plan is committed like a delta, so every replica changes to it at the same point of the journal.
"""

from collections.abc import Collection, Iterable, Iterator
from math import gcd
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from recalld.config.model import Objective
from recalld.config.settings import Config
from recalld.config.values import DAY, MINUTE, SECOND
from recalld.errors import ConfigError
from recalld.names import matches, show

KEPT_UNNAMED = 7 * DAY
"""How long something is kept once the config no longer names it."""
HISTORY = "the history"
TRAIL = "the counts over time"
DELAYS = "the delays of answers"
_SLICES = 60
_MOST_REPAIRS = 400
_EVERY_MODEL = ""


class Gathered(Struct, frozen=True):
    """One thing that the store keeps for the config: a window, an objective, a join or the like."""

    what: str
    span: int = 0
    last: int = 0
    step: int = 0
    horizon: int = 0
    first_epoch: int = field(default=0, name="born")
    """The epoch from which on it holds pairs. It takes no correction of an earlier one."""
    unnamed_since: int | None = None
    goal: dict[str, Any] | None = None
    """An objective as the config had it, so that it goes on being fed while it is kept."""


class Plan(Struct, frozen=True):
    """All that is gathered, and since when. The epoch rises when a part of it starts afresh."""

    epoch: int = 0
    gathered: dict[str, Gathered] = {}
    multilabel: dict[str, bool | None] = {}
    """By model; the empty name stands for all others. None is not known."""
    by_model: dict[str, dict[str, int]] = {}
    """When each of a model's objectives, and its trail, began. The empty name stands for all
    other models."""
    patterns: list[str] = []
    """Those of `models`, in order. They are keys above, as names are."""
    reset: dict[str, int] = {}
    """By model: the epoch in which its objectives last started afresh."""
    forgotten: dict[str, tuple[int, int]] = {}
    """By model: the epoch and time at which it was forgotten. Earlier halves are passed over."""
    lapsed: dict[str, dict[str, int]] = {}
    """By model: since when the config has not named each objective that it still has."""
    settings: bytes = b""
    """With replicas: how the one that last read its config reads records."""
    repairs: dict[str, list[tuple[int, int]]] = {}
    """By model: the periods that were replaced or dropped."""
    erased_at: int = 0
    """When an id was last erased."""

    @property
    def windows(self) -> list[Gathered]:
        return [each for each in self.gathered.values() if each.span]

    @property
    def last(self) -> int:
        return max((each.last for each in self.gathered.values()), default=0)

    @property
    def resolution(self) -> int:
        """The coarsest rounding of time that keeps every slice and objective step exact."""
        return gcd(self.step, *(slice_length(each.span) for each in self.windows))

    @property
    def step(self) -> int:
        """The coarsest rounding of time that keeps every objective's step exact."""
        return gcd(MINUTE, *(each.step for each in self.gathered.values()))

    @property
    def has_joins(self) -> bool:
        return any(each.horizon for each in self.gathered.values())

    @property
    def keeps_unjoined_until(self) -> int:
        """Until when halves go on waiting once their model has lost its `join`. 0 if none has."""
        since = (each.unnamed_since for each in self.gathered.values() if each.horizon)
        return max((time + KEPT_UNNAMED for time in since if time is not None), default=0)

    def first_epoch(self, model: str, name: str) -> int | None:
        """The epoch from which on a model's objective or TRAIL holds pairs, if it is gathered."""
        if model in self.by_model:
            return self.by_model[model].get(name)
        layers = (self.by_model.get(key, {}) for key in self._keys_for(model))
        return next((own[name] for own in layers if name in own), None)

    def goals(self, model: str) -> list[Objective]:
        """The model's objectives, with those that are kept though the config names them no more."""
        return [
            Objective.model_construct(**each.goal)
            for name, each in self.gathered.items()
            if each.goal and self.first_epoch(model, name) is not None
        ]

    def _keys_for(self, model: str) -> list[str]:
        """The keys under which a model's settings may stand, the most specific first."""
        return [model, *(p for p in reversed(self.patterns) if matches(model, p)), _EVERY_MODEL]

    def covers(self, config: Config) -> bool:
        return named_by(config).keys() <= self.gathered.keys()

    def following(self, config: Config, now: int) -> "Plan":
        """The plan for this config. What it no longer names is kept for KEPT_UNNAMED."""
        named = named_by(config)
        first = not self.multilabel
        unnamed = {}
        for name, each in self.gathered.items():
            since = now if each.unnamed_since is None else each.unnamed_since
            if name not in named and now < since + KEPT_UNNAMED:
                unnamed[name] = replace(each, unnamed_since=since)
        wanted = {}
        lapsed = dict[str, dict[str, int]]()
        for model in (_EVERY_MODEL, *config.models, *config.baselines, *self.by_model):
            names = _named_for(config, model)
            # Like a window, a trail goes on being filled while it is kept.
            if trail_name(model) in unnamed and self.first_epoch(model, TRAIL) is not None:
                names.append(TRAIL)
            # So is an objective, or the journal would not bring it back after a kill.
            for name in (n for n, each in self.gathered.items() if each.step and n not in names):
                since = self.lapsed.get(model, {}).get(name, now)
                if self.first_epoch(model, name) is not None and now < since + KEPT_UNNAMED:
                    lapsed.setdefault(model, {})[name] = since
            names += lapsed.get(model, ())
            wanted[model] = {name: self.first_epoch(model, name) for name in names}
        grows = not self.covers(config) or any(None in own.values() for own in wanted.values())
        epoch = self.epoch + 1 if grows and not first else self.epoch
        patterns = [key for key in config.models if key not in config.named]
        by_model = {
            model: {name: epoch if began is None else began for name, began in own.items()}
            for model, own in wanted.items()
            if model == _EVERY_MODEL
            or own != wanted[_EVERY_MODEL]
            or any(matches(model, each) for each in patterns)
        }
        gathered = {
            name: replace(
                each,
                first_epoch=self.gathered[name].first_epoch if name in self.gathered else epoch,
            )
            for name, each in named.items()
        } | unnamed
        multilabel: dict[str, bool | None] = {
            name: config.model(name).multilabel
            for name in (_EVERY_MODEL, *config.models)
            if name not in patterns or "multilabel" in config.models[name].model_fields_set
        }
        reach = config.longest_horizon + 2 * KEPT_UNNAMED
        forgotten = {model: at for model, at in self.forgotten.items() if now < at[1] + reach}
        return replace(
            self,
            epoch=epoch,
            gathered=gathered,
            multilabel=multilabel,
            by_model=by_model,
            patterns=patterns,
            forgotten=forgotten,
            lapsed=lapsed,
        )

    def without_objectives(self, config: Config, models: Collection[str], now: int) -> "Plan":
        """The plan in which these models' objectives start afresh."""
        by_model = self.by_model | {
            model: {
                n: began
                for n in (TRAIL, DELAYS)
                if (began := self.first_epoch(model, n)) is not None
            }
            for model in models
        }
        epoch = self.epoch + 1
        reset = self.reset | dict.fromkeys(models, epoch)
        return replace(self, epoch=epoch, by_model=by_model, reset=reset).following(config, now)

    def without_models(self, models: Collection[str], now: int) -> "Plan":
        forgotten = self.forgotten | dict.fromkeys(models, (self.epoch + 1, now))
        repairs = {model: own for model, own in self.repairs.items() if model not in models}
        return replace(self, epoch=self.epoch + 1, forgotten=forgotten, repairs=repairs)

    def with_repair(self, models: Collection[str], period: tuple[int, int]) -> "Plan":
        own = {
            model: [*(each for each in self.repairs.get(model, ()) if each != period), period][
                -_MOST_REPAIRS:
            ]
            for model in models
        }
        return replace(self, repairs=self.repairs | own)

    def is_forgotten(self, model: str, epoch: int) -> bool:
        """Whether the model has been forgotten since this epoch."""
        return model in self.forgotten and epoch < self.forgotten[model][0]

    def check(self, config: Config, models: Iterable[str]) -> None:
        """Raise ConfigError if the counts of one of these models could not follow the config."""
        if not self.multilabel:
            return
        for model in models:
            was = next(self.multilabel[k] for k in self._keys_for(model) if k in self.multilabel)
            if was is not None and was != config.model(model).multilabel:
                raise ConfigError(
                    f"model {show(model)} is stored {'with' if was else 'without'} `multilabel`, "
                    "and counts of sets and of single classes do not add up. Put the setting back, "
                    "send the model under a new name, or remove it with `recalld state forget`."
                )

    def sooner_by(self, later: "Plan") -> int:
        """How much sooner a waiting half may expire under the later plan than under this one."""
        before, after = (
            {name: each for name, each in plan.gathered.items() if each.horizon}
            for plan in (self, later)
        )
        if before == after or not before or not after:
            return 0
        resumed = KEPT_UNNAMED if self.keeps_unjoined_until else 0
        longest = max(each.horizon for each in before.values())
        return resumed + max(0, longest - min(each.horizon for each in after.values()))

    def changes(self, later: "Plan") -> Iterator[str]:
        """What to tell the operator."""
        was = self.gathered
        now = later.gathered
        if new := [each.what for name, each in now.items() if name not in was and not each.horizon]:
            yield f"The stored counts are kept. These are new, and start empty: {'; '.join(new)}."
        if unnamed := [
            each.what
            for name, each in now.items()
            if each.unnamed_since is not None and was[name].unnamed_since is None
        ]:
            yield (
                f"The config no longer names: {'; '.join(unnamed)}. What is stored of them is kept "
                f"for {KEPT_UNNAMED // DAY} days, and comes back if it names them again."
            )
        if gone := [each.what for name, each in was.items() if name not in now]:
            yield (
                f"No config has named these for {KEPT_UNNAMED // DAY} days, so they are no "
                f"longer kept: {'; '.join(gone)}."
            )


def slice_length(span: int) -> int:
    """At most a 60th of the window, and a round number so that windows share a resolution.

    >>> slice_length(300_000), slice_length(100_000), slice_length(30_000)
    (5000, 1000, 500)
    """
    length = span // _SLICES
    return length - length % (SECOND if length >= SECOND else 10)


def objective_name(goal: Objective) -> str:
    about = " ".join(filter(None, (goal.metric, goal.class_, goal.segment, goal.value)))
    return f"the {goal.kind} objective on {about} (step {goal.step // 1000}s)"


def named_by(config: Config) -> dict[str, Gathered]:
    """What a config needs gathered. Two configs give the same key where they can share counts."""
    found = {
        f"{w.span} {w.last}": Gathered(f"the window {w.name}", w.span, w.last)
        for w in config.windows
        if w.name != "all"
    }
    if config.history:
        found[HISTORY] = Gathered(HISTORY)
    found |= {name: Gathered(name) for name in map(trail_name, sorted(config.baselines))}
    for name in (_EVERY_MODEL, *config.models):
        model = config.model(name)
        named = [Gathered(f"the segment {segment}") for segment in model.segments]
        if model.positive:
            named.append(Gathered(f"scores of the class {model.positive}"))
        named += [
            Gathered(objective_name(goal), step=goal.step, goal=goal.model_dump(exclude={"labels"}))
            for goal in model.objectives
        ]
        if keeps_trail(config, name):
            named.append(Gathered(trail_name(name)))
        if model.join:
            named.append(Gathered(join_name(name), horizon=model.join.horizon))
        found |= {each.what: each for each in named}
    return found


def keeps_trail(config: Config, model: str) -> bool:
    """Whether something asks about a stretch of the model's past."""
    settings = config.model(model)
    asks = settings.objectives or settings.baseline or settings.join
    return bool(asks) or model in config.baselines


def trail_name(model: str) -> str:
    return f"{TRAIL} of the model {show(model)}" if model else TRAIL


def _named_for(config: Config, model: str) -> list[str]:
    names = list(map(objective_name, config.model(model).objectives))
    names += [DELAYS] if config.model(model).join else []
    return [*names, TRAIL] if keeps_trail(config, model) else names


def join_name(model: str) -> str:
    return f"the join of the model {show(model)}" if model else "the join"
