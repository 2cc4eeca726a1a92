"""Deltas and snapshots as bytes: MessagePack in a Zstandard frame with a checksum."""

from typing import Any, TypeVar

import msgspec
import numpy as np
import zstandard

_T = TypeVar("_T")


class Unreadable(Exception):
    pass


def _from_array(array: Any) -> tuple[str, Any]:
    return array.dtype.str, array.tolist() if array.dtype.hasobject else array.tobytes()


def _to_array(_: type, stored: Any) -> Any:
    return (np.array if isinstance(stored[1], list) else np.frombuffer)(stored[1], stored[0])


def pack(value: object) -> bytes:
    raw = msgspec.msgpack.encode(value, enc_hook=_from_array)
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(raw)


def unpack(body: bytes, shape: type[_T]) -> _T:
    try:
        return msgspec.msgpack.decode(zstandard.decompress(body), type=shape, dec_hook=_to_array)
    except (zstandard.ZstdError, msgspec.MsgspecError, MemoryError) as error:
        raise Unreadable(str(error)) from None
