"""Forgets models, or only their objectives, on a running daemon. Every replica follows."""

import time
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from recalld.counting.tally import Tally
from recalld.errors import Failure
from recalld.pipeline.journal import Journal
from recalld.store.store import Commit, Conflict, Outdated

_TRIES, _PAUSE_SECONDS = 50, 0.1


def chosen(models: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """A pattern needs a *. Without one, it is only that name."""
    wild = [each for each in patterns if "*" in each]
    return sorted(m for m in models if m in patterns or any(fnmatchcase(m, each) for each in wild))


def forget(journal: Journal, models: list[str], only_objectives: bool, now: int) -> None:
    """Call on the loop's thread. Raises Failure."""
    for _ in range(_TRIES):
        board = journal.board
        if only_objectives:
            tally = Tally(plan=board.plan.without_objectives(board.config, models, now))
        else:
            tally = Tally(plan=board.plan.without_models(models, now), forgotten=models)
        try:
            journal.commit(tally, Commit(forgotten=tally.forgotten), now)
            return
        except (Conflict, Outdated):
            time.sleep(_PAUSE_SECONDS)
            journal.catch_up(now)
    raise Failure("Another replica is saving, so nothing was changed. Try again.")
