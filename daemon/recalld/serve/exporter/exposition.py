"""A view, and the daemon's health, as Prometheus metrics. Ratios are worked out on each scrape."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, product

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    Metric,
    SummaryMetricFamily,
)
from prometheus_client.process_collector import ProcessCollector

from recalld import __version__
from recalld.analysis.query.view import View
from recalld.analysis.summary.conditions import (
    Condition,
    labels_of,
    limits_reached,
    stopped,
    why_not_judged,
)
from recalld.arrays import runs
from recalld.config.model import Sampling
from recalld.config.settings import Metrics
from recalld.daemon.vitals import LOST_STATUSES
from recalld.errors import REASONS
from recalld.health import PARTS, Health
from recalld.ingest.ledger import DELAY_BOUNDS, Stat
from recalld.serve.exporter.explanations import add_breaches, add_conditions, add_features, add_gaps
from recalld.serve.exporter.families import COUNTERS, GAUGES
from recalld.serve.exporter.text import Text, is_wanted
from recalld.serve.exporter.windows import TIER_NAMES, add_windows

_HALVES = ("prediction", "answer")
_PLAIN_COUNTERS = {
    Stat.RECORDS: "records_total",
    Stat.PASSED_OVER: "passed_over_total",
    Stat.FROM_FUTURE: "future_events_total",
    Stat.SCORES_IGNORED: "ignored_scores_total",
}
_TOTALS = ("true_positives_total", "false_positives_total", "false_negatives_total")
_OWN_SERIES = 60
"""Room that is left under `metrics.max_series` for the daemon's own."""


def _labels_of(view: View, model: str | None) -> Mapping[str, str] | None:
    if model:
        return view.config.model(model).labels
    return None if view.team else {}


def _refused_requests(health: Health) -> Metric:
    """The counter of refused requests. It starts at 0, or increase() would miss the first."""
    counts = Counter(dict.fromkeys(product(health.post_routes, LOST_STATUSES), 0))
    for (route, status, _), each in health.declined_requests.copy().items():
        counts[route, status] += each.times
    text = COUNTERS["refused_requests_total"]
    family = CounterMetricFamily("recalld_refused_requests", text, labels=["route", "status"])
    for (route, status), times in sorted(counts.items()):
        family.add_metric([route, str(status)], times)
    return family


