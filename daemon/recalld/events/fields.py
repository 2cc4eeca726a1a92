"""Finds each field in a list of rows, a column at a time."""

import re
from collections.abc import Sequence, Set
from functools import lru_cache
from itertools import repeat
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from recalld.errors import Refusal
from recalld.events.records import Row, Verdicts
from recalld.names import show

Column = list[Any]

OWN_NAMES = {
    "answer": ("answer", "y_true", "actual", "ground_truth", "target"),
    "prediction": ("prediction", "y_pred", "predicted"),
    "score": ("score",),
    "id": ("id",),
    "model": ("model",),
    "timestamp": ("timestamp",),
    "weight": (),
}
_STEP = re.compile(r"\.?([A-Za-z_][\w-]*)|\[(-?[0-9]+)\]")
_PLAIN_PATH = re.compile(r"[A-Za-z_][\w-]*(?:\.[A-Za-z_][\w-]*|\[-?[0-9]+\])+")


def fold(name: object) -> str:
    """
    >>> fold(" Ground Truth"), fold("y.pred")
    ('ground_truth', 'y_pred')
    """
    return "_".join(str(name).casefold().replace("-", " ").replace(".", " ").split())


class Table:
    """Rows, and the names that occur in them."""

    def __init__(self, rows: list[Row], keys: Set[str], verdicts: Verdicts) -> None:
        self._rows = rows
        self._verdicts = verdicts
        self._spellings: dict[str, list[str]] = {}
        for key in sorted(keys, key=str):
            self._spellings.setdefault(fold(key), []).append(key)

    def own(self, field: str) -> Column | None:
        """A field under one of its own names. A row with two of them is refused."""
        keys = [key for name in OWN_NAMES[field] for key in self._spellings.get(name, ())]
        if len(keys) > 1:
            for at, row in enumerate(self._rows):
                both = [show(key) for key in keys if _is_given(row.get(key))]
                if len(both) > 1:
                    problem = f"both {both[0]} and {both[1]} could be the {field}."
                    advice = f"Name one in `fields.{field}`."
                    self._verdicts.setdefault(at, Refusal("ambiguous_field", f"{problem} {advice}"))
        return first_given([self._key(key) for key in keys])

    def at(self, paths: Sequence[str]) -> Column | None:
        """The first of these column names or JMESPaths that each row has."""
        columns = []
        for path in paths:
            keys = sorted(self._spellings.get(fold(path), ()), key=lambda key: key != path)
            columns += [self._key(key) for key in keys]
            if _PLAIN_PATH.fullmatch(path):
                columns.append(self._walk(path))
            elif not path.isidentifier() and (expression := _compile(path)):
                columns.append([_search(expression, row) for row in self._rows])
        return first_given(columns)

    def _key(self, key: str) -> Column:
        return list(map(dict.get, self._rows, repeat(key)))

    def _walk(self, path: str) -> Column:
        column: Column = self._rows
        for key, index in _STEP.findall(path):
            if key:
                column = [v.get(key) if type(v) is dict else None for v in column]
            else:
                i = int(index)
                column = [
                    v[i] if type(v) is list and -len(v) <= i < len(v) else None for v in column
                ]
        return column


def first_given(columns: Sequence[Column | None]) -> Column | None:
    merged = None
    for column in columns:
        if merged is None:
            merged = column
        elif column is not None:
            merged = [a if _is_given(a) else b for a, b in zip(merged, column, strict=True)]
    return merged


def _is_given(value: object) -> bool:
    return value is not None and value != "" and value == value


@lru_cache
def _compile(path: str) -> Any:
    try:
        return jmespath.compile(path)
    except JMESPathError:
        return None  # then it can only be a column's name


def _search(expression: Any, row: Row) -> object:
    try:
        return expression.search(row)
    except (ValueError, TypeError, OverflowError):
        return None  # a function met a value of another type: this row lacks the field
