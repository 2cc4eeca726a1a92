"""`recalld report`."""

import json
import sys
from typing import Annotated, Literal

from rich.console import Group
from typer import Option

from recalld.cli.options import ConfigPath, Encoding, Inputs, configured
from recalld.cli.replay import replay
from recalld.errors import Failure
from recalld.exporter.exposition import Exposition
from recalld.logs import log
from recalld.reports import scores as forms
from recalld.reports import terminal


def report(
    files: Inputs,
    config: ConfigPath = None,
    form: Annotated[Literal["table", "json", "prometheus"], Option("--format")] = "table",
    strict: Annotated[bool, Option("--strict", help="Exit 1 if a record is refused.")] = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Score the events in files."""
    loop, refused = replay(files, configured(config), encoding)
    view = loop.view()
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
    if strict and refused:
        raise Failure("--strict allows no refused record.")
