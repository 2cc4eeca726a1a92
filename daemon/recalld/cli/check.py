"""`recalld check`."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel
from typer import Option

from recalld.analysis.objectives.cusum import EACH
from recalld.cli.options import Brokers, ConfigPath, StateName, Topics, flags_of
from recalld.config.kafka import Kafka
from recalld.config.load import Loaded, load_strictly
from recalld.config.model import Model
from recalld.config.settings import Config
from recalld.config.values import in_words
from recalld.errors import ConfigError, Failure
from recalld.health import Health
from recalld.logs import log
from recalld.names import counted, is_pattern, show
from recalld.serve.exporter.sizing import EVENTS_A_SLICE, Size, silenced_alerts, sizing_of
from recalld.sources.sql.opening import checked
from recalld.state.store.opening import is_postgres, open_store

_MOST_LISTED = 20


def check(
    config: ConfigPath = None,
    state: StateName = None,
    brokers: Brokers = None,
    topics: Topics = None,
    models: Annotated[
        list[str] | None,
        Option("--model", help="Show this model's settings, and where each is from."),
    ] = None,
    offline: Annotated[bool, Option("--offline", help="Check the config alone.")] = False,
    notify: Annotated[
        bool, Option("--notify", help="Send a test message to each receiver.")
    ] = False,
) -> None:
    """Validate the config, estimate its series and memory, and reach its sources and store."""
    from recalld.serve.notify.senders import send_test, senders_for
    from recalld.serve.server import check_exposure

    loaded = load_strictly(config, flags_of(state, brokers, topics))
    settings = loaded.config
    check_exposure(settings)
    senders = senders_for(settings.notify)
    if notify and (offline or not senders):
        raise ConfigError("--notify needs `notify` in the config, and cannot go with --offline.")
    print("The config is valid.")
    for warning in silenced_alerts(settings):
        log.warning("%s", warning)
    listed = list(settings.models)
    if not models and len(listed) > _MOST_LISTED:
        print(f"`models` has {len(listed):,} entries. Give --model for any but these.")
    for model in models or (*listed[:_MOST_LISTED], ""):
        _print_sizes(settings, model)
        for line in origins(loaded, str(config), model) if model else ():
            print(f"    {line}")
    print(
        f"`limits.memory` allows {settings.limits.memory / 1e6:,.0f} MB of counts, and "
        f"`metrics.max_series` {settings.metrics.max_series:,} series."
    )
    _print_false_pages(settings)
    if offline:
        return
    probes: list[Callable[[], str]] = [partial(_store, settings.state.get_secret_value())]
    if settings.kafka.topics:
        probes.append(partial(_kafka, settings.kafka))
    if settings.kafka.schema_registry:
        probes.append(partial(_registry, settings.kafka))
    probes += [partial(checked, settings, each) for each in settings.sql]
    page = settings.page_url or "http://{}:{}".format(*settings.listen)
    probes += [partial(send_test, at, each, page) for at, each in enumerate(senders) if notify]
    failed = 0
    for probe in probes:
        try:
            print(probe())
        except ConfigError:
            raise
        except Failure as failure:
            log.error("%s", failure)
            failed += 1
    if failed:
        raise SystemExit(1)


def _print_sizes(config: Config, model: str) -> None:
    """The empty name stands for all that no entry applies to."""
    name = f"Each model {show(model)}" if is_pattern(model) else f"Model {show(model)}"
    if not model:
        name = "Each other model" if config.models else "Each model"
        model = "any other"
    lean = config.metrics.lean
    segments = len(config.model(model).segments)
    values = segments * (config.limits.segment_values + 2)
    classes, series, memory = sizing_of(config, model)

    def described(size: Size) -> str:
        text = f"up to {size.whole:,} series"
        text += "" if config.model(model).classes else f" if it has {classes} classes"
        if segments:
            most = size.whole + size.per_segment_value * values
            text += f", and {size.per_segment_value:,} for each segment value"
            text += f" ({most:,} in all at the limit)"
        return text

    held = f"About {memory.whole / 1e6:,.2f} MB of counts"
    if segments:
        held += f", and {memory.per_segment_value / 1e6:,.2f} MB for each segment value"
    print(f"{name}: {described(series[lean])}.")
    either = described(series[not lean])
    print(f"  {'Without' if lean else 'With'} `metrics.lean`: {either}.")
    print(f"  {held}, with {EVENTS_A_SLICE} events in every slice of every window.")


def _print_false_pages(config: Config) -> None:
    named = sum(_watched(config.model(name)) for name in config.named)
    each_other = _watched(config)
    patterns = {key: _watched(config.model(key)) for key in config.models if is_pattern(key)}
    if not (named or each_other or any(patterns.values())):
        return
    if config.false_pages:
        print(f"False pages to expect in 30 days: up to about {config.false_pages:g} in all.")
        return
    parts = [f"{EACH * named:.2g} from the {named:,} series of the named models"] if named else []
    parts += [f"{EACH * n:.2g} from each model {show(key)}" for key, n in patterns.items() if n]
    if each_other:
        parts.append(f"{EACH * each_other:.2g} from each {'other ' if config.models else ''}model")
    print(
        f"False pages to expect in 30 days: up to about {', and '.join(parts)}.\n  That assumes "
        "two classes for a model that lists none, and ten values for a segment. `false_pages` "
        "sets a budget."
    )


def _watched(settings: Model) -> int:
    """How many series its objectives watch."""
    series = 0
    for goal in settings.objectives:
        classes = len(settings.classes) or 2 if goal.by_class and goal.class_ is None else 1
        series += classes * (10 if goal.segment and goal.value is None else 1)
    return series


def _store(state: str) -> str:
    if not is_postgres(state) and "://" not in state and not Path(state).expanduser().exists():
        return f"{state} does not exist yet, and will be made."
    with closing(open_store(state, "read")) as store:
        held = "holds recalld's state" if store.format() else "is empty"
        return f"{store.name} can be read, and {held}."


def _kafka(kafka: Kafka) -> str:
    from recalld.sources.kafka.cluster import Cluster

    with closing(Cluster(kafka)) as cluster:
        survey = cluster.survey()
        if survey.problem:
            raise Failure(survey.problem)
        for kind, topic in (
            ("dead-letter", kafka.dead_letter_topic),
            ("review", kafka.review_topic),
        ):
            if topic and not cluster.topics([topic]):
                raise Failure(f"The {kind} topic {topic} does not exist.")
    sizes = (
        f"{name} ({counted(len(info.has_leader), 'partition')})"
        for name, info in survey.topics.items()
    )
    return f"Kafka has {', '.join(sizes)}."


def _registry(kafka: Kafka) -> str:
    from recalld.sources.kafka.source import registry_for

    registry = registry_for(kafka, Health())
    assert registry
    registry.check()
    return f"Reached {registry.name}."


def origins(loaded: Loaded, main: str, name: str) -> Iterator[str]:
    """A line for each setting that is given."""
    config = loaded.config
    files = {key: path for path, file in loaded.files.items() for key in file.blocks}
    blocks: list[tuple[str, Model]] = [(f"the top level of {main}", config)]
    blocks += [
        (f"{show(key)} in {files.get(key, main)}", config.models[key])
        for key in config.layers.keys_of(name)
    ]
    for key in Model.model_fields:
        if setters := [where for where, block in blocks if key in block.model_fields_set]:
            used = setters if key in ("labels", "join", "review") else setters[-1:]
            value = _written(getattr(config.model(name), key))
            yield f"{key}: {value}  (from {', then '.join(used)})"


def _written(value: object, key: str = "") -> str:
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        value = {
            fields[k].alias or k: getattr(value, k) for k in fields if k in value.model_fields_set
        }
    if isinstance(value, dict):
        return "{" + ", ".join(f"{k}: {_written(v, k)}" for k, v in value.items()) + "}"
    if isinstance(value, tuple):
        return "[" + ", ".join(map(_written, value)) + "]"
    if key in ("horizon", "step", "wait") and isinstance(value, int):
        return in_words(value)
    return value if isinstance(value, str) else str(value).lower()
