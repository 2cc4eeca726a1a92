"""Makes what the store gathers follow the config."""

from typing import Any

from msgspec.structs import replace

from recalld.config.load import parse_config
from recalld.config.model import Model
from recalld.config.settings import Config, Origin
from recalld.config.shape import Shape
from recalld.config.values import HOUR
from recalld.counts.delta import Delta
from recalld.counts.plan import Plan
from recalld.daemon.journal import Journal
from recalld.errors import ConfigError
from recalld.logs import log
from recalld.state.state import State
from recalld.state.store.codec import pack, unpack
from recalld.state.store.store import Commit


class Planner:
    """Commits a new plan whenever the config asks for something that is not yet gathered."""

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
        self._state = state
        self._config = config
        self._followed_at = now


_SHARED = {"models", *Model.model_fields, *Shape.model_fields}
"""No password or token is among them."""
_SWITCHES = ("join", "review", "examples")
_VALUES = ("positive", "baseline", "threshold", "top_k", "judges", "abstain")


def settings_of(config: Config) -> bytes:
    return pack({key: value for key, value in config.origin.given.items() if key in _SHARED})


def to_count_by(own: Config, newest: bytes) -> Config:
    """Replicas get a new config one after another. Until then, each counts by the newest.

    What one does not gather, such as a new segment, could never be made up for. A config that only
    leaves things out is not followed, so a wrong one does no harm.
    """
    if not newest or newest == settings_of(own):
        return own
    given = {key: value for key, value in own.origin.given.items() if key not in _SHARED}
    try:
        theirs = parse_config(given | unpack(newest, dict[str, Any]))
    except ConfigError as error:
        log.warning("Another replica's newer config cannot be used here, so reload this: %s", error)
        return own
    keys = {"", *own.models, *theirs.models}
    if _gathered(theirs, keys) <= _gathered(own, keys):
        return own
    log.warning(
        "Another replica has a newer config. Until this one is reloaded, it counts by that."
    )
    return theirs.made_from(Origin(theirs.origin.given, own.origin.claims))


def _gathered(config: Config, keys: set[str]) -> set[tuple[str, ...]]:
    found: set[tuple[str, ...]] = {(field,) for field, paths in config.fields if paths}
    for key in keys:
        model = config.model(key)
        found |= {(key, "segment", name) for name in model.segments}
        found |= {(key, "feature", name) for name in model.features}
        found |= {(key, "class", name) for name in (*model.classes, *model.aliases)}
        found |= {(key, name) for name in _SWITCHES if getattr(model, name)}
        found |= {(key, name, repr(value)) for name in _VALUES if (value := getattr(model, name))}
    return found
