"""Splits JSON text into records: a line each, or the values of an array."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import msgspec

from recalld.config.settings import Limits
from recalld.decoding.object_lines import ObjectLines
from recalld.errors import Failure
from recalld.events.records import Records
from recalld.sources.files.text import PIECE, blocks, lines

_BETWEEN = re.compile(r"[\s,]*")
_ARRAY, _SHORT_PIECES = msgspec.json.Decoder(list[msgspec.Raw]), 16
_SCAN = json.JSONDecoder().raw_decode


def json_records(name: str, text: Iterator[str], limits: Limits) -> Iterator[Records]:
    """Raises Failure at a fault in an array, after which no record's start can be trusted."""
    head = "".join(islice(text, 2))
    text = chain([head], text)
    if _is_spread(head):
        first = 1
        for some in _spread_records(name, text, limits):
            numbers: Sequence[int] = range(first, first + len(some))
            yield Records(some, placer(f"{name} record", numbers), size=sum(map(len, some)))
            first += len(some)
        return
    first = 1
    for block in blocks(text, limits):
        piece = (isinstance(block, str) and ObjectLines.of(block)) or lines(block)
        numbers = range(first, first + len(piece))
        first += len(piece)
        if not isinstance(piece, ObjectLines):
            numbers = [n for n, line in zip(numbers, piece, strict=True) if str(line).strip()]
            piece = [line for line in piece if str(line).strip()]
        yield Records(piece, placer(f"{name} line", numbers), size=len(str(block)))


def _spread_records(name: str, text: Iterator[str], limits: Limits) -> Iterator[Sequence[Any]]:
    """A short, clean array is split in one step. Any other is scanned, which finds its fault."""
    begun = list(islice(text, _SHORT_PIECES))
    if len(begun) < _SHORT_PIECES:
        with suppress(ValueError, RecursionError):
            return iter([list(map(bytes, _ARRAY.decode("".join(begun))))])
    values = _values(name, chain(begun, text), limits)
    return iter(lambda: _some(values), [])


def _some(values: Iterator[str]) -> list[str]:
    some, size = [], 0
    for value in islice(values, 500):
        some.append(value)
        if (size := size + len(value)) > PIECE:
            break
    return some


def placer(prefix: str, numbers: Sequence[int]) -> Callable[[int], str]:
    return lambda at: f"{prefix} {numbers[at]}"


def _is_spread(head: str) -> bool:
    """Whether records are laid out freely, and not one to a line.

    >>> [_is_spread(t) for t in ('[{"a": 1}]', '{\\n "a": 1\\n}', '{"a": 1}\\n{}', '[1]\\n{}')]
    [True, True, False, False]
    """
    first, _, rest = head.lstrip().partition("\n")
    first, second = first.strip(), rest.lstrip()[:1]
    if first.startswith("["):
        return second != "{" or first == "[" or first.endswith(",")
    return first.startswith("{") and not first.endswith("}") and second == '"'


def _values(name: str, text: Iterator[str], limits: Limits) -> Iterator[str]:
    buffer, at, line, in_array, ended = "", 0, 1, False, False
    while True:
        at = _BETWEEN.match(buffer, at).end()  # type: ignore[union-attr]
        if buffer[at : at + 1] == ("]" if in_array else "["):
            at, in_array = at + 1, not in_array
            continue
        try:
            end = _SCAN(buffer, at)[1]
            if end < len(buffer) or ended:
                yield buffer[at:end]
                at = end
                continue
        except RecursionError:
            line += buffer.count("\n", 0, at)
            raise Failure(f"{name} line {line}: nested deeper than `limits.depth`.") from None
        except ValueError as error:
            if ended and at == len(buffer) and not in_array:
                return
            if ended or len(buffer) - at > limits.record_bytes:
                line += buffer.count("\n", 0, getattr(error, "pos", at))
                cause = "it ends too soon" if at == len(buffer) else getattr(error, "msg", error)
                size = "" if ended else ", or a record is over `limits.record_bytes`"
                raise Failure(f"{name} line {line}: not valid JSON ({cause}){size}.") from None
        # Doubling keeps the cost of a long record in proportion to its length.
        line += buffer.count("\n", 0, at)
        pieces, wanted, ended = [buffer[at:]], len(buffer) - at, True
        for piece in text:
            pieces.append(piece)
            if (wanted := wanted - len(piece)) < 0:
                ended = False
                break
        buffer, at = "".join(pieces), 0
