"""Reads a team's SQLite file, and leaves nothing beside it that would lock its owner out.

In WAL mode, even a reader makes `-wal` and `-shm` files if there are none. Made by another user,
they are closed to the application, which then cannot write.
"""

import fcntl
import os
import sqlite3
import threading
import time
from contextlib import ExitStack
from pathlib import Path

_SHARED_BYTES = 510, 0x40000002
"""How many, and where. While they are locked, no writer takes its `-wal` away on closing."""
_WAL_MODE = slice(18, 20), b"\x02\x02"
_ONE_AT_A_TIME = threading.Lock()
"""A process loses all its locks on a file when it closes any descriptor of it."""


class Connection(sqlite3.Connection):
    held: ExitStack
    timeout: float
    unchanging: tuple[Path, int] | None = None
    """A file that is read with no locks of SQLite's own, and when it was last written."""
    _deadline = float("inf")

    def go_on(self) -> None:
        """Vouch for what was read so far, and give the next reply its time."""
        self._deadline = time.monotonic() + self.timeout
        if self.unchanging and self.unchanging[0].stat().st_mtime_ns != self.unchanging[1]:
            raise OSError("it was written while it was read")

    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def close(self) -> None:
        super().close()
        self.held.close()


def connect(path: Path, timeout: float) -> Connection:
    """Raises OSError or sqlite3.Error."""
    path = path.resolve()
    with ExitStack() as held:
        options, unchanging = "mode=ro", None
        # As root, SQLite gives its files to the database's owner.
        if os.geteuid() not in (0, path.stat().st_uid) and _hold_wal(path, held, timeout):
            log = Path(f"{path}-wal")
            written = path.stat().st_mtime_ns
            if log.exists() and log.stat().st_size:
                options += "&readonly_shm=1"
            else:
                options = f"{options}&immutable=1"
                unchanging = (path, written)
        connection = sqlite3.connect(
            f"{path.as_uri()}?{options}", uri=True, check_same_thread=False, factory=Connection
        )
        connection.held = held.pop_all()
        connection.unchanging = unchanging
    connection.timeout = timeout
    connection.text_factory = lambda raw: raw.decode(errors="surrogateescape")
    connection.set_progress_handler(connection.is_late, 100_000)
    return connection


def _hold_wal(path: Path, held: ExitStack, timeout: float) -> bool:
    """Whether the file is in WAL mode. If so, its log stays until `held` is closed."""
    if not _ONE_AT_A_TIME.acquire(timeout=timeout):
        raise TimeoutError("another source is still reading")
    held.callback(_ONE_AT_A_TIME.release)
    file = held.enter_context(path.open("rb"))
    if file.read(20)[_WAL_MODE[0]] != _WAL_MODE[1]:
        return False
    fcntl.lockf(file, fcntl.LOCK_SH, *_SHARED_BYTES)
    return True
