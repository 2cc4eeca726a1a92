"""Makes what the store gathers follow the config."""

from recalld.config.values import HOUR
from recalld.counting.tally import Tally
from recalld.logs import log
from recalld.pipeline.journal import Journal
from recalld.state.board import Scoreboard
from recalld.store.store import Commit


class Planner:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._board: Scoreboard | None = None
        self._followed_at = 0

    def follow(self, now: int) -> None:
        """Commit a plan for the config, if it needs another. Raises ConfigError or Outage."""
        board = self._journal.board
        config, plan = board.config, board.plan
        if board is self._board and plan.covers(config) and now - self._followed_at < HOUR:
            return
        if board is not self._board:
            plan.check(config, sorted(board.every_name))
        wanted = plan.following(config, now)
        # Replicas with different configs must not overrule each other every hour.
        needed = board is not self._board or wanted.gathered.keys() != plan.gathered.keys()
        if (wanted != plan and needed) or not board.planned:
            commit = Commit(sooner_by=plan.sooner_by(wanted))
            self._journal.commit(Tally(plan=wanted), commit, now)
            if board.every_name:
                for change in plan.changes(wanted):
                    log.warning("%s", change)
        self._board, self._followed_at = board, now
