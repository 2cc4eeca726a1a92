"""One YAML file of settings, as people write it."""

import os
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import yaml

from recalld.errors import ConfigError
from recalld.names import show

_MOST_BYTES = 2**20
_MOST_VALUES = 500_000
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}")
_HINTS = {
    "'\\t'": " Indent with spaces, not tabs.",
    "expected ':'": " After each colon goes a plain space, not a non-breaking one.",
    "got '{'": ' Inside {...} or [...], put "${NAME}" in quotes.',
    "character '`'": " Leave out Markdown's ``` lines, and quote a value that begins with `.",
}


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text, so that the classes `no` and `007` are not read as false and 7."""

    yaml_implicit_resolvers: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        first: [pair for pair in pairs if pair[0].endswith((":null", ":merge"))]
        for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_document(self) -> Any:
        document = super().compose_document()
        if document:
            _values_in(document, {})
        return document

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise _at(key, f"the key {show(key.value)} is given twice")
                seen.add(key.value)
        return node

    def text(self, node: yaml.ScalarNode) -> str:
        def read(found: re.Match[str]) -> str:
            if found[1]:
                return found[0][1:]
            if found[2] not in os.environ:
                raise _at(node, f"the environment variable {found[2]} is not set")
            return os.environ[found[2]]

        return _VARIABLE.sub(read, node.value).strip()


_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.text)


def _values_in(node: yaml.Node, counted: dict[int, int]) -> int:
    """How many values a node would hold with every alias written out."""
    if id(node) not in counted:
        counted[id(node)] = _MOST_VALUES  # as it is found again only if it holds itself
        inner = [] if isinstance(node, yaml.ScalarNode) else node.value
        inner = list(chain.from_iterable(inner)) if isinstance(node, yaml.MappingNode) else inner
        own = len(node.value) // 10 if isinstance(node, yaml.ScalarNode) else 0
        counted[id(node)] = 1 + own + sum(_values_in(each, counted) for each in inner)
    if counted[id(node)] > _MOST_VALUES:
        raise _at(
            node, f"its aliases expand to over {_MOST_VALUES:,} values, the limit for a config"
        )
    return counted[id(node)]


def _at(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


class _TeamsLoader(_Loader):
    """The environment holds every team's secrets, which a label or a link could give away."""

    def text(self, node: yaml.ScalarNode) -> str:
        if any(not found[1] for found in _VARIABLE.finditer(node.value)):
            raise _at(node, "an included file cannot read environment variables")
        return super().text(node)


_TeamsLoader.add_constructor("tag:yaml.org,2002:str", _TeamsLoader.text)


def read_bytes(path: Path) -> bytes:
    """Raises ConfigError."""
    try:
        with path.open("rb") as file:
            raw = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    if len(raw) > _MOST_BYTES:
        raise ConfigError(f"{path} is over 1 MiB, too large for a config.")
    return raw


def mapping_in(raw: bytes, path: Path | str, included: bool = False) -> dict[str, Any]:
    """Raises ConfigError."""
    try:
        every = yaml.load_all(raw, _TeamsLoader if included else _Loader)
        documents = [each for each in every if each is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = next((hint for sign, hint in _HINTS.items() if sign in str(error.problem)), "")
        if not hint and re.search(":\u00a0", raw.decode(errors="replace")):
            hint = _HINTS["expected ':'"]
        raise ConfigError(f"{path} line {line}: {error.problem}.{hint}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply for a config.") from None
    if len(documents) > 1 or (documents and not isinstance(documents[0], dict)):
        raise ConfigError(f"{path} should hold one mapping of `key: value`, with the space.")
    return documents[0] if documents else {}


def line_of(raw: bytes, keys: Sequence[object]) -> int:
    """The line of the last of these nested keys or places that the file has.

    >>> line_of(b"a:\\n  - x\\n  - b: 1", ["a", 1, "c"])
    3
    """
    node: Any = next(filter(None, yaml.compose_all(raw, _Loader)), None)
    line = 0
    for key in keys:
        if isinstance(node, yaml.MappingNode):
            found = {
                name.value: (name, inner)
                for name, inner in node.value
                if isinstance(name.value, str)
            }.get(str(key))
        else:
            listed = node.value if isinstance(node, yaml.SequenceNode) else []
            found = next(((inner, inner) for at, inner in enumerate(listed) if at == key), None)
        if found:
            line = found[0].start_mark.line
            node = found[1]
    return line + 1
