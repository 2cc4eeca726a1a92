"""Decides which records `where` lets through."""

import operator
from datetime import date
from math import isfinite
from typing import Any

import jmespath
from jmespath.visitor import TreeInterpreter

from recalld.config.where import Node, nodes
from recalld.errors import Refusal
from recalld.events.records import Row
from recalld.logs import Once
from recalld.names import class_name, show
from recalld.parsing.fields import OPTIONS, fold
from recalld.parsing.numbers import number
from recalld.wrappers import untagged

_ORDERS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}


class Where(TreeInterpreter):
    """JMESPath, but a value means the same in CSV, where all is text, as in JSON."""

    def __init__(self, expression: str) -> None:
        super().__init__(OPTIONS)
        self._tree: Node = jmespath.compile(expression).parsed
        self._unseen = {field["value"] for field in nodes(self._tree, "field")}
        self._asked: set[str] = set()
        self._once = Once()

    def holds(self, row: Row) -> bool:
        try:
            return not self._is_false(self.visit(self._tree, row))
        except (ValueError, TypeError, OverflowError, RecursionError, Refusal) as error:
            raise Refusal(
                "bad_value",
                f"`where` cannot be worked out ({error!s:.100}). Give a field that may be missing "
                "a default, as in starts_with(user || '', 'test').",
            ) from None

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

    def visit_comparator(self, node: Node, value: Any) -> bool:
        left, right = (_comparable(self.visit(side, value)) for side in node["children"])
        if node["value"] in ("eq", "ne"):
            return bool(left == right if node["value"] == "eq" else left != right)
        if isfinite(number(left)) and isfinite(number(right)):
            left, right = number(left), number(right)
        elif not (isinstance(left, str) and isinstance(right, str)):
            return False
        return bool(_ORDERS[node["value"]](left, right))

    def visit_not_expression(self, node: Node, value: Any) -> bool:
        return self._is_false(self.visit(node["children"][0], value))

    def _is_false(self, value: Any) -> bool:
        return _comparable(value) in (None, "0", [], {})


def _comparable(value: object) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    return value if isinstance(value, list | dict) else class_name(value)
