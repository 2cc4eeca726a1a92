"""Splits JSON text into records: a line each, or the values of an array."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import ijson
import msgspec
import numpy as np

from recalld.config.settings import Limits
from recalld.errors import Failure
from recalld.ingest.decoding.json_rows import ObjectLines, too_large
from recalld.ingest.records import Records
from recalld.sources.files.text import PIECE, blocks, lines

_NOT_FINITE = re.compile(r"(?<![^\s:,\[])(?:NaN|-?Infinity)(?=\s*[,\]}])")
_ESCAPED = re.compile(rb"\\.")
_DEEPEST = 900
"""Up to this, a record that is past `limits.depth` is refused by itself."""
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])
_ENDS_TRIED = 8
_LONGEST_RUN = 16 * PIECE
_ENCODE = msgspec.json.Encoder(decimal_format="number").encode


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
    """An array is split by msgspec, a run of records at a time. ijson takes what that cannot."""
    rest = next(text).lstrip()
    number = 0
    for piece in text if rest.startswith("[") else ():
        run = _run_in(rest)
        if run:
            yield run[0]
            rest = "[" + rest[run[1] :]
            number = number + len(run[0])
        rest += piece
        if not run and len(rest) > _LONGEST_RUN:
            break
    else:
        if whole := rest.startswith("[") and _split(rest):
            yield whole
            return
    values = _values(name, chain([rest], text), limits, number)
    yield from iter(lambda: _some(values), [])


def _run_in(begun: str) -> tuple[list[bytes], int] | None:
    """The first records of an array, and where the next begins. Only a true end parses."""
    end = len(begun)
    for _ in range(_ENDS_TRIED):
        if (end := begun.rfind("},", 0, end)) < 0:
            break
        if run := _split(begun[: end + 1] + "]"):
            return run, end + 2
    return None


def _split(array: str) -> list[bytes]:
    with suppress(ValueError, RecursionError):
        return list(map(bytes, _ARRAY.decode(array)))
    return []


def _some(values: Iterator[bytes]) -> list[bytes]:
    some = []
    size = 0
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
    first = first.strip()
    second = rest.lstrip()[:1]
    if first.startswith("["):
        return second != "{" or first == "[" or first.endswith(",")
    return first.startswith("{") and not first.endswith("}") and second == '"'


def _values(name: str, text: Iterator[str], limits: Limits, number: int) -> Iterator[bytes]:
    """The values of a top-level array, or else the top-level values. `number` came before."""
    first = next(text)
    found = ijson.sendable_list()
    prefix = "item" if first.lstrip().startswith("[") else ""
    parser = ijson.items_coro(found, prefix, multiple_values=True)
    held = 0
    try:
        for piece in chain(_shallow(_as_strict_json(chain([first], text)), limits), [b""]):
            try:
                parser.send(piece) if piece else parser.close()
            finally:
                number += len(found)
            held = 0 if found else held + len(piece)
            if held > limits.record_bytes:
                raise Failure(f"{name} record {number + 1}: {too_large(limits)}")
            yield from map(_ENCODE, found)
            found.clear()
    except RecursionError:
        raise Failure(f"{name}: a record is nested deeper than `limits.depth`.") from None
    except (ijson.JSONError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        if isinstance(error, UnicodeError):
            cause = "it is not UTF-8; name its encoding with --encoding"
        raise Failure(f"{name} record {number + 1}: not valid JSON ({cause}).") from None


def _shallow(pieces: Iterator[bytes], limits: Limits) -> Iterator[bytes]:
    """ijson has no limit on nesting, and takes time by its square."""
    depth, in_text = 0, False
    for piece in pieces:
        parts = _ESCAPED.sub(b"", piece).split(b'"')
        marks = np.frombuffer(b"".join(parts[in_text::2]), np.uint8) | 32  # [ becomes {
        depths = np.cumsum(np.r_[depth, (marks == ord("{")) * 1 - (marks == ord("}"))])
        if depths.max() > max(limits.depth, _DEEPEST):
            raise RecursionError
        depth = depths[-1]
        in_text = in_text ^ (len(parts) % 2 == 0)
        yield piece


def _as_strict_json(text: Iterator[str]) -> Iterator[bytes]:
    """Python's own `json.dump` writes NaN. Each piece ends at a comma, so that none is cut."""
    rest = ""
    for piece in text:
        whole, comma, rest = (rest + piece).rpartition(",")
        if len(rest) > PIECE:
            whole = whole + comma + rest
            comma = ""
            rest = ""
        if whole or comma:
            yield _without_nan(whole + comma).encode()
    if rest:
        yield _without_nan(rest).encode()


def _without_nan(text: str) -> str:
    return _NOT_FINITE.sub("null", text) if "NaN" in text or "Infinity" in text else text
