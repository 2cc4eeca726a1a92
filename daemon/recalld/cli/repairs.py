"""`recalld state replace`, `drop` and `erase`."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Argument, Option

from recalld.cli.options import ConfigPath, Encoding, StateName, Url, Yes, configured, progress_bar
from recalld.config.settings import Config
from recalld.config.values import wall_clock
from recalld.counts.periods import Period
from recalld.counts.plan import named_by
from recalld.daemon.erasing import erase as erase_ids
from recalld.daemon.journal import Journal
from recalld.daemon.loop import Loop
from recalld.daemon.recounting import Order, Recount
from recalld.daemon.repairs import Outcome, check, period_of, repair
from recalld.errors import ConfigError, Failure
from recalld.health import Health
from recalld.names import counted
from recalld.serve.remote import ask, replies
from recalld.serve.reports.terminal import amount, console, share, table, text
from recalld.state.store.opening import open_existing, open_store

Models = Annotated[list[str], Option("--model", metavar="NAME", help="It may be repeated.")]
Bound = Annotated[str, Option(metavar="TIME", help="Of the predictions, such as 2025-11-02.")]
_NOT_YET = "Nothing was changed. Add --yes to go ahead."


def replace(
    model: Models,
    since: Bound,
    until: Bound,
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE...]", help="As for `report`.")
    ] = None,
    sql: Annotated[
        bool, Option("--sql", help="Read the config's `sql` in place of files.")
    ] = False,
    config: ConfigPath = None,
    state: StateName = None,
    url: Url = None,
    yes: Yes = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Make a period of a model what some files hold. Give --url, or stop the daemon first."""
    if bool(files) == sql:
        raise ConfigError("Give files, or else --sql. To take a period out, use `state drop`.")
    asked = {"model": model, "since": since, "until": until, "yes": yes and "true"}
    with _as_files(files or []) as paths, progress_bar(paths) as progress:
        if url:
            asked |= {"sql": sql and "true", "encoding": encoding}
            outcome = _ask_daemon(url, "replace", asked, paths, progress)
        else:
            with _stopped(config, state, may_be_new=True) as loop:
                if sql and not loop.journal.config.sql:
                    raise ConfigError("--sql needs a config with `sql`.")
                outcome = _repair(
                    loop, asked, Order(model, _period(loop, asked), paths, encoding, sql), progress
                )
    _show(outcome)


def drop(
    model: Models,
    since: Bound,
    until: Bound,
    config: ConfigPath = None,
    state: StateName = None,
    url: Url = None,
    yes: Yes = False,
) -> None:
    """Take a period of a model out. Give --url, or stop the daemon first."""
    asked = {"model": model, "since": since, "until": until, "yes": yes and "true"}
    if url:
        outcome = _ask_daemon(url, "drop", asked, [], bool)
    else:
        with _stopped(config, state) as loop:
            outcome = _repair(loop, asked, Order(model, _period(loop, asked)), bool)
    _show(outcome)


def erase(
    ids: Annotated[list[str], Argument(metavar="ID...")],
    config: ConfigPath = None,
    state: StateName = None,
    url: Url = None,
    yes: Yes = False,
) -> None:
    """Remove some ids from all that is stored. Counts stay. Give --url, or stop the daemon."""
    is_erased = True
    if url:
        reply = ask(
            url, "POST", "/v1/erase", {"yes": yes and "true"}, body=json.dumps(ids).encode()
        )
        found, is_erased = reply["found"], reply["erased"]
    else:
        with _stopped(config, state) as loop:
            found = erase_ids(loop, ids, None, yes)
    console().print(table(("what names them", ""), [(k, amount(n)) for k, n in found.items()]))
    if not yes:
        raise Failure(_NOT_YET)
    still = "" if is_erased else " The daemon is still clearing the store's files."
    print(f"Erased {counted(len(ids), 'id')}.{still}")


