"""One self-contained file to send to a colleague. It has no script, and asks for nothing."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from recalld.parsing.times import iso
from recalld.pipeline.history import StoredHistory
from recalld.query.view import View
from recalld.reports.terminal import amount, share, subject
from recalld.scores.card import each_card
from recalld.scores.changes import Shares
from recalld.scores.ratios import ratio
from recalld.summary.breaches import breaches
from recalld.summary.detail import confusion_grid, detail
from recalld.summary.history import Question, past, period_points
from recalld.summary.overview import class_in_focus

_MOST_ROWS = 10
_MOST_BREACHES = 50


def html_report(
    stored: StoredHistory, views: Iterable[tuple[str, View | None]], asked: Question
) -> str:
    loader = FileSystemLoader(Path(__file__).parent)
    pages = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"share": share, "amount": amount, "subject": subject}
    models = (_model(stored, view, model, asked) for model, view in views if view)
    return pages.get_template("report.html").render(
        models=[each for each in models if each["points"]],
        by=asked.periods.by,
        zone=asked.periods.zone,
        now=iso(asked.now),
    )


def _model(stored: StoredHistory, view: View, model: str, asked: Question) -> dict[str, Any]:
    class_ = asked.class_ or class_in_focus(view, model)
    asked = asked._replace(segment="", value=None)
    found = past(stored, view.config, model, asked, view)
    [total] = each_card(found.total)
    first, last = iso(found.starts[0] if found.starts else 0), iso(asked.until)
    return {
        "name": model,
        "class": class_,
        "points": period_points(found, asked, class_),
        "matrix": confusion_grid(total),
        "segments": _changed(stored, view, model, asked, found.starts[-2:], class_),
        "detail": detail(view, model, "all", class_),
        "breaches": [
            each
            for each in breaches(view, model, _MOST_BREACHES)
            if each["onset"] < last and (each["end"] or last) > first
        ],
    }


def _changed(
    stored: StoredHistory,
    view: View,
    model: str,
    asked: Question,
    starts: list[int],
    class_: str | None,
) -> list[dict[str, Any]]:
    """The segment values whose recall, or accuracy, moved most surely between the last two
    periods."""
    if len(starts) < 2:
        return []
    rows = []
    for segment in view.config.model(model).segments:
        found = past(
            stored, view.config, model, asked._replace(segment=segment, since=starts[0]), view
        )
        shares = Shares.of(found.cards.matrices, "recall", class_ or "")
        values, noise = np.where(found.cards.whole, shares.value, np.nan), shares.variance
        places = {key: at for at, key in enumerate(zip(found.scopes, found.starts, strict=True))}
        for scope in sorted(set(found.scopes)):
            was, now = (places.get((scope, start)) for start in starts)
            if (
                was is not None
                and now is not None
                and abs(change := values[now] - values[was]) >= 0
            ):
                sureness = abs(
                    float(np.nan_to_num(ratio(change, np.sqrt(noise[now] + noise[was]))))
                )
                figures = {"before": values[was], "after": values[now], "sureness": sureness}
                rows.append({"segment": segment, "value": scope.value, **figures})
    return sorted(rows, key=lambda row: -row["sureness"])[:_MOST_ROWS]
