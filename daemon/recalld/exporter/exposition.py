"""A view, and the daemon's health, as Prometheus metrics. Ratios are worked out on each scrape."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import HistogramMetricFamily, Metric, Sample, SummaryMetricFamily
from prometheus_client.process_collector import ProcessCollector

from recalld import __version__
from recalld.config.settings import Metrics
from recalld.counting.keys import WHOLE_MODEL, Scope
from recalld.errors import REASONS
from recalld.exporter.families import COUNTERS, GAUGES
from recalld.health import PARTS, Health
from recalld.join.matcher import DELAY_BOUNDS
from recalld.scoreboard.view import View

_HALVES = ("prediction", "answer")
_PLAIN_COUNTERS = {
    "records": "records_total",
    "passed_over": "passed_over_total",
    "from_future": "future_events_total",
    "scores_ignored": "ignored_scores_total",
}


class Exposition:
    """A collector for one scrape."""

    def __init__(self, settings: Metrics) -> None:
        self._settings = settings
        self._others: list[Metric] = []
        self._families = {
            name: Metric(f"recalld_{name.removesuffix('_total')}", text, kind)
            for kind, families in (("gauge", GAUGES), ("counter", COUNTERS))
            for name, text in families.items()
            if self._wanted(name)
        }

    def collect(self) -> Iterable[Metric]:
        return [family for family in (*self._families.values(), *self._others) if family.samples]

    def text(self) -> bytes:
        return generate_latest(self)

    def add_scores(self, view: View) -> None:
        for model in view.models:
            for window in view.sums:
                for scope in (WHOLE_MODEL, *view.segments(model)):
                    self._add_window(view, model, window, scope)
            self._add_totals(view, model)
        self._add_verdicts(view)
        self._add_join(view)
        for reason in REASONS:
            self._add(
                "rejected_total", {"reason": reason}, view.ledger.get(("rejected", reason), 0)
            )
        for counter, family in _PLAIN_COUNTERS.items():
            self._add(family, {}, view.ledger.get((counter,), 0))

    def add_progress(self, view: View) -> None:
        """What only a running daemon has to tell of the counts."""
        for (model, half), time in view.newest.items():
            self._add("last_event_timestamp_seconds", {"model": model, "half": half}, time / 1000)
        for name, used in view.limits_used.items():
            self._add("limit", {"limit": name}, getattr(view.config.limits, name))
            self._add("limit_used", {"limit": name}, used)
        # From 0, or increase() would miss the first and only loss.
        topics = {(topic,): 0.0 for topic in view.config.kafka.topic_names}
        for [topic], lost in (topics | view.counters("lost")).items():
            self._add("lost_offsets_total", {"topic": topic}, lost)
        for [source], times in (topics | view.counters("restarted")).items():
            self._add("source_restarts_total", {"source": source}, times)

    def add_health(self, health: Health) -> None:
        self._add("build_info", {"version": __version__}, 1)
        self._add("ready", {}, not health.unready())
        self._add("config_last_reload_successful", {}, health.config_loaded)
        self._add("last_commit_timestamp_seconds", {}, health.last_commit)
        problems = health.problems()
        for part in PARTS:
            self._add("problem", {"part": part}, part in problems)
        for (topic, partition), lag in sorted(health.lag.items()):
            self._add("consumer_lag_records", {"topic": topic, "partition": str(partition)}, lag)
        if self._wanted("commit_duration_seconds"):
            name, text = "recalld_commit_duration_seconds", "Time taken to store and apply a batch."
            self._others.append(
                SummaryMetricFamily(name, text, health.commits, health.commit_seconds)
            )
        self._others += ProcessCollector(registry=None).collect()

    def _add_window(self, view: View, model: str, window: str, scope: Scope) -> None:
        card, labels, prefix = (
            view.card(model, window, scope),
            {"model": model, "window": window},
            "",
        )
        if scope != WHOLE_MODEL:
            labels, prefix = labels | {"segment": scope[0], "value": scope[1]}, "segment_"
        elif window == "all" and card.scored:
            self._add("model_info", {"model": model, "positive": card.settings.positive_class}, 1)
        for name, value in card.overall.items():
            self._add(prefix + name, labels, value)
        for class_, scores in card.by_class.items():
            own = labels | {"class": class_}
            for name, value in scores.items():
                self._add(prefix + name, own, value)
            for outcome, value in card.matrix.outcomes[class_]._asdict().items():
                self._add(prefix + "outcomes", own | {"outcome": outcome}, value)
        for answer, prediction, weight in card.matrix.largest(self._settings.confusion_cells):
            cell = labels | {"answer": answer, "prediction": prediction}
            self._add(prefix + "confusion", cell, weight)

    def _add_totals(self, view: View, model: str) -> None:
        counted = view.counted(model)
        self._add("pairs_total", {"model": model}, counted.whole.pairs)
        for class_ in dict.fromkeys((*counted.outcomes, *view.config.model(model).classes)):
            labels, (tp, fp, fn, _) = (
                {"model": model, "class": class_},
                counted.outcomes.get(class_, (0, 0, 0, 0)),
            )
            self._add("true_positives_total", labels, tp)
            self._add("false_positives_total", labels, fp)
            self._add("false_negatives_total", labels, fn)

    def _add_verdicts(self, view: View) -> None:
        for verdict in view.verdicts:
            model, metric, class_, kind, segment, value = verdict.subject
            labels = {"model": model, "metric": metric, "class": class_, "kind": kind}
            name = "segment_objective" if segment else "objective"
            if segment:
                labels |= {"segment": segment, "value": value}
            self._add(name, labels, verdict.target)
            self._add(f"{name}_breached", labels, verdict.breached_since is not None)
            self._add(f"{name}_evidence", labels, verdict.evidence)
            self._add(f"{name}_enough_data", labels, verdict.enough_data)

    def _add_join(self, view: View) -> None:
        if not view.config.longest_horizon and not view.counters("pending"):
            return
        ledger, text = view.ledger, "Time from a prediction to its first answer."
        delays = HistogramMetricFamily("recalld_answer_delay_seconds", text, labels=["model"])
        halves = [("", "answer")]
        for model in view.models:
            join, labels = view.config.model(model).join, {"model": model}
            predicted, answered = (ledger.get((n, model), 0) for n in ("predicted", "answered"))
            if not (join or predicted):
                continue
            halves += [(model, half) for half in _HALVES]
            self._add("join_horizon_seconds", labels, join.horizon / 1000 if join else None)
            self._add("predictions_total", labels, predicted)
            self._add("answered_total", labels, answered)
            self._add("answered_ratio", labels, answered / predicted if predicted else None)
            for name in ("defaulted", "corrected"):
                self._add(f"{name}_total", labels, ledger.get((name, model), 0))
            counts = accumulate(ledger.get(("delay", model, bound), 0) for bound in DELAY_BOUNDS)
            buckets = list(zip(DELAY_BOUNDS, counts, strict=True))
            delays.add_metric([model], buckets, ledger.get(("delay_seconds", model), 0))
        for model, half in halves:
            labels = {"model": model, "half": half}
            self._add("pending", labels, ledger.get(("pending", model, half), 0))
            for name in ("expired", "repeated"):
                self._add(f"{name}_total", labels, ledger.get((name, model, half), 0))
        if self._wanted("answer_delay_seconds"):
            self._others.append(delays)

    def _add(self, name: str, labels: dict[str, str], value: float | None) -> None:
        if value is not None and (family := self._families.get(name)):
            family.samples.append(Sample(f"recalld_{name}", labels, value))

    def _wanted(self, name: str) -> bool:
        included, excluded = (
            any(fnmatchcase(name, pattern.removeprefix("recalld_")) for pattern in patterns)
            for patterns in (self._settings.include, self._settings.exclude)
        )
        return included and not excluded
