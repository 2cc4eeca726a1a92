"""`recalld report`."""

import json
import sys
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, Literal

from rich.console import Group, RenderableType
from typer import Argument, Option

from recalld.analysis.query.view import View
from recalld.analysis.summary.gate import gate
from recalld.analysis.summary.history import (
    HistoryRow,
    Question,
    history_rows,
    past,
    why_too_coarse,
)
from recalld.cli.options import ConfigPath, Encoding, Rehearse, When, configured, replayed
from recalld.config.values import History, wall_clock
from recalld.counts.periods import By
from recalld.daemon.replay import stored_view
from recalld.errors import ConfigError, Failure
from recalld.logs import log
from recalld.names import nearest, show, some
from recalld.serve.exporter.exposition import Exposition
from recalld.serve.reports import scores as forms
from recalld.serve.reports import terminal
from recalld.serve.reports.terminal import amount, share, table, text
from recalld.serve.spreadsheets import as_csv

Form = Literal["table", "json", "prometheus", "csv", "html"]


def report(
    files: Annotated[
        list[Path] | None,
        Argument(
            metavar="[FILE...]",
            help="JSON Lines, JSON, CSV, TSV, Parquet or .xlsx; - is standard input.",
        ),
    ] = None,
    config: ConfigPath = None,
    form: Annotated[Form, Option("--format")] = "table",
    by: Annotated[
        By | None, Option(help="A row for each period, by the time of the prediction.")
    ] = None,
    since: When = None,
    until: When = None,
    timezone: Annotated[str | None, Option(help="Of the periods. [default: UTC]")] = None,
    state: Annotated[
        str | None, Option(metavar="PATH_OR_URL", help="Read a daemon's history.")
    ] = None,
    model: Annotated[str | None, Option(help="Only this model's history.")] = None,
    class_: Annotated[str | None, Option("--class", help="Only this class's history.")] = None,
    segment: Annotated[
        str | None, Option(metavar="NAME[=VALUE]", help="History by segment.")
    ] = None,
    sql: Annotated[
        bool, Option("--sql", help="Read the config's `sql` as well as the files.")
    ] = False,
    strict: Annotated[bool, Option("--strict", help="Exit 1 if a record is refused.")] = False,
    gated: Annotated[
        bool, Option("--gate", help="Exit 3 if an `at_least` is surely missed, and 4 if unsure.")
    ] = False,
    rehearse: Rehearse = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Score the events in files or tables, or show a history by period."""
    settings = configured(config, state)
    refused = status = 0
    sql = sql or (bool(settings.sql) and not (files or state))
    if bool(files or sql) == bool(state) or (sql and not settings.sql):
        raise ConfigError(
            "Give files, a config with `sql`, or else --state for a daemon's history."
        )
    if rehearse and state:
        raise ConfigError("--rehearse needs past records, so give files in place of --state.")
    asked = {"by": by, "since": since, "until": until, "timezone": timezone}
    asked |= {"model": model, "class": class_, "segment": segment}
    if gated:
        if state or any(asked.values()) or form not in ("table", "json"):
            raise ConfigError("--gate holds all of some files, and is shown as table or json.")
        every_model = settings.model_copy(update={"retire_after": None})
        loop, refused = replayed(files or [], every_model, encoding, sql, rehearse)
        status = _print_gate(loop.view(), form)
    elif not (state or any(asked.values()) or form in ("csv", "html")):
        loop, refused = replayed(files or [], settings, encoding, sql=sql, rehearse=rehearse)
        _print_scores(loop.view(), form)
    elif form == "prometheus":
        raise ConfigError("A history is shown as table, json, csv or html.")
    elif not state:
        zone = Question.of(settings, asked | {"since": None}, wall_clock()).periods.zone
        settings = settings.model_copy(update={"history": History(timezone=zone)})
        loop, refused = replayed(files or [], settings, encoding, sql, rehearse, history=True)
        _print_history(loop.view(), asked, form)
    else:
        with stored_view(settings, wall_clock()) as (view, _):
            _print_history(view, asked, form)
    if strict and refused:
        raise Failure("--strict allows no refused record.")
    if status:
        raise SystemExit(status)


def _print_gate(view: View, form: Form) -> int:
    """Returns the exit status."""
    found = gate(view)
    if form == "json":
        print(json.dumps(found, indent=2))
    else:
        terminal.console().print(Group(*forms.report(view)))
        terminal.console().print(text(f"Gate: {found['outcome']}.", "bold"))
        for line in found["summary"].splitlines():
            terminal.console().print(text(line), soft_wrap=True)
    return {"met": 0, "missed": 3, "undecided": 4}[found["outcome"]]


def _print_scores(view: View, form: Form) -> None:
    if form == "table":
        terminal.console().print(Group(*forms.report(view)))
    elif form == "json":
        print(json.dumps(forms.report_data(view), indent=2))
    else:
        exposition = Exposition(view.config.metrics)
        exposition.add_scores(view)
        sys.stdout.buffer.writelines(exposition.pieces())
        if exposition.shed:
            log.warning("%s", exposition.why_shed())


def _print_history(view: View, asked: dict[str, str | None], form: Form) -> None:
    question = Question.of(view.config, asked, view.now)
    only = asked["model"]
    models = sorted({*view.models, *view.retired})
    if only and only not in models:
        raise Failure(f"There is no history of {show(only)}.{nearest(only, models)}")
    rows = list[HistoryRow]()
    models = [only] if only else models
    for model in models:
        found = past(view, model, question)
        if found.too_coarse_until:
            log.warning("%s", why_too_coarse(found, question))
        rows += history_rows(found, question)
    if not rows and (form != "html" or question.segment):
        raise Failure("There is no history for that time, segment or model.")
    if form == "html":
        from recalld.serve.reports.html import html_report

        sys.stdout.buffer.write(html_report(view, models, question).encode())
    if form == "table":
        terminal.console().print(Group(*history_tables(rows)))
    elif form == "json":
        print(json.dumps(rows, indent=2))
    elif form == "csv":
        sys.stdout.buffer.write(as_csv(rows))


def history_tables(rows: Sequence[HistoryRow]) -> Iterator[RenderableType]:
    for model, group in groupby(rows, itemgetter("model")):
        own: list[Any] = list(group)
        words = ["period", "value", "class"] if "value" in own[0] else ["period", "class"]
        counts = ("predictions", "samples", "tp", "fp", "fn")
        ratios = ("precision", "recall", "f1")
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
        marks = {"late": "Records came late, and may count twice", "repaired": "Repaired"}
        for key, sentence in marks.items():
            if marked := list(dict.fromkeys(row["period"] for row in own if key in row)):
                yield text(f"{sentence}: {some(marked)}.", "yellow")
        for why in list(dict.fromkeys(row["left_out"] for row in own if "left_out" in row))[:5]:
            yield text(f"In some periods, {why}", "yellow")
        yield ""
