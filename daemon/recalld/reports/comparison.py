"""What `compare` prints."""

from collections.abc import Iterator

from rich.console import RenderableType

from recalld.names import counted
from recalld.reports.terminal import amount, share, subject, table, text
from recalld.summary.shapes import Compared, DifferenceRow

_COLOURS = {"better": "green", "no worse": "green", "worse": "red", "undecided": "yellow"}


def comparison_shown(told: Compared) -> Iterator[RenderableType]:
    own, base = told["value"] or told["model"], told["baseline"]
    how = (
        f"paired, on {counted(told['pairs'], 'answered id')} that both predicted"
        if told["kind"] == "paired"
        else f"unpaired, on {amount(told['pairs'])} and {amount(told['baseline_pairs'])} pairs "
        "from the time in which both ran"
    )
    yield text(f"{own} against {base} in {told['window']}: {how}", "bold")
    headings = ("ratio", own, base, "difference", "95% bounds", "verdict", "wins / losses / ties")
    yield table(
        headings[: 6 + (told["kind"] == "paired")],
        (_cells(row)[: 6 + (told["kind"] == "paired")] for row in told["ratios"]),
    )
    for note in (
        *dict.fromkeys(row["why"] for row in told["ratios"] if "why" in row),
        *told["notes"],
    ):
        yield text(note, "yellow")
    for side, examples in told["examples"].items():
        if ids := [each["id"] for each in examples if each["id"]]:
            yield text(f"Some {side}: {', '.join(ids)}")
    yield text(told["summary"], f"bold {_COLOURS[told['verdict']]}")


def _cells(row: DifferenceRow) -> tuple[object, ...]:
    known = row["difference"] is not None
    return (
        subject(row),
        share(row["ratio"]),
        share(row["baseline_ratio"]),
        f"{row['difference']:+.3f}" if known else "-",
        f"{row['lower']:+.3f} to {row['upper']:+.3f}" if known else "-",
        text(row["verdict"], _COLOURS[row["verdict"]]),
        f"{row['wins']:,} / {row['losses']:,} / {row['ties']:,}" if "wins" in row else "",
    )
