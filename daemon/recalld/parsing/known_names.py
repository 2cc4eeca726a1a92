"""The models, classes and segment values that are known, held within the limits."""

from recalld.config.settings import Config
from recalld.errors import Refusal
from recalld.logs import Throttle
from recalld.names import look, show

NO_VALUE = "(none)"
OTHER_VALUES = "(other)"


class KnownNames:
    """A name that is known stays welcome whatever arrives later, and so does a configured one."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._limits = config.limits
        self._warnings = Throttle(burst=5)
        self._classes: dict[str, set[str]] = {}
        self._looks: dict[tuple[str, str, str], str] = {}
        self._values: dict[tuple[str, str], set[str]] = {}
        self._class_count = 0

    def know_model(self, model: str) -> None:
        self._classes.setdefault(model, set())

    def know_class(self, model: str, name: str) -> None:
        known = self._classes.setdefault(model, set())
        if name not in known:
            known.add(name)
            self._looks.setdefault((model, "", look(name)), name)
            self._class_count += 1

    def know_value(self, model: str, segment: str, value: str) -> None:
        if value not in (NO_VALUE, OTHER_VALUES):
            self._values.setdefault((model, segment), set()).add(value)
            self._looks.setdefault((model, segment, look(value)), value)

    def admit(self, model: str, classes: set[str]) -> None:
        """Know the model and all of the classes, or raise Refusal and know none of them."""
        known = self._classes.get(model)
        if known is not None and classes <= known:
            return
        limits, named = self._limits, model in self._config.models
        if known is None and not named and len(self._classes) >= limits.models:
            raise Refusal(
                "too_many_models",
                f"model {show(model)} is past `limits.models` ({limits.models:,}). "
                "Is a request id being sent as `model`?",
            )
        new = sorted(classes - (known or set()))
        listed = bool(self._config.model(model).classes)
        for key, count in (("classes", len(known or ())), ("total_classes", self._class_count)):
            if new and not listed and count + len(new) > getattr(limits, key):
                raise Refusal(
                    "too_many_classes",
                    f"class {show(new[0])} of model {show(model)} is past `limits.{key}` "
                    f"({getattr(limits, key):,}). Is an id being sent as a class?",
                )
        self.know_model(model)
        for name in new:
            if not listed:
                self._warn_of_twin(model, "", name, "classes. List `classes`, or use `aliases`.")
            self.know_class(model, name)

    def segment_value(self, model: str, segment: str, value: str | None) -> str:
        """The value itself, or the bucket that it falls in."""
        known = self._values.setdefault((model, segment), set())
        if value is None or value in known:
            return value or NO_VALUE
        watched = any(
            (goal.segment, goal.value) == (segment, value)
            for goal in self._config.model(model).objectives
        )
        if len(known) >= self._limits.segment_values and not watched:
            self._warnings.warn(
                "values",
                f"model {show(model)}: segment {show(segment)} is past `limits.segment_values` "
                f"({self._limits.segment_values:,}), so {show(value)} counts as {OTHER_VALUES}.",
            )
            return OTHER_VALUES
        self._warn_of_twin(model, segment, value, f"values of the segment {show(segment)}.")
        self.know_value(model, segment, value)
        return value

    def use_of_limits(self) -> dict[str, int]:
        """How much of each limit is taken, by the model or segment that takes most."""
        return {
            "models": len(self._classes),
            "classes": max(map(len, list(self._classes.values())), default=0),
            "total_classes": self._class_count,
            "segment_values": max(map(len, list(self._values.values())), default=0),
        }

    def _warn_of_twin(self, model: str, segment: str, name: str, what: str) -> None:
        if (twin := self._looks.get((model, segment, look(name)), name)) != name:
            how = "letter case" if twin.casefold() == name.casefold() else "how they are typed"
            self._warnings.warn(
                "twins",
                f"model {show(model)}: {show(twin)} and {show(name)} differ only by {how}, "
                f"and count as two {what}",
            )
