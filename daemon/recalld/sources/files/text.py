"""A file's bytes as lines of text, a piece at a time."""

import io
from collections.abc import Iterable, Iterator

import webencodings

from recalld.config.settings import Limits
from recalld.errors import Refusal
from recalld.events.decode import too_large

PIECE = 2**17


def decoded(pieces: Iterable[bytes], encoding: str) -> Iterator[str]:
    """Text with "\\n" for every line ending. A byte-order mark overrules `encoding`.

    Bytes that are not text pass through, and refuse a record only if a field in use holds them.
    """
    text, _ = webencodings.iter_decode(pieces, encoding, "surrogateescape")
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    yield from map(newlines.decode, text)
    yield newlines.decode("", final=True)


def lines(text: Iterable[str], limits: Limits) -> Iterator[list[str | Refusal]]:
    """The lines that each piece completes. One that is too long is never held whole."""
    begun: list[str] = []
    length = 0
    for piece in text:
        *whole, rest = piece.split("\n")
        if whole:
            first = too_large(limits) if length > limits.record_bytes else "".join(begun) + whole[0]
            yield [first, *whole[1:]]
            begun, length = [], 0
        length += len(rest)
        if length <= limits.record_bytes:
            begun.append(rest)
    if length:
        yield [too_large(limits) if length > limits.record_bytes else "".join(begun)]
