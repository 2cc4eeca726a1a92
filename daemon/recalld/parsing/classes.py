"""What a value means as a class of one model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan

from recalld.config.model import Model
from recalld.errors import Refusal
from recalld.events.event import Value
from recalld.names import class_name, is_fraction, show

_STRUCTURED = re.compile(r"""\{\s*["']|\[\s*[\[{]|(?:[\w.]{1,20}\()?\[\s*-?0?\.[0-9]+\s*,""")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,2}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)")


@dataclass(frozen=True)
class ListPlace:
    """Where the largest entry of a list of probabilities stands."""

    at: int
    length: int


def largest(field: str, entries: Sequence[object]) -> ListPlace:
    """
    >>> largest("prediction", [0.2, 0.7, 0.1])
    ListPlace(at=1, length=3)
    """
    try:
        numbers = [float(entry) for entry in entries]  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        numbers = []
    # Whole numbers that are not one-hot are far more likely several classes than probabilities.
    whole = all(number.is_integer() for number in numbers)
    if any(map(isnan, numbers)) or (whole and [n for n in numbers if n] != [1]):
        raise Refusal(
            "bad_value",
            f"{field} {show(list(entries))} is not a list of probabilities. "
            "If it holds classes, set `multilabel: true` or `batch: true`.",
        )
    return ListPlace(numbers.index(max(numbers)), len(numbers))


def resolve(settings: Model, field: str, value: object) -> Value | None:
    """The class, or set of classes, that a value means; None if it is missing. Raises Refusal."""
    if settings.multilabel:
        if not isinstance(value, tuple):
            name = _one(settings, field, value)
            return None if name is None else (name,)
        return tuple(sorted({name for each in value if (name := _one(settings, field, each))}))
    if isinstance(value, tuple):
        value = largest(field, value) if len(value) > 1 else next(iter(value), None)
    if isinstance(value, ListPlace):
        if not settings.classes:
            return _one(settings, field, value.at)
        if len(settings.classes) != value.length:
            raise Refusal(
                "bad_value",
                f"{field} has {value.length} probabilities for {len(settings.classes)} `classes`.",
            )
        return settings.classes[value.at]
    return _one(settings, field, value)


def _one(settings: Model, field: str, value: object) -> str | None:
    spelled = class_name(value)
    name = None if spelled is None else settings.aliased(spelled)
    if name is None:
        return None
    listed = settings.listed(name)
    if is_fraction(name) and not (settings.classes and listed):
        raise Refusal(
            "looks_like_score",
            f"{field} {name} looks like a score, not a class. "
            "Map it to `fields.score` and set `threshold`. recalld cannot score a regression.",
        )
    if not settings.classes and _STRUCTURED.match(name) and (name[-1] != ")" or name[0] != "["):
        raise Refusal(
            "bad_value",
            f"{field} {show(name)} is a list or an object in a string. If it is JSON, write "
            f"`from_json(...)` around its path in `fields.{field}`.",
        )
    if not settings.classes and _BASE64.fullmatch(name):
        raise Refusal(
            "bad_value",
            f"{field} {show(name)} looks like a decimal in Base64, whose scale is not known. Send "
            "the schema with it, or set the connector's `decimal.handling.mode` to `string`.",
        )
    if listed is None:
        raise Refusal(
            "unknown_class",
            f"{field} {show(name)} is not one of `classes`. Add it there, or to `aliases`.",
        )
    return listed
