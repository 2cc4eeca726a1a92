"""The settings that apply to a model."""

from collections.abc import Mapping
from enum import IntFlag
from functools import cached_property
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from recalld.config.model_parts import Labels, Review, Scale, scale
from recalld.config.values import (
    DAY,
    MINUTE,
    ClassName,
    Duration,
    Paths,
    Section,
    Several,
    Share,
    switch,
)
from recalld.names import fold, show

MOST_RANKS = 100
_FINITE = ConfigDict(allow_inf_nan=False)


class Join(Section):
    horizon: Duration = 14 * DAY
    default_answer: ClassName | None = None
    time: Literal["answer", "prediction"] = "answer"
    sampled: bool = False
    vote: bool = False


class Objective(Section):
    metric: Literal["recall", "precision", "accuracy", "f1", "macro_f1", "coverage"] = "recall"
    class_: ClassName | None = Field(default=None, alias="class")
    at_least: Annotated[Share, Field(gt=0, lt=1)] | None = None
    max_drop: Annotated[Share, Field(gt=0, lt=1)] | None = None
    segment: str | None = None
    value: str | None = None
    step: Duration = MINUTE
    labels: Labels = Field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((self.metric, self.class_, self.segment, self.value))

    @property
    def kind(self) -> str:
        return "max_drop" if self.at_least is None else "at_least"

    @property
    def by_class(self) -> bool:
        return self.metric not in ("accuracy", "macro_f1", "coverage")

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if (self.at_least is None) == (self.max_drop is None):
            raise ValueError("an objective takes either `at_least` or `max_drop`")
        if not self.by_class and self.class_ is not None:
            raise ValueError(
                f"{self.metric} has no class. Remove `class`, or use recall, precision or f1"
            )
        if self.value is not None and self.segment is None:
            raise ValueError("`value` needs `segment`")
        return self


GapRatio = Literal["recall", "precision", "false_positive_rate", "predicted_share"]


class Gaps(Section):
    of: Annotated[Several[str], Field(min_length=1)]
    at_most: Annotated[Share, Field(ge=0, lt=1)] | None = None
    metrics: Several[GapRatio] = get_args(GapRatio)
    """Those that `at_most` holds for."""


class SegmentBaseline(Section):
    segment: str
    value: str


def _baseline(value: object) -> SegmentBaseline | str:
    if isinstance(value, str | int) and str(value).strip():
        return str(value).strip()
    if not isinstance(value, dict) or value.keys() != {"segment", "value"}:
        raise ValueError("should be a model's name, or `{segment: NAME, value: VALUE}`")
    return SegmentBaseline(segment=str(value["segment"]), value=str(value["value"]))


def _threshold(value: object) -> float | dict[str, float]:
    kind: Any = dict[ClassName, Share] if isinstance(value, dict) else Share
    try:
        read: float | dict[str, float] = TypeAdapter(kind, config=_FINITE).validate_python(value)
    except ValidationError:
        raise ValueError("should be a number, or under `multilabel` one for each class") from None
    return read


def _features(paths: tuple[str, ...]) -> tuple[str, ...]:
    for path in paths:
        if path.endswith("*") and not (path == "*" or path.endswith(".*")):
            raise ValueError(f'{show(path)}: write "*" for every plain field, or one like inputs.*')
        if not (path and path.isprintable()):
            raise ValueError(f"{show(path)} is no field")
    named = TypeAdapter[tuple[str, ...]](Paths)
    for path in (each for each in paths if not each.endswith("*")):
        named.validate_python([path])
    return tuple(dict.fromkeys(paths))


class Sampling(IntFlag):
    """What the settings say of which predictions get an answer. The values are stored."""

    NONE = 0
    JOINED = 1
    SAMPLED = 2
    WITHHELD = 4
    WEIGHTED = 8
    PICKED = 16
    """recalld chose them, so a pair weighs 1 over its chance. It goes with SAMPLED."""
    SCALED = SAMPLED | WITHHELD
    """What a pair stands for is worked out from the predictions that were made beside it."""
    UNEVEN = SCALED | WEIGHTED


