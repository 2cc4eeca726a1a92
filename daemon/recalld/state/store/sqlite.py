"""The default store: one file, used by one process."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import filelock

from recalld.errors import Failure, Outage
from recalld.join.entry import Changes
from recalld.state.store import recent
from recalld.state.store.migration import migrate
from recalld.state.store.store import Access, Commit, Store

LOG_BYTES = 8 * 2**20
"""The writer's `journal_size_limit`. SQLite cuts a copied log to it, so a longer one is due."""


class LogCopier:
    """Copies SQLite's write-ahead log into its file while the next batch is read and joined.

    With random ids the copying is a third of the join's time, and mostly waits on the disk.
    """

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
        """Copies the write-ahead log into the file, and empties it. False if a reader needs it."""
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


class _Cursor(NamedTuple):
    """Read at once, so that an error in any row is met inside `_errors`."""

    rows: list[Any]
    rowcount: int

    def fetchall(self) -> list[Any]:
        return self.rows

    def fetchone(self) -> Any:
        return self.rows[0] if self.rows else None


class SqliteStore(Store):
    shared = False
    dialect: ClassVar = {"bytes": "BLOB", "clustered": "WITHOUT ROWID"}

    def __init__(self, path: Path | None, access: Access = "write") -> None:
        """With no path, it is a scratch store that ends with the process."""
        self.name = str(path or "the temporary store")
        self._path = path
        self._reader = self if path is None else None
        self._lock: filelock.BaseFileLock | None = None
        self._copier: LogCopier | None = None
        self._db = sqlite3.connect(":memory:")
        self._entries = recent.TwoTables(self)
        try:
            self._open(path and path.expanduser().resolve(), access)
        except BaseException:
            self.close()
            raise

    def _open(self, path: Path | None, access: Access) -> None:
        if path and access != "read":
            self._take_lock(path)
        if path and (path.exists() or access == "read"):
            # Looked at read-only first, so that a file that is refused stays as it was.
            self._connect(f"{path.as_uri()}?mode=ro")
            found = self.format()
            if not found and (access == "read" or self.run("SELECT 1 FROM sqlite_master").rows):
                raise Failure(f"{self.name} is not recalld's state. It was not changed.")
        if access != "read":
            if path:
                self._keep_private(path)
            self._connect(path.as_uri() if path else "")
            if not self._exists():
                self.run("PRAGMA auto_vacuum = INCREMENTAL")
            self.run(f"PRAGMA journal_mode = {'WAL' if path else 'MEMORY'}")
            self.run(f"PRAGMA synchronous = {'FULL' if path else 'OFF'}")
            self.run(f"PRAGMA secure_delete = {'ON' if path else 'OFF'}")
            self.run("PRAGMA cache_size = -64000")
            self.run("PRAGMA wal_autocheckpoint = 0")
            self.run(f"PRAGMA journal_size_limit = {LOG_BYTES}")
            with self.transaction():
                self.run(recent.CREATE)
                migrate(self)
            with self._errors():
                self._copier = LogCopier(path) if path else None

    def _take_lock(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = filelock.FileLock(f"{path}.lock", thread_local=False)
            self._lock.acquire(timeout=0)
        except filelock.Timeout:
            raise Failure(
                f"Another recalld is using {self.name}. Stop it, or give this one another "
                "`state`. Replicas need `state: postgresql://...`."
            ) from None
        except OSError as error:
            raise Failure(f"Cannot write beside {self.name}: {error.strerror}.") from None

    def _keep_private(self, path: Path) -> None:
        """SQLite gives its other files the mode of this one. A group that was let in stays."""
        with suppress(OSError):  # opening it says why
            if not path.exists():
                path.touch(0o600)
            for each in (path, Path(f"{path}-wal"), Path(f"{path}-shm")):
                if each.exists() and each.stat().st_mode & 0o007:
                    each.chmod(0o600)

    def commit(self, commit: Commit) -> int | None:
        sequence = super().commit(commit)
        self._has_deleted |= bool(commit.picks.removed)
        self.erase_deleted()
        return sequence

    def erase_deleted(self, thoroughly: bool = False) -> None:
        """Empties the write-ahead log of deleted texts. `thoroughly` rewrites the file as well.

        That is because `secure_delete` misses the copies that SQLite leaves when it moves a row.
        """
        if thoroughly and self._path:
            with self._writing():
                self.run("VACUUM")
        if (thoroughly or self._has_deleted) and self._copier:
            self._has_deleted = not self._copier.empty_log()

    def _connect(self, uri: str) -> None:
        self._db.close()
        with self._errors():
            self._db = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)

    def for_reading(self) -> Store:
        self._reader = self._reader or SqliteStore(self._path, "read")
        return self._reader

    def bodies(self, table: str, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        return (
            self._entries.bodies(keys)
            if table == "entries"
            else recent.bodies_in(self, table, keys)
        )

    def pages(self, table: str, columns: Sequence[str] = ()) -> Iterator[list[Any]]:
        return self._entries.pages() if table == "entries" else super().pages(table, columns)

    def empty(self) -> None:
        super().empty()
        self.run("DELETE FROM recalld_recent")

    def _give_space_back(self) -> None:
        with self._writing(), self._errors():
            # Gives free pages back to the disk. `execute` would stop after the first of them.
            self._db.executescript("PRAGMA incremental_vacuum(2000)")

    def close(self) -> None:
        if self._reader and self._reader is not self:
            self._reader.close()
        if self._copier:
            self._copier.close()
        self._db.close()
        if self._lock:
            self._lock.release()

    def _change_entries(self, changes: Changes) -> None:
        self._entries.change(changes)

    def _exists(self) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_master WHERE name = 'recalld_head'").rows)

    def _lock_snapshot(self) -> bool:
        """A transaction here already holds the whole file."""
        return True

    @contextmanager
    def transaction(self, read_only: bool = False) -> Iterator[None]:
        if read_only and self._db.in_transaction:
            yield
            return
        with nullcontext() if read_only else self._writing():
            self.run("BEGIN" if read_only else "BEGIN IMMEDIATE")
            try:
                yield
                self.run("COMMIT")
            finally:
                with suppress(sqlite3.Error):
                    self._db.rollback()

    def _writing(self) -> AbstractContextManager[None]:
        return self._copier.writing() if self._copier else nullcontext()

    def run(self, sql: str, *values: object) -> _Cursor:
        with self._errors():
            cursor = self._db.execute(sql, values)
            return _Cursor(cursor.fetchall(), cursor.rowcount)

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> int:
        with self._errors():
            return self._db.executemany(sql, rows).rowcount

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
                raise Failure(f"Cannot use {self.name} as the state: {error}.") from None
            if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY):
                message = f"Cannot write to {self.name}: {error}. Is the disk full?"
                raise Outage("store", message) from None
            raise self.damaged(str(error)) from None
