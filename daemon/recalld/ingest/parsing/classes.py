"""What a value means as a class of one model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan

from recalld.config.model import Model
from recalld.errors import Refusal
from recalld.ingest.event import Value
from recalld.ingest.records import Garbled
from recalld.names import ABSTAINED, OTHER, class_name, is_fraction, show

_STRUCTURED = re.compile(r"""\{\s*["']|\[\s*[\[{]|(?:[\w.]{1,20}\()?\[\s*-?0?\.[0-9]+\s*,""")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,2}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)")
_AROUND = " \"'`*_\u201c\u201d\u201e\u2018\u2019\u00ab\u00bb"
_AFTER = ".!,;:\u3002\uff01"

IGNORE = "-100"
IGNORE_ADVICE = "In PyTorch it marks what to ignore. To pass it over, set `aliases: {-100: null}`."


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
    if isinstance(value, Garbled):
        if field == "prediction" and settings.classes:
            return (OTHER,) if settings.multilabel else OTHER
        raise Refusal("bad_value", f"{field}: {value}")
    if field == "prediction" and settings.abstain and _abstains(settings, value):
        return (ABSTAINED,) if settings.multilabel else ABSTAINED
    if settings.multilabel:
        if not isinstance(value, tuple):
            name = _one(settings, field, value)
            return None if name is None else (name,)
        listed = _flagged(settings, field, value) if _is_vector(settings, value) else value
        return tuple(sorted({name for each in listed if (name := _one(settings, field, each))}))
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


def bare(name: str) -> str:
    """A word without the quotes, Markdown and full stop that a language model puts around it.

    >>> [bare(name) for name in ('**"Yes."**', "n/a", "yes?")]
    ['Yes', 'n/a', 'yes?']
    """
    return name.lstrip(_AROUND).rstrip(_AROUND + _AFTER)


def _abstains(settings: Model, value: object) -> bool:
    if isinstance(value, tuple) and len(value) == 1:
        [value] = value
    if isinstance(value, ListPlace) and len(settings.classes) == value.length:
        value = settings.classes[value.at]
    if value is None or isinstance(value, tuple | ListPlace):
        return False
    name = class_name(value)
    spellings = (name, bare(name), settings.aliased(name) or name) if name else (None,)
    return any(map(settings.abstains_with, spellings))


def _is_vector(settings: Model, entries: tuple[object, ...]) -> bool:
    """Whether 0s and 1s cannot be a set of classes."""
    names = list(map(class_name, entries))
    if not names or not set(names) <= {"0", "1"}:
        return False
    return len(set(names)) < len(names) or not _has_classes_0_and_1(settings, names)


def _has_classes_0_and_1(settings: Model, names: Sequence[str | None] = ("0", "1")) -> bool:
    return all(settings.listed(settings.aliased(name or "") or "") is not None for name in names)


def _flagged(settings: Model, field: str, vector: tuple[object, ...]) -> tuple[str, ...]:
    check_length(settings, field, vector)
    if len(vector) == 2 and _has_classes_0_and_1(settings):
        raise Refusal(
            "bad_value",
            f"{field} {show(list(vector))} is a vector, but [0, 1] would be the classes 0 and 1. "
            "Give `classes` other names.",
        )
    flags = zip(settings.classes, map(class_name, vector), strict=True)
    return tuple(name for name, flag in flags if flag == "1")


def check_length(settings: Model, field: str, vector: Sequence[object]) -> None:
    if len(vector) != len(settings.classes):
        raise Refusal(
            "bad_value",
            f"{field} {show(list(vector))} has an entry for each of {len(vector)} classes. "
            "List that many in `classes`, in its order.",
        )


def _aliased(settings: Model, value: object) -> str | None:
    spelled = class_name(value)
    return None if spelled is None else settings.aliased(spelled)


def _one(settings: Model, field: str, value: object) -> str | None:
    name = _aliased(settings, value)
    if name is not None and settings.listed(name) is None and (word := bare(name)):
        meant = _aliased(settings, word)
        name = meant if meant is None or settings.listed(meant) else name
    if name is None:
        return None
    listed = settings.listed(name)
    if is_fraction(name) and not (settings.classes and listed):
        raise Refusal(
            "looks_like_score",
            f"{field} {name} looks like a score, not a class. {_advice_on_score(settings, field)} "
            "recalld cannot score a regression.",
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
    if listed is None and field == "prediction":
        return OTHER  # the model has failed, and leaving that out would flatter it
    if listed is None:
        advice = IGNORE_ADVICE if name == IGNORE else "Add it there, or to `aliases`."
        raise Refusal("unknown_class", f"{field} {show(name)} is not one of `classes`. {advice}")
    return listed


def _advice_on_score(settings: Model, field: str) -> str:
    if field == "answer":
        return "Point `fields.answer` at a class, or list it in `classes` if it is one."
    if settings.multilabel:
        return "Send a score for each class, as a list or an object."
    return (
        "Map it to `fields.score` and set `threshold`. Unless the classes are 0 and 1, also set "
        "`classes` and `positive`."
    )
