"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

from recalld.names import FORMULA

_NUMBER = re.compile(r"[+-]?[0-9]+(?:\.[0-9]+)?")


def as_csv(rows: Sequence[Mapping[str, object]], first: Sequence[str] = ()) -> bytes:
    """Rows as CSV in UTF-8. The columns in `first` are there even with no rows."""
    columns = list(dict.fromkeys([*first, *(key for row in rows for key in row)]))
    writer = csv.writer(out := io.StringIO(), lineterminator="\r\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(key)) for key in columns] for row in rows)
    return out.getvalue().encode()


def _cell(value: object) -> object:
    """A spreadsheet would run a name that begins like a formula.

    >>> [_cell(value) for value in ("=cmd()", "-1", "a-b", True)]
    ["'=cmd()", '-1', 'a-b', 'true']
    """
    if isinstance(value, bool):
        return str(value).lower()
    runs = isinstance(value, str) and FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if runs else value
