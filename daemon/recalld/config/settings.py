"""The whole config."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, reduce
from ipaddress import ip_address
from operator import or_
from typing import Annotated, Any, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, SecretStr, model_validator

from recalld.config.kafka import Kafka
from recalld.config.layers import Layers
from recalld.config.model import Join, Model, Sampling, SegmentBaseline
from recalld.config.model_parts import Review
from recalld.config.serving import Http, Receiver
from recalld.config.shape import Fields, Shape, Sql
from recalld.config.teams import Teams, overlap
from recalld.config.values import (
    Duration,
    History,
    Section,
    Several,
    Window,
    address,
    listed,
    switch,
    window,
)
from recalld.names import is_pattern

REVIEWS = "/v1/reviews"
"""Stands for the topic of the answers that are posted there, which `fields` mostly leaves alone."""


class Limits(Section):
    record_bytes: PositiveInt = 8 * 2**20
    body_bytes: PositiveInt = 16 * 2**20
    queued_bytes: PositiveInt = 64 * 2**20
    depth: int = Field(default=100, ge=2, le=500)
    name_length: PositiveInt = 256
    models: PositiveInt = 2000
    classes: PositiveInt = 2000
    total_classes: PositiveInt = 25_000
    segment_values: PositiveInt = 100
    features: PositiveInt = 100
    feature_values: PositiveInt = 250
    reviewers: PositiveInt = 100
    waiting: PositiveInt = 100_000_000
    memory: PositiveInt = 384 * 2**20
    rows: PositiveInt = 100_000
    file_bytes: PositiveInt = 256 * 2**20
    repair_bytes: PositiveInt = 16 * 2**30

    @property
    def otlp_bytes(self) -> int:
        """The largest OTLP body. By default, it is what the specification recommends."""
        return self.body_bytes if "body_bytes" in self.model_fields_set else 64 * 2**20


class Metrics(Section):
    include: Several[str] = ("*",)
    exclude: Several[str] = ()
    lean: bool = False
    confusion_cells: int = Field(default=100, ge=0)
    max_series: PositiveInt = 1_000_000


class Include(Section):
    path: str = Field(min_length=1)
    models: Annotated[Several[str], Field(min_length=1)] | None = None
    """The only models that its files may set anything for."""


def _include(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


class Origin(NamedTuple):
    """What a config was made from."""

    given: Mapping[str, Any] = {}
    claims: Sequence[tuple[str, Sequence[str]]] = ()
    """Each included file's team, and its patterns."""


class Log(Section):
    format: Literal["text", "json"] = "text"
    level: Annotated[
        Literal["debug", "info", "warning", "error"], BeforeValidator(lambda v: str(v).lower())
    ] = "info"


def _budget(value: object) -> object:
    return None if switch(value) is None else value


class _Computed(dict[str, Model]):
    def __init__(self, work: Callable[[str], Model]) -> None:
        self._work = work

    def __missing__(self, name: str) -> Model:
        return self.setdefault(name, self._work(name))


