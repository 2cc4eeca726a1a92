"""Copies SQLite's write-ahead log into its file while the next batch is read and joined."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOG_BYTES = 8 * 2**20
"""The writer's `journal_size_limit`. SQLite cuts a copied log to it, so a longer one is due."""


class Checkpoints:
    """With random ids the copying is a third of the join's time, and mostly waits on the disk."""

    def __init__(self, path: Path) -> None:
        self._log = Path(f"{path}-wal")
        self._thread: threading.Thread | None = None
        self._db = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
        self._db.execute("PRAGMA synchronous = FULL")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Wrap each write: the log starts afresh only if all of it was copied before one."""
        self._wait()
        try:
            yield
        finally:
            with suppress(OSError):
                if self._log.stat().st_size > LOG_BYTES:
                    self._thread = threading.Thread(target=self._copy, name="checkpoint")
                    self._thread.start()

    def empty_log(self) -> bool:
        """False while a reader needs it."""
        self._wait()
        with suppress(sqlite3.Error):
            return not self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        return False

    def close(self) -> None:
        self._wait()
        self._db.close()

    def _wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _copy(self) -> None:
        # As with SQLite's own checkpoints, a failure loses nothing, and the next one tries again.
        with suppress(sqlite3.Error):
            self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