class Exposition:
    """One scrape."""

    def __init__(self, settings: Metrics) -> None:
        self.shed: list[str] = []
        """What `metrics.max_series` has left out."""
        self._settings = settings
        self._text = Text(settings)
        self._own: list[Metric] = []

    @property
    def series(self) -> int:
        return self._text.series

    def why_shed(self) -> str:
        return (
            f"There are more series than `metrics.max_series` ({self._settings.max_series:,}), so "
            f"these are left out: {'; '.join(self.shed)}. Raise it, or set `metrics.exclude`."
        )

    def collect(self) -> Iterable[Metric]:
        return self._own

    def pieces(self) -> Iterator[bytes]:
        yield from self._text.pieces()
        yield generate_latest(self)

    def text(self) -> bytes:
        return b"".join(self.pieces())

    def add_scores(self, view: View, live: bool = False) -> None:
        """Adds every series of a view. `live` adds what only a running daemon has to tell."""
        text = self._text
        ledger = view.ledger
        if view.team or view.config.has_labels:
            text.labels_of = partial(_labels_of, view)
        self._add_totals(view)
        self._add_verdicts(view)
        add_breaches(text, view)
        for model in (each for each in view.models if view.config.model(each).gaps):
            add_gaps(text, view, model)
        for model in view.models if view.config.has_features else ():
            add_features(text, view, model)
        self._add_join(view)
        for reason in REASONS:
            text.add("rejected_total", {"reason": reason}, ledger.of(Stat.REJECTED, about=reason))
        for stat, family in _PLAIN_COUNTERS.items():
            text.add(family, {}, ledger.of(stat))
        if live:
            self._add_progress(view)
            add_conditions(text, [*stopped(view), *limits_reached(view)])
            text.series += _OWN_SERIES
        self.shed = [TIER_NAMES[tier] for tier in add_windows(text, view)]
        if live:
            most = self._settings.max_series
            text.add("limit", {"limit": "max_series"}, most)
            used = max(text.series, most) if self.shed else text.series
            text.add("limit_used", {"limit": "max_series"}, used)
            if used >= most:
                add_conditions(text, [Condition("limit_reached", {"limit": "max_series"}, used)])

    def add_broken_files(self, view: View, broken: Mapping[str, tuple[str, Sequence[str]]]) -> None:
        """Adds a series for each broken file, with its models' labels so their team is told."""
        self._text.labels_of = lambda model: {}
        for path, (_, models) in broken.items():
            if view.team is None or any(map(view.sees, models)):
                shared = view.config.shared_labels(models)
                self._text.add("config_file_broken", shared | {"file": path}, 1)

    def add_vitals(self, conditions: Iterable[Condition]) -> None:
        add_conditions(self._text, conditions)

    def add_age(self, seconds: float) -> None:
        self._gauge("scores_age_seconds", [], {(): round(seconds, 3)})

    def add_health(self, health: Health) -> None:
        self._gauge("build_info", ["version"], {(__version__,): 1})
        self._gauge("ready", [], {(): not health.unready()})
        self._gauge("config_last_reload_successful", [], {(): health.config_loaded})
        if health.last_commit:
            self._gauge("last_commit_timestamp_seconds", [], {(): health.last_commit})
        problems = {name.partition(":")[0] for name in health.problems()}
        self._gauge("problem", ["part"], {(part,): part in problems for part in PARTS})
        lags = {(topic, str(number)): lag for (topic, number), lag in sorted(health.lag.items())}
        self._gauge("consumer_lag_records", ["topic", "partition"], dict(lags.items()))
        if health.post_routes and is_wanted(self._settings, "refused_requests_total"):
            self._own.append(_refused_requests(health))
        if is_wanted(self._settings, "commit_duration_seconds"):
            name, text = "recalld_commit_duration_seconds", "Time taken to store and apply a batch."
            self._own.append(SummaryMetricFamily(name, text, health.commits, health.commit_seconds))
        self._own += ProcessCollector(registry=None).collect()

    def _gauge(self, name: str, labels: list[str], values: dict[tuple[str, ...], float]) -> None:
        if values and is_wanted(self._settings, name):
            self._own.append(
                family := GaugeMetricFamily(f"recalld_{name}", GAUGES[name], labels=labels)
            )
            for texts, value in values.items():
                family.add_metric(texts, value)

    def _add_progress(self, view: View) -> None:
        add = self._text.add
        ledger = view.ledger
        for (model, half), time in view.newest.items():
            add("last_event_timestamp_seconds", {"model": model, "half": half}, time / 1000)
        for name, used in view.limits_used.items():
            add("limit", {"limit": name}, getattr(view.config.limits, name))
            add("limit_used", {"limit": name}, used)
        if url := view.config.page_url:
            add("page_info", {"url": url.rstrip("/")}, 1)
        add("retired_models", {}, len(view.retired) if view.config.retire_after else None)
        for part, models in view.pushed_out.items():
            add("models_out_of_memory", {"part": part}, models)
        # From 0, or increase() would miss the first and only loss.
        topics = dict.fromkeys(view.config.kafka.topic_names, 0.0)
        for topic, lost in (topics | ledger.by_about(Stat.LOST)).items():
            add("lost_offsets_total", {"topic": topic}, lost)
        for source, times in (topics | ledger.by_about(Stat.RESTARTED)).items():
            add("source_restarts_total", {"source": source}, times)
        add("source_gaps_total", {}, sum(ledger.by_about(Stat.GAPS).values()))

    def _add_totals(self, view: View) -> None:
        for models, matrices in view.first_counted():
            rows = matrices.rows
            outcomes = np.stack(matrices.outcomes[:3], axis=1).tolist()
            own = dict(runs(rows.window))
            names = [matrices.names[at] for at in rows.class_.tolist()]
            for at, model in enumerate(models):
                self._text.add("pairs_total", {"model": model}, matrices.whole.pairs[at])
                span = own.get(at, slice(0))
                totals = dict.fromkeys(view.config.model(model).classes, (0, 0, 0))
                for class_, counts in (
                    totals | dict(zip(names[span], outcomes[span], strict=True))
                ).items():
                    for family, count in zip(_TOTALS, counts, strict=True):
                        self._text.add(family, {"model": model, "class": class_}, count)

    def _add_verdicts(self, view: View) -> None:
        for verdict in view.verdicts:
            labels = labels_of(verdict.subject)
            name = "segment_objective" if verdict.subject.segment else "objective"
            self._text.add(name, labels, verdict.target)
            self._text.add(f"{name}_breached", labels, verdict.breached_since is not None)
            self._text.add(f"{name}_evidence", labels, verdict.evidence)
            self._text.add(f"{name}_enough_data", labels, verdict.enough_data)
            if why := why_not_judged(verdict):
                self._text.add(f"{name}_unknown", labels | why, 1)

    def _add_join(self, view: View) -> None:
        add = self._text.add
        ledger = view.ledger
        halves = [("", "answer")]
        if not view.config.longest_horizon and not ledger.by_about(Stat.PENDING):
            return
        for model in view.models:
            join = view.config.model(model).join
            labels = {"model": model}
            predicted, answered = ledger.of(Stat.PREDICTED, model), ledger.of(Stat.ANSWERED, model)
            if not (join or predicted):
                continue
            halves += [(model, half) for half in _HALVES]
            add("join_horizon_seconds", labels, join.horizon / 1000 if join else None)
            add("predictions_total", labels, predicted)
            add("answered_total", labels, answered)
            add("answered_ratio", labels, answered / predicted if predicted else None)
            for stat in (Stat.DEFAULTED, Stat.CORRECTED, Stat.UNUSABLE, Stat.WITHHELD):
                if stat is not Stat.WITHHELD or Sampling.WITHHELD & view.config.any_sampling:
                    add(f"{stat}_total", labels, ledger.of(stat, model))
            if view.config.picker_of(model) == model or ledger.of(Stat.PICKED, model):
                add("picked_total", labels, ledger.of(Stat.PICKED, model))
                add("reviews_open", labels, ledger.of(Stat.OPEN_PICKS, model))
                add("unpicked_answers_total", labels, ledger.of(Stat.UNPICKED_ANSWERS, model))
            if (join and join.vote) or ledger.of(Stat.DISPUTED, model):
                add("disputed", labels, ledger.of(Stat.DISPUTED, model))
            counts = list(accumulate(ledger.of(Stat.DELAY, model, bound) for bound in DELAY_BOUNDS))
            for bound, count in zip(DELAY_BOUNDS, counts, strict=True):
                add("answer_delay_seconds", labels | {"le": bound}, count, "_bucket")
            add("answer_delay_seconds", labels, counts[-1], "_count")
            add("answer_delay_seconds", labels, ledger.of(Stat.DELAY_SECONDS, model), "_sum")
        for model, half in halves:
            labels = {"model": model, "half": half}
            add("pending", labels, ledger.of(Stat.PENDING, model, half))
            for stat in (Stat.EXPIRED, Stat.REPEATED):
                add(f"{stat}_total", labels, ledger.of(stat, model, half))
