"""History as a table for a terminal, and as CSV."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from rich.console import RenderableType

from recalld.reports.terminal import amount, share, table, text
from recalld.summary.history import HistoryRow


def history_tables(rows: Sequence[HistoryRow]) -> Iterator[RenderableType]:
    for model, group in groupby(rows, itemgetter("model")):
        own: list[Any] = list(group)
        words = ["period", "value", "class"] if "value" in own[0] else ["period", "class"]
        counts, ratios = ("predictions", "samples", "tp", "fp", "fn"), ("precision", "recall", "f1")
        lines = [
            (
                *(row[key] for key in words),
                *(amount(row[key]) for key in counts),
                *(share(row[key]) + (" " if row["complete"] else "*") for key in ratios),
                f"{row['recall_lower']:.3f} to {row['recall_upper']:.3f}"
                if row["recall"] is not None
                else "-",
            )
            for row in own
        ]
        yield text(f"Model {model}", "bold")
        headings = (*words, "predictions", "pairs", *counts[2:], *ratios, "recall's 95% interval")
        yield table(headings, lines, len(words))
        if not all(row["complete"] for row in own):
            yield text("* Not complete: answers can still change it.", "yellow")
        for why in list(dict.fromkeys(row["left_out"] for row in own if "left_out" in row))[:5]:
            yield text(f"In some periods, {why}", "yellow")
        yield ""
