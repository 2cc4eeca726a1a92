"""Tables for a terminal. A user's text is never read as markup or as control codes."""

import sys
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def console() -> Console:
    width = None if sys.stdout.isatty() else 200
    return Console(markup=False, highlight=False, emoji=False, width=width)


def text(value: object, style: str = "") -> Text:
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value)), style)


def share(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def amount(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value == int(value) else f"{value:,.2f}"


def subject(goal: Mapping[str, object]) -> str:
    of = f" of {goal['class']}" if goal["class"] else ""
    where = f" where {goal['segment']} is {goal['value']}" if goal.get("segment") else ""
    metric = str(goal["metric"]).replace("f1", "F1").replace("_", " ")
    return f"{metric}{of}{where}"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], words: int = 1) -> Table:
    """The first `words` columns are set left, and the rest right."""
    found = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for at, heading in enumerate(headings):
        found.add_column(text(heading), justify="left" if at < words else "right", overflow="fold")
    for row in rows:
        found.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    return found


def verdict(state: str | None) -> Text:
    return text(
        state or "no objective", {"breached": "bold red", "met": "green"}.get(state or "", "dim")
    )
