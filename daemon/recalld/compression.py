"""Zstandard frames that are to be kept in memory."""

import zstandard


def compressed(raw: bytes) -> bytes:
    """A copy, since the library's own result keeps room for the whole of its input."""
    return bytes(memoryview(zstandard.compress(raw, level=1)))
