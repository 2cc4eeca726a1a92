"""Which included file may set which models."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from recalld.config.patterns import covers, fixed_start, overlapping
from recalld.names import some

Scope = tuple[str, ...]
"""The `models` of a file's entry in `include`. It is empty if there are none."""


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
