"""Reads files from start to end, for `report`, `backtest` and `peek`."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

import webencodings

from recalld.config.settings import Config
from recalld.errors import ConfigError, Failure, require_extra
from recalld.ingest.records import Records
from recalld.sources.files.frames import frame_or_records
from recalld.sources.files.tables import known_columns, table_records
from recalld.sources.files.text import PIECE, decoded
from recalld.sources.source import BATCH_RECORDS, Batch, Source

_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": "an old or an encrypted workbook. Save it as plain .xlsx, or as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Pipe it in through `zstdcat`",
    b"\xfd7zXZ": "compressed with xz. Pipe it in through `xzcat`",
    b"BZh9": "compressed with bzip2. Pipe it in through `bzcat`",
    b"Obj\x01": "an Avro container. Convert it to JSON Lines or Parquet",
}


class Files(Source):
    """A source that ends: it gives each of some files once.

    `progress` is told how many bytes have been read. `then` is read after the files.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        config: Config,
        encoding: str = "utf-8",
        progress: Callable[[int], object] = lambda done: None,
        then: Iterable[Records] = (),
    ) -> None:
        if webencodings.lookup(encoding) is None:
            raise ConfigError(f"--encoding: {encoding!r} is unknown. Try windows-1252 or utf-16.")
        self.finished = False
        self._config = config
        self._encoding = encoding
        self._progress = progress
        self._done = 0
        self._records = chain(chain.from_iterable(map(self._read, paths)), then)

    def poll(self, wait: float) -> Batch:
        batch = []
        size = 0
        for records in self._records:
            batch.append(records)
            size += len(records.values)
            if size >= BATCH_RECORDS or sum(each.size or PIECE for each in batch) >= 32 * PIECE:
                return Batch(batch)
        self.finished = True
        return Batch(batch)

    def watermark(self, now: int) -> int | None:
        """Files are in no order of time, so nothing can expire before all are read."""
        return now if self.finished else None

    def _read(self, path: Path) -> Iterator[Records]:
        piped = str(path) == "-"
        name = "standard input" if piped else str(path)
        try:
            with nullcontext(sys.stdin.buffer) if piped else path.open("rb") as file:
                assert isinstance(file, io.BufferedReader)
                for records in self._split(name, file):
                    if file.seekable():
                        self._progress(self._done + file.tell())
                    records.stream = name
                    yield records
                self._done += file.tell() if file.seekable() else 0
        except (OSError, EOFError, zlib.error, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise Failure(f"Cannot read {name}: {cause}.") from None

    def _split(self, name: str, file: io.BufferedReader) -> Iterator[Records]:
        magic = file.peek(8)[:8]
        if magic.startswith(b"PAR1"):
            require_extra("parquet", "pyarrow", f"Reading {name}")
            from recalld.sources.files.parquet import parquet_records

            return parquet_records(name, file, self._config.limits)
        if magic.startswith(b"PK\x03\x04"):
            for module in ("openpyxl", "defusedxml"):
                require_extra("excel", module, f"Reading {name}")
            from recalld.sources.files.workbook import workbook_records

            limits = self._config.limits
            whole = file if file.seekable() else io.BytesIO(file.read(limits.file_bytes))
            return workbook_records(name, whole, known_columns(self._config), limits)
        for start, what in _NOT_TEXT.items():
            if magic.startswith(start):
                raise Failure(f"{name} is {what}.")
        stream = gzip.GzipFile(fileobj=file) if magic.startswith(b"\x1f\x8b") else file
        text = decoded(iter(lambda: stream.read(PIECE), b""), self._encoding)
        head = next(text)
        text = chain([head], text)
        suffix = Path(name.lower().removesuffix(".gz")).suffix
        looks_like_json = head.lstrip().removeprefix("[").lstrip().startswith(("{", "["))
        if looks_like_json or suffix in (".json", ".jsonl", ".ndjson"):
            return frame_or_records(name, text, self._config)
        return table_records(name, text, known_columns(self._config), self._config.limits)