@contextmanager
def _stopped(path: Path | None, state: str | None, may_be_new: bool = False) -> Iterator[Loop]:
    """A daemon with no source, on the stored counts."""
    config = configured(path, state)
    store = (
        open_store(config.state.get_secret_value(), "alone")
        if may_be_new
        else open_existing(config, "alone")
    )
    with closing(store):
        journal = Journal(config, store)
        journal.catch_up(wall_clock())
        if not path and journal.state.planned and _lacks(config, journal):
            raise ConfigError("Give the config that the daemon runs with, or else --url.")
        loop = Loop(journal, [], Health())
        loop.catch_up()
        yield loop
        while journal.maintenance and (journal.state.due or journal.maintenance.is_erasing):
            journal.maintenance.work(loop.now(), 1)


def _lacks(config: Config, journal: Journal) -> bool:
    gathered = journal.state.plan.gathered
    return {name for name, each in gathered.items() if each.unnamed_since is None} != {
        *named_by(config)
    }


def _period(loop: Loop, asked: Mapping[str, Any]) -> Period:
    return period_of(loop.journal.config, asked, loop.now())


def _repair(
    loop: Loop, asked: Mapping[str, Any], order: Order, progress: Callable[[int], object]
) -> Outcome:
    order = order._replace(models=sorted(set(order.models)))
    state = loop.journal.state
    check(loop, order)
    with closing(Recount(order, state.config, state.plan, loop.now())) as recount:
        if not order.drops:
            recount.read(progress)
        return repair(loop, recount, bool(asked["yes"]))


def _ask_daemon(
    url: str,
    route: str,
    asked: Mapping[str, Any],
    paths: Sequence[Path],
    progress: Callable[[int], object],
) -> Outcome:
    sizes = [path.stat().st_size for path in paths]

    def body() -> Iterator[bytes]:
        for path in paths:
            with path.open("rb") as file:
                yield from iter(lambda: file.read(2**20), b"")

    asked = {**asked, "file": [path.name for path in paths], "size": sizes}
    for line in replies(url, "POST", f"/v1/{route}", asked, body=body()):
        if "error" in line:
            raise Failure(line["error"])
        if "done" in line:
            outcome: Outcome = line
            return outcome
        progress(line["read"])
    raise Failure("The daemon stopped before it answered. Run this again: that does no harm.")


@contextmanager
def _as_files(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """The paths as plain files. What is piped in is copied, since its size must be known."""
    with ExitStack() as stack:
        found = []
        for path in sorted(paths):
            if str(path) != "-" and not path.exists():
                raise Failure(f"Cannot read {path}: there is no such file.")
            if not path.is_file():
                copy = Path(stack.enter_context(TemporaryDirectory(prefix="recalld-")), "piped")
                try:
                    source = (
                        sys.stdin.buffer
                        if str(path) == "-"
                        else stack.enter_context(path.open("rb"))
                    )
                    with copy.open("wb") as file:
                        shutil.copyfileobj(source, file)
                except OSError as error:
                    raise Failure(f"Cannot read {path}: {error.strerror}.") from None
            found.append(path if path.is_file() else copy)
        yield found


def _show(outcome: Outcome) -> None:
    screen = console()
    ratios = ("accuracy", "precision", "recall", "f1")
    screen.print(text(f"From {outcome['since']} until {outcome['until']}:"))
    rows = []
    for each in outcome["models"]:
        for name, side in (("before", each["before"]), ("after", each["after"])):
            figures: Mapping[str, Any] = side or {"predictions": 0, "samples": 0}
            sizes = amount(figures["predictions"]), amount(figures["samples"])
            about = each["model"], each["class"] or "(macro)", name
            rows.append((*about, *sizes, *(share(figures.get(ratio)) for ratio in ratios)))
    screen.print(table(("model", "class", "", "predictions", "pairs", *ratios), rows, words=3))
    for note in outcome["notes"]:
        screen.print(text(note, "yellow"), soft_wrap=True)
    if not outcome["done"]:
        raise Failure(_NOT_YET)
    print("Done.")
