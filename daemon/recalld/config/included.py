"""The files that `include` names. Each holds `models`, and may be broken by itself."""

import glob
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from recalld.config.model import Model
from recalld.config.settings import Config
from recalld.config.values import Invalid, Section, validated
from recalld.config.yaml_file import line_of, mapping_in, read_bytes
from recalld.errors import ConfigError
from recalld.names import show

_MOST_FILES = 1000


class _File(Section):
    models: dict[str, Annotated[Model, BeforeValidator(lambda v: v or {})]] = Field(
        default_factory=dict
    )


class Included(NamedTuple):
    raw: bytes
    blocks: dict[str, Any]
    """Its `models`, each valid by itself."""


class Broken(NamedTuple):
    message: str
    models: tuple[str, ...]
    """The names and patterns that the file is known to be about."""

    @classmethod
    def of(
        cls, name: str, new: Included | None, old: Included | None, error: ConfigError
    ) -> "Broken":
        """For a file that is valid by itself, but not with the rest."""
        models = (*(new.blocks if new else ()), *(old.blocks if old else ()))
        if not new:
            return cls(f"{name} was removed, but its settings have to stay: {error}", models)
        own = next(
            (k for k in new.blocks if f"models.{k}: " in str(error) or show(k) in str(error)), None
        )
        words = re.findall(r"[a-z_]+", str(error).removeprefix(f"models.{own}: "))
        line = line_of(new.raw, ["models", own, *words[:3]])
        return cls(f"{name} line {line}: {error}", models)


def paths_of(main: Path, config: Config) -> list[str]:
    """Like a shell, it passes over hidden folders, where Kubernetes keeps a ConfigMap's copies."""
    found = {
        str(main.parent / name)
        for pattern in config.include
        for name in glob.glob(pattern, root_dir=main.parent, recursive=True)  # noqa: PTH207
    }
    paths = sorted(path for path in found if path != str(main) and not Path(path).is_dir())
    if len(paths) > _MOST_FILES:
        raise ConfigError(f"{main}: `include` matches over {_MOST_FILES:,} files.")
    return paths


def included_files(
    main: Path, config: Config, last_good: Mapping[str, bytes]
) -> tuple[dict[str, Included], dict[str, Included], dict[str, Broken]]:
    """The files as they last were, as they should be now, and those that are broken."""
    kept, wanted, broken = dict[str, Included](), dict[str, Included](), dict[str, Broken]()
    for name, raw in last_good.items():
        with suppress(ConfigError):
            if config.models.keys().isdisjoint((file := _parsed(name, raw)).blocks):
                kept[name] = file
    problems = {}
    for name in (paths := paths_of(main, config)):
        try:
            wanted[name] = _parsed(name, read_bytes(Path(name)))
        except ConfigError as error:
            problems[name] = str(error)
            wanted |= {name: kept[name]} if name in kept else {}
    # A name that two files claim stays with the one that had it.
    owners = dict.fromkeys(config.models, str(main))
    owners |= {
        key: n
        for n in wanted.keys() & kept.keys()
        for key in kept[n].blocks
        if key in wanted[n].blocks
    }
    for name in (each for each in paths if each in wanted):
        if taken := [key for key in wanted[name].blocks if owners.get(key, name) != name]:
            line = line_of(wanted.pop(name).raw, ["models", taken[0]])
            problems[name] = (
                f"{name} line {line}: {show(taken[0])} is set in {owners[taken[0]]} already."
            )
            wanted |= {name: kept[name]} if name in kept else {}
        owners |= dict.fromkeys(wanted[name].blocks if name in wanted else (), name)
    for name, message in problems.items():
        broken[name] = Broken(message, tuple(kept[name].blocks if name in kept else ()))
    return kept, wanted, broken


@lru_cache(2 * _MOST_FILES)
def _parsed(name: str, raw: bytes) -> Included:
    given = mapping_in(raw, name, included=True)
    try:
        validated(_File, given)
    except Invalid as invalid:
        raise ConfigError(f"{name} line {line_of(raw, invalid.keys)}: {invalid}") from None
    return Included(raw, given.get("models") or {})
