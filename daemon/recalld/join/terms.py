"""What the join needs of each model's settings."""

from collections.abc import Callable
from typing import NamedTuple

from recalld.config.settings import Config
from recalld.errors import Refusal
from recalld.ingest.event import ANY_MODEL, Stratum, Value
from recalld.join.entry import Prediction
from recalld.names import ABSTAINED, OTHER, show


class Terms(NamedTuple):
    """The settings by which one model's halves are joined."""

    horizon: int
    default_answer: str | None
    by_prediction: bool
    joins: bool
    """False for a model whose halves outlive its `join`."""
    baseline: str | None = None
    unstated_is_scaled: bool = False
    picker: str | None = None
    """The model that picks for it, and whose answers serve it too."""
    judges: tuple[str, ...] = ()
    vote: bool = False

    def dates_by_prediction(self, stratum: Stratum) -> bool:
        """Scaled pairs must lie in the same windows as the predictions that they stand for."""
        scaled = stratum.scaled if stratum.sampling else self.unstated_is_scaled
        return self.by_prediction or scaled

    def dated(self, prediction: Prediction, answered: int, epoch: int) -> tuple[int, int]:
        """The time and epoch of a pair whose answer comes at this time, in this epoch.

        A count that began after a prediction has missed its neighbours' quick answers, so it
        must not take the slow ones either.
        """
        if not self.dates_by_prediction(prediction.stratum):
            return answered, epoch
        return prediction.time, prediction.epoch


class TermsByModel(dict[str, Terms]):
    """Each model's Terms, worked out when they are first asked for."""

    def __init__(self, config: Config) -> None:
        self.config = config

    def __missing__(self, model: str) -> Terms:
        config = self.config
        settings = self.config.model(model)
        if model == ANY_MODEL or not settings.join:
            terms = Terms(
                config.longest_horizon, None, False, not model and config.longest_horizon > 0
            )
        else:
            baseline = config.baseline_of(model)
            named = baseline if isinstance(baseline, str) else None
            base_join = config.model(named).join if named else None
            terms = Terms(
                settings.join.horizon,
                settings.default_answer,
                by_prediction=settings.join.time == "prediction" or settings.sampled,
                joins=True,
                baseline=named,
                unstated_is_scaled=config.scales_unstated(model),
                picker=config.picker_of(model),
                # A shadow shares its baseline's answers, so it must read them the same way.
                judges=settings.judges or (config.model(named).judges if named else ()),
                vote=settings.join.vote or bool(base_join and base_join.vote),
            )
        return self.setdefault(model, terms)


class Meanings(dict[tuple[str, Value, bool], Value | Refusal | None]):
    """What each stored answer or prediction means under the config as it is now.

    The key is the model, the stored value, and whether that named no model. The meaning is None for
    a missing value, and a Refusal for one that the model cannot take.
    """

    def __init__(self, config: Config, answer_for: Callable[[str, Value], Value | None]) -> None:
        self._config = config
        self._answer_for = answer_for

    def __missing__(self, key: tuple[str, Value, bool]) -> Value | Refusal | None:
        model, value, shared = key
        try:
            meant = self._answer_for(model, value) if shared else self._respelt(model, value)
        except Refusal as refusal:
            return self.setdefault(key, refusal.with_traceback(None))
        return self.setdefault(key, meant)

    def _respelt(self, model: str, value: Value) -> Value:
        settings = self._config.model(model)
        names = sorted(settings.classes_in(value))
        unlisted = [
            name
            for name in names
            if name not in (OTHER, ABSTAINED) and settings.listed(name) is None
        ]
        if isinstance(value, tuple) != settings.multilabel or unlisted:
            raise Refusal("unknown_class", f"{show(value)} no longer fits the model's `classes`.")
        return tuple(names) if settings.multilabel else names[0]
