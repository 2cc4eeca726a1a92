"""The files that `include` names. Each holds `models`, and may be broken by itself."""

import glob
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from recalld.config.model import Model
from recalld.config.settings import Config
from recalld.config.teams import covers, fixed_start, overlapping
from recalld.config.values import Invalid, Section, validated
from recalld.config.yaml_file import line_of, mapping_in, read_bytes
from recalld.errors import ConfigError
from recalld.names import show, some

Scope = tuple[str, ...]
"""The `models` of a file's entry in `include`. It is empty if there are none."""
_MOST_FILES = 1000
MISPLACED_NOTIFY = "`notify` can stand only in the main config."


class Claim(NamedTuple):
    keys: tuple[str, ...]
    scope: Scope


class Trespass(NamedTuple):
    key: str
    problem: str


def trespasses(
    main: str, in_main: Sequence[str], files: Mapping[str, Claim], had: Mapping[str, Claim]
) -> dict[str, Trespass]:
    """The files that reach for models which are not theirs. `had` is what was last in force."""
    found = {name: out for name, claim in files.items() if (out := _out_of_scope(claim))}
    claims = [(key, main) for key in in_main]
    for name, claim in files.items():
        claims += [(key, name) for key in {*claim.scope, *(() if name in found else claim.keys)}]
    disputes = defaultdict[str, list[tuple[str, str, str]]](list)
    for one, first, other, second in overlapping(claims):
        disputes[first].append((one, other, second))
        disputes[second].append((other, one, first))

    def weakness(name: str) -> tuple[bool, bool, bool, bool, str]:
        """A scope counts most, and then having had the models. At a first start, the likelier
        intruder is a file with a pattern for all, or with other models of its own."""
        disputed = {key for key, _, owner in disputes[name] if owner != main}
        before = had[name].keys if name in had else ()
        is_new = not all(any(covers(old, key) for old in before) for key in disputed)
        has_others = not disputed.issuperset(files[name].keys)
        return not files[name].scope, is_new, not all(map(fixed_start, disputed)), has_others, name

    stronger = {main}
    for name in sorted(disputes.keys() - {main}, key=weakness):
        claim = files[name]
        for key, theirs, owner in disputes[name]:
            if owner not in stronger or key not in claim.keys:
                continue
            if key == theirs and (owner == main or key in files[owner].keys):
                found.setdefault(name, Trespass(key, f"is set in {owner} already."))
            # The main file's patterns lie under the teams' settings, as the general ones do.
            elif not claim.scope and (owner != main or covers(key, theirs)):
                problem = (
                    f"would change models that {owner} has. Narrow it, or give this file `models` "
                    "in `include`."
                )
                found.setdefault(name, Trespass(key, problem))
        if claim.scope or name not in found:
            stronger.add(name)
    return found


def _out_of_scope(claim: Claim) -> Trespass | None:
    for key in claim.keys if claim.scope else ():
        if not any(covers(each, key) for each in claim.scope):
            return Trespass(key, f"is outside this file's `models`, {some(claim.scope)}.")
    return None


class _File(Section):
    models: dict[str, Annotated[Model, BeforeValidator(lambda v: v or {})]] = Field(
        default_factory=dict
    )


class Included(NamedTuple):
    """One included file that is valid by itself."""

    raw: bytes
    blocks: dict[str, Any]
    """Its `models`, each valid by itself."""
    scope: Scope = ()


class Broken(NamedTuple):
    """An included file that cannot be used, and why."""

    message: str
    models: tuple[str, ...]
    """The names and patterns that the file is known to be about."""

    @classmethod
    def of(
        cls, name: str, new: Included | None, old: Included | None, error: ConfigError
    ) -> "Broken":
        """Describes a file that is valid by itself, but not with the rest."""
        models = (*(new.blocks if new else ()), *(old.blocks if old else ()))
        if not new:
            return cls(f"{name} was removed, but its settings have to stay: {error}", models)
        own = next(
            (k for k in new.blocks if f"models.{k}: " in str(error) or show(k) in str(error)), None
        )
        words = re.findall(r"[a-z_]+", str(error).removeprefix(f"models.{own}: "))
        line = line_of(new.raw, ["models", own, *words[:3]])
        return cls(f"{name} line {line}: {error}", models)


def paths_of(main: Path, config: Config) -> dict[str, Scope]:
    """The files that `include` matches, each with the models that it may set.

    Like a shell, it passes over hidden folders, where Kubernetes keeps a ConfigMap's copies.
    """
    found: dict[str, Scope] = {}
    for each in config.include:
        for name in glob.glob(each.path, root_dir=main.parent, recursive=True):  # noqa: PTH207
            path = str(main.parent / name)
            if path != str(main) and not Path(path).is_dir():
                found[path] = (*found.get(path, ()), *(each.models or ()))
    if len(found) > _MOST_FILES:
        raise ConfigError(f"{main}: `include` matches over {_MOST_FILES:,} files.")
    return dict(sorted(found.items()))


def included_files(
    main: Path, config: Config, last_good: Mapping[str, bytes]
) -> tuple[dict[str, Included], dict[str, Included], dict[str, Broken]]:
    """The files as they last were, as they should be now, and those that are broken."""
    kept = dict[str, Included]()
    wanted = dict[str, Included]()
    problems = dict[str, str]()
    scopes = paths_of(main, config)
    for name, raw in last_good.items():
        with suppress(ConfigError):
            kept[name] = _parsed(name, raw)._replace(scope=scopes.get(name, ()))
    for name in _trespassers(main, config, kept, {}):
        del kept[name]
    for name, scope in scopes.items():
        try:
            wanted[name] = _parsed(name, read_bytes(Path(name)))._replace(scope=scope)
        except ConfigError as error:
            problems[name] = str(error)
            wanted |= {name: kept[name]} if name in kept else {}
    # A file that falls back on its last good text claims that text's models again.
    while found := _trespassers(main, config, wanted, kept):
        for name, message in found.items():
            problems.setdefault(name, message)
            if wanted.pop(name) != kept.get(name) and name in kept:
                wanted[name] = kept[name]
    broken = {
        name: Broken(message, tuple(kept[name].blocks if name in kept else scopes[name]))
        for name, message in problems.items()
    }
    return kept, wanted, broken


def _trespassers(
    main: Path, config: Config, files: Mapping[str, Included], had: Mapping[str, Included]
) -> dict[str, str]:
    def claims(some: Mapping[str, Included]) -> dict[str, Claim]:
        return {name: Claim(tuple(file.blocks), file.scope) for name, file in some.items()}

    found = trespasses(str(main), tuple(config.models), claims(files), claims(had))
    return {
        name: f"{name} line {line_of(files[name].raw, ['models', key])}: {show(key)} {problem}"
        for name, (key, problem) in found.items()
    }


@lru_cache(2 * _MOST_FILES)
def _parsed(name: str, raw: bytes) -> Included:
    given = mapping_in(raw, name, included=True)
    if "notify" in given:
        line = line_of(raw, ["notify"])
        raise ConfigError(f"{name} line {line}: {MISPLACED_NOTIFY}")
    try:
        validated(_File, given)
    except Invalid as invalid:
        raise ConfigError(f"{name} line {line_of(raw, invalid.keys)}: {invalid}") from None
    return Included(raw, given.get("models") or {})
