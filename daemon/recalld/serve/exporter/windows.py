"""The series of every model's windows, within `metrics.max_series`."""

from collections import defaultdict
from dataclasses import replace
from itertools import compress, groupby
from operator import add
from typing import NamedTuple

import numpy as np

from recalld.analysis.query.view import ScopeCards, View
from recalld.analysis.scores.metrics import METRICS
from recalld.analysis.scores.series import Fineness, Label, Metric, Series
from recalld.analysis.summary.conditions import drifting
from recalld.arrays import Floats, Ints
from recalld.config.settings import Config
from recalld.counts.keys import Scope
from recalld.serve.exporter.explanations import add_conditions, add_differences
from recalld.serve.exporter.text import Text, is_wanted, label

Tier = tuple[bool, Fineness]
"""Whether it is of segments, and how fine. The greatest is shed first."""

TIER_NAMES: dict[Tier, str] = {
    (False, Fineness.SCORES): "the models' intervals and other scores",
    (False, Fineness.CELLS): "the models' `outcomes` and `confusion`",
    (True, Fineness.CORE): "the segments' own ratios",
    (True, Fineness.SCORES): "the segments' intervals and other scores",
    (True, Fineness.CELLS): "the segments' `outcomes` and `confusion`",
}
_KEPT = (False, Fineness.CORE)
_SAMPLED_MODELS = 25
_SURELY = 1.15


class _Unwritten(NamedTuple):
    """The values of some metrics that have the same series, not yet written out."""

    scopes: list[Scope]
    series: Series
    values: dict[Metric, Floats]


class _Tiers:
    """Holds numbers until it is known which tiers fit, since writing them out costs most."""

    def __init__(self, view: View, text: Text, share: int | None) -> None:
        self._share = share
        self._view = view
        self._text = text
        self._settings = view.config.metrics
        self._runs: list[_Unwritten] = []
        self._differences = {of_segments: Text(self._settings) for of_segments in (False, True)}
        for each in self._differences.values():
            each.labels_of = text.labels_of
        self.sizes = dict.fromkeys((_KEPT, *TIER_NAMES), 0)
        """How many series each tier has that is not shed."""

    def add(self, group: ScopeCards, metrics: list[Metric], of_segments: bool) -> None:
        cards = group.cards
        differences = self._differences[of_segments]
        if cards.settings.baseline:
            for model in dict.fromkeys(scope.model for scope in group.scopes):
                before = differences.series
                add_differences(differences, self._view, model, of_segments)
                self.sizes[of_segments, Fineness.CORE] += differences.series - before
        own = [
            m
            for m in metrics
            if m.applies(cards.settings) and (of_segments, m.detail) in self.sizes
        ]
        if self._settings.lean:  # an upper end is there to be held against an objective
            watched = {f"{goal.metric}_upper" for goal in cards.settings.objectives}
            own = [
                m
                for m in own
                if m.name in watched | {"judge_accuracy_upper"} or not m.name.endswith("_upper")
            ]
        for series_of, alike in groupby(own, lambda metric: metric.series):
            self._runs.append(run := _Unwritten(group.scopes, series_of(cards), {}))
            for metric in alike:
                values = metric.values(cards, run.series)
                if known := int(np.count_nonzero(np.isfinite(values))):
                    run.values[metric] = values
                    self.sizes[of_segments, metric.detail] += known
        self.shed()

    def scratch(self) -> "_Tiers":
        """One that is as full, and is never written."""
        other = _Tiers(self._view, self._text, self._share)
        other.sizes = dict(self.sizes)
        return other

    @property
    def has_segments(self) -> bool:
        return (True, Fineness.CORE) in self.sizes

    def shed(self, segments_times: float = 1) -> None:
        """Drops the finest tiers until the rest fit.

        The segments' series are taken to be `segments_times` as many as have been added.
        """
        room = self._share or self._settings.max_series - self._text.series
        while len(self.sizes) > 1 and room < sum(
            size * segments_times if of_segments else size
            for (of_segments, _), size in self.sizes.items()
        ):
            self.sizes.popitem()

    def write(self) -> None:
        for of_segments, differences in self._differences.items():
            if (of_segments, Fineness.CORE) in self.sizes:
                self._text.take(differences)
        for scopes, series, by_metric in self._runs:
            of_segments = bool(scopes[0].segment)
            kept = [metric for metric in by_metric if (of_segments, metric.detail) in self.sizes]
            labels = _labels(scopes, self._view.config, series) if kept else []
            for metric in kept:
                known = np.isfinite(values := by_metric[metric])
                some = labels if known.all() else list(compress(labels, known.tolist()))
                name = f"segment_{metric.name}" if of_segments else metric.name
                self._text.add_many(name, some, values[known].tolist())


