"""Makes what the store gathers follow the config."""

from msgspec.structs import replace

from recalld.config.settings import Config
from recalld.config.values import HOUR
from recalld.counting.delta import Delta
from recalld.counting.plan import Plan
from recalld.logs import log
from recalld.pipeline.journal import Journal
from recalld.pipeline.rollout import settings_of
from recalld.state.state import State
from recalld.store.store import Commit


class Planner:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._state: State | None = None
        self._config: Config | None = None
        self._plan: Plan | None = None
        self._followed_at = 0

    def follow(self, now: int) -> None:
        """Commit a plan for the config, if it needs one. Raises ConfigError, Outdated or Outage."""
        state = self._journal.state
        config, plan = state.config, state.plan
        is_new = state is not self._state or config is not self._config
        if (
            not is_new
            and now - self._followed_at < HOUR
            and (plan is self._plan or plan.covers(config))
        ):
            self._plan = plan
            return
        if state is not self._state:
            plan.check(config, sorted(state.every_name))
        wanted = plan.following(config, now)
        if config is not self._config and self._journal.store.shared:
            wanted = replace(wanted, settings=settings_of(config))
        # Replicas with different configs must not overrule each other every hour.
        needed = is_new or wanted.gathered.keys() != plan.gathered.keys()
        needed |= any(
            n not in wanted.lapsed.get(m, ()) for m, own in plan.lapsed.items() for n in own
        )
        if (wanted != plan and needed) or not state.planned:
            commit = Commit(sooner_by=plan.sooner_by(wanted))
            self._journal.commit(Delta(plan=wanted), commit, now)
            if state.every_name:
                for change in plan.changes(wanted):
                    log.warning("%s", change)
        self._state, self._config, self._followed_at = state, config, now
