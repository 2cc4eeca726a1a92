"""Keeps a scoreboard equal to what a store has committed."""

from recalld.config.settings import Config
from recalld.counting.tally import Tally
from recalld.pipeline.history import write_history
from recalld.state.board import Saved, Scoreboard
from recalld.store.codec import Unreadable, pack, unpack
from recalld.store.shapes import Head, StoredModel
from recalld.store.store import Commit, Store, Stored

_MOST_TALLIES = 1000
_FEWEST_BYTES, _MOST_BYTES = 2**20, 32 * 2**20


class Journal:
    """`board` is replaced when the counts have to be loaded again."""

    def __init__(
        self, config: Config, store: Store, durable: bool = True, forgets: bool = True
    ) -> None:
        """Unless `durable`, tallies go to the scoreboard alone."""
        self.board = Scoreboard(config, forgets=forgets)
        self.store = store
        self.loaded = not durable
        self._config = config
        self._durable, self._forgets = durable, forgets
        self._sequence: int | None = None
        self._tallies = self._bytes = self._saved_bytes = 0

    def commit(self, tally: Tally, commit: Commit, now: int) -> None:
        commit.tally = pack(tally) if self._durable else None
        sequence = self.store.commit(commit)
        if commit.tally is None:
            self.board.apply(tally, now)
        elif self._sequence is not None and sequence == self._sequence + 1:
            self._apply(tally, len(commit.tally), now)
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
                self._apply(unpack(body, Tally), len(body), now)
        except Unreadable as error:
            raise self.store.damaged(str(error)) from None

    def compact(self, now: int, force: bool = False) -> None:
        """Save what has changed, once the journal would take longer to read than that."""
        most_bytes = min(_MOST_BYTES, max(_FEWEST_BYTES, self._saved_bytes))
        long = self._tallies > _MOST_TALLIES or self._bytes > most_bytes
        if (sequence := self._sequence) is None or not (long or force):
            return
        saved_bytes = 0
        with self.store.compacting(sequence, pack(self.board.head()), now) as before:
            if before is not None:
                for name, touched, counts in self.board.unsaved(now):
                    self.store.put_model(name, sequence, touched, body := pack(counts))
                    saved_bytes += len(body)
                journal, ages = self.store.journal(before, sequence), now if self._forgets else None
                write_history(self.store, self.board.plan, self.board.config.history, journal, ages)
        if before is not None:
            self.board.saved()
            self._saved_bytes = saved_bytes
        self._tallies = self._bytes = 0

    def reconfigure(self, config: Config) -> None:
        """The next `catch_up` builds a scoreboard for this config."""
        self._config, self._sequence = config, None

    def _apply(self, tally: Tally, size: int, now: int) -> None:
        assert self._sequence is not None
        self.board.apply(tally, now, self._sequence + 1)
        self._sequence += 1
        self._tallies, self._bytes = self._tallies + 1, self._bytes + size

    def _load(self, stored: Stored, now: int) -> None:
        after, body = stored.snapshot or (0, b"")
        if len(stored.journal) != stored.sequence - after:
            raise Unreadable("tallies are missing from its journal")
        config, head = self._config, unpack(body, Head) if body else Head()
        board = Scoreboard(config, head, lambda name: saved_model(self.store, name), self._forgets)
        touched = self.store.models()
        for (name, _), time in head.rest.newest.items():
            touched[name] = max(time, touched.get(name, 0))
        since = now - config.retire_after if config.retire_after else 0
        board.open((name for name, time in touched.items() if name and time >= since), now)
        for sequence, tally in enumerate(stored.journal, after + 1):
            board.apply(unpack(tally, Tally), now, sequence)
        board.tidy(now)
        self.board, self._sequence, self.loaded = board, stored.sequence, True
        self._tallies, self._bytes = len(stored.journal), sum(map(len, stored.journal))


def saved_model(store: Store, name: str) -> Saved | None:
    try:
        found = store.model(name)
        return found and Saved(found[0], unpack(found[1], StoredModel))
    except Unreadable as error:
        raise store.damaged(str(error)) from None
