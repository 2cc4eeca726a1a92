"""The series of every model's windows, within `metrics.max_series`."""

from collections.abc import Callable
from itertools import compress, groupby
from operator import add

import numpy as np

from recalld.arrays import Ints
from recalld.counting.keys import Scope
from recalld.exporter.explanations import add_differences
from recalld.exporter.text import Text, is_wanted, label
from recalld.scoreboard.view import Sheaf, View
from recalld.scores.metrics import METRICS, Detail, Label, Series

Tier = tuple[bool, Detail]
"""Whether it is of segments, and how fine. The greatest is shed first."""

TIER_NAMES: dict[Tier, str] = {
    (False, Detail.SCORES): "the models' intervals and other scores",
    (False, Detail.CELLS): "the models' `outcomes` and `confusion`",
    (True, Detail.CORE): "the segments' own ratios",
    (True, Detail.SCORES): "the segments' intervals and other scores",
    (True, Detail.CELLS): "the segments' `outcomes` and `confusion`",
}
_KEPT = (False, Detail.CORE)


def add_windows(text: Text, view: View, go_on: Callable[[], None]) -> list[Tier]:
    """Returns the tiers that were shed. Each goes whole, so that no series comes and goes."""
    settings, windows = view.config.metrics, view.config.every_window
    tiers, shed = {tier: Text(settings) for tier in (_KEPT, *TIER_NAMES)}, list[Tier]()
    segments = (scope for model in view.models for scope in view.segments(model))
    for of_segments, scopes in ((False, map(Scope, view.models)), (True, segments)):
        prefix = "segment_" * of_segments
        wanted = [
            metric
            for metric in METRICS
            if is_wanted(settings, prefix + metric.name) and (metric.of_segments or not of_segments)
        ]
        for sheaf in (
            view.sheaves(scopes, windows)
            if (wanted or is_wanted(settings, prefix + "difference") or not of_segments)
            else ()
        ):
            go_on()
            cards = sheaf.cards
            if not of_segments:
                _add_info(text, sheaf)
            own = [
                m for m in wanted if m.applies(cards.settings) and (of_segments, m.detail) in tiers
            ]
            for model in (
                dict.fromkeys(s.model for s in sheaf.scopes) if cards.settings.baseline else ()
            ):
                if (of_segments, Detail.CORE) in tiers:
                    add_differences(tiers[of_segments, Detail.CORE], view, model, of_segments)
            for series_of, metrics in groupby(own, lambda metric: metric.series):
                series = series_of(cards)
                labels = _labels(sheaf, series)
                for metric in metrics:
                    values = metric.values(cards, series)
                    known = np.isfinite(values)
                    some = labels if known.all() else list(compress(labels, known.tolist()))
                    tier = tiers[of_segments, metric.detail]
                    tier.add_many(prefix + metric.name, some, values[known].tolist())
            while (
                len(tiers) > 1
                and text.series + sum(t.series for t in tiers.values()) > settings.max_series
            ):
                shed.append(tiers.popitem()[0])
            if of_segments and (True, Detail.CORE) not in tiers:
                break
    for tier in tiers.values():
        text.take(tier)
    return sorted(shed)


def _add_info(text: Text, sheaf: Sheaf) -> None:
    scored = sheaf.cards.scored.pairs.any(axis=1).reshape(len(sheaf.scopes), -1).any(axis=1)
    for scope in compress(sheaf.scopes, np.ravel(scored)):
        labels = {"model": scope.model, "positive": sheaf.cards.settings.positive_class}
        text.add("model_info", labels, 1)


def _labels(sheaf: Sheaf, series: Series) -> list[bytes]:
    """In the order of their names, as prometheus-client has them."""
    scope = series.window // len(sheaf.windows)
    models = [label("model", each.model) for each in sheaf.scopes]
    values = [
        b",%b,%b" % (label("segment", each.segment), label("value", each.value))
        if each.segment
        else b""
        for each in sheaf.scopes
    ]
    windows = [b",%b} " % label("window", window.name) for window in sheaf.windows]
    ends = [value + window for value in values for window in windows]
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
