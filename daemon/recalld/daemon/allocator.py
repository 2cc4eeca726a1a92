"""Fits the process's memory and threads to work that comes in batches."""

import ctypes
import gc
import platform
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

# The numbers of mallopt(3).
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3
_ARENA_MAX = -8

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_SECONDS = 5
"""Over files, the clock of the loop runs far faster than this one."""
_trimmed_at = 0.0


def tune_malloc() -> None:
    if _GLIBC:
        # One batch's arrays serve the next, and need not be mapped and zeroed again.
        _GLIBC.mallopt(_MMAP_THRESHOLD, 4 * 2**20)
        _GLIBC.mallopt(_TRIM_THRESHOLD, 16 * 2**20)


def share_one_heap() -> None:
    """What one thread frees, another can then use. Else each reader's thread adds to the peak."""
    if _GLIBC:
        _GLIBC.mallopt(_ARENA_MAX, 1)


def calm_collector() -> None:
    """A batch makes many short-lived objects and no cycles: do not scan them over and over."""
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses the garbage collector for imports, which make many objects and no garbage."""
    gc.disable()
    try:
        yield
    finally:
        calm_collector()
        gc.enable()


def share_the_interpreter() -> None:
    """The loop lets go of it in each of a batch's many NumPy calls. Beside a reader that runs plain
    Python, it would wait 5 ms each time to get it back."""
    sys.setswitchinterval(0.0002)


def give_memory_back() -> None:
    """Return the free pages in the middle of the heap to the system, which `free` never does."""
    global _trimmed_at
    if _GLIBC and time.monotonic() - _trimmed_at >= _TRIM_SECONDS:
        _GLIBC.malloc_trim(ctypes.c_size_t(0))
        _trimmed_at = time.monotonic()
