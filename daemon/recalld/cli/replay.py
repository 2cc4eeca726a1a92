"""Counts with no daemon: from files, or from a store."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from recalld.analysis.advice.misreadings import REGRESSION
from recalld.analysis.query.view import View
from recalld.config.settings import Config
from recalld.daemon.allocator import calm_collector, tune_malloc
from recalld.daemon.journal import Journal
from recalld.daemon.loop import Loop
from recalld.errors import ConfigError, Failure
from recalld.health import Health
from recalld.ingest.ledger import Stat
from recalld.logs import log
from recalld.names import counted, show, some
from recalld.sources.files.in_time_order import InTimeOrder
from recalld.sources.files.once import Files
from recalld.sources.sql.opening import every_record
from recalld.state.store.opening import open_existing, readable
from recalld.state.store.sqlite import SqliteStore
from recalld.state.store.store import Store


@contextmanager
def stored_view(config: Config, now: int) -> Iterator[tuple[View, Store]]:
    """Of every model, retired or not. A daemon may be running."""
    with closing(open_existing(config, "read")) as store, readable(store) as opened:
        journal = Journal(config.model_copy(update={"retire_after": None}), opened)
        journal.catch_up(now)
        yield journal.state.view(now), store


def replay(
    paths: list[Path],
    config: Config,
    encoding: str,
    sql: bool = False,
    rehearse: bool = False,
    history: bool = False,
) -> tuple[Loop, int]:
    """The finished loop, and how many records it refused. Raises Failure if it took none.

    With `sql`, the config's tables are read too.
    """
    if rehearse and not config.has_reviews:
        raise ConfigError("--rehearse needs a config with `review`, such as {per_day: 200}.")
    config = config if rehearse else config.without_picking()
    config = config if history else config.model_copy(update={"history": None})
    if config.longest_horizon:
        paths = sorted(paths)  # so that even a tie between two answers falls the same way
    screen = Console(stderr=True)
    bar = Progress(console=screen, transient=True, disable=not screen.is_terminal)
    task = bar.add_task(
        "Reading", total=sum(p.stat().st_size for p in paths if p.is_file()) or None
    )
    read = Files(
        paths,
        config,
        encoding,
        lambda done: bar.update(task, completed=done),
        every_record(config) if sql else (),
    )
    files = InTimeOrder(read, config) if rehearse else read
    tune_malloc()
    calm_collector()
    loop = Loop(Journal(config, SqliteStore(None), live=False), [files], Health(), live=False)
    with bar:
        while not files.finished:
            loop.turn()
        while loop.expire():
            pass
    if amounts := [each.model for each in loop.log_warnings(fewest=1) if each.name == REGRESSION]:
        raise Failure(
            f"The model {show(amounts[0])} looks like a regression, so no score is shown."
        )
    view = loop.view()
    records, rejected = int(view.ledger.of(Stat.RECORDS)), view.ledger.by_about(Stat.REJECTED)
    if view.retired:
        log.warning(
            "These models are left out, since they were idle for `retire_after`: %s.",
            some(sorted(view.retired)),
        )
    if rejected:
        reasons = ", ".join(f"{reason} {n:,.0f}" for reason, n in rejected.items())
        log.warning(
            "Refused %s of %s: %s.",
            f"{sum(rejected.values()):,.0f}",
            counted(records, "record"),
            reasons,
        )
    if not records:
        raise Failure("There are no records: the input is empty, or has only a header.")
    judged_or_tied = view.ledger.by_about(Stat.VERDICTS) or view.ledger.by_about(Stat.DISPUTED)
    if not (judged_or_tied or any(each.whole.pairs.any() for _, each in view.first_counted())):
        waiting = (
            " Some wait for their answer or prediction: is a file missing?"
            if view.ledger.by_about(Stat.PENDING)
            else ""
        )
        if view.ledger.of(Stat.PASSED_OVER) == records and config.where:
            waiting = " All were passed over: check `where`."
        raise Failure(f"No pair could be counted in {counted(records, 'record')}.{waiting}")
    return loop, int(sum(rejected.values()))
