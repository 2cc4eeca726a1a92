"""A feature's value as one whole number, its *code*. Codes are stored.

Numbers come first, in their own order, then categories, and then the three codes below. No code
has to be learned, so replicas agree on them.
"""

from collections.abc import Iterator, Sequence
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from recalld.arrays import Floats, Ints, Numbering

Codes = NDArray[np.int32]
Words = dict[int, str]
"""What the codes of categories and of layouts stand for."""

FIRST_CATEGORY = 2**20
ODD = 2**31 - 3
"""A list, a long text, or a category past the limit."""
MISSING = 2**31 - 2
UNWATCHED = 2**31 - 1
"""The feature was not named when the record was read."""
HEADER = 2
"""An event's features are its layout's code, a hash of its id, and then a code for each."""

_POWERS = 30
_TENS = 10.0 ** np.arange(-_POWERS - 3, _POWERS + 1)


def number_codes(values: Floats) -> Codes:
    """Three significant digits are kept, and all of a whole number under 10,000.

    >>> numbers_of(number_codes(np.array([-0.12345, 0, 37, 2025, 52_499.5]))).tolist()
    [-0.123, 0.0, 37.0, 2025.0, 52500.0]
    """
    size = abs(values)
    is_plain = (size >= 10.0**-_POWERS) & (size < 10.0**_POWERS)
    codes = np.zeros(len(values), np.int32)
    if not is_plain.all():
        codes[~(size < 10.0**_POWERS)] = ODD
        codes[np.isnan(values)] = MISSING
        size = np.where(is_plain, size, 1)
    power = (np.log10(size) + _POWERS).astype(np.int32)
    digits = np.rint(size / _TENS.take(power + 1)).astype(np.int32) * 10
    if (in_thousands := power == _POWERS + 3).any():
        digits = np.where(in_thousands & (size % 1 == 0), size, digits).astype(np.int32)
    # 9,996 rounds to 10,000, which is the first code of the next power.
    plain = power * 9000 + digits
    return np.where(is_plain, np.where(values < 0, -plain, plain), codes)


def numbers_of(codes: NDArray[np.integer[Any]]) -> Floats:
    power, digits = np.divmod(abs(codes) - 1000, 9000)
    exponent = power - _POWERS - 3
    scale = 10.0 ** abs(exponent)
    size = np.where(exponent < 0, (digits + 1000) / scale, (digits + 1000) * scale)
    found: Floats = np.sign(codes) * size + 0.0
    return found


def word_code(text: str) -> int:
    return FIRST_CATEGORY + crc32(text.encode()) % (ODD - FIRST_CATEGORY)


def layout_word(names: Sequence[str]) -> str:
    """One text for a layout: the features that an event lists, in order.

    No category begins as it does.
    """
    return "".join(f"\0{name}" for name in names)


def layout_names(word: str) -> list[str]:
    return word.split("\0")[1:]


def id_hash(name: str | None) -> int:
    """A hash by which `state erase` finds the rows of an id. It is too short to name anyone."""
    return crc32(name.encode()) >> 1 if name else 0


def packed(rows: Codes) -> list[bytes]:
    found: list[bytes] = np.ascontiguousarray(rows).view(f"V{4 * rows.shape[1]}").ravel().tolist()
    return found


def unpacked(events: list[bytes]) -> Iterator[tuple[int, Ints, Codes]]:
    """For each layout: its code, the places of its events, and their rows with the header."""
    if not events:
        return
    whole = np.frombuffer(b"".join(events), np.int32)
    width = len(events[0]) // 4
    if len(whole) == width * len(events) and (whole[::width] == whole[0]).all():
        yield int(whole[0]), np.arange(len(events)), whole.reshape(-1, width)
        return
    layouts = Numbering[bytes]()
    layout = layouts.of(each[:4] for each in events)
    for number in range(len(layouts)):
        places = np.flatnonzero(layout == number)
        rows = np.frombuffer(b"".join(map(events.__getitem__, places.tolist())), np.int32)
        yield int(rows[0]), places, rows.reshape(len(places), -1)
