"""Excel's .xlsx. Its cells are read as text, as those of a CSV file are."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence, Set
from datetime import date
from itertools import chain, islice
from typing import IO, Any

import openpyxl

from recalld.config.settings import Limits
from recalld.errors import Failure
from recalld.ingest.decoding.json_rows import too_many_rows
from recalld.ingest.records import Records
from recalld.logs import log
from recalld.names import show, some
from recalld.sources.files.tables import (
    HEAD_LINES,
    NumberedRow,
    header_fit,
    rows_as_records,
    trimmed,
)

_MOST_ROWS = 2**20
"""As in Excel."""
_FREE_CELLS = 2**20


def workbook_records(
    name: str, file: IO[bytes], known: Set[str], limits: Limits
) -> Iterator[Records]:
    """The records of the visible sheets whose header has most of the known columns."""
    try:
        with zipfile.ZipFile(file) as archive:
            room = _Room(name, sum(part.file_size for part in archive.infolist()), limits)
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it drops
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = [
            _Worksheet(each, known, room)
            for each in book.worksheets
            if each.sheet_state == "visible"
        ]
        best = max((sheet.matches for sheet in sheets), default=0)
        chosen = [sheet for sheet in sheets if sheet.width and sheet.matches >= min(best, 2)]
        chosen = chosen if best else chosen[:1]
        if len(chosen) > 1:
            titles = some([sheet.title for sheet in chosen])
            log.warning("%s: the sheets %s all count. Hide any that should not.", name, titles)
        for sheet in chosen:
            if sheet.width > limits.rows:
                raise Failure(f"{name}: {too_many_rows('its first row', limits)}")
            yield from rows_as_records(
                f"{name} sheet {show(sheet.title)}", sheet.header, sheet.rows()
            )
    except Failure:
        raise
    except Exception as error:  # a damaged workbook makes these libraries raise almost anything
        raise Failure(
            f"Cannot read {name} as an .xlsx workbook ({type(error).__name__}). Save the sheet as "
            "CSV, or unpack it if it is a ZIP archive."
        ) from None


class _Room:
    """A few bytes of a workbook can stand for a row of empty cells, or repeat a long text."""

    def __init__(self, name: str, unpacked: int, limits: Limits) -> None:
        self._name = name
        self._limit = limits.file_bytes
        self._cells = unpacked + _FREE_CELLS
        self._bytes = limits.file_bytes
        if unpacked > limits.file_bytes:
            raise self.exceeded()

    def take(self, cells: int, size: int) -> None:
        self._cells -= cells
        self._bytes -= size
        if self._cells < 0 or self._bytes < 0:
            raise self.exceeded()

    def exceeded(self) -> Failure:
        return Failure(
            f"{self._name} expands past `limits.file_bytes` ({self._limit:,}), or is nearly all "
            "empty cells. Save the sheet as CSV."
        )


class _Worksheet:
    def __init__(self, sheet: Any, known: Set[str], room: _Room) -> None:
        sheet.reset_dimensions()  # some programs state a size that leaves rows out
        self.title = str(sheet.title)
        self._room = room
        self._rows = self._spelt(sheet.iter_rows(values_only=True))
        self._head = list(islice(self._rows, HEAD_LINES))
        fits = [header_fit(trimmed(cells), known) for cells in self._head]
        self._header = fits.index(max(fits)) if fits else 0
        self.matches = fits[self._header][0] if fits else 0
        self.header = trimmed(self._head[self._header]) if fits else []
        self.width = len(self.header)

    def rows(self) -> Iterator[NumberedRow]:
        """The table's rows, without the title above it or the notes beside it."""
        below = chain(self._head[self._header + 1 :], self._rows)
        for number, cells in enumerate(below, self._header + 2):
            if cells:
                self._room.take(self.width, 0)
                yield number, cells[: self.width] + [""] * (self.width - len(cells))

    def _spelt(self, rows: Iterator[Sequence[object]]) -> Iterator[list[str]]:
        for number, values in enumerate(rows):
            if number >= _MOST_ROWS:
                raise self._room.exceeded()
            cells = list(map(_cell, values))
            self._room.take(len(cells), sum(map(len, cells)))
            yield cells


def _cell(value: object) -> str:
    if value is None:
        return ""
    return (
        value.isoformat() if isinstance(value, date) else str(value).replace("\n", " ").lstrip(" ")
    )
