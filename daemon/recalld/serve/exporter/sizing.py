"""What a config makes of `/metrics`: its series and memory, and the alerts that it silences."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, permutations
from typing import NamedTuple

import numpy as np

from recalld.analysis.query.view import View
from recalld.config.settings import Config
from recalld.counts.counter import count_batch
from recalld.counts.delta import Delta, newest_times
from recalld.counts.last_pairs import tail_of
from recalld.counts.plan import slice_length
from recalld.daemon.journal import Journal
from recalld.ingest.event import (
    FEWEST_KEPT,
    Combination,
    Events,
    Probabilities,
    Role,
    pack_probabilities,
)
from recalld.ingest.strata import stratified
from recalld.serve.exporter.exposition import Exposition
from recalld.serve.exporter.text import is_wanted, label
from recalld.state.state import State
from recalld.state.store.sqlite import SqliteStore

_TIME = 10**12
EVENTS_A_SLICE = 100
"""The traffic that memory is estimated for."""


class Size(NamedTuple):
    whole: int
    per_segment_value: int


class Sizing(NamedTuple):
    classes: int
    series: dict[bool, Size]
    """By `metrics.lean`."""
    bytes: Size


def sizing_of(config: Config, model: str) -> Sizing:
    """The series and memory of one model. One whose classes are learned is taken to have two."""
    settings = config.model(model)
    classes = settings.classes or (settings.negative_class or "0", settings.positive_class)
    segments = max(1, len(settings.segments))
    view = plain = _filled(config, model, classes, segmented=True).view(_TIME)
    if settings.segments:
        plain = _filled(config, model, classes, segmented=False).view(_TIME)
    whole, with_values = plain.limits_used["memory"], view.limits_used["memory"]
    series = {lean: _series(view, model, lean, segments) for lean in (False, True)}
    return Sizing(len(classes), series, Size(whole, (with_values - whole) // segments))


def _series(view: View, model: str, lean: bool, segments: int) -> Size:
    metrics = view.config.metrics.model_copy(update={"max_series": 2**62, "lean": lean})
    exposition = Exposition(metrics)
    config = view.config.model_copy(update={"metrics": metrics})
    exposition.add_scores(replace(view, config=config), live=True)
    lines = [line for line in exposition.text().splitlines() if label("model", model) in line]
    by_segment = sum(b'segment="' in line for line in lines)
    return Size(len(lines) - by_segment, -(-by_segment // segments))


def _filled(config: Config, model: str, classes: tuple[str, ...], segmented: bool) -> State:
    journal = Journal(config, SqliteStore(None), live=False)
    journal.catch_up(_TIME)
    settings = config.model(model)
    state = journal.state
    cells = [(c, c) for c in classes]
    cells += islice(permutations(classes, 2), config.metrics.confusion_cells)
    segments = tuple((name, "a value") for name in settings.segments if segmented)
    positive = settings.positive_class if settings.is_scored(*classes) else None
    combinations = [
        Combination(model, (a,), (p,), segments)
        if settings.multilabel
        else Combination(model, a, p, segments, positive)
        for a, p in cells
    ]
    ages = [np.arange(0, w.span, slice_length(w.span)) for w in config.windows if w.span]
    time = (_TIME - np.concatenate([[0], *ages])).repeat(EVENTS_A_SLICE)
    time = np.append(time, np.repeat([_TIME, 0], max(1000, len(cells))))
    scores = np.random.default_rng(0).random(len(time))
    events = Events(combinations, np.arange(len(time)) % len(cells), time, scores)
    if len(classes) > 2 and not settings.multilabel:
        chances = [pack_probabilities(_chances(classes, p)) for _, p in cells]
        events.chances = np.array(chances, object)[events.code]
    events.role = np.full(
        len(time), Role.WHOLE | Role.SETTLED if settings.default_answer else Role.WHOLE
    )
    events = stratified(events, config, config.fields.sampling)
    counts = count_batch(events, {}, state.plan, config)
    tail = tail_of(events, state.plan.last)
    state.apply(Delta(counts, newest=newest_times(events), tail=tail))
    journal.save(_TIME)
    state.open([], _TIME)
    return state


def _chances(classes: tuple[str, ...], prediction: str) -> Probabilities:
    names = list(dict.fromkeys([prediction, *classes[:FEWEST_KEPT]]))
    return Probabilities(names, [0.5, *[0.5 / len(classes)] * (len(names) - 1)], len(classes))


def silenced_alerts(config: Config) -> Iterator[str]:
    goals = [goal for model in config.every_model for goal in model.objectives]
    for prefix in sorted({"segment_" if goal.segment else "" for goal in goals}):
        names = [prefix + name for name in ("incident", "objective", "objective_breached")]
        if not is_wanted(config.metrics, names[0]) and not all(
            is_wanted(config.metrics, n) for n in names[1:]
        ):
            yield (
                f"`metrics.exclude` or `metrics.include` leaves out {names[0]}, so no alert can "
                f"fire for an objective{' on a segment' if prefix else ''}. To export fewer series "
                "safely, set `metrics: {lean: true}`."
            )
