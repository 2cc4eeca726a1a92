"""The daily or weekly message: each model's verdict, and how its ratio has moved."""

from typing import Any

from recalld.analysis.query.view import View
from recalld.analysis.summary.conditions import stopped
from recalld.analysis.summary.history import Question, past, period_points
from recalld.analysis.summary.overview import verdict_of
from recalld.config.serving import Receiver
from recalld.config.settings import Config
from recalld.config.values import in_words
from recalld.counts.periods import Periods
from recalld.serve.notify.senders import Summary

_MOST_LINES = 40
_MOST_IN_REPORT = 25
_PERIODS_IN_REPORT = 12
_FIRST = ("breached", "cannot be judged", "too little data")


def periods_of(config: Config, receiver: Receiver) -> Periods:
    zone = config.timezone
    return Periods("day" if receiver.summary == "daily" else "week", zone)


def summary_of(view: View, receiver: Receiver, start: int, with_report: bool) -> Summary:
    """The summary of the period that begins at `start`, for the receiver's models."""
    config = view.config
    periods = periods_of(view.config, receiver)
    models = [m for m in view.models if receiver.takes(config.model(m).labels | {"model": m})]
    silent = {c.labels["model"]: c.value for c in stopped(view) if c.name == "events_stopped"}
    asked = Question(periods, periods.start(start - 1), periods.end(start), view.now)
    rows: list[dict[str, Any]] = [
        _row(view, model, asked, start) | {"silent_seconds": silent.get(model)} for model in models
    ]
    rows.sort(key=_worst_first)
    lines = [_line(row, periods.by) for row in rows[:_MOST_LINES]]
    if rest := rows[_MOST_LINES:]:
        lines.append(f"And {len(rest):,} more, which are no worse.")
    title = f"recalld: the {periods.by} of {periods.name(start)[:10]}"
    html = None
    if with_report and config.history and rows:
        from recalld.serve.reports.html import html_report  # Jinja is slow to load

        for _ in range(_PERIODS_IN_REPORT - 2):
            asked = asked._replace(since=periods.start((asked.since or 0) - 1))
        html = html_report(view, [row["model"] for row in rows[:_MOST_IN_REPORT]], asked)
    return Summary(title, lines or ["No model has had an event."], rows, html)


def _row(view: View, model: str, asked: Question, start: int) -> dict[str, Any]:
    class_ = view.class_in_focus(model)
    points = period_points(past(view, model, asked), asked, class_) if view.config.history else []
    by_start: dict[int | None, Any] = {point["time"]: point for point in points}
    now, before = (by_start.get(time, {}) for time in (start, asked.since))
    metric = "recall" if class_ else "accuracy"
    return {
        "model": model,
        "verdict": verdict_of(view, model),
        "metric": metric,
        "class": class_,
        "value": now.get(metric),
        "lower": now.get(f"{metric}_lower"),
        "upper": now.get(f"{metric}_upper"),
        "before": before.get(metric),
        "complete": now.get("complete", True),
    }


def _worst_first(row: dict[str, Any]) -> tuple[bool, int, float]:
    rank = _FIRST.index(row["verdict"]) if row["verdict"] in _FIRST else len(_FIRST)
    known = None not in (row["value"], row["before"])
    return not row["silent_seconds"], rank, row["value"] - row["before"] if known else 0


def _line(row: dict[str, Any], by: str) -> str:
    line = f"{row['model']}: "
    if row["silent_seconds"]:
        line += f"no event for {in_words(1000 * row['silent_seconds'])}. Before that, "
    line += f"{row['verdict'] or 'no objective'}."
    name = f"Recall of {row['class']}" if row["class"] else "Accuracy"
    if row["value"] is None:
        return f"{line} {name} is not known for that {by}."
    line += f" {name} was {row['value']:.3f} ({row['lower']:.3f} to {row['upper']:.3f})"
    if row["before"] is not None:
        line += f", {row['value'] - row['before']:+.3f} on the {by} before"
    return line + ("." if row["complete"] else ". Answers can still change it.")
