"""Follows a growing JSON Lines file through its rotations, and resumes where the store says."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import BinaryIO, NamedTuple

from recalld.config.settings import Config, Limits
from recalld.config.values import SECOND
from recalld.errors import ConfigError, Failure, Refusal
from recalld.health import Health
from recalld.ingest.decoding.json_rows import too_large
from recalld.ingest.ledger import Ledger, Stat
from recalld.ingest.records import Records
from recalld.logs import log
from recalld.sources.files.json_text import placer
from recalld.sources.source import Batch, Opening, Source
from recalld.state.store.store import Move, Position, Store

MARKED_BYTES = 4096
_ROTATED = r"[-._][-._0-9T:]*[0-9]"
QUIET_SECONDS = 30
"""A renamed file is read until it has not grown for this long."""
_READ_BYTES = 2**20
_NOT_FOLLOWED = (".csv", ".tsv", ".gz", ".parquet", ".xlsx")


class Cursor(NamedTuple):
    """How far a file has been read, and what tells that file from any other."""

    offset: int
    digest: str
    """Of the bytes before the offset. It tells a file by its content, whatever its name."""
    inode: int = 0

    @classmethod
    def after(cls, before: bytes, offset: int, inode: int) -> "Cursor":
        return cls(offset, blake2b(before[-MARKED_BYTES:], digest_size=12).hexdigest(), inode)

    @classmethod
    def at(cls, file: BinaryIO, offset: int) -> "Cursor":
        size = min(offset, MARKED_BYTES)
        return cls.after(os.pread(file.fileno(), size, offset - size), offset, inode_of(file))

    def fits(self, file: BinaryIO) -> bool:
        return Cursor.at(file, self.offset).digest == self.digest


def inode_of(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_ino


def as_position(cursors: list[Cursor]) -> Position:
    """The first cursor is in the file that has the followed name."""
    return Position(
        cursors[0].offset, " ".join(f"{c.digest},{c.inode},{c.offset}" for c in cursors)
    )


def as_cursors(position: Position) -> list[Cursor]:
    """
    >>> as_cursors(as_position([Cursor(7, "a", 1)])), as_cursors(Position(7, "a"))
    ([Cursor(offset=7, digest='a', inode=1)], [Cursor(offset=7, digest='a', inode=0)])
    """
    parts = [[*each.split(","), "0", str(position.next)][:3] for each in position.mark.split()]
    return [Cursor(int(offset), digest, int(inode)) for digest, inode, offset in parts]


def rotations_of(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Files beside it that are named as its rotations are, newest first."""
    name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
    named = re.compile(rf"{name}(?:{_ROTATED}|\.old)|{stem}{_ROTATED}{suffix}|{stem}\.[0-9]+")
    found = []
    for other in filter(lambda other: named.fullmatch(other.name), path.parent.iterdir()):
        with suppress(OSError):
            found.append((other, other.stat()))
    return iter(sorted(found, key=lambda each: -each[1].st_mtime_ns))


def opened(opening: Opening) -> Iterator[Source]:
    for path in opening.files:
        _check_is_json_lines(path)
        yield FollowedFile(path, opening.config.limits, opening.store, opening.health)


def _check_is_json_lines(path: Path) -> None:
    """One that is not there yet, or is empty, goes by its name."""
    head = b""
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            head = file.read(_READ_BYTES)
    lines = [line.lstrip(b"\xef\xbb\xbf \t") for line in head.split(b"\n")[:-1] if line.strip()]
    is_other = len(lines) > 1 and not any(line[:1] == b"{" and line[1:].strip() for line in lines)
    if is_other or path.suffix.lower() in _NOT_FOLLOWED:
        raise ConfigError(
            f"--file follows only JSON Lines, which {path} is not. To score it once, use `recalld "
            "report`. To count it in the daemon, post it to /v1/events."
        )


