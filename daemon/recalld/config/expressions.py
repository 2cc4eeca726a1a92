"""The functions that an expression may call, and the checks of one in the config."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TypeAlias

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions, signature

from recalld.names import nearest, show

Node: TypeAlias = Any
"""Of a parsed JMESPath."""
_HOW = "Write it like \"type != 'delete' && amount > `10` && test != `true`\""
_TEXT = re.compile(r"'(?:[^'\\]|\\.)*'|`[^`]*`")
_LONGEST = 2**24
_FENCE = "```"
_OPTIONAL = {"split": 1, "replace": 1, "trim": 1}
"""How many more values a function may be given than it needs."""
_ANY: Any = {"types": []}
_MORE: Any = {"types": [], "variadic": True}


class OwnFunctions(Functions):
    """Those on text are as the JMESPath Community has them. A number is text too, as in a CSV."""

    @signature(_ANY)
    def _func_from_json(self, text: object) -> object:
        """A value that is no text may be the same thing, parsed already.

        >>> OwnFunctions()._func_from_json('Sure!\\n```json\\n{"a": 1}\\n```')
        {'a': 1}
        """
        if isinstance(text, str) and _FENCE in text and text.lstrip()[0] not in '{["':
            text = re.sub(r"^[A-Za-z]\w*\s", "", text.split(_FENCE)[1])
        if isinstance(text, str | bytes):
            return json.loads(text) if text.strip() else None
        return text

    @signature(_ANY, _MORE)
    def _func_split(self, text: object, separator: object, most: int = -1) -> list[str]:
        whole, mark = _text(text), _text(separator)
        if mark:
            return whole.split(mark, most)
        return list(whole) if not 0 <= most < len(whole) else [*whole[:most], whole[most:]]

    @signature(_ANY, _ANY, _MORE)
    def _func_replace(self, text: object, old: object, new: object, most: int = -1) -> str:
        whole = _text(text)
        old = _text(old)
        new = _text(new)
        if whole.count(old) * len(new) > _LONGEST:
            raise ValueError("replace() makes too long a text")
        return whole.replace(old, new, most)

    @signature(_ANY)
    def _func_lower(self, text: object) -> str:
        return _text(text).lower()

    @signature(_MORE)
    def _func_trim(self, text: object, characters: object = "") -> str:
        return _text(text).strip(_text(characters) or None)


def _text(value: object) -> str:
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    if not isinstance(value, str):
        raise TypeError(f"{show(value)} is not text")
    return value


@lru_cache(4096)
def parsed(text: str) -> Node | None:
    """The tree of an expression. None if it is no JMESPath."""
    try:
        return jmespath.compile(text).parsed
    except (JMESPathError, RecursionError):
        return None


def nodes(tree: Node, kind: str) -> Iterator[Node]:
    """The nodes of one type in a parsed JMESPath."""
    if tree["type"] == kind:
        yield tree
    for child in tree["children"]:
        if isinstance(child, dict):
            yield from nodes(child, kind)


def path(text: str) -> str:
    """Raises ValueError. What is no JMESPath is the name of a column."""
    if tree := parsed(text):
        try:
            _check(text, tree)
        except ValueError as error:
            quoted = f"'{json.dumps(text, ensure_ascii=False)}'"
            raise ValueError(f"{error} If that is a column's name, write it {quoted}") from None
    return text


def condition(text: str) -> str:
    """Raises ValueError, also for what is valid JMESPath but cannot be meant.

    >>> condition("paid && true")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    ValueError: 'paid && true' compares with a field...
    """
    if not (tree := parsed(text)):
        raise ValueError(f"{show(text)} is no JMESPath expression. {_HOW}")
    _check(text, tree, ("comparator", "and_expression", "or_expression"))
    return text


def _check(text: str, tree: Node, of_values: tuple[str, ...] = ("comparator",)) -> None:
    """Beside the operators `of_values`, a field called `true` was surely meant as a value."""
    for call in nodes(tree, "function_expression"):
        _check_call(call["value"], len(call["children"]))
    compared = (side for op in of_values for each in nodes(tree, op) for side in each["children"])
    words = {side["value"].lower() for side in compared if side["type"] == "field"}
    if words & {"true", "false", "null", "none"} or re.search(r'[=<>]\s*"', _TEXT.sub("''", text)):
        raise ValueError(
            f"{show(text)} compares with a field, as a value is text in single quotes or JSON in "
            f"backticks. {_HOW}."
        )


def _check_call(name: str, given: int) -> None:
    known: dict[str, Any] = OwnFunctions.FUNCTION_TABLE
    if name not in known:
        raise ValueError(f"there is no function {show(name)}.{nearest(name, known)}")
    wanted = known[name]["signature"]
    is_open = wanted[-1].get("variadic") and name not in _OPTIONAL
    if given < len(wanted) or (given > len(wanted) + _OPTIONAL.get(name, 0) and not is_open):
        raise ValueError(f"{name}() takes {len(wanted)}, not {given} values.")
