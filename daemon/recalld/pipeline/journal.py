"""Keeps a scoreboard equal to what a store has committed."""

from recalld.config.settings import Config
from recalld.counting.tally import Tally
from recalld.logs import log
from recalld.scoreboard.board import Scoreboard
from recalld.scoreboard.snapshot import Snapshot
from recalld.store.codec import Unreadable, pack, unpack
from recalld.store.store import Commit, Store, Stored

_MOST_TALLIES = 1000
_FEWEST_BYTES = 2**20


class Journal:
    """`board` is replaced when the counts have to be loaded again."""

    def __init__(self, config: Config, store: Store, durable: bool = True) -> None:
        """Unless `durable`, tallies go to the scoreboard alone."""
        self.board = Scoreboard(config)
        self.store = store
        self.loaded = not durable
        self.gathered: list[str] = []
        """What the config behind the stored snapshot had it gather."""
        self._config = config
        self._durable = durable
        self._sequence: int | None = None
        self._tallies = self._bytes = self._snapshot_bytes = 0

    def commit(self, tally: Tally, commit: Commit, now: int) -> None:
        commit.tally = pack(tally) if self._durable else None
        sequence = self.store.commit(commit)
        if commit.tally is None:
            self.board.apply(tally, now)
        elif self._sequence is not None and sequence == self._sequence + 1:
            self.board.apply(tally, now)
            self._sequence = sequence
            self._tallies += 1
            self._bytes += len(commit.tally)
        else:
            self.catch_up(now)

    def catch_up(self, now: int) -> None:
        """Apply what this process has not: other replicas' tallies, or all after a start."""
        if not self._durable:
            return
        stored = self.store.read(self._sequence)
        try:
            board = self.board if stored.snapshot is None else self._load(stored)
            for body in stored.journal:
                board.apply(unpack(body, Tally), now)
        except Unreadable as error:
            raise self.store.damaged(str(error)) from None
        self.board, self._sequence, self.loaded = board, stored.sequence, True
        self._tallies += len(stored.journal)
        self._bytes += sum(map(len, stored.journal))

    def compact(self, now: int, force: bool = False) -> None:
        """Write a snapshot once the journal would take longer to read than one."""
        long = self._tallies > _MOST_TALLIES or self._bytes > max(
            _FEWEST_BYTES, self._snapshot_bytes
        )
        if self._sequence is not None and (long or force):
            snapshot = pack(self.board.snapshot(now))
            self.store.compact(self._sequence, snapshot, now)
            self._tallies, self._bytes, self._snapshot_bytes = 0, 0, len(snapshot)

    def reconfigure(self, config: Config) -> None:
        """The next `catch_up` builds a scoreboard for this config."""
        self._config, self._sequence = config, None

    def _load(self, stored: Stored) -> Scoreboard:
        after, body = stored.snapshot or (0, b"")
        if len(stored.journal) != stored.sequence - after:
            raise Unreadable("tallies are missing from its journal")
        self._tallies, self._bytes, self._snapshot_bytes = 0, 0, len(body)
        if not body:
            return Scoreboard(self._config)
        snapshot = unpack(body, Snapshot)
        self.gathered = snapshot.gathered
        if stored.sequence and (new := snapshot.starts_empty(self._config)):
            log.warning("The stored counts are kept. New, and so not full: %s.", "; ".join(new))
        return Scoreboard(self._config, snapshot)
