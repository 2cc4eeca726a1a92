"""CSV and TSV, as pandas, R, databases and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

from recalld.config.settings import Limits
from recalld.config.shape import Shape
from recalld.errors import Failure, Refusal
from recalld.ingest.decoding.json_rows import too_many_rows
from recalld.ingest.parsing.fields import OWN_NAMES
from recalld.ingest.records import Records
from recalld.logs import log
from recalld.names import fold
from recalld.sources.files.json_text import placer
from recalld.sources.files.text import blocks, lines

HEAD_LINES = 50
_LONGEST_HEADER = 2**20
_DELIMITERS = ",;\t|"
_QUOTED = re.compile(r'"[^"]*"')
_TOO_WIDE = "\0too-wide"
"""Stands for a line of too many cells, which is never split."""
_MOST_TOTALS = 3
_TOTAL = re.compile(
    r"(?:grand |sub-?)?(?:totals?|totale|totaal|sum|summe|gesamt|count|average|mean"
    r"|合计|合計|итого)(?: \w+)?:?",
    re.IGNORECASE,
)
_FIGURE = re.compile(r"[-+$€£]?[0-9][0-9.,' ]*%?|=.*")
_NULLS = frozenset(("NULL", "null", "\\N", "<NA>", "#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?"))


NumberedRow = tuple[int, list[str] | Refusal]


class _ShortRow(Refusal):
    """Or a long one. It keeps its cells, in case it is a row of totals."""

    cells: dict[str, str]


class _Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]


def known_columns(shape: Shape) -> set[str]:
    """The folded names by which a header is told from a title."""
    named = (paths for _, paths in shape.fields if paths)
    return {fold(path) for paths in (*OWN_NAMES.values(), *named) for path in paths}


def table_records(
    name: str, text: Iterator[str], known: Set[str], limits: Limits
) -> Iterator[Records]:
    csv.field_size_limit(limits.record_bytes)
    every_line = _whole_lines(name, chain.from_iterable(map(lines, blocks(text, limits))), limits)
    head = list(islice(every_line, HEAD_LINES))
    if not (header := _find_header(head, known)):
        if f"{_TOO_WIDE}\n" in head:
            raise Failure(f"{name}: {too_many_rows('its first row', limits)}")
        return
    body = head[header.line + 1 :]
    unnamed = ["row name"] if _has_row_names(head[header.line], body, header) else []
    rows = _numbered(name, _reader(chain(body, every_line), header.delimiter), header.line, limits)
    yield from rows_as_records(name, header.cells, rows, unnamed, header.delimiter)


def _numbered(name: str, reader: Any, above: int, limits: Limits) -> Iterator[NumberedRow]:
    while True:
        line = above + reader.line_num + 2
        try:
            if (cells := next(reader, None)) is None:
                return
        except csv.Error as error:
            if above + reader.line_num + 1 > line:
                raise Failure(f"{name} line {line}: a quote is opened and not closed.") from None
            yield line, Refusal("malformed", f"the row is not valid CSV ({error}).")
        else:
            yield line, too_many_rows("the row", limits) if cells == [_TOO_WIDE] else cells


def rows_as_records(
    name: str,
    header: list[str],
    rows: Iterable[NumberedRow],
    unnamed: Sequence[str] = (),
    delimiter: str = ",",
) -> Iterator[Records]:
    """Turns a table's rows of cells into records.

    `unnamed` are columns that come before the header's.
    """
    names = _distinct([*unnamed, *header])
    size = len(names)
    values = list[Any]()
    numbers = list[int]()
    held = 0
    earlier: list[Any] = []
    for line, cells in rows:
        if isinstance(cells, Refusal):
            values.append(cells)
        elif not (content := "".join(cells).strip()):
            continue
        else:
            held += len(content)
            if len(cells) == size and _NULLS.isdisjoint(cells) and cells[-1] != header[-1]:
                values.append(dict(zip(names, cells, strict=True)))
            else:
                values.append(_unusual_row(cells, names, header, delimiter))
        numbers.append(line)
        if len(values) > 2000 or held > 2**20:
            # The last few wait, since they may turn out to be the file's totals.
            keep = max(1, len(values) - _MOST_TOTALS)
            earlier = values[:keep]
            yield Records(earlier, placer(f"{name} line", numbers), all_text=True, size=held)
            values = values[keep:]
            numbers = numbers[keep:]
            held = 0
    for at in range(1, min(len(values), _MOST_TOTALS) + 1):
        if not _is_total(values[-at], earlier + values[:-at]):
            break
        log.warning(
            "%s line %d: it looks like a row of totals, so it is passed over.", name, numbers[-at]
        )
        values[-at] = None
    yield Records(values, placer(f"{name} line", numbers), all_text=True)


def _is_total(row: object, earlier: list[Any]) -> bool:
    """A word such as Total, which is in no earlier row, and otherwise only numbers.

    It is a pair like any other if each column that holds classes has one of those in it.
    """
    if isinstance(row, _ShortRow):
        row = row.cells
    if not isinstance(row, dict):
        return False
    given = {key: cell.strip() for key, cell in row.items() if cell and cell.strip()}
    (where, word), *rest = given.items() or [("", "")]
    if not _TOTAL.fullmatch(word) or not all(_FIGURE.fullmatch(cell) for _, cell in rest):
        return False
    earlier = [each for each in earlier if isinstance(each, dict)]
    seen = {key: {each.get(key) for each in earlier} for key in row}
    classes = [key for key in row if key != where and 0 < len(seen[key]) <= len(earlier) // 2]
    is_ordinary = len(classes) > 1 and all(row[key] in seen[key] for key in classes)
    return not (is_ordinary or any(word in values for values in seen.values()))


def _unusual_row(cells: list[str], names: list[str], header: list[str], delimiter: str) -> Any:
    if [cell.lstrip("\ufeff") for cell in trimmed(cells)] == header:
        return None  # files were joined end to end
    if len(cells) < len(names) or len(trimmed(cells)) > len(names):
        refusal = _ShortRow(
            "malformed",
            f"the row has {len(cells)} cells, and the header {len(names)}. "
            f"A value that holds {delimiter!r} needs quotes.",
        )
        refusal.cells = dict(zip(names, cells, strict=False))
        return refusal
    return {name: None if c in _NULLS else c for name, c in zip(names, cells, strict=False)}


def _whole_lines(name: str, every_line: Iterable[str | Refusal], limits: Limits) -> Iterator[str]:
    for number, line in enumerate(every_line, 1):
        if isinstance(line, Refusal):
            raise Failure(f"{name} line {number}: {line}")
        if len(line) > limits.rows and line.count('"') % 2 == 0:
            unquoted = _QUOTED.sub("", line)
            line = _TOO_WIDE if max(map(unquoted.count, _DELIMITERS)) >= limits.rows else line
        yield line + "\n"


def _reader(every_line: Iterable[str], delimiter: str) -> Any:
    return csv.reader(every_line, delimiter=delimiter, skipinitialspace=True, strict=True)


def _cells(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        if len(line) <= _LONGEST_HEADER and line != f"{_TOO_WIDE}\n":
            return list(next(_reader([line], delimiter), []))
    return []


def trimmed(cells: list[str]) -> list[str]:
    return cells[: max((at + 1 for at, cell in enumerate(cells) if cell.strip()), default=0)]


def header_fit(cells: list[str], known: Set[str]) -> tuple[int, int]:
    """How much a line is like a header: most by its known names, and with none by its cells."""
    matches = sum(fold(cell) in known for cell in cells)
    return matches, 0 if matches else len(cells)


def _find_header(head: list[str], known: Set[str]) -> _Header | None:
    def fit(header: _Header) -> tuple[int, int]:
        return header_fit(header.cells, known)

    def candidates(delimiters: str) -> list[_Header]:
        every = ((at, d, _cells(line, d)) for at, line in enumerate(head) for d in delimiters)
        return [_Header(at, d, trimmed(cells)) for at, d, cells in every if trimmed(cells)]

    best = max(candidates(_DELIMITERS), key=fit, default=None)
    if best is None or len(best.cells) == 1:  # R's write.table separates by spaces
        spaced = max(candidates(" "), key=fit, default=None)
        return spaced if spaced and (best is None or fit(spaced)[0] > fit(best)[0]) else best
    return best


def _has_row_names(header_line: str, body: list[str], header: _Header) -> bool:
    """R's write.table gives the column of row names no cell in the header."""
    rows = [cells for line in body if any(cells := _cells(line, header.delimiter))]
    return (
        (header_line.startswith('"') or header.delimiter in " \t")
        and {len(cells) for cells in rows} == {len(header.cells) + 1}
        and any(cells[-1] for cells in rows)
        and len({cells[0] for cells in rows}) == len(rows)
    )


def _distinct(names: list[str]) -> list[str]:
    """Two columns of one name both stay, so that using that name is seen to be ambiguous."""
    seen: dict[str, int] = {}
    distinct = []
    for name in map(str.strip, names):
        distinct.append(name + " " * seen.get(name, 0))
        seen[name] = seen.get(name, 0) + 1
    return distinct
