"""What `backtest` prints."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from recalld.reports.terminal import share, subject, table, text
from recalld.summary.shapes import Explained

_MOST_EXAMPLES = 10


def breaches_shown(breaches: Sequence[Explained]) -> Iterator[RenderableType]:
    if not breaches:
        yield "No objective would have been breached."
        return
    rows = [
        (b["model"], subject(b), b["kind"], b["onset"], b["start"], b["end"] or "still breached")
        for b in breaches
    ]
    yield table(("model", "objective", "kind", "onset", "start", "end"), rows, words=6)
    for breach in breaches:
        yield from ("", *breach_shown(breach))


def breach_shown(breach: Explained) -> Iterator[RenderableType]:
    yield text(f"{breach['model']}, from {breach['onset']}: {breach['summary']}")
    yield text(f"  Diagnosis: {breach['diagnosis']}. {breach['diagnosis_summary']}", "bold")
    yield text(f"  Next step: {breach['next_step']}")
    for each in breach["evidence"]:
        was, now = share(each["before"]), share(each["during"])
        yield text(f"  {each['title']}: {was} before, {now} during", "dim")
    for cell in breach["confusions"]:
        yield text(
            f"  The answer {cell['answer']} was predicted as {cell['prediction']} in "
            f"{cell['during']:.1%} of cases, up from {cell['before']:.1%}."
        )
    if ids := [each["id"] for each in breach["examples"] if each["id"]]:
        yield text(f"  Examples: {', '.join(ids[:_MOST_EXAMPLES])}")