class Config(Shape, Model):
    listen: Annotated[tuple[str, int], BeforeValidator(address)] = ("127.0.0.1", 9721)
    state: SecretStr = Field(default=SecretStr("recalld.db"), min_length=1)
    kafka: Kafka = Kafka()
    sql: Several[Sql] = ()
    http: Http = Http()
    windows: Several[Annotated[Window, BeforeValidator(window)]] = tuple(
        window(name) for name in ("5m", "1h", "24h")
    )
    models: dict[str, Annotated[Model, BeforeValidator(lambda v: v or {})]] = Field(
        default_factory=dict
    )
    include: Several[Annotated[Include, BeforeValidator(_include)]] = ()
    notify: Annotated[tuple[Receiver, ...], BeforeValidator(listed)] = ()
    history: Annotated[History | None, BeforeValidator(switch)] = History()
    page_url: str | None = Field(default=None, pattern=r"^https?://[^\s#]+$")
    false_pages: Annotated[PositiveFloat | None, BeforeValidator(_budget)] = 1
    retire_after: Duration | None = None
    limits: Limits = Limits()
    metrics: Metrics = Metrics()
    log: Log = Log()

    @cached_property
    def origin(self) -> Origin:
        return Origin()

    def made_from(self, origin: Origin) -> Self:
        vars(self)["origin"] = origin
        return self

    @cached_property
    def teams(self) -> Teams:
        """A token that may post for some models marks a team, and so does an included file."""
        posting = (t.models for t in self.http.tokens if "post" in t.may and "*" not in t.models)
        return Teams([*((" ".join(each), each) for each in posting), *self.origin.claims])

    @property
    def listens_on_loopback(self) -> bool:
        try:
            return ip_address(self.listen[0]).is_loopback
        except ValueError:
            return self.listen[0] == "localhost"

    @cached_property
    def joining(self) -> Callable[[tuple[str, ...] | None], list[Model]]:
        """The settings with `join` that a model among some patterns may have. None is any."""

        @cache
        def among(patterns: tuple[str, ...] | None) -> list[Model]:
            keys = (k for k in self.models if any(overlap(k, p) for p in patterns or ("*",)))
            return [each for each in (self, *map(self.model, keys)) if each.join]

        return among

    @property
    def timezone(self) -> ZoneInfo:
        """The zone in which the history's days begin."""
        return (self.history or History()).timezone

    @cached_property
    def every_window(self) -> tuple[Window, ...]:
        return tuple(dict.fromkeys((*self.windows, Window("all"))))

    @cached_property
    def layers(self) -> Layers:
        return Layers(self, self.models, self._check_model)

    @cached_property
    def _by_name(self) -> Mapping[str, Model]:
        return self.layers

    @cached_property
    def named(self) -> frozenset[str]:
        """The models that `models` lists by their exact name."""
        return frozenset(name for name in self.models if not is_pattern(name))

    @cached_property
    def every_model(self) -> tuple[Model, ...]:
        """The general settings, then those of each name and pattern."""
        return (self, *map(self.model, self.models))

    @cached_property
    def longest_horizon(self) -> int:
        """0 if no model joins."""
        return max((model.join.horizon for model in self.every_model if model.join), default=0)

    def model(self, name: str) -> Model:
        return self._by_name[name]

    @cached_property
    def any_sampling(self) -> Sampling:
        """What the fields of any source say. It tells what may occur, never how to read a model."""
        shapes = (self, *self.kafka.topics, *self.sql)
        return reduce(or_, (shape.fields.sampling for shape in shapes))

    @cached_property
    def names_reviewers(self) -> bool:
        return any(shape.fields.reviewer for shape in (self, *self.kafka.topics, *self.sql))

    @cached_property
    def any_judges(self) -> tuple[str, ...]:
        """The patterns of every model."""
        return tuple({pattern: None for model in self.every_model for pattern in model.judges})

    @cached_property
    def may_abstain(self) -> bool:
        """Whether an event may be an abstention. One can wait in the join from an older config."""
        return any(model.abstain or model.join for model in self.every_model)

    @cached_property
    def has_labels(self) -> bool:
        return any(model.labels for model in self.every_model)

    def shared_labels(self, models: Sequence[str]) -> dict[str, str]:
        """The labels that all of these models have."""
        labels = [set(self.model(name).labels.items()) for name in models]
        return dict(set.intersection(*labels)) if labels else {}

    def differs_only_by_models(self, other: "Config") -> bool:
        """Whether only `models`, or settings that no count depends on, differ."""
        rest = Config.model_fields.keys() - {
            "models",
            "include",
            "http",
            "notify",
            "page_url",
            "false_pages",
        }
        return all(getattr(self, key) == getattr(other, key) for key in rest)

    @cached_property
    def has_features(self) -> bool:
        return any(model.features for model in self.every_model)

    @cached_property
    def keeps_examples(self) -> bool:
        return any(model.examples for model in self.every_model)

    @cached_property
    def baselines(self) -> frozenset[str]:
        """The models that another is compared with."""
        return frozenset(m.baseline for m in self.every_model if isinstance(m.baseline, str))

    def baseline_of(self, model: str) -> SegmentBaseline | str | None:
        """A general `baseline` is for every model but that one."""
        baseline = self.model(model).baseline
        return None if baseline == model else baseline

    @cached_property
    def has_reviews(self) -> bool:
        return any(model.review for model in self.every_model)

    def picker_of(self, model: str) -> str | None:
        """The model whose picks this one's answers come from: its baseline's, or else its own."""
        if not (self.has_reviews and self.model(model).join):
            return None
        baseline = self.baseline_of(model)
        shared = self.picker_of(baseline) if isinstance(baseline, str) else None
        return shared or (model if self.model(model).review else None)

    def sampling_of(self, model: str, of_source: Sampling) -> Sampling:
        if self.picker_of(model) is not None:
            return Sampling.JOINED | Sampling.SAMPLED | Sampling.PICKED
        return of_source | self.model(model).join_sampling

    def without_picking(self) -> "Config":
        """The config for past answers, whose chances of a pick are no longer known."""

        def as_sampled(name: str, settings: Model) -> dict[str, Any]:
            sampled = settings.sampled or self.picker_of(name) is not None
            join = settings.join and settings.join.model_copy(update={"sampled": sampled})
            return {"join": join, "review": None}

        return self._with(as_sampled) if self.has_reviews else self

    def with_picking(self) -> "Config":
        """The config for `recalld sample`, which picks with no budget."""
        return self._with(
            lambda name, settings: {"join": Join(), "review": settings.review or Review()}
        )

    def with_every_input(self) -> "Config":
        """The config for `slices`: a model with no `features` has all its fields searched."""

        def inputs(name: str, settings: Model) -> dict[str, Any]:
            paths = (each[0] for each in settings.segments.values())
            return {"features": settings.features or ("*", *paths)}

        return self._with(inputs)

    def with_spellings(self, spellings: Mapping[str, Mapping[str, str]]) -> "Config":
        """The config in which each model knows its own spelling of some answers."""
        config = self.model_copy()
        vars(config)["_by_name"] = _Computed(
            lambda name: self.model(name).spelling(spellings.get(name, {}))
        )
        return config

    def _with(self, changes: Callable[[str, Model], dict[str, Any]]) -> "Config":
        def fields(name: str, settings: Model) -> dict[str, Any]:
            own = {key: getattr(settings, key) for key in type(settings).model_fields}
            return own | changes(name, settings)

        def changed(name: str) -> Model:
            return Model.model_construct(**fields(name, self.model(name)))

        config = Config.model_construct(**fields("", self))
        vars(config)["_by_name"] = _Computed(changed)
        return config

    def scales_unstated(self, model: str) -> bool:
        """Whether pairs whose stratum states no Sampling are scaled to their predictions."""
        return self.model(model).sampled or Sampling.WITHHELD in self.any_sampling

    def shape(self, topic: str | None) -> Shape:
        if topic == REVIEWS:
            # A task may ask several questions, of which `fields.answer` names one.
            named = {"answer": ("answer", *self.fields.answer)} if self.fields.answer else {}
            named["withdrawn"] = ("withdrawn",)
            fields = Fields.model_validate(
                named | ({"reviewer": "reviewer"} if self.names_reviewers else {})
            )
            return Shape(preset="label-studio", batch=False, fields=fields)
        shapes: dict[str | None, Shape] = {each.name: each for each in self.kafka.topics}
        own = (shapes | {each.place: each for each in self.sql}).get(topic)
        return own.under(self) if own else self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({each.place for each in self.sql}) < len(self.sql):
            raise ValueError(
                "sql: give each `query`, and each table that is listed twice, a `name`"
            )
        if self.kafka.review_topic and not (self.has_reviews or self.include):
            raise ValueError("`kafka.review_topic` needs `review`")
        self._check_model(self)
        for name in self.models:
            try:
                self._check_model(self.model(name))
                self._check_baselines(name)
            except ValueError as error:
                raise ValueError(f"models.{name}: {error}") from None
        return self

    def _check_baselines(self, name: str) -> None:
        if self.models[name].baseline == name:
            raise ValueError("baseline: a model cannot be its own baseline")
        chain = [name]
        while isinstance(baseline := self.baseline_of(chain[-1]), str):
            if baseline in chain:
                raise ValueError(f"baseline: these make a loop: {' -> '.join([*chain, baseline])}")
            if self.model(baseline).multilabel:
                raise ValueError(f"baseline: {baseline} is `multilabel`, so it cannot be compared")
            chain.append(baseline)

    @cached_property
    def _sources(self) -> list[Shape]:
        sources = [each.under(self) for each in (*self.kafka.topics, *self.sql)]
        return [*sources, self] if self.http.ingest or not sources else sources

    def _check_model(self, settings: Model) -> None:
        settings.check()
        sources = self._sources
        if len(settings.features) > self.limits.features:
            raise ValueError(f"features: there are over `limits.features` ({self.limits.features})")
        if (settings.judges or (settings.join and settings.join.vote)) and not self.names_reviewers:
            raise ValueError(
                f"`{'judges' if settings.judges else 'join.vote'}` needs `fields.reviewer`, the "
                "field that says who gave an answer"
            )
        if settings.sampled and all(each.fields.weight for each in sources):
            raise ValueError(
                f"`{'judges' if settings.judges else 'join.sampled'}` works the sampling rates "
                "out, and `fields.weight` gives them. Keep one"
            )
        if settings.review and all(each.fields.weight for each in sources):
            raise ValueError("`review` knows each pick's weight, so remove `fields.weight`")
        withheld = self.any_sampling == Sampling.WITHHELD
        if settings.multilabel and (settings.sampled or withheld):
            raise ValueError(
                "`join.sampled` and `fields.withheld` go by the one predicted class, so under "
                "`multilabel` give `fields.weight`"
            )
