"""Logs on standard error, as text or JSON, with a limit on how often one kind may speak."""

import json
import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

log = logging.getLogger("recalld")
_VALUE = re.compile(r"""(?<![ac-zA-Z])(?P<quote>['"])(?:\\.|(?!(?P=quote)).)*(?P=quote)|[0-9]+""")
_LONGEST_VALUE = 8


class _Stderr(logging.Handler):
    """Looks `sys.stderr` up for each line, so that a progress bar can put lines above itself."""

    def __init__(self, style: str) -> None:
        super().__init__()
        self._style = style

    def emit(self, record: logging.LogRecord) -> None:
        when = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level = record.levelname.lower()
        message = self.format(record)
        if self._style == "json":
            line = json.dumps({"time": when, "level": level, "message": message})
        else:
            line = f"{level}: {message}" if self._style == "brief" else f"{when} {level} {message}"
        print(line, file=sys.stderr, flush=True)


def start_logging(style: str, level: str = "info") -> None:
    """Logs to standard error. `style` is `text`, `json`, or `brief` for commands that end."""
    logging.basicConfig(
        handlers=[_Stderr(style)], format="%(message)s", level=logging.ERROR, force=True
    )
    log.setLevel(level.upper())


@contextmanager
def hushed() -> Iterator[None]:
    """Silences warnings, for settings that are only being tried."""
    was = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(was)


def clipped(refusal: str) -> str:
    """Logs travel further than records, and a record's place is enough to find it.

    >>> clipped("model 'pay-fraud': 'dog' and 'jo@example.org' aren't 4111111111111111.")
    "model 'pay-fraud': 'dog' and 'jo...' aren't 41...."
    """
    text, has, fields = refusal.partition("The record has")
    return _VALUE.sub(_start_of, text) + has + fields


def _start_of(found: re.Match[str]) -> str:
    value = found[0]
    quote = found["quote"] or ""
    if len(value) <= _LONGEST_VALUE + 2 * len(quote) or found.string.endswith(
        "model ", 0, found.start()
    ):
        return value
    return f"{value[: 2 + len(quote)]}...{quote}"


class Throttle:
    """Lets a few warnings of each kind through a minute, and says how many it held back."""

    def __init__(self, burst: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._burst = burst
        self._clock = clock
        self._kinds: dict[str, tuple[float, int]] = {}

    def warn(self, kind: str, message: str, times: int = 1) -> None:
        began, seen = self._kinds.get(kind, (self._clock(), 0))
        if self._clock() - began >= 60:
            if seen > self._burst:
                message += f" (Others like it that were not logged: {seen - self._burst}.)"
            began = self._clock()
            seen = 0
        if seen < self._burst:
            log.warning("%s", message)
        self._kinds[kind] = began, seen + times

    def skip(self, kind: str, times: int) -> None:
        """Count warnings that were not even worded."""
        began, seen = self._kinds[kind]
        self._kinds[kind] = began, seen + times


class Once:
    """Gives each warning once."""

    def __init__(self) -> None:
        self._given: set[object] = set()

    def warn(self, subject: object, message: str) -> None:
        if subject not in self._given:
            self._given.add(subject)
            log.warning("%s", message)
