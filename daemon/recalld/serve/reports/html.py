"""One self-contained file to send to a colleague. It has no script, and asks for nothing."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from math import floor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from recalld.analysis.query.view import View
from recalld.analysis.scores.card import each_card
from recalld.analysis.scores.changes import Shares
from recalld.analysis.summary.breaches import breaches
from recalld.analysis.summary.detail import confusion_grid, detail
from recalld.analysis.summary.history import Question, past, period_points
from recalld.analysis.summary.overview import four_ratios
from recalld.analysis.summary.shapes import PeriodPoint, WeakSlice
from recalld.analysis.summary.slices import slices_asked
from recalld.arrays import ratio
from recalld.errors import ConfigError
from recalld.ingest.parsing.times import iso
from recalld.serve.reports.terminal import amount, share, subject

_LEFT = 38
_WIDTH = 370
_BOTTOM = 108
_HEIGHT = 100
_MOST_ROWS = 10
_MOST_BREACHES = 50


class Dot(NamedTuple):
    x: float
    y: float
    complete: bool


class Chart(NamedTuple):
    """The texts are the data of SVG paths."""

    low: float
    line: str
    intervals: str
    target: float | None
    dots: list[Dot]


def chart(
    points: Sequence[Mapping[str, Any]], ratio: str, until: int, target: float | None
) -> Chart:
    """The frame takes in every interval. The line breaks at a period with no ratio."""
    known = [each for each in points if each[ratio] is not None]
    least = min([target or 1, *(each.get(f"{ratio}_lower", each[ratio]) for each in known)])
    low = max(0, floor(least * 10 - 0.1) / 10)
    start = points[0]["time"]
    end = max(points[-1]["end"], until)

    def y(value: float) -> float:
        return round(_BOTTOM - _HEIGHT * (value - low) / (1 - low), 1)

    line = ""
    intervals = ""
    dots = []
    drawn_until = None
    for each in known:
        x = round(_LEFT + _WIDTH * ((each["time"] + each["end"]) / 2 - start) / (end - start), 1)
        if f"{ratio}_lower" in each:
            intervals += f"M{x} {y(each[f'{ratio}_lower'])}V{y(each[f'{ratio}_upper'])}"
        goes_on = each["complete"] and each["time"] == drawn_until
        if each["complete"]:
            line += f"{'L' if goes_on else 'M'}{x} {y(each[ratio])}"
            drawn_until = each["end"]
        if len(known) < 60 or not goes_on:
            dots.append(Dot(x, y(each[ratio]), each["complete"]))
    return Chart(low, line, intervals, y(target) if target else None, dots)


def html_report(view: View, models: Sequence[str], asked: Question) -> str:
    def clock(time: str) -> str:
        return f"{datetime.fromisoformat(time).astimezone(asked.periods.zone):%Y-%m-%d %H:%M}"

    pages = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"share": share, "amount": amount, "subject": subject, "clock": clock}
    sections = [each for model in models for each in _sections(view, model, asked)]
    return pages.get_template("report.html").render(
        sections=sorted(sections, key=lambda each: (not each["open"], not each["ended"])),
        stopped=[]
        if asked.segment
        else [_stopped(view, m) for m in models if m not in {each["model"] for each in sections}],
        first=min((each["points"][0]["period"] for each in sections), default=None),
        last=asked.periods.name(asked.periods.start(asked.until - 1)),
        chart=chart,
        by=asked.periods.by,
        zone=asked.periods.zone,
        now=iso(asked.now),
        until=min(asked.until, asked.periods.start(asked.now)),
    )


def _sections(view: View, model: str, asked: Question) -> Iterator[dict[str, Any]]:
    """One for the model or, if a segment is asked for, one for each of its values."""
    named = asked.class_ and view.config.model(model).respelt(asked.class_)
    class_ = named or view.class_in_focus(model)
    found = past(view, model, asked)
    shown = detail(view, model, "all", class_)
    every_breach = breaches(view, model, _MOST_BREACHES)
    for scope, total in zip(sorted(set(found.scopes)), each_card(found.totals), strict=True):
        if asked.value not in (None, scope.value):
            continue
        points = period_points(found, asked, class_, scope.value)
        first = iso(points[0]["time"])
        last = iso(asked.until)
        own = [
            each
            for each in every_breach
            if _bears_on(each, *scope[1:])
            and each["onset"] < last
            and (each["end"] or last) > first
        ]
        compared = points[-2:] if len(points) > 1 and not scope.segment else []
        yield {
            "name": f"{model}, where {scope.segment} is {scope.value}" if scope.segment else model,
            "model": model,
            "is_whole": not scope.segment,
            "class": class_,
            "points": points,
            "total": four_ratios(total, class_),
            "matrix": confusion_grid(total),
            "segments": _changed(view, model, asked, compared, class_),
            "detail": shown,
            "slices": [] if scope.segment else _slices(view, model, class_, first, last),
            "objectives": [each for each in shown["objectives"] if _bears_on(each, *scope[1:])],
            "is_breached_as_a_whole": any(
                g["since"] and not g["segment"] for g in shown["objectives"]
            ),
            "open": [each for each in own if not each["end"]],
            "ended": [each for each in own if each["end"]],
        }


def _stopped(view: View, model: str) -> dict[str, Any]:
    """What the report says of a model that has no event in its time."""
    last = max(view.newest.get((model, half), 0) for half in ("prediction", "answer"))
    still_open = [each for each in breaches(view, model, 1) if not each["end"]]
    return {"name": model, "last": iso(last), "breach": next(iter(still_open), None)}


def _slices(view: View, model: str, class_: str | None, since: str, until: str) -> list[WeakSlice]:
    if view.has_details and view.config.model(model).features:
        with suppress(ConfigError):  # the report says elsewhere why a ratio is unknown
            return slices_asked(view, model, {"class": class_, "since": since, "until": until})
    return []


def _bears_on(goal: Mapping[str, object], segment: str, value: str) -> bool:
    """Whether an objective belongs in the report. One value's has only that value's own."""
    return not segment or (goal.get("segment"), goal.get("value")) == (segment, value)


def _changed(
    view: View,
    model: str,
    asked: Question,
    points: list[PeriodPoint],
    class_: str | None,
) -> list[dict[str, Any]]:
    """The segment values whose recall, or accuracy, moved most surely between two periods."""
    starts = [each["time"] for each in points]
    rows = []
    for segment in view.config.model(model).segments if starts else ():
        question = asked._replace(segment=segment, since=starts[0])
        found = past(view, model, question)
        shares = Shares.of(found.cards.matrices, "recall", class_ or "")
        values = np.where(found.cards.whole, shares.value, np.nan)
        noise = shares.variance
        places = {key: at for at, key in enumerate(zip(found.scopes, found.starts, strict=True))}
        for scope in sorted(set(found.scopes)):
            was, now = (places.get((scope, start)) for start in starts)
            if was is None or now is None or np.isnan(change := values[now] - values[was]):
                continue
            sureness = abs(float(np.nan_to_num(ratio(change, np.sqrt(noise[now] + noise[was])))))
            figures = {"before": values[was], "after": values[now], "sureness": sureness}
            rows.append({"segment": segment, "value": scope.value, **figures})
    return sorted(rows, key=lambda row: -row["sureness"])[:_MOST_ROWS]
