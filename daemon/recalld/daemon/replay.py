"""Counts with no daemon: from files, or from a store."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from recalld.analysis.advice.misreadings import REGRESSION
from recalld.analysis.query.view import View
from recalld.config.settings import Config
from recalld.daemon.journal import Journal
from recalld.daemon.loop import Loop
from recalld.errors import ConfigError, Failure
from recalld.health import Health
from recalld.ingest.ledger import Stat
from recalld.ingest.records import Records
from recalld.logs import log
from recalld.names import counted, show, some
from recalld.sources.files.in_time_order import InTimeOrder
from recalld.sources.files.once import Files
from recalld.state.store.opening import open_existing, readable
from recalld.state.store.sqlite import SqliteStore
from recalld.state.store.store import Store


@contextmanager
def stored_view(config: Config, now: int) -> Iterator[tuple[View, Store]]:
    """A view of every stored model, retired or not. A daemon may be running."""
    with closing(open_existing(config, "read")) as store, readable(store) as opened:
        journal = Journal(config.model_copy(update={"retire_after": None}), opened)
        journal.catch_up(now)
        yield journal.state.view(now), store


def replay(
    paths: list[Path],
    config: Config,
    encoding: str = "utf-8",
    then: Iterable[Records] = (),
    rehearse: bool = False,
    progress: Callable[[int], object] = lambda done: None,
    needs_pairs: bool = True,
) -> tuple[Loop, int]:
    """The finished loop, and how many records it refused. Raises Failure if it took none.

    `then` is read after the files. `progress` is told how many of their bytes have been read.
    """
    if rehearse and not config.has_reviews:
        raise ConfigError("--rehearse needs a config with `review`, such as {per_day: 200}.")
    config = config if rehearse else config.without_picking()
    if config.longest_horizon:
        paths = sorted(paths)  # so that even a tie between two answers falls the same way
    read = Files(paths, config, encoding, progress, then)
    files = InTimeOrder(read, config) if rehearse else read
    loop = Loop(Journal(config, SqliteStore(None), live=False), [files], Health(), live=False)
    while not files.finished:
        loop.turn()
    while loop.expire():
        pass
    loop.journal.save(loop.now())  # so that each of the reads that follow has few rows
    if amounts := [each.model for each in loop.log_warnings(fewest=1) if each.name == REGRESSION]:
        raise Failure(
            f"The model {show(amounts[0])} looks like a regression, so no score is shown."
        )
    view = loop.view()
    records = int(view.ledger.of(Stat.RECORDS))
    rejected = view.ledger.by_about(Stat.REJECTED)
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
    if needs_pairs and not (
        judged_or_tied or any(each.whole.pairs.any() for _, each in view.first_counted())
    ):
        waiting = (
            " Some wait for their answer or prediction: is a file missing?"
            if view.ledger.by_about(Stat.PENDING)
            else ""
        )
        if view.ledger.of(Stat.PASSED_OVER) == records and config.where:
            waiting = " All were passed over: check `where`."
        raise Failure(f"No pair could be counted in {counted(records, 'record')}.{waiting}")
    return loop, int(sum(rejected.values()))
