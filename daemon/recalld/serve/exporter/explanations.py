"""The series that explain an open breach, and those of features, comparisons and gaps."""

from collections.abc import Iterable

import numpy as np

from recalld.analysis.features.changes import drifts, missing_shares
from recalld.analysis.features.rows import inputs_of
from recalld.analysis.query.comparisons import Comparison, configured
from recalld.analysis.query.counts import ALL
from recalld.analysis.query.view import View
from recalld.analysis.summary.breaches import explained
from recalld.analysis.summary.conditions import Condition, Current, current_breaches, leading_change
from recalld.analysis.summary.gaps import gap_rows
from recalld.serve.exporter.text import Text


def add_breaches(text: Text, view: View) -> None:
    for current in current_breaches(view):
        _add_breach(text, view, current)


def add_conditions(text: Text, conditions: Iterable[Condition]) -> None:
    for name, labels, value in conditions:
        text.add(f"alert_{name}", labels, value)


def _add_breach(text: Text, view: View, current: Current) -> None:
    breach, verdict, leads, labels = current
    explanation = explained(view, breach, verdict)
    prefix = "segment_" if breach.subject.segment else ""
    figures = {
        "incident": verdict.target if leads else None,
        "breach_onset_timestamp_seconds": breach.onset / 1000,
        "breach_ratio": explanation["during"],
        "breach_ratio_before": explanation["before"],
        "breach_deeper_ratio": breach.deeper and breach.deeper[1],
    }
    for name, figure in figures.items():
        text.add(prefix + name, labels, figure)
    text.add(f"{prefix}breach_diagnosis", labels | {"diagnosis": explanation["diagnosis"]}, 1)
    for place in explanation["where"][:1]:
        # A feature's values are users' data.
        lead = {
            "segment": place["segment"],
            "value": "" if "is_feature" in place else place["value"],
        }
        text.add("breach_explained_ratio", labels | lead, place["explains"])


def add_features(text: Text, view: View, model: str) -> None:
    if not (inputs := inputs_of(view, model)):
        return
    windows = [each for each in view.config.every_window if not each.last]
    rows = inputs.predictions
    figures = {
        "feature_drift": dict(zip(rows.features, drifts(view, rows, windows), strict=True)),
        "feature_missing_ratio": missing_shares(view, model, windows),
    }
    for name, by_feature in figures.items():
        for feature, values in by_feature.items():
            for window, value in zip(windows, values.tolist(), strict=True):
                labels = {"model": model, "window": window.name, "feature": feature}
                text.add(name, labels, None if np.isnan(value) else value)
    if lead := leading_change(view, model, inputs):
        labels = {"model": model, "feature": lead["feature"], "change": lead["change"]}
        text.add("alert_feature_changed", labels, 1)


def add_gaps(text: Text, view: View, model: str) -> None:
    for window in view.config.every_window:
        for row in gap_rows(view, model, window):
            labels = {"model": model, "segment": row["segment"], "value": row["value"]}
            labels |= {"metric": row["metric"], "class": row["class"] or ""}
            if row["exceeded"] and window == ALL:
                text.add("segment_gap_exceeded", labels, row["gap"])
            for end, value in {
                "": row["gap"],
                "_lower": row["lower"],
                "_upper": row["upper"],
            }.items():
                text.add(f"segment_gap{end}", labels | {"window": window.name}, value)


def add_differences(text: Text, view: View, model: str, of_segments: bool) -> None:
    for own, base in configured(view, model):
        if bool(own.segment) != of_segments:
            return
        labels = {"model": model, "baseline": base.value or base.model}
        labels |= {"segment": own.segment, "value": own.value} if of_segments else {}
        name = "segment_difference" if of_segments else "difference"
        for window in (each for each in view.config.every_window if not each.last):
            for metric, classes, found in Comparison(view, own, base, window).differences():
                ends = {"": found.value, "_lower": found.lower, "_upper": found.upper}
                for at in np.flatnonzero(np.isfinite(found.lower)).tolist():
                    about = labels | {"metric": metric, "class": classes[at], "window": window.name}
                    for end, values in ends.items():
                        text.add(name + end, about, values[at])
