"""Keeps a State equal to what a store has committed."""

import time
from contextlib import suppress

from recalld.config.settings import Config
from recalld.counts.delta import Delta
from recalld.daemon.maintenance import Maintenance
from recalld.errors import Outage
from recalld.state.state import State
from recalld.state.store.codec import Head, StoredModel, Unreadable, pack, unpack
from recalld.state.store.shards import StoreReader
from recalld.state.store.store import Commit, Store, Stored


class Journal:
    """Commits deltas to the store, and applies them and other replicas' to `state`.

    `state` and its `maintenance` are replaced when the counts have to be loaded again.

    Unless it is `live`, it reads files: nothing is kept for a restart, and nothing grows old.
    """

    def __init__(self, config: Config, store: Store, live: bool = True) -> None:
        self.state = State(config, forgets=live)
        self.maintenance: Maintenance | None = None
        """None until the store has been read."""
        self.store = store
        self._config = config
        self._live = live
        self._reader = StoreReader(store)
        self._sequence: int | None = None

    @property
    def config(self) -> Config:
        """The newest, which `state` may be yet to follow."""
        return self._config

    def commit(self, delta: Delta, commit: Commit, now: int) -> None:
        if not self._live:
            self.store.commit(commit)
            self.state.apply(delta)
            return
        commit.delta = pack(delta)
        commit.after = self._sequence
        commit.fences = delta.plan is not None
        sequence = self.store.commit(commit)
        if self._sequence is not None and sequence == self._sequence + 1:
            self._apply(delta)
        else:
            self.catch_up(now)

    def catch_up(self, now: int) -> None:
        """Apply what this process has not: other replicas' deltas, or all after a start."""
        if self.maintenance and not self._live:
            return
        stored = self.store.read(self._sequence)
        try:
            if stored.snapshot is not None:
                self._load(stored, now)
                return
            for body in stored.journal:
                self._apply(unpack(body, Delta))
        except Unreadable as error:
            raise self.store.damaged(str(error)) from None

    def save(self, now: int, everything: bool = False) -> None:
        """Runs a whole checkpoint, so that the next start is quick.

        With `everything`, all that is stored ages too.
        """
        maintenance = self.maintenance
        for went_on in maintenance.save(now, everything) if maintenance else ():
            if not went_on:
                time.sleep(0.01)
                self.catch_up(now)
            if self.maintenance is not maintenance:
                return

    def reconfigure(self, config: Config, now: int) -> None:
        """Takes a new config. If more than its models differ, `catch_up` loads a new State."""
        if self._sequence is not None and config.differs_only_by_models(self._config):
            self.state.reconfigure(config)
        else:
            with suppress(Outage):
                self.save(now)
            self._sequence = None
        self._config = config

    def _apply(self, delta: Delta) -> None:
        self.state.apply(delta)
        self._sequence = self.state.snapshot.sequence

    def _load(self, stored: Stored, now: int) -> None:
        after, body = stored.snapshot or (0, b"")
        store = self.store
        if len(stored.journal) != stored.sequence - after:
            raise Unreadable("deltas are missing from its journal")
        head = unpack(body, Head) if body else Head()
        state = State(self._config, head, after, self._reader, forgets=self._live)
        while stored.journal:
            state.apply(unpack(stored.journal.pop(0), Delta))
        state.take_shards(store)
        state.open(((name, n, unpack(each, StoredModel)) for name, n, each in store.models()), now)
        self.state = state
        self._sequence = stored.sequence
        self.maintenance = Maintenance(state, store, now, self.commit)
