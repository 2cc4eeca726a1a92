"""The one evaluator of `fields`, `segments` and `where`.

It is JMESPath, but a value means the same in CSV, where all is text, as in JSON.
"""

import operator
from datetime import date
from math import isfinite
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathTypeError
from jmespath.visitor import TreeInterpreter

from recalld.config.expressions import Node, OwnFunctions, nodes, parsed
from recalld.errors import Refusal
from recalld.ingest.parsing.numbers import number
from recalld.ingest.records import Garbled, Row
from recalld.logs import Once
from recalld.names import class_name, fold, show
from recalld.wrappers import untagged

_OPTIONS = jmespath.Options(custom_functions=OwnFunctions())
_ORDERS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
_FAULTS = (ValueError, TypeError, OverflowError, RecursionError, Refusal)


class Expression(TreeInterpreter):
    """A JMESPath expression of the config, which is evaluated on rows. For one thread."""

    def __init__(self, text: str) -> None:
        super().__init__(_OPTIONS)
        self._text = text
        self._tree: Node = parsed(text)
        self._unseen = {field["value"] for field in nodes(self._tree, "field")}
        self._asked: set[str] = set()
        self._once = Once()
        self._is_condition = False
        self._tests = self._empty_tests = 0

    def holds(self, row: Row) -> bool:
        """Raises Refusal."""
        self._is_condition = True
        try:
            return not self._is_false(self.visit(self._tree, row))
        except _FAULTS as error:
            raise Refusal(
                "bad_value",
                f"`where` cannot be worked out ({_cause(error)}). Give a field that may be missing "
                "a default, as in starts_with(user || '', 'test').",
            ) from None

    def value(self, row: Row) -> object:
        """The expression's value for a row. None if the row lacks what it needs."""
        found = self._evaluated(row)
        return None if isinstance(found, Garbled) else found

    def half(self, row: Row) -> object:
        """An answer or a prediction. A test of nothing but missing fields gives none, or a record
        that holds only the other half would seem to say no."""
        found = self._evaluated(row)
        return None if self._tests == self._empty_tests > 0 else found

    def _evaluated(self, row: Row) -> object:
        self._is_condition = False
        self._tests = 0
        self._empty_tests = 0
        try:
            return self.visit(self._tree, row)
        except _FAULTS as error:
            return Garbled(f"{show(self._text)} cannot be worked out ({_cause(error)}).")

    def warn_of_unseen(self, place: str) -> None:
        """A misspelt name would else quietly let everything through, or nothing."""
        for name in self._unseen & self._asked:
            self._once.warn(
                name,
                f"{place}: no record so far has {show(name)}, which `where` names. If it is a "
                "value, put it in single quotes.",
            )

    def visit_field(self, node: Node, value: Any) -> Any:
        name = node["value"]
        self._asked.add(name)
        if not isinstance(value, dict):
            return None
        key = name if name in value else next((k for k in value if fold(k) == fold(name)), None)
        if key is None:
            return None
        self._unseen.discard(name)
        found = untagged(value[key])
        return found.strip() if isinstance(found, str) else found

    def visit_function_expression(self, node: Node, value: Any) -> Any:
        given = [self.visit(child, value) for child in node["children"]]
        try:
            return self._functions.call_function(node["value"], given)  # type: ignore[attr-defined]
        except _FAULTS:
            if self._is_condition or given[0] not in (None, ""):
                raise
            return None

    def visit_comparator(self, node: Node, value: Any) -> bool:
        sides = [(side, _comparable(self.visit(side, value))) for side in node["children"]]
        left, right = (found for _, found in sides)
        asks_for_null = any(side["type"] == "literal" and found is None for side, found in sides)
        self._note_test(None in (left, right) and not asks_for_null)
        if node["value"] in ("eq", "ne"):
            return bool(left == right if node["value"] == "eq" else left != right)
        if isfinite(number(left)) and isfinite(number(right)):
            left, right = number(left), number(right)
        elif not (isinstance(left, str) and isinstance(right, str)):
            return False
        return bool(_ORDERS[node["value"]](left, right))

    def visit_not_expression(self, node: Node, value: Any) -> bool:
        found = self.visit(operand := node["children"][0], value)
        if operand["type"] != "comparator":
            self._note_test(_comparable(found) is None)
        return self._is_false(found)

    def visit_and_expression(self, node: Node, value: Any) -> Any:
        first = self.visit(node["children"][0], value)
        if self._is_false(first):
            return None if _comparable(first) is None else False
        return self.visit(node["children"][1], value)

    def visit_or_expression(self, node: Node, value: Any) -> Any:
        """`a || b`. Outside a condition, 0 is a class like any other, and not false."""
        first = self.visit(node["children"][0], value)
        is_zero = _comparable(first) == "0" and str(first).lower() != "false"
        if not self._is_false(first) or (is_zero and not self._is_condition):
            return first
        return self.visit(node["children"][1], value)

    def _note_test(self, is_empty: bool) -> None:
        self._tests += 1
        self._empty_tests += is_empty

    def _is_false(self, value: Any) -> bool:
        return _comparable(value) in (None, "0", [], {})


def _comparable(value: object) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    return value if isinstance(value, list | dict) else class_name(value)


def _cause(error: Exception) -> str:
    if isinstance(error, JMESPathTypeError):
        return f"{error.function_name}() was given {show(error.current_value)}"
    return f"{error!s:.100}"