class Model(Section):
    classes: Several[ClassName] = ()
    aliases: dict[ClassName, ClassName | None] = Field(default_factory=dict)
    abstain: Several[ClassName | None] = ()
    positive: ClassName | None = None
    threshold: Annotated[float | dict[str, float], PlainValidator(_threshold)] | None = None
    score_scale: Annotated[Scale, PlainValidator(scale)] = Scale()
    top_k: Several[Annotated[int, Field(ge=1, le=MOST_RANKS)]] = ()
    multilabel: bool = False
    segments: dict[str, Paths] = Field(default_factory=dict)
    features: Annotated[Several[str], AfterValidator(_features)] = ()
    join: Annotated[Join | None, BeforeValidator(switch)] = None
    review: Annotated[Review | None, BeforeValidator(switch)] = None
    judges: Several[Annotated[str, Field(min_length=1)]] = ()
    objectives: Several[Objective] = ()
    baseline: Annotated[SegmentBaseline | str, PlainValidator(_baseline)] | None = None
    gaps: Annotated[Gaps | None, BeforeValidator(switch)] = None
    labels: Labels = Field(default_factory=dict)
    examples: bool = False
    beta: float | None = Field(default=None, gt=0, le=1000)
    costs: dict[ClassName, dict[ClassName, float]] = Field(default_factory=dict)

    @cached_property
    def _by_folded(self) -> dict[str, str]:
        folded = {name.casefold(): name for name in self.classes}
        return folded if len(folded) == len(self.classes) else {}

    def classes_in(self, value: str | tuple[str, ...] | None) -> set[str]:
        """The classes of an answer or a prediction, as the model spells them now."""
        return set(map(self.respelt, (value,) if isinstance(value, str) else value or ()))

    def listed(self, name: str) -> str | None:
        """The class as `classes` spells it; None if `classes` leaves it out."""
        if self._by_folded:
            return self._by_folded.get(name.casefold())
        return name if not self.classes or name in self.classes else None

    @cached_property
    def classes_in_use(self) -> list[str]:
        """The classes that the settings single out, as they spell them."""
        default = self.join and self.join.default_answer
        return [n for n in (self.positive, default, *(g.class_ for g in self.objectives)) if n]

    def watches(self, feature: str) -> bool:
        """Whether `features` names it, or has a * for it. A * leaves out the segments' fields."""
        if feature in self.features:
            return True
        stars = (each[:-1] for each in self.features if each.endswith("*"))
        return any(map(feature.startswith, stars)) and fold(feature) not in self._segment_fields

    @cached_property
    def _segment_fields(self) -> set[str]:
        return {fold(path) for paths in self.segments.values() for path in paths}

    def abstains_with(self, name: str | None) -> bool:
        """Whether this prediction is an abstention, in any letter case.

        None stands for a prediction that is there, but empty.
        """
        return (name and name.casefold()) in self._abstentions

    @cached_property
    def _abstentions(self) -> set[str | None]:
        return {name and name.casefold() for name in self.abstain}

    def class_named(self, name: str) -> str | None:
        """The class that the config means by a name."""
        return self.listed(self._spellings.get(name, name))

    @cached_property
    def _folded_aliases(self) -> dict[str, str | None]:
        return {name.casefold(): to for name, to in self.aliases.items() if self._by_folded}

    def aliased(self, name: str) -> str | None:
        """What `aliases` turns a name into. With `classes`, an alias too matches in any case."""
        return self.aliases.get(name, self._folded_aliases.get(name.casefold(), name))

    @cached_property
    def _spellings(self) -> Mapping[str, str]:
        return {}

    def spelling(self, spellings: Mapping[str, str]) -> "Model":
        """The same settings for one model, whose own spelling of some answers is known."""
        if self.classes or not spellings:
            return self
        own = Model.model_construct(**{key: getattr(self, key) for key in Model.model_fields})
        vars(own)["_spellings"] = spellings
        return own

    def respelt(self, stored: str) -> str:
        """What a class that was stored under other settings is called now.

        A name that these settings can give stays, so aliases that swap two classes move nothing.
        """
        stored = self._spellings.get(stored, stored)
        if not stored or stored in self.aliases.values():
            return stored and (self.listed(stored) or stored)
        name = self.aliased(stored) or stored
        return self.listed(name) or name

    @cached_property
    def positive_class(self) -> str:
        return self.class_named(self.positive or "1") or "1"

    @cached_property
    def negative_class(self) -> str | None:
        """What a score under the threshold predicts; None if the settings do not tell."""
        for pair in (self.classes, ("0", "1"), (self.positive_class, self.default_answer)):
            if len(set(pair)) == 2 and self.positive_class in pair:
                return pair[1 - pair.index(self.positive_class)]
            if self.classes:
                break
        return None

    @cached_property
    def default_answer(self) -> str | None:
        given = self.join.default_answer if self.join else None
        return given and self.class_named(given)

    def rests_on_defaults(self, metric: str, class_: str) -> bool:
        """Such a ratio needs the default answers, which come only once the horizon has passed."""
        default = self.default_answer
        if default is None or metric == "coverage":
            return False
        return metric != "recall" or class_ == default

    @cached_property
    def join_sampling(self) -> Sampling:
        if not self.join:
            return Sampling.NONE
        return Sampling.JOINED | Sampling.SAMPLED if self.sampled else Sampling.JOINED

    @property
    def sampled(self) -> bool:
        """Whether people answer only some predictions. Under `judges` that is taken as given."""
        return bool(self.join and (self.join.sampled or (self.judges and not self.review)))

    @cached_property
    def prices(self) -> dict[tuple[str, str], float]:
        """`costs` by answer and prediction."""
        return {
            (self.listed(answer) or answer, self.listed(prediction) or prediction): price
            for answer, row in self.costs.items()
            for prediction, price in row.items()
        }

    @cached_property
    def cutoff(self) -> float:
        """The threshold as a probability."""
        return self._as_chance(self.threshold) if isinstance(self.threshold, float) else 0.5

    @cached_property
    def _cutoffs(self) -> dict[str, float]:
        given = self.threshold if isinstance(self.threshold, dict) else {}
        return {self.listed(name) or name: self._as_chance(each) for name, each in given.items()}

    def cutoff_of(self, name: str) -> float | None:
        """A class's threshold. None if others have their own, and this one has none."""
        return self._cutoffs.get(name) if self._cutoffs else self.cutoff

    def _as_chance(self, score: float) -> float:
        return float(self.score_scale.chances(np.array([score], float))[0])

    def is_like(self, other: "Model") -> bool:
        """Whether they set the same for a model, whatever else a whole config holds."""
        keys = (*Model.model_fields, "_spellings")
        return all(getattr(self, key) == getattr(other, key) for key in keys)

    def is_scored(self, *classes: object) -> bool:
        """Whether `score` is known to be the probability of `positive`, given these classes."""
        binary = self.positive is not None or all(name in ("0", "1", None) for name in classes)
        return binary and not self.multilabel

    def check(self) -> None:
        """Raise ValueError if settings contradict each other."""
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("classes: a class is listed twice")
        named = [
            ("positive", self.positive),
            ("join.default_answer", self.join.default_answer if self.join else None),
            *(("aliases", name) for name in self.aliases.values()),
            *(("objectives", objective.class_) for objective in self.objectives),
            *(("threshold", name) for name in self._cutoffs),
            *(("costs", name) for row in self.costs for name in (row, *self.costs[row])),
        ]
        for key, name in named:
            if name is not None and self.listed(name) is None:
                raise ValueError(f"{key}: {show(name)} is not one of `classes`")
        if isinstance(self.threshold, dict) and not self.multilabel:
            raise ValueError("threshold: one for each class needs `multilabel`")
        if lacking := [name for name in self.classes if self.cutoff_of(name) is None]:
            raise ValueError(f"threshold: {show(lacking[0])} has none")
        if self.threshold is not None and self.negative_class is None and not self.multilabel:
            raise ValueError("`threshold` needs two `classes`, and `positive` naming one of them")
        if max([self.cutoff, *self._cutoffs.values()]) > 1:
            raise ValueError("threshold: it should lie from 0 to 1, or else within `score_scale`")
        if (
            isinstance(self.baseline, SegmentBaseline)
            and self.baseline.segment not in self.segments
        ):
            raise ValueError(f"baseline: {show(self.baseline.segment)} is not one of `segments`")
        for name in self.gaps.of if self.gaps else ():
            if name not in self.segments:
                raise ValueError(f"gaps.of: {show(name)} is not one of `segments`")
        if self.multilabel and (self.baseline or self.top_k):
            raise ValueError("`baseline` and `top_k` do not apply under `multilabel`")
        if self.multilabel and self.costs:
            raise ValueError("`costs` do not apply under `multilabel`")
        if self.join and self.join.sampled and self.join.default_answer is not None:
            raise ValueError(
                "join: `sampled` says that a prediction with no answer was not looked at, and "
                "`default_answer` that it was. Keep one"
            )
        if not self.abstain and any(goal.metric == "coverage" for goal in self.objectives):
            raise ValueError("objectives: `coverage` needs `abstain`, such as [unsure, null]")
        self._check_review()
        self._check_judges()
        seen = set()
        for goal in self.objectives:
            if goal.segment is not None and goal.segment not in self.segments:
                raise ValueError(f"objectives: {show(goal.segment)} is not one of `segments`")
            identity = (goal.metric, goal.class_, goal.kind, goal.segment, goal.value)
            if identity in seen:
                raise ValueError(f"objectives: two `{goal.kind}` objectives on one {goal.metric}")
            seen.add(identity)

    def _check_review(self) -> None:
        if not self.review:
            return
        if self.review.per_day is None:
            raise ValueError("review: give `per_day`, the number of reviews that you can afford")
        if not self.join:
            raise ValueError("`review` needs `join`, whose `horizon` is how long a pick waits")
        if self.join.sampled or self.join.default_answer is not None:
            other = "sampled" if self.join.sampled else "default_answer"
            raise ValueError(
                f"under `review` only answers to picks count, so remove `join.{other}`"
            )

    def _check_judges(self) -> None:
        if not self.judges:
            return
        if not self.join:
            raise ValueError("`judges` needs `join`, so that a verdict and a person's answer meet")
        if self.join.default_answer is not None:
            raise ValueError(
                "under `judges` no answer means that no person looked, so remove "
                "`join.default_answer`"
            )
        if self.multilabel:
            raise ValueError("`judges` does not apply under `multilabel`")
