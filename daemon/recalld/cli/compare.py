"""`recalld compare`."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from rich.console import Group, RenderableType
from typer import Argument, Option

from recalld.analysis.summary.comparison import comparisons
from recalld.analysis.summary.shapes import Compared, DifferenceRow
from recalld.cli.options import ConfigPath, Encoding, Url, configured, replayed
from recalld.config.load import load_alone, load_config
from recalld.errors import ConfigError
from recalld.names import counted
from recalld.serve.remote import ask
from recalld.serve.reports import terminal
from recalld.serve.reports.terminal import amount, share, subject, table, text

_WORSE = 3
_UNDECIDED = 4
Ratio = Literal["recall", "precision", "accuracy", "macro_f1"]


def compare(
    model: Annotated[str, Argument(help="The new model, or the one that has the versions.")],
    files: Annotated[list[Path] | None, Argument(metavar="[FILE...]")] = None,
    config: ConfigPath = None,
    url: Url = None,
    baseline: Annotated[str | None, Option(help="A model, or SEGMENT=VALUE.")] = None,
    value: Annotated[str | None, Option(help="One value of that segment, not each.")] = None,
    metric: Annotated[Ratio | None, Option(help="The ratio that decides.")] = None,
    class_: Annotated[str | None, Option("--class")] = None,
    margin: Annotated[str, Option(help="How much worse is still good enough.")] = "0",
    window: str | None = None,
    anyway: Annotated[
        bool, Option("--anyway", help="Even if the two never ran at the same time.")
    ] = False,
    form: Annotated[Literal["table", "json"], Option("--format")] = "table",
    encoding: Encoding = "utf-8",
) -> None:
    """Compare a model with its baseline. Exits 0 if no worse, 3 if worse and 4 if undecided."""
    if bool(url) == bool(files):
        raise ConfigError("Give either files or --url.")
    asked = {"model": model, "baseline": baseline, "value": value, "metric": metric}
    asked |= {"class": class_, "margin": margin, "window": window}
    asked["anyway"] = "true" if anyway else None
    if url:
        own = load_alone(config, {}).http.read_token
        token = os.environ.get("RECALLD_TOKEN", "").strip() or (own and own.get_secret_value())
        found: list[Compared] = ask(url, "GET", "/v1/compare", asked, token or None)
    else:
        settings = configured(config)
        if baseline:
            segment, equals, of_segment = baseline.partition("=")
            by_segment = equals and segment in settings.model(model).segments
            named = {"segment": segment, "value": of_segment} if by_segment else baseline
            settings = load_config(config, {("models", model, "baseline"): named})
        found = comparisons(replayed(files or [], settings, encoding)[0].view(), asked)
    worst = min(
        found, key=lambda each: (each["verdict"] != "worse", each["verdict"] != "undecided")
    )
    if form == "json":
        print(
            json.dumps(worst | {"others": [each for each in found if each is not worst]}, indent=2)
        )
    else:
        terminal.console().print(
            Group(*(line for each in found for line in comparison_shown(each)))
        )
    raise SystemExit({"worse": _WORSE, "undecided": _UNDECIDED}.get(worst["verdict"], 0))


_COLOURS = {"better": "green", "no worse": "green", "worse": "red", "undecided": "yellow"}


def comparison_shown(comparison: Compared) -> Iterator[RenderableType]:
    own = comparison["value"] or comparison["model"]
    base = comparison["baseline"]
    how = (
        f"paired, on {counted(comparison['pairs'], 'answered id')} that both predicted"
        if comparison["kind"] == "paired"
        else f"unpaired, on {amount(comparison['pairs'])} and "
        f"{amount(comparison['baseline_pairs'])} pairs from the time in which both ran"
    )
    yield text(f"{own} against {base} in {comparison['window']}: {how}", "bold")
    headings = ("ratio", own, base, "difference", "95% bounds", "verdict", "wins / losses / ties")
    yield table(
        headings[: 6 + (comparison["kind"] == "paired")],
        (_cells(row)[: 6 + (comparison["kind"] == "paired")] for row in comparison["ratios"]),
    )
    for note in (
        *dict.fromkeys(row["why"] for row in comparison["ratios"] if "why" in row),
        *comparison["notes"],
    ):
        yield text(note, "yellow")
    for side, examples in comparison["examples"].items():
        if ids := [each["id"] for each in examples if each["id"]]:
            yield text(f"Some {side}: {', '.join(ids)}")
    yield text(comparison["summary"], f"bold {_COLOURS[comparison['verdict']]}")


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
