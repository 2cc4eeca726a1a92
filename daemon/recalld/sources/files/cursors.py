"""Places in a followed file, and in the files that it was rotated to."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import BinaryIO, NamedTuple

from recalld.store.store import Position

MARKED_BYTES = 4096
_ROTATED = r"[-._][-._0-9T:]*[0-9]"


class Cursor(NamedTuple):
    offset: int
    digest: str
    """Of the bytes before the offset. It tells a file by its content, whatever its name."""
    inode: int = 0

    @classmethod
    def after(cls, before: bytes, offset: int, inode: int) -> "Cursor":
        return cls(offset, blake2b(before[-MARKED_BYTES:], digest_size=12).hexdigest(), inode)

    @classmethod
    def at(cls, file: BinaryIO, offset: int) -> "Cursor":
        size = min(offset, MARKED_BYTES)
        return cls.after(os.pread(file.fileno(), size, offset - size), offset, inode_of(file))

    def fits(self, file: BinaryIO) -> bool:
        return Cursor.at(file, self.offset).digest == self.digest


def inode_of(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_ino


def as_position(cursors: list[Cursor]) -> Position:
    """The first cursor is in the file that has the followed name."""
    return Position(
        cursors[0].offset, " ".join(f"{c.digest},{c.inode},{c.offset}" for c in cursors)
    )


def as_cursors(position: Position) -> list[Cursor]:
    """
    >>> as_cursors(as_position([Cursor(7, "a", 1)])), as_cursors(Position(7, "a"))
    ([Cursor(offset=7, digest='a', inode=1)], [Cursor(offset=7, digest='a', inode=0)])
    """
    parts = [[*each.split(","), "0", str(position.next)][:3] for each in position.mark.split()]
    return [Cursor(int(offset), digest, int(inode)) for digest, inode, offset in parts]


def rotations_of(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Files beside it that are named as its rotations are, newest first."""
    name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
    named, found = (
        re.compile(rf"{name}(?:{_ROTATED}|\.old)|{stem}{_ROTATED}{suffix}|{stem}\.[0-9]+"),
        [],
    )
    for other in filter(lambda other: named.fullmatch(other.name), path.parent.iterdir()):
        with suppress(OSError):
            found.append((other, other.stat()))
    return iter(sorted(found, key=lambda each: -each[1].st_mtime_ns))
