"""Finds each field in a list of rows, a column at a time."""

import json
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions, signature

from recalld.decoding.rows import Column, Rows
from recalld.errors import Refusal
from recalld.events.records import Row, Uncounted
from recalld.names import plain_name, show
from recalld.parsing.known_names import NO_VALUE
from recalld.wrappers import untagged

OWN_NAMES = {
    "answer": ("answer", "y_true", "actual", "ground_truth", "target"),
    "prediction": ("prediction", "y_pred", "predicted"),
    "score": ("score",),
    "confidence": (),
    "id": ("id",),
    "model": ("model",),
    "timestamp": ("timestamp",),
    "weight": (),
    "withheld": (),
    "reviewer": (),
}
Whole = Callable[[Sequence[object]], object]
_SEVERAL = re.compile(r"\[[^\[\](),]+(?:,[^\[\](),]+)+\]")
_STEP = re.compile(r"\.?([A-Za-z_][\w-]*)|\[(-?[0-9]+)\]")
_PLAIN_PATH = re.compile(r"[A-Za-z_][\w-]*(?:\.[A-Za-z_][\w-]*|\[-?[0-9]+\])+")


def fold(name: object) -> str:
    """
    >>> fold(" Ground Truth"), fold("y.pred")
    ('ground_truth', 'y_pred')
    """
    return "_".join(str(name).casefold().replace("-", " ").replace(".", " ").split())


def first_step(path: str) -> str:
    """
    >>> first_step("y_pred[0]"), first_step("review.verdict"), first_step("My Column")
    ('y_pred', 'review', 'My Column')
    """
    return _STEP.findall(path)[0][0] if _PLAIN_PATH.fullmatch(path) else path


class FieldFinder:
    """Rows, and the ways in which their keys are spelled."""

    def __init__(self, rows: Rows, uncounted: Uncounted) -> None:
        self._rows = rows
        self._uncounted = uncounted
        self._spellings: dict[str, list[str]] = {}
        for key in sorted(rows.keys, key=str):
            self._spellings.setdefault(fold(key), []).append(key)

    def own(self, field: str) -> Column | None:
        """A field under one of its own names. A row with two of them is refused."""
        keys = [key for name in OWN_NAMES[field] for key in self._spellings.get(name, ())]
        columns = list(map(self._rows.column, keys))
        if len(keys) > 1:
            for at, values in enumerate(zip(*columns, strict=True)):
                both = [key for key, value in zip(keys, values, strict=True) if _is_given(value)]
                if len(both) > 1:
                    problem = f"both {show(both[0])} and {show(both[1])} could be the {field}."
                    advice = f"Name one in `fields.{field}`."
                    self._uncounted.setdefault(
                        at, Refusal("ambiguous_field", f"{problem} {advice}")
                    )
        return first_given(columns)

    def at(self, paths: Sequence[str], whole: Whole | None = None) -> Column | None:
        """The first of these column names or JMESPaths that each row has.

        With `whole`, a path such as `[user, item]` is one value, made of those parts.
        """
        columns: list[Column | None] = []
        for path in paths:
            if whole and _SEVERAL.fullmatch(path):
                columns.append(self._several(path, whole))
                continue
            keys = sorted(self._spellings.get(fold(path), ()), key=lambda key: key != path)
            columns += map(self._rows.column, keys)
            if _PLAIN_PATH.fullmatch(path):
                columns.append(self._walk(path))
            elif compiled := expression(path):
                columns.append([_search(compiled, row) for row in self._rows.dicts])
        return first_given(columns)

    def _several(self, path: str, whole: Whole) -> Column | None:
        parts = [self.at([each.strip(' "')]) for each in path[1:-1].split(",")]
        size, column = max(len(each or ()) for each in parts), Column()
        for at, row in enumerate(zip(*(each or [None] * size for each in parts), strict=True)):
            try:
                if any(isinstance(untagged(value), list | dict) for value in row):
                    raise Refusal("bad_value", f"{path} gives {show(row)}, not single values.")
                column.append(whole(row) if any(map(_is_given, row)) else None)
            except Refusal as refusal:
                self._uncounted.setdefault(at, refusal.with_traceback(None))
                column.append(None)
        return column or None

    def _walk(self, path: str) -> Column | None:
        (first, _), *steps = _STEP.findall(path)
        if first not in self._rows.keys:
            return None
        column = self._rows.column(first)
        for key, index in steps:
            if key:
                column = [
                    v[key] if type(v) is dict and key in v else _inside(v, key) for v in column
                ]
            else:
                i = int(index)
                column = [
                    v[i] if type(v) is list and -len(v) <= i < len(v) else None for v in column
                ]
        return column


def crossed(values: Sequence[object]) -> str:
    """
    >>> crossed(["DE", True, None])
    'DE / true / (none)'
    """
    spelt = (
        str(value).lower() if isinstance(value, bool) else plain_name(value) for value in values
    )
    return " / ".join(name or NO_VALUE for name in spelt)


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


def _inside(value: object, key: str) -> object:
    inner = untagged(value)
    return inner.get(key) if isinstance(inner, dict) else None


class _Functions(Functions):
    @signature({"types": []})
    def _func_from_json(self, text: object) -> object:
        """A value that is no text may be the same thing, parsed already."""
        return json.loads(text) if isinstance(text, str | bytes) else text


OPTIONS = jmespath.Options(custom_functions=_Functions())


@lru_cache
def expression(path: str) -> Any:
    """The compiled JMESPath, if it takes more than a walk through keys and places."""
    if path.isidentifier() or _PLAIN_PATH.fullmatch(path):
        return None
    try:
        return jmespath.compile(path)
    except JMESPathError:
        return None  # then it can only be a column's name


def _search(compiled: Any, row: Row) -> object:
    try:
        return compiled.search(row, OPTIONS)
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None  # a function met a value of another type: this row lacks the field
