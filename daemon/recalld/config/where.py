"""The `where` setting."""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions

from recalld.names import show

Node: TypeAlias = Any
"""Of a parsed JMESPath."""
_HOW = "Write it like \"type != 'delete' && amount > `10` && test != `true`\""
_TEXT = re.compile(r"'(?:[^'\\]|\\.)*'|`[^`]*`")


def nodes(tree: Node, kind: str) -> Iterator[Node]:
    """Those of one type in a parsed JMESPath."""
    if tree["type"] == kind:
        yield tree
    for child in tree["children"]:
        if isinstance(child, dict):
            yield from nodes(child, kind)


def condition(text: str) -> str:
    """Raises ValueError, also for what is valid JMESPath but cannot be meant."""
    try:
        tree: Node = jmespath.compile(text).parsed
    except (JMESPathError, RecursionError):
        raise ValueError(f"{show(text)} is no JMESPath expression. {_HOW}") from None
    for call in nodes(tree, "function_expression"):
        _check_call(call["value"], len(call["children"]))
    names = {field["value"].lower() for field in nodes(tree, "field")}
    if names & {"true", "false", "null", "none"} or re.search(r'[=<>]\s*"', _TEXT.sub("''", text)):
        raise ValueError(
            f"{show(text)} compares with a field, as a value is text in single quotes or JSON in "
            f"backticks. {_HOW}"
        )
    return text


def _check_call(name: str, given: int) -> None:
    known: dict[str, Any] = {"from_json": {"signature": [{}]}}
    known |= Functions.FUNCTION_TABLE
    if name not in known:
        raise ValueError(f"there is no function {show(name)}")
    wanted = known[name]["signature"]
    if given < len(wanted) or (given > len(wanted) and not wanted[-1].get("variadic")):
        raise ValueError(f"{name}() takes {len(wanted)}, not {given} values")
