"""Finds each field in a list of rows, a column at a time."""

import re
from collections.abc import Callable, Sequence
from copy import copy

from recalld.config.expressions import nodes, parsed
from recalld.errors import Refusal
from recalld.ingest.parsing.expressions import Expression
from recalld.ingest.parsing.known_names import NO_VALUE
from recalld.ingest.records import Column, Garbled, Rows, Uncounted
from recalld.names import fold, plain_name, show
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
    "withdrawn": (),
    "annotation": (),
}
Whole = Callable[[Sequence[object]], object]
_SEVERAL = re.compile(r"\[[^\[\](),]+(?:,[^\[\](),]+)+\]")
_STEP = re.compile(r"\.?([A-Za-z_][\w-]*)|\[(-?[0-9]+)\]")
_PLAIN_PATH = re.compile(r"[A-Za-z_][\w-]*(?:\.[A-Za-z_][\w-]*|\[-?[0-9]+\])+")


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

    def with_faults_in(self, uncounted: Uncounted) -> "FieldFinder":
        other = copy(self)
        other._uncounted = uncounted
        return other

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

    def at(
        self, paths: Sequence[str], whole: Whole | None = None, half: bool = False
    ) -> Column | None:
        """The first of these column names or JMESPaths that each row has.

        With `whole`, a path such as `[user, item]` is one value, made of those parts. A `half`
        is an answer or a prediction.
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
            elif is_expression(path):
                expression = Expression(path)
                columns.append(
                    list(map(expression.half if half else expression.value, self._rows.dicts))
                )
        return first_given(columns)

    def with_empties(self, column: Column | None, paths: Sequence[str]) -> Column:
        """The column, with empty text where one of these fields is there but null."""
        column = column or [None] * len(self._rows.dicts)
        steps = [_names_in(path) for path in paths]
        for at, value in enumerate(column):
            if isinstance(value, list) and None in value:
                column[at] = ["" if each is None else each for each in value]
            elif value is None or value != value:
                row = self._rows.row(at)
                column[at] = "" if any(_has(row, each) for each in steps) else None
        return column

    def _several(self, path: str, whole: Whole) -> Column | None:
        parts = [self.at([each.strip(' "')]) for each in path[1:-1].split(",")]
        size = max(len(each or ()) for each in parts)
        column = Column()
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
            merged = [
                a if b is None or (_is_given(a) and type(a) is not Garbled) else b
                for a, b in zip(merged, column, strict=True)
            ]
    return merged


def keys_in(path: str) -> list[str]:
    """The keys of a record that a path or an expression may read."""
    fields = nodes(parsed(path), "field") if is_expression(path) else ()
    return [path, first_step(path), *(each["value"] for each in fields)]


def _names_in(path: str) -> list[str]:
    """The keys that lead to a field. Of an expression, only its first."""
    if _PLAIN_PATH.fullmatch(path):
        return [key or index for key, index in _STEP.findall(path)]
    fields = nodes(parsed(path), "field") if is_expression(path) else iter(())
    return [next(fields, {"value": path})["value"]]


def _has(value: object, steps: list[str]) -> bool:
    value = untagged(value)
    if not steps or not isinstance(value, dict):
        return not steps or (isinstance(value, list) and bool(value) and _has(value[0], steps[1:]))
    keys = {fold(key): key for key in value}
    first = fold(steps[0])
    return fold(".".join(steps)) in keys or (first in keys and _has(value[keys[first]], steps[1:]))


def _is_given(value: object) -> bool:
    return value is not None and value != "" and value == value


def _inside(value: object, key: str) -> object:
    inner = untagged(value)
    return inner.get(key) if isinstance(inner, dict) else None


def is_expression(path: str) -> bool:
    """Whether it takes more than a walk through keys and places. Else it may name a column."""
    return not (path.isidentifier() or _PLAIN_PATH.fullmatch(path)) and parsed(path) is not None
