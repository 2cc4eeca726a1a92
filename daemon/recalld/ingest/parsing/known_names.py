"""The models, classes and segment values that are known, held within the limits."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from recalld.config.settings import Config, Limits
from recalld.errors import Refusal
from recalld.logs import Once, Throttle
from recalld.names import OTHER, look, show

NO_VALUE = "(none)"
SegmentValue = tuple[str, str]
"""A segment, and one of its values."""

_CLASSES = ""
"""Stands where a segment's name does."""
_MODELS_UP_TO = 1.25
"""Times `limits.memory`."""
_MODEL_BYTES, _VALUE_BYTES = 6000, 140
"""What a new model is taken to cost until it is measured, and what a known name does."""


def check_length(limits: Limits, *names: str | None) -> None:
    for name in names:
        if name and len(name) > limits.name_length:
            raise Refusal(
                "too_large", f"{show(name)} is over `limits.name_length` ({limits.name_length})."
            )


@dataclass
class _Names:
    names: set[str] = field(default_factory=set)
    unusual: dict[str, str] = field(default_factory=dict)
    """By its look: a name that is not its own look."""
    retired: set[str] = field(default_factory=set)
    """They take no room, and are always let back in."""


class KnownNames:
    """A name that is known stays welcome whatever arrives later, and so does a configured one.

    The parser admits names, and may take them back. The loop tells it of those that
    other replicas have counted. `stored_values` gives those of a retired model.
    """

    def __init__(
        self, config: Config, stored_values: Callable[[str], Iterable[SegmentValue]] = lambda _: ()
    ) -> None:
        self.version = 0
        """Rises when a model or class is forgotten."""
        self.removals = 0
        """Rises when any name is forgotten."""
        self.ever: set[str] = set()
        """Models that have been counted. A retired one is always let back in."""
        self._config = config
        self._stored_values = stored_values
        self._limits = config.limits
        self._warnings = Throttle(burst=5)
        self._once = Once()
        self._models: dict[str, dict[str, _Names]] = {}
        self._class_count = self._value_count = 0
        self._own_bytes = self._segment_bytes = 0
        self._sizes: dict[str, tuple[int, int]] = {}
        self._models_by_team = Counter[str]()
        self._classes_by_team = Counter[str]()
        self._bytes_by_team: Counter[str] | None = None
        self._admitted: list[tuple[str, str | None, str]] = []

    def reconfigure(self, config: Config) -> None:
        self._config = config
        self._bytes_by_team = None
        self._models_by_team, self._classes_by_team = Counter(), Counter()
        for model, held in list(self._models.items()):
            self._models_by_team[team := config.teams.of(model)] += 1
            self._classes_by_team[team] += len(held.get(_CLASSES, _Names()).names)

    def know(self, model: str, values: Iterable[SegmentValue], classes: Iterable[str]) -> None:
        self._model(model)
        for segment, value in values:
            is_named = segment and value not in (NO_VALUE, OTHER)
            if is_named and value not in self._of(model, segment).names:
                self._add(model, segment, value)
        for name in classes:
            self._add(model, _CLASSES, name)

    def count_values(self, model: str) -> int:
        held = list(self._models.get(model, {}).items())
        return sum(len(each.names) for segment, each in held if segment != _CLASSES)

    def measured(self, model: str, own: int, of_segments: int) -> None:
        """The bytes that a model's state takes, for itself and for its segments' objectives."""
        own_before, segments_before = self._sizes.get(model, (0, 0))
        self._own_bytes += own - own_before
        self._segment_bytes += of_segments - segments_before
        self._sizes[model] = own, of_segments

    @property
    def needed(self) -> int:
        """The bytes that cannot leave memory, as counts can."""
        return self._own_bytes + self._segment_bytes + _VALUE_BYTES * self._value_count

    def is_full(self, model: str) -> bool:
        if full := self.needed >= self._limits.memory and self._has_its_memory(model):
            self._once.warn(
                "memory",
                f"The models have reached `limits.memory` ({self._limits.memory:,} bytes), so new "
                f"segment values count as {OTHER}, and fewer examples and steps of segments' "
                "objectives are kept. Raise it, or set `retire_after`.",
            )
        return full

    def forget_model(self, model: str) -> None:
        if (segments := self._models.pop(model, None)) is not None:
            self._models_by_team[self._config.teams.of(model)] -= 1
            for segment, held in segments.items():
                self._note_added(model, segment, -len(held.names))
            self.measured(model, 0, 0)
            del self._sizes[model]
        self.version += 1

    def retire_values(self, model: str, values: Iterable[SegmentValue]) -> None:
        for segment, value in values:
            self._of(model, segment).retired.add(value)
            self._remove(model, segment, value)

    def mark(self) -> int:
        """A point that `take_back` can return to, until the next `begin_batch`."""
        return len(self._admitted)

    def begin_batch(self) -> None:
        self._admitted = []
        self._bytes_by_team = None

    def take_back(self, mark: int) -> set[str]:
        """Forget the names that were admitted since. Returns their models."""
        models = {model for model, _, _ in self._admitted[mark:]}
        while len(self._admitted) > mark:
            model, segment, name = self._admitted.pop()
            if segment is None:
                self.forget_model(model)
            else:
                self._remove(model, segment, name)
        return models

    def admit(self, model: str, classes: set[str]) -> None:
        """Know the model and all of the classes, or raise Refusal and know none of them."""
        held = self._models.get(model)
        known = held[_CLASSES].names if held and _CLASSES in held else set()
        if held is not None and classes <= known:
            return
        if held is None and model not in self._config.named and model not in self.ever:
            self._check_room_for(model)
        new = sorted(classes - known)
        if new and not self._config.model(model).classes:
            self._check_room_for_classes(model, len(known), new)
        if held is None:
            stored = self._stored_values(model) if model in self.ever else ()
            self._model(model)
            self.retire_values(model, stored)
            self._admitted.append((model, None, ""))
        for name in new:
            self._add(model, _CLASSES, name)
            self._admitted.append((model, _CLASSES, name))

    def segment_value(self, model: str, segment: str, value: str | None) -> str:
        """The value itself, or the bucket that it falls in."""
        known = (held := self._of(model, segment)).names
        retired = held.retired
        if value is None or value in known:
            return value or NO_VALUE
        goals = self._config.model(model).objectives
        limits = self._limits
        if value not in retired and not any(
            (goal.segment, goal.value) == (segment, value) for goal in goals
        ):
            if self.is_full(model):
                return OTHER
            if len(known) >= limits.segment_values:
                self._warnings.warn(
                    "values",
                    f"model {show(model)}: segment {show(segment)} is past `limits.segment_values` "
                    f"({limits.segment_values:,}), so {show(value)} counts as {OTHER}.",
                )
                return OTHER
        self._warn_of_twin(model, segment, value)
        self._add(model, segment, value)
        self._admitted.append((model, segment, value))
        return value

    def use_of_limits(self) -> dict[str, int]:
        """How much of each limit is taken, by the model or segment that takes most."""
        sizes = [
            (segment, len(held.names))
            for model in list(self._models.values())
            for segment, held in list(model.items())
        ]
        return {
            "models": len(self._models),
            "classes": max((size for segment, size in sizes if not segment), default=0),
            "total_classes": self._class_count,
            "segment_values": max((size for segment, size in sizes if segment), default=0),
            "memory": self.needed,
        }

    def _check_room_for(self, model: str) -> None:
        limits = self._limits
        teams = self._config.teams
        own = self._models_by_team[teams.of(model)]
        if teams.refuse(limits.models, len(self._models) + 1, own + 1):
            raise Refusal(
                "too_many_models",
                f"model {show(model)} is past `limits.models` ({limits.models:,}). "
                "Is a request id being sent as `model`?",
            )
        if self._own_bytes >= _MODELS_UP_TO * limits.memory and self._has_its_memory(model):
            raise Refusal(
                "too_many_models",
                f"model {show(model)} is new, and the models are well past `limits.memory` "
                f"({limits.memory:,} bytes). Raise it, or set `retire_after`.",
            )

    def _check_room_for_classes(self, model: str, known: int, new: list[str]) -> None:
        limits = self._limits
        teams = self._config.teams
        text = f"class {show(new[0])} of model {show(model)} is past"
        team = teams.of(model)
        if known + len(new) > limits.classes:
            raise Refusal(
                "too_many_classes",
                f"{text} `limits.classes` ({limits.classes:,}). Is an id being sent as a class?",
            )
        own = self._classes_by_team[team]
        if teams.refuse(limits.total_classes, self._class_count + len(new), own + len(new)):
            whose = "its team's models have" if teams.count else "all models together have"
            raise Refusal(
                "too_many_classes",
                f"{text} `limits.total_classes` ({limits.total_classes:,}): {whose} {own:,}, of "
                f"which {known:,} are its own. Is an id being sent as a class in any of them?",
            )

    def _has_its_memory(self, model: str) -> bool:
        """Whether its team has taken its share. That is worked out once for each batch."""
        teams = self._config.teams
        taken = self._bytes_by_team
        if not teams.count:
            return True
        if taken is None:
            self._bytes_by_team = taken = Counter[str]()
            for name, sizes in self._sizes.items():
                taken[teams.of(name)] += sum(sizes) + _VALUE_BYTES * self.count_values(name)
        return taken[teams.of(model)] >= teams.share(self._limits.memory)

    def _took(self, model: str, size: int) -> None:
        if taken := self._bytes_by_team:
            taken[self._config.teams.of(model)] += size

    def _model(self, model: str) -> dict[str, _Names]:
        if (held := self._models.get(model)) is None:
            self._models_by_team[self._config.teams.of(model)] += 1
            self._took(model, _MODEL_BYTES)
            self.measured(model, _MODEL_BYTES, 0)
            held = self._models.setdefault(model, {})
        return held

    def _of(self, model: str, segment: str) -> _Names:
        try:
            return self._models[model][segment]
        except KeyError:
            return self._model(model).setdefault(segment, _Names())

    def _add(self, model: str, segment: str, name: str) -> None:
        held = self._of(model, segment)
        if name not in held.names:
            held.names.add(sys.intern(name))
            held.retired.discard(name)
            self._note_added(model, segment, 1)
            if (seen_as := look(name)) != name:
                held.unusual.setdefault(seen_as, name)

    def _remove(self, model: str, segment: str, name: str) -> None:
        held = self._of(model, segment)
        if name in held.names:
            held.names.discard(name)
            self._note_added(model, segment, -1)
        if segment == _CLASSES:
            self.version += 1
        if held.unusual.get(look(name)) == name:
            del held.unusual[look(name)]

    def _note_added(self, model: str, segment: str, more: int) -> None:
        self.removals += more < 0
        if segment == _CLASSES:
            self._class_count += more
            self._classes_by_team[self._config.teams.of(model)] += more
        else:
            self._value_count += more
            self._took(model, _VALUE_BYTES * more)

    def _warn_of_twin(self, model: str, segment: str, name: str) -> None:
        held = self._of(model, segment)
        seen_as = look(name)
        if twin := seen_as if seen_as in held.names else held.unusual.get(seen_as):
            how = "letter case" if twin.casefold() == name.casefold() else "how they are typed"
            self._warnings.warn(
                "twins",
                f"model {show(model)}: {show(twin)} and {show(name)} differ only by {how}, "
                f"and count as two values of the segment {show(segment)}.",
            )
