"""The series that explain an open breach, and those of the configured comparisons."""

import numpy as np

from recalld.exporter.text import Text
from recalld.query.comparisons import Comparison, configured
from recalld.query.view import View
from recalld.summary.breaches import explained


def add_breaches(text: Text, view: View) -> None:
    for verdict in view.verdicts:
        if verdict.breached_since is None:
            continue
        model, metric, class_, kind, segment, value = verdict.subject
        labels = {"model": model, "metric": metric, "class": class_, "kind": kind}
        labels |= {"segment": segment, "value": value} if segment else {}
        breach = verdict.breaches[-1]
        told, name = explained(view, breach, verdict), "segment_breach" if segment else "breach"
        text.add(f"{name}_onset_timestamp_seconds", labels, breach.onset / 1000)
        text.add(f"{name}_ratio", labels, told["during"])
        for place in told["where"][:1]:
            lead = {"segment": place["segment"], "value": place["value"]}
            text.add("breach_explained_ratio", labels | lead, place["explains"])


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
