"""A file's bytes as lines of text, a piece at a time."""

import io
from collections.abc import Iterable, Iterator, Sequence

import webencodings

from recalld.config.settings import Limits
from recalld.errors import Refusal
from recalld.ingest.decoding.json_rows import too_large

PIECE = 2**17


def decoded(pieces: Iterable[bytes], encoding: str) -> Iterator[str]:
    """Text with "\\n" for every line ending. A byte-order mark overrules `encoding`.

    Bytes that are not text pass through, and refuse a record only if a field in use holds them.
    """
    text, _ = webencodings.iter_decode(pieces, encoding, "surrogateescape")
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    yield from map(newlines.decode, text)
    yield newlines.decode("", final=True)


def blocks(text: Iterable[str], limits: Limits) -> Iterator[str | Refusal]:
    """Runs of whole lines, without their last line ending. One too long is never held whole."""
    begun: list[str] = []
    length = 0
    for piece in text:
        whole, ended, rest = piece.rpartition("\n")
        if ended:
            if length <= limits.record_bytes:
                yield "".join([*begun, whole])
            else:
                yield too_large(limits)
                yield from whole.split("\n", 1)[1:]
            begun = []
            length = 0
        length += len(rest)
        if length <= limits.record_bytes:
            begun.append(rest)
    if length:
        yield too_large(limits) if length > limits.record_bytes else "".join(begun)


def lines(block: str | Refusal) -> Sequence[str | Refusal]:
    return block.split("\n") if isinstance(block, str) else [block]
