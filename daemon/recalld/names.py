"""One spelling for each class, model, segment value and id, however it was typed."""

import difflib
import json
import math
import re
import reprlib
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from fnmatch import fnmatchcase
from uuid import UUID

from recalld.errors import Refusal
from recalld.wrappers import unprinted, untagged

_WHOLE = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,30}))(?:\.0*|,00?)?")
_FRACTION = re.compile(r"0?[.,][0-9]+|[0-9](?:[.,][0-9]+)?[eE]-[0-9]+")
_ROUNDED_BY_SPREADSHEET = re.compile(r"[0-9][.,][0-9]+[eE]\+[0-9]+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_MONGO_JSON = re.compile(r'\{\s*"\$')
FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
"""How text begins that a spreadsheet would run."""
_TRUTH = {"true": "1", "false": "0"}
_NAN = {"NaN", "nan", "NAN"}
OTHER = "(other)"
"""A prediction that `classes` does not list; or all the names that are past a limit."""
ABSTAINED = "(abstained)"
"""A prediction that `abstain` lists."""
WITHDRAWN = "\0withdrawn"
"""In the join, an answer that takes its reviewer's earlier ones back. No class begins so."""
LONGEST_NORMALISED = 2000
"""Normalising a long run of accents takes quadratic time."""
_PART = "\x1f"
"""Between the parts of an id. No part begins with a space."""
_INVISIBLE = "\ufeff\u200b"

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 60
_short.maxlevel = 2
show = _short.repr
"""Quote a user's value for a message: short, on one line, with control characters escaped."""


def plain_name(value: object) -> str | None:
    """Trimmed, NFC-normalised text for a scalar; None if it is missing.

    >>> plain_name(" v1.0 "), plain_name(2015.0), plain_name(float("nan"))
    ('v1.0', '2015', None)
    """
    if isinstance(value, str):
        text = value.strip("\0").strip()
        if text[-1:] in ")>_'":
            text = unprinted(text)
        if not text.isascii():
            text = text.strip(_INVISIBLE).strip()
            if len(text) <= LONGEST_NORMALISED:
                text = unicodedata.normalize("NFC", text)
            if _SURROGATE.search(text):
                raise Refusal(
                    "malformed",
                    f"{show(value)} is not valid text. Save it as UTF-8, or name the file's "
                    "encoding with --encoding.",
                )
        return text if text and text not in _NAN else None
    if value is None:
        return None
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, float | Decimal):
        if math.isnan(value):
            return None
        if not math.isinf(value):
            return str(int(value)) if value == int(value) else repr(float(value))
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, bytes):
        return plain_name(value.decode(errors="surrogateescape"))
    if (inner := untagged(value)) is not value:
        return plain_name(inner)
    raise Refusal("bad_value", f"{show(value)} is neither text nor a finite number.")


def class_name(value: object) -> str | None:
    """The class that a value spells; None if it is missing.

    >>> [class_name(value) for value in (1.0, "1.0", "TRUE", "007", "None", "")]
    ['1', '1', '1', '007', 'None', None]
    """
    text = plain_name(value)
    if text is None:
        return None
    if whole := _WHOLE.fullmatch(text):
        return str(int(whole[1]))
    if is_fraction(text):
        return plain_name(float(text.replace(",", ".")))
    return _TRUTH.get(text.lower(), text)


def fold(name: object) -> str:
    """A key that is equal for the names of fields that were meant to be one.

    >>> fold(" Ground Truth"), fold("y.pred")
    ('ground_truth', 'y_pred')
    """
    return "_".join(str(name).casefold().replace("-", " ").replace(".", " ").split())


def is_abstention(prediction: object) -> bool:
    return prediction in (ABSTAINED, (ABSTAINED,))


def is_fraction(name: str) -> bool:
    """Whether a name is a number between 0 and 1."""
    return _FRACTION.fullmatch(name) is not None


def look(name: str) -> str:
    """A key that is equal for names that were likely meant to be one.

    >>> look("EU.") == look("\uff45\uff55")
    True
    """
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def id_name(value: object) -> str | None:
    """The join key that a value spells; None if it is missing.

    >>> id_name(17), id_name("17.0"), id_name("017")
    ('17', '17', '017')
    """
    if isinstance(value, tuple | list):
        parts = [None if isinstance(part, tuple | list) else id_name(part) for part in value]
        whole = [part.replace(_PART, _PART + " ") for part in parts if part]
        return _PART.join(whole) if whole and len(whole) == len(parts) else None
    if isinstance(value, str) and _MONGO_JSON.match(value):
        with suppress(ValueError, RecursionError):  # Debezium's key holds it as text
            value = json.loads(value)
    value = untagged(value)
    if isinstance(value, bytes) and not _is_text(value):
        return str(UUID(bytes=value)) if len(value) == 16 else value.hex()
    text = plain_name(value)
    if text is None:
        return None
    if text[0] == "'" and FORMULA.match(text, 1):
        text = text[1:]  # as a list of picks guards it in CSV
    if (isinstance(value, float) and abs(value) > 2**53) or (
        "+" in text and _ROUNDED_BY_SPREADSHEET.fullmatch(text)
    ):
        raise Refusal("bad_value", f"id {show(value)} has lost digits. Write ids as text.")
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


def _is_text(raw: bytes) -> bool:
    """A fixed-length column pads text with zeros."""
    text = raw.decode(errors="surrogateescape").rstrip("\0").strip()
    return text.isprintable() and (bool(text) or len(raw) != 16)


def shown_id(name: str) -> str:
    """An id as a person would write it, and not too long to keep."""
    return name.replace(_PART, ", ").replace("\0", " row ")[:256]


def some(names: Sequence[str]) -> str:
    """
    >>> some(["a", "b"]), some("abcdefg")
    ("'a' and 'b'", "'a', 'b', 'c', 'd' and 3 more")
    """
    rest = [f"{len(names) - 4:,} more"] if len(names) > 4 else []
    return listed([*map(show, names[:4]), *rest])


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def counted(number: float, thing: str) -> str:
    """
    >>> counted(1, "pair"), counted(1200, "pair"), counted(2, "class")
    ('1 pair', '1,200 pairs', '2 classes')
    """
    ending = "" if round(number) == 1 else "es" if thing.endswith(("s", "ch")) else "s"
    return f"{number:,.0f} {thing}{ending}"


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence to end a message with, if anything is known."""
    found = difflib.get_close_matches(name[:256], list(known), n=1, cutoff=0)
    return f" The nearest is {show(found[0])}." if found else ""


def in_order(name: str) -> tuple[bool, int, str]:
    """A sort key that puts 2 before 10."""
    return not name.isdecimal(), len(name) if name.isdecimal() else 0, name


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def is_among(name: str, patterns: Iterable[str] | None) -> bool:
    """Whether a name matches any of the patterns. None stands for every name."""
    return patterns is None or any(matches(name, each) for each in patterns)


def matches(name: str, pattern: str) -> bool:
    """A * stands for any text, and a ? for one character.

    >>> matches("pay-eu", "pay-*"), matches("a1", "a[1]"), matches("a[1]", "a[1]")
    (True, False, True)
    """
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def percent(share: float) -> str:
    """
    >>> percent(0.45), percent(0.004)
    ('45%', '0.4%')
    """
    return f"{share:.1%}" if 0 < share < 0.095 else f"{share:.0%}"
