"""History as a table for a terminal, and as CSV."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType

from recalld.reports.terminal import amount, share, table, text
from recalld.summary.history import HistoryRow

if TYPE_CHECKING:
    from _typeshed import SupportsWrite

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_NUMBER = re.compile(r"[+-]?[0-9]+(?:\.[0-9]+)?")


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


def write_csv(rows: Sequence[HistoryRow], out: "SupportsWrite[str]") -> None:
    writer = csv.DictWriter(
        out, list({key: 0 for row in rows for key in row}), lineterminator="\r\n"
    )
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)


def _cell(value: object) -> object:
    """A spreadsheet would run a name that begins like a formula.

    >>> [_cell(value) for value in ("=cmd()", "-1", "a-b", True)]
    ["'=cmd()", '-1', 'a-b', 'true']
    """
    if isinstance(value, bool):
        return str(value).lower()
    runs = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if runs else value