def add_windows(text: Text, view: View) -> list[Tier]:
    """Returns the tiers that were shed. Each goes whole, so that no series comes and goes."""
    teams = view.config.teams
    parts = [_gathered(text, view)]
    by_team = defaultdict[str, dict[str, bool]](dict)
    if TIER_NAMES.keys() - parts[0].sizes.keys():
        for model, has_had_events in view.live.items():
            by_team[teams.of(model)][model] = has_had_events
    if len(by_team) > 1:  # then only a team that is over its share sheds
        share = teams.share(view.config.metrics.max_series)
        parts = [_gathered(text, replace(view, live=own), share) for own in by_team.values()]
    for tiers in parts:
        tiers.write()
    return sorted({tier for tiers in parts for tier in TIER_NAMES if tier not in tiers.sizes})


def _gathered(text: Text, view: View, share: int | None = None) -> _Tiers:
    """Works out the windows' series. With a `share`, it is a second go at one team's models."""
    settings, windows = view.config.metrics, view.config.every_window
    tiers = _Tiers(view, text, share)
    wanted = [metric for metric in METRICS if is_wanted(settings, metric.name)]
    for group in view.cards_in_groups(map(Scope, view.models), windows):
        if share is None:
            _add_info(text, group)
            add_conditions(text, drifting(group))
        tiers.add(group, wanted, of_segments=False)
    wanted = [m for m in METRICS if m.of_segments and is_wanted(settings, f"segment_{m.name}")]
    if wanted or is_wanted(settings, "segment_difference"):
        _add_segments(tiers, view, wanted)
    return tiers


def _add_segments(tiers: _Tiers, view: View, wanted: list[Metric]) -> None:
    """An even sample of the models comes first. If by it a tier is far from fitting, the rest are
    not worked out, nor even read back from the store."""
    models = [model for model in view.models if view.config.model(model).segments]
    sample = models[:: 1 + len(models) // _SAMPLED_MODELS]

    def size(some: list[str]) -> int:
        return sum(len(view.model(model).heard) * len(view.classes(model)) for model in some)

    def add(to: _Tiers, some: list[str], metrics: list[Metric], scores: bool = True) -> None:
        scopes = (scope for model in some if to.has_segments for scope in view.segments(model))
        for group in view.cards_in_groups(scopes, view.config.every_window, scores):
            to.add(group, metrics, of_segments=True)
            if not to.has_segments:
                return

    times = size(models) / max(1, size(sample)) / _SURELY
    if len(sample) < len(models):  # often not even their ratios fit, and those take no scores
        ratios = tiers.scratch()
        add(ratios, sample, [m for m in wanted if m.detail is Fineness.CORE], scores=False)
        ratios.shed(times)
        if not ratios.has_segments:
            tiers.sizes = ratios.sizes
    add(tiers, sample, wanted)
    if len(sample) < len(models) and tiers.has_segments:
        tiers.shed(times)
        add(tiers, sorted(set(models) - set(sample)), wanted)


def _add_info(text: Text, group: ScopeCards) -> None:
    scored = group.cards.scored.pairs.any(axis=1).reshape(len(group.scopes), -1).any(axis=1)
    settings = group.cards.settings
    for scope, has_scores in zip(group.scopes, np.ravel(scored), strict=True):
        if has_scores or settings.labels:
            positive = settings.positive_class if has_scores else ""
            text.add("model_info", {"model": scope.model, "positive": positive}, 1)


def _labels(scopes: list[Scope], config: Config, series: Series) -> list[bytes]:
    """Ours are in the order of their names, as prometheus-client has them."""
    windows = config.every_window
    teams = config.model(scopes[0].model).labels
    more = b"".join(b",%b" % label(*each) for each in teams.items())
    scope = series.window // len(windows)
    models = [label("model", each.model) for each in scopes]
    values = [
        b",%b,%b" % (label("segment", each.segment), label("value", each.value))
        if each.segment
        else b""
        for each in scopes
    ]
    lasts = [b",%b%b} " % (label("window", window.name), more) for window in windows]
    ends = [value + last for value in values for last in lasts]
    before = [_spelt(own, b"%b,") for own in series.labels if own.name < "model"]
    after = [_spelt(own, b",%b") for own in series.labels if own.name > "model"]
    columns = [*before, _picked(models, scope), *after, _picked(ends, series.window)]
    joined = map(b"{".__add__, columns[0])
    for column in columns[1:]:
        joined = map(add, joined, column)
    return list(joined)


def _spelt(own: Label, form: bytes) -> list[bytes]:
    return _picked([form % label(own.name, text) for text in own.texts], own.which)


def _picked(texts: list[bytes], which: Ints) -> list[bytes]:
    return list(map(texts.__getitem__, which.tolist()))
