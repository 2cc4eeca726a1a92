"""Values that a serializer or a `print` has wrapped."""

import base64
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

_AVRO_TYPES = frozenset(
    ["null", "boolean", "int", "long", "float", "double", "bytes", "string", "array", "map"]
)
_MONGO_TYPES = frozenset(
    ["$oid", "$uuid", "$date", "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal"]
)
_AVRO_NAME = re.compile(r"(?:[A-Za-z_]\w*\.)+[A-Za-z_]\w*|[A-Z]\w*")
_PRINTED = re.compile(
    r"(?:(?:np|numpy|torch|tf|jnp|paddle)\.)?"
    r"(?:[Tt]ensor|[Aa]rray|DeviceArray|DenseVector|Decimal|u?int\d+|float\d+|str_|bool_?)"
    r"\(([^()]*?)(?:,\s*\w+=(?:[^()]|\([^()]*\))*)?\)"
    r"|<tf\.Tensor: [^>]*?numpy=([^<>]*)>"
    r"|np\.(True|False)_"
)
_QUOTED = re.compile(r"""b?'([^'\\]*)'|b?"([^"\\]*)\"""")
_LONGEST_SCALAR = 300
_LONGEST_LIST = 2**17


def untagged(value: Any) -> Any:
    """Avro's JSON form and MongoDB's name a value's type, and a decimal may be Base64.

    >>> [untagged(v) for v in ({"int": 1}, {"ml.Verdict": "spam"}, {"cat": 1})]
    [1, 'spam', {'cat': 1}]
    >>> untagged({"scale": 2, "value": "Ww=="})
    Decimal('0.91')
    """
    if type(value) is not dict:
        return value
    if len(value) == 1:
        [(key, inner)] = value.items()
        if key in _MONGO_TYPES:
            return untagged(inner)
        if key == "$binary" and isinstance(inner, dict):
            return _binary(inner.get("base64")) or value
        named = isinstance(inner, str | dict) and _AVRO_NAME.fullmatch(str(key))
        if str(key).partition(".")[0] in _AVRO_TYPES or (named and not _is_number(inner)):
            return untagged(inner)
    if value.keys() == {"$binary", "$type"}:
        return _binary(value["$binary"]) or value
    if value.keys() - {"precision"} == {"scale", "value"}:
        return decimal_of(value["value"], value["scale"])
    return value


def _binary(text: Any) -> bytes | None:
    with suppress(ValueError, TypeError):
        return base64.b64decode(text, validate=True)
    return None


def decimal_of(unscaled: Any, scale: Any) -> Any:
    """A decimal from two's complement bytes, perhaps in Base64. Anything else stays as it is."""
    with suppress(ValueError, TypeError, ArithmeticError):
        raw = unscaled if isinstance(unscaled, bytes) else base64.b64decode(unscaled, validate=True)
        if len(raw) <= 64 and abs(int(scale)) <= 100:
            return Decimal(f"{int.from_bytes(raw, signed=True)}e{-int(scale)}")
    return unscaled


def unprinted(text: str) -> str:
    """The one value in the printed form of a tensor, NumPy scalar or `bytes`.

    >>> [unprinted(t) for t in ("tensor([0.], device='cuda:0')", "np.str_('a')", "cat (wild)")]
    ['0.', 'a', 'cat (wild)']
    """
    if len(text) > _LONGEST_SCALAR:
        return text
    if found := _PRINTED.fullmatch(text):
        inner = (found[1] or found[2] or found[3] or "").strip("[] ")
    elif not text.startswith("b'"):
        return text
    else:
        inner = text
    if quoted := _QUOTED.fullmatch(inner):
        return quoted[1] or quoted[2] or ""
    return inner if found and inner and not set(inner) & set(", ") else text


def unprinted_list(text: str) -> str:
    """
    >>> unprinted_list("[np.float32(0.1), np.float32(0.9)]"), unprinted_list("array([1, 2])")
    ('[0.1, 0.9]', '[1, 2]')
    """
    if "(" not in text or len(text) > _LONGEST_LIST:
        return text
    return _PRINTED.sub(lambda found: found[1] or found[2] or found[3] or "", text)


def _is_number(value: object) -> bool:
    return isinstance(value, str) and value.replace(".", "", 1).isdigit()