class FollowedFile(Source):
    def __init__(
        self,
        path: Path,
        limits: Limits,
        store: Store,
        health: Health,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._path = path.absolute()
        self._place = f"file:{self._path}"
        self._limits = limits
        self._store = store
        self._health = health
        self._clock = clock
        self._files: dict[int, BinaryIO] = {}
        """By inode. An open file can be read to its end even once it is deleted."""
        self._grew_at: dict[int, float] = {}
        self._cursors: list[Cursor] = []
        self._at_end = False
        self._noted: tuple[int, dict[int, int]] | None = None
        """A time, and each file's size then."""
        self._watermark: int | None = None

    def poll(self, wait: float) -> Batch | None:
        try:
            batch = self._read()
            self._health.report("file", None)
        except OSError as error:
            self._health.report("file", f"Cannot read {self._path}: {error.strerror}.")
            self._cursors = []
            batch = None
        self._at_end = batch is None and bool(self._cursors)
        if batch is None:
            time.sleep(wait)
        return batch

    def committed(self, batch: Batch) -> None:
        self._cursors = as_cursors(batch.moves[0].to)
        for inode in self._files.keys() - {cursor.inode for cursor in self._cursors}:
            self._files.pop(inode).close()
            self._grew_at.pop(inode, None)

    def watermark(self, now: int) -> int | None:
        """A busy file is never at its end, so note where its end is, and wait to pass that."""
        if self._at_end:
            self._watermark = now - SECOND
            self._noted = None
        elif self._cursors:
            if self._noted and all(
                c.offset >= self._noted[1].get(c.inode, 0) for c in self._cursors
            ):
                self._watermark = self._noted[0] - SECOND
                self._noted = None
            if not self._noted:
                self._noted = now, {n: os.fstat(f.fileno()).st_size for n, f in self._files.items()}
        return self._watermark

    def reconfigure(self, config: Config) -> None:
        self._limits = config.limits

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def _read(self) -> Batch | None:
        was = self._store.positions().get(self._place)
        ledger = Ledger()
        stored = as_cursors(was) if was else []
        cursors = self._located(stored, ledger)
        self._cursors = self._cursors or cursors
        batch = []
        if cursors != stored:
            self._noted = None
            return Batch((), [Move(self._place, was, as_position(cursors))], ledger)
        # The oldest first, and a newer one only once the older are read to their ends.
        for at in (*range(1, len(cursors)), 0):
            cursor = cursors[at]
            quiet = (
                at > 0
                and self._clock() - self._grew_at.setdefault(cursor.inode, self._clock())
                > QUIET_SECONDS
            )
            records, cursors[at] = self._lines(cursor, to_the_end=quiet)
            if cursors[at] != cursor:
                self._grew_at[cursor.inode] = self._clock()
                batch = [records]
                break
            if quiet:
                del cursors[at]
                break
        return (
            Batch(batch, [Move(self._place, was, as_position(cursors))])
            if cursors != stored
            else None
        )

    def _located(self, stored: list[Cursor], ledger: Ledger) -> list[Cursor]:
        """The cursors after any rotation, each with its file open."""
        old = [found for cursor in stored[1:] if (found := self._find(cursor, ledger))]
        own = self._files.get(stored[0].inode) if stored else None
        try:
            named = self._open(self._path)
        except FileNotFoundError:
            if not own:
                raise
            named = own  # it is renamed, and not yet made again
        if not stored:
            return [Cursor.at(named, 0)]
        cursor = stored[0]
        inode = inode_of(named)
        renamed = cursor.inode != inode and (
            own or any(s.st_ino == cursor.inode for _, s in rotations_of(self._path))
        )
        if not renamed and cursor.fits(named):
            return [cursor._replace(inode=inode), *old]
        if not renamed:
            ledger.add(Stat.RESTARTED, about=str(self._path))
            log.warning(
                "%s was replaced or cut short, so it is read from its start. Under `copytruncate`, "
                "lines written between the copy and the cut are lost: rotate by renaming.",
                self._path,
            )
        rest = self._find(cursor, ledger, taken={inode, *(each.inode for each in old)})
        return [Cursor.at(named, 0), *old, *filter(None, [rest])]

    def _find(self, cursor: Cursor, ledger: Ledger, taken: set[int] | None = None) -> Cursor | None:
        """The same place in the file itself, or in a copy of it. A loss is reported."""
        if (
            (own := self._files.get(cursor.inode))
            and cursor.inode not in (taken or ())
            and cursor.fits(own)
        ):
            return cursor
        others = [each for each in rotations_of(self._path) if each[1].st_ino not in (taken or ())]
        likeliest = sorted(enumerate(others), key=lambda each: each[1][1].st_ino != cursor.inode)
        for newer, (path, about) in likeliest:
            with suppress(OSError, Failure):
                if (cursor.offset or about.st_ino == cursor.inode) and cursor.fits(
                    file := self._open(path)
                ):
                    if newer and taken:
                        self._report_gap(
                            ledger, f"it was rotated again before {others[0][0].name} was read"
                        )
                    return cursor._replace(inode=inode_of(file))
        self._report_gap(
            ledger, "no file beside it holds what followed the last line that was read"
        )
        return None

    def _report_gap(self, ledger: Ledger, cause: str) -> None:
        ledger.add(Stat.GAPS, about=str(self._path))
        log.error("Lines of %s may be lost, and are not counted: %s.", self._path, cause)

    def _open(self, path: Path) -> BinaryIO:
        if known := self._files.get(path.stat().st_ino):
            return known
        file = path.open("rb")
        if file.peek(4).startswith((b"\x1f\x8b", b"PAR1", b"\xff\xfe", b"\xfe\xff")):
            file.close()
            raise Failure(f"--file follows plain UTF-8 JSON Lines. Use `report` for {path}.")
        return self._files.setdefault(inode_of(file), file)

    def _lines(self, cursor: Cursor, to_the_end: bool) -> tuple[Records, Cursor]:
        """The mark is checked in the very bytes that are read, since a cut may come at any time."""
        file = self._files[cursor.inode].fileno()
        start = cursor.offset
        most = self._limits.record_bytes
        lead = min(start, MARKED_BYTES)
        text = os.pread(file, lead + _READ_BYTES, start - lead)
        if len(text) == lead + _READ_BYTES and text.find(b"\n", lead) < 0:
            text = os.pread(file, lead + max(_READ_BYTES, most + 2), start - lead)
        values = list[bytes | Refusal]()
        offsets = list[int]()
        end = start
        if Cursor.after(text[:lead], start, cursor.inode) == cursor:
            *whole, rest = text[lead:].split(b"\n")
            for line in whole:
                # A writer that does not append leaves NULs where the file was cut.
                if content := line.lstrip(b"\0").strip():
                    values.append(content if len(content) <= most else too_large(self._limits))
                    offsets.append(end)
                end += len(line) + 1
            cursor = Cursor.after(text[: lead + end - start], end, cursor.inode)
            if not whole and len(rest) > most and (end := _line_end(file, start + len(rest))):
                values = [too_large(self._limits)]
                offsets = [start]
                cursor = Cursor.at(self._files[cursor.inode], end)
            elif not whole and to_the_end and rest.strip():
                values, offsets = [rest], [start]
                cursor = Cursor.after(text, start + len(rest), cursor.inode)
        return Records(values, placer(f"{self._path} byte", offsets), stream=self._place), cursor


def _line_end(file: int, offset: int) -> int:
    """The offset after the next line ending; 0 if it is not written yet."""
    while piece := os.pread(file, _READ_BYTES, offset):
        if (at := piece.find(b"\n")) >= 0:
            return offset + at + 1
        offset += len(piece)
    return 0
