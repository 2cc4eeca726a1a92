"""What `backtest` prints."""

from collections.abc import Sequence
from typing import Any

from rich.console import RenderableType

from recalld.objectives.verdicts import Breach
from recalld.parsing.times import iso
from recalld.reports.terminal import subject, table


def breaches_data(breaches: Sequence[Breach]) -> list[dict[str, Any]]:
    return [
        {"model": s.model, "metric": s.metric, "class": s.class_ or None, "kind": s.kind}
        | ({"segment": s.segment, "value": s.value} if s.segment else {})
        | {"start": iso(start), "end": end and iso(end)}
        for s, start, end in breaches
    ]


def breaches_table(breaches: Sequence[Breach]) -> RenderableType:
    if not breaches:
        return "No objective would have been breached."
    rows = [
        (b["model"], subject(b), b["kind"], b["start"], b["end"] or "still breached")
        for b in breaches_data(breaches)
    ]
    return table(("model", "objective", "kind", "start", "end"), rows, words=5)
