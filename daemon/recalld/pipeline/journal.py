"""Keeps a scoreboard equal to what a store has committed."""

from contextlib import suppress

from recalld.config.settings import Config
from recalld.counting.tally import Tally
from recalld.errors import Outage
from recalld.pipeline.chores import Chores
from recalld.pipeline.loading import saved_model, stored_models, stored_scopes
from recalld.state.board import Scoreboard
from recalld.store.codec import Unreadable, pack, unpack
from recalld.store.shapes import Head
from recalld.store.store import Commit, Store, Stored


class Journal:
    """`board` and its `chores` are replaced when the counts have to be loaded again."""

    def __init__(
        self, config: Config, store: Store, durable: bool = True, forgets: bool = True
    ) -> None:
        """Unless `durable`, tallies go to the scoreboard alone."""
        self.board = Scoreboard(config, forgets=forgets)
        self.chores: Chores | None = None
        self.store = store
        self.loaded = not durable
        self._config = config
        self._durable, self._forgets = durable, forgets
        self._sequence: int | None = None

    def commit(self, tally: Tally, commit: Commit, now: int) -> None:
        commit.tally = pack(tally) if self._durable else None
        commit.after, commit.fences = self._sequence, tally.plan is not None
        sequence = self.store.commit(commit)
        if commit.tally is None:
            self.board.apply(tally, now)
        elif self._sequence is not None and sequence == self._sequence + 1:
            self._apply(tally, now)
        else:
            self.catch_up(now)

    def catch_up(self, now: int) -> None:
        """Apply what this process has not: other replicas' tallies, or all after a start."""
        if not self._durable:
            return
        stored = self.store.read(self._sequence)
        try:
            if stored.snapshot is not None:
                self._load(stored, now)
                return
            for body in stored.journal:
                self._apply(unpack(body, Tally), now)
        except Unreadable as error:
            raise self.store.damaged(str(error)) from None

    def save(self, now: int, whole: bool = False) -> None:
        """At once. With `whole`, every model that has changed is written anew."""
        if self.chores:
            self.chores.finish(now, whole)

    def reconfigure(self, config: Config, now: int) -> None:
        """If more than its models differ, the next `catch_up` builds a scoreboard for it."""
        if self._sequence is not None and config.differs_only_by_models(self._config):
            self.board.reconfigure(config)
        else:
            with suppress(Outage):
                self.save(now)
            self._sequence = None
        self._config = config

    def _apply(self, tally: Tally, now: int) -> None:
        self.board.apply(tally, now)
        self._sequence = self.board.published.sequence

    def _load(self, stored: Stored, now: int) -> None:
        (after, body), store = stored.snapshot or (0, b""), self.store
        if len(stored.journal) != stored.sequence - after:
            raise Unreadable("tallies are missing from its journal")
        reader = store.for_reading()
        board = Scoreboard(
            self._config,
            unpack(body, Head) if body else Head(),
            after,
            lambda name: saved_model(reader, name),
            lambda name: stored_scopes(store, name),
            self._forgets,
        )
        for tally in stored.journal:
            board.apply(unpack(tally, Tally), now)
        board.open(stored_models(store), now)
        self.board, self.chores = board, Chores(board, store, after, now, self.commit)
        self._sequence, self.loaded = stored.sequence, True
