"""Reads a config: its file, the command's flags, and the files that it includes."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from recalld.config.included import Broken, Included, included_files
from recalld.config.settings import Config, Origin
from recalld.config.values import Invalid, validated
from recalld.config.yaml_file import mapping_in, read_bytes
from recalld.errors import ConfigError

Flags = Mapping[tuple[str, ...], Any]
"""Maps paths of keys to values that replace the file's."""


class Loaded(NamedTuple):
    config: Config
    files: dict[str, Included] = {}  # noqa: RUF012
    """By path: what is in force of each included file."""
    broken: dict[str, Broken] = {}  # noqa: RUF012


def load_config(path: Path | None, flags: Flags | None = None) -> Config:
    """Raises ConfigError, also for an included file."""
    return load_strictly(path, flags).config


def load_strictly(path: Path | None, flags: Flags | None = None) -> Loaded:
    loaded = load_with_included(path, flags or {})
    if loaded.broken:
        raise ConfigError("\n".join(each.message for each in loaded.broken.values()))
    return loaded


def load_alone(path: Path | None, flags: Flags) -> Config:
    """The config of a file and some flags, without the files that it includes."""
    given = _with_flags(mapping_in(read_bytes(path), path) if path else {}, flags, of_models=False)
    return parse_config(given, f"{path}: " if path else "")


def load_with_included(
    path: Path | None,
    flags: Flags,
    last_good: Mapping[str, bytes] = {},
    accept: Callable[[Config], None] = lambda config: None,
) -> Loaded:
    """Raises ConfigError only for the main file. `accept` may raise it too.

    An included file that is broken, or cannot go with the rest, keeps its `last_good` text.
    """
    where = f"{path}: " if path else ""
    given = mapping_in(read_bytes(path), path) if path else {}

    def build(files: Mapping[str, Included]) -> Config:
        blocks = {
            key: block for _, file in sorted(files.items()) for key, block in file.blocks.items()
        }
        whole = given | {"models": (given.get("models") or {}) | blocks} if blocks else given
        whole = _with_flags(whole, flags)
        claims = [(" ".join(f.scope) or n, f.scope or tuple(f.blocks)) for n, f in files.items()]
        config = validated(Config, whole).made_from(Origin(whole, sorted(claims)))
        accept(config)
        return config

    if not (path and given.get("include")):
        try:
            return Loaded(build({}))
        except Invalid as invalid:
            raise ConfigError(f"{where}{invalid}") from None
    alone = load_alone(path, flags)
    kept, wanted, broken = included_files(path, alone, last_good)
    for files in (wanted, kept, {}):
        try:
            config = build(files)
            break
        except ConfigError as error:
            failure = error
    else:
        raise ConfigError(f"{where}{failure}")
    clashes: dict[str, Broken] = {}
    # Changes are tried in halves, down to one; and twice, since one file may need another.
    for _ in range(2):
        changed = sorted(n for n in wanted.keys() | files.keys() if wanted.get(n) != files.get(n))
        groups = [changed] if changed else []
        while groups:
            names = groups.pop()
            tried = {n: f for n, f in (files | {n: wanted.get(n) for n in names}).items() if f}
            try:
                config = build(tried)
                files = tried
                clashes = {n: each for n, each in clashes.items() if n not in names}
            except ConfigError as error:
                if half := len(names) // 2:
                    groups += names[half:], names[:half]
                else:
                    [name] = names
                    clashes[name] = Broken.of(name, wanted.get(name), files.get(name), error)
    return Loaded(config, files, clashes | broken)


def _with_flags(given: dict[str, Any], flags: Flags, of_models: bool = True) -> dict[str, Any]:
    for keys, value in flags.items():
        if value and (of_models or keys[0] != "models"):
            given = _with(given, keys, value)
    return given


def _with(given: Any, keys: tuple[str, ...], value: object) -> Any:
    if not keys:
        return value
    if not isinstance(given := given or {}, dict):
        return given  # which is then refused
    return given | {keys[0]: _with(given.get(keys[0]), keys[1:], value)}


def parse_config(given: dict[str, Any], where: str = "") -> Config:
    try:
        return validated(Config, given).made_from(Origin(given))
    except Invalid as invalid:
        raise ConfigError(f"{where}{invalid}") from None
