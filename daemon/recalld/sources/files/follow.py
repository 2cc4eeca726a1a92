"""Follows a growing JSON Lines file, and resumes where the store says."""

import os
import time
from hashlib import blake2b
from pathlib import Path
from typing import BinaryIO

from recalld.config.settings import Limits
from recalld.decoding.json_rows import too_large
from recalld.errors import Failure, Refusal
from recalld.events.records import Records
from recalld.health import Health
from recalld.logs import log
from recalld.sources.files.json_text import placer
from recalld.sources.source import Batch, Source
from recalld.store.store import Move, Position, Store

_READ_BYTES = 2**20
_MARKED_BYTES = 4096


class FollowedFile(Source):
    """A position's mark is a hash of the bytes before it, which shows a replaced file."""

    def __init__(self, path: Path, limits: Limits, store: Store, health: Health) -> None:
        self._path = path.absolute()
        self._place = f"file:{self._path}"
        self._limits = limits
        self._store = store
        self._health = health
        self._file: BinaryIO | None = None
        self._at_end = False

    def poll(self, wait: float) -> Batch | None:
        try:
            batch = self._read()
            self._health.report("file", None)
        except OSError as error:
            self._health.report("file", f"Cannot read {self._path}: {error.strerror}.")
            self.close()
            batch = None
        self._at_end = batch is None and self._file is not None
        if batch is None:
            time.sleep(wait)
        return batch

    def watermark(self, now: int) -> int | None:
        return now - 1000 if self._at_end else None

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _read(self) -> Batch | None:
        file = self._file = self._file or self._open()
        was = self._store.positions().get(self._place)
        if was and was != _position(file, was.next):
            log.warning("%s was replaced or cut short, so it is read from its start.", self._path)
            moves = [Move(self._place, was, _position(file, 0))]
            return Batch((), moves, {("restarted", str(self._path)): 1})
        end = file.seek(was.next if was else 0)
        start, values, offsets = end, list[bytes | Refusal](), list[int]()
        while end - start < _READ_BYTES:
            line = rest = file.readline(self._limits.record_bytes + 2)
            while rest and not rest.endswith(b"\n"):
                rest = file.readline(_READ_BYTES) if len(line) > self._limits.record_bytes else b""
            if not rest:
                break  # the writer has not finished this line
            if line.strip():
                values.append(line if line is rest else too_large(self._limits))
                offsets.append(end)
            end = end + len(line) if line is rest else file.tell()
        if end > start:
            records = Records(values, placer(f"{self._path} byte", offsets))
            return Batch([records], [Move(self._place, was, _position(file, end))])
        if self._path.exists() and not os.path.samestat(self._path.stat(), os.fstat(file.fileno())):
            self.close()  # it was rotated, and the old one is now read to its end
        return None

    def _open(self) -> BinaryIO:
        file = self._path.open("rb")
        if file.peek(4).startswith((b"\x1f\x8b", b"PAR1", b"\xff\xfe", b"\xfe\xff")):
            file.close()
            raise Failure(f"--file follows plain UTF-8 JSON Lines. Use `report` for {self._path}.")
        return file


def _position(file: BinaryIO, offset: int) -> Position:
    size = min(offset, _MARKED_BYTES)
    before = os.pread(file.fileno(), size, offset - size)
    return Position(offset, blake2b(before, digest_size=12).hexdigest())
