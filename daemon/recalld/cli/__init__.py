"""The `recalld` command. Each subcommand is a file here."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from recalld import __version__
from recalld.daemon.allocator import collector_paused
from recalld.errors import Failure
from recalld.logs import log, start_logging

__all__ = ["main"]

# NumPy would start a thread for each core, and recalld gives them no work.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

_COMMANDS = (
    "init",
    "run",
    "demo",
    "report",
    "backtest",
    "slices",
    "compare",
    "sample",
    "peek",
    "check",
    "export",
    "state",
)
"""Each is a file here, with a function of that name, or with a group of commands as `app`."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, by default the process's own. Always ends by raising SystemExit."""
    start_logging("brief")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    with collector_paused():
        app = _app_for(sys.argv[1:] if arguments is None else arguments)
    try:
        app(arguments, prog_name="recalld")
    except Failure as failure:
        log.error("%s", failure)
        sys.exit(failure.exit_status)


def _app_for(arguments: Sequence[str]) -> typer.Typer:
    """Loads only the command that is asked for, so that it starts sooner. Help needs them all."""
    app = typer.Typer(
        callback=_options,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [name for name in _COMMANDS if name in arguments[:1]] or _COMMANDS:
        module = import_module(f"recalld.cli.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command()(getattr(module, name))
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"recalld {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Live accuracy, precision, recall and F1 of production classifiers."""
