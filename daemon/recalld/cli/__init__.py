"""The `recalld` command. Each subcommand is a file here."""

import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

# NumPy would start a thread for each core, and recalld gives them no work.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from recalld import __version__
from recalld.cli import (
    backtest,
    check,
    compare,
    demo,
    export,
    init,
    peek,
    report,
    run,
    sample,
    slices,
    state,
)
from recalld.errors import Failure
from recalld.logs import log, start_logging

__all__ = ["main"]

_app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    init.init,
    run.run,
    demo.demo,
    report.report,
    backtest.backtest,
    slices.slices,
    compare.compare,
    sample.sample,
    peek.peek,
    check.check,
    export.export,
):
    _app.command()(_command)
_app.add_typer(state.app, name="state")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"recalld {__version__}")
        raise typer.Exit


@_app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Live accuracy, precision, recall and F1 of production classifiers."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, by default the process's own. Always ends by raising SystemExit."""
    start_logging("brief")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    try:
        _app(arguments, prog_name="recalld")
    except Failure as failure:
        log.error("%s", failure)
        sys.exit(failure.exit_status)
