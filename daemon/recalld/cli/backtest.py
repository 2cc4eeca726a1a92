"""`recalld backtest`."""

import json
from typing import Annotated, Literal

from rich.console import Group
from typer import Option

from recalld.analysis.summary.breaches import breaches
from recalld.cli.options import ConfigPath, Encoding, Inputs, Rehearse, configured, replayed
from recalld.errors import ConfigError
from recalld.logs import log
from recalld.names import show
from recalld.serve.reports import terminal
from recalld.serve.reports.scores import breaches_shown


def backtest(
    files: Inputs,
    config: ConfigPath = None,
    form: Annotated[Literal["table", "json"], Option("--format")] = "table",
    rehearse: Rehearse = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Show when each objective would have been breached."""
    settings = configured(config)
    if not any(model.objectives for model in settings.every_model):
        raise ConfigError("There is nothing to test. Give a config that has `objectives`.")
    loop, _ = replayed(files, settings, encoding, rehearse=rehearse)
    view = loop.view()
    verdicts = view.verdicts
    if not verdicts:
        log.warning("No objective applies to a model in these files.")
    for subject in (v.subject for v in verdicts if not (v.enough_data or v.unknown)):
        log.warning(
            "model %s: at the end there is too little data to judge %s. "
            "Do the records have timestamps?",
            show(subject.model),
            f"{subject.metric} of {show(subject.class_)}" if subject.class_ else subject.metric,
        )
    found = breaches(view)
    if form == "json":
        print(json.dumps(found, indent=2))
    else:
        terminal.console().print(Group(*breaches_shown(found)))
