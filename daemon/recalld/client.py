"""Sends events to a recalld from a serving path. It needs only the standard library.

with Client("http://127.0.0.1:9721") as client:
    client.log(id=17, prediction="fraud", score=0.93)
"""

import atexit
import json
import logging
import os
import signal
import sys
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from datetime import date, datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, Self
from urllib.parse import urlsplit

__all__ = ["Client"]

_log = logging.getLogger("recalld.client")
_SCALARS = frozenset((str, int, float, bool, type(None)))
_BATCH_EVENTS = 1000
_BATCH_BYTES = 2**20
_LINGER = 0.2
_LONGEST_PAUSE = 2.0
_REPLY_SECONDS = 30
_QUIET_SECONDS = 60
_MAY_BE_LOST = (
    "Events that a worker's thread has logged are lost if its pool terminates it. Call flush() at "
    "the end of each task, or end the pool with close() and join()."
)
_clients: "weakref.WeakSet[Client]" = weakref.WeakSet()
_terminations: "list[_Termination]" = []


class Client:
    """One may be shared by threads and coroutines, and made before a fork.

    `accepted`, `refused` and `dropped` count this process's events: those that recalld committed,
    those that it refused, and those that never reached it.
    """

    _queue: deque[dict[str, Any] | threading.Event]
    _lock: "threading.RLock"
    _wake: threading.Event
    _given_up: threading.Event

    def __init__(
        self,
        url: str = "http://127.0.0.1:9721",
        token: str | None = None,
        *,
        max_queue: int = 100_000,
        close_timeout: float = 5,
    ) -> None:
        self._url = urlsplit(url)
        if (
            self._url.scheme not in ("http", "https")
            or not self._url.hostname
            or self._url.port == 0
        ):
            raise ValueError("url should be like http://127.0.0.1:9721")
        token = token and token.strip()
        if token and not (token.isascii() and token.isprintable()):
            raise ValueError("token should be printable ASCII")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._max_queue = max_queue
        self._close_timeout = close_timeout
        self._closed = False
        self._begin()
        _clients.add(self)

    def log(self, /, **fields: Any) -> None:
        """Queue an event, dated now unless it has a `timestamp`. Never blocks, and never raises."""
        try:
            if self._closed or len(self._queue) >= self._max_queue:
                self._drop(1, "the client is closed" if self._closed else "the queue is full")
                return
            for name, value in fields.items():
                if type(value) not in _SCALARS:
                    fields[name] = _plain(value)  # now, since the caller may change it
            if fields.get("timestamp") is None:
                fields["timestamp"] = time.time()
            self._queue.append(fields)
        except Exception as error:
            self._drop(1, f"a value cannot be sent ({type(error).__name__})")
        if not self._started:
            self._start()

    def flush(self, timeout: float | None = None) -> bool:
        """Wait until recalld has answered for all that was logged. Returns False on a timeout."""
        if self._given_up.is_set() or not self._started:
            return not self._queue
        self._queue.append(done := threading.Event())
        self._wake.set()
        return done.wait(timeout) and not self._given_up.is_set()

    def close(self) -> None:
        """Flush for at most `close_timeout` seconds. It is also done at exit."""
        if self._closed:
            return
        self._closed = True
        self.flush(self._close_timeout)
        with self._lock:
            self._given_up.set()
            left = list(self._queue)
            self._queue = deque()
            if unsent := self._in_flight + sum(isinstance(each, dict) for each in left):
                self._drop(unsent, "recalld did not confirm them before the client closed")
        for each in left:
            if isinstance(each, threading.Event):
                each.set()
        self._wake.set()
        self._tell(force=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _begin(self) -> None:
        """Starts with an empty queue. A forked child does too: the old one is its parent's."""
        self.accepted = self.refused = self.dropped = self._in_flight = 0
        self._queue = deque()
        self._lock = threading.RLock()
        self._wake = threading.Event()
        self._given_up = threading.Event()
        self._connection: HTTPConnection | None = None
        self._untold: dict[str, int] = {}
        self._started, self._told_at = False, -float(_QUIET_SECONDS)

    def _start(self) -> None:
        with self._lock:
            if self._started or self._closed:
                return
            try:
                threading.Thread(target=self._run, name="recalld.client", daemon=True).start()
            except RuntimeError:  # there is no thread to be had; the next event tries again
                return
            self._started = True
        # A child of multiprocessing ends without running `atexit`.
        if util := sys.modules.get("multiprocessing.util"):
            util.Finalize(None, self.close, exitpriority=0)
            _flush_when_terminated()

    def _drop(self, events: int, why: str) -> None:
        with self._lock:
            self.dropped += events
            self._note(events, f"dropped, as {why}")

    def _note(self, events: int, what: str) -> None:
        """The log may block, so only the sending thread writes it."""
        with self._lock:
            what = what if what in self._untold or len(self._untold) < 10 else "not counted"
            self._untold[what] = self._untold.get(what, 0) + events

    def _tell(self, force: bool = False) -> None:
        if self._untold and (force or time.monotonic() - self._told_at >= _QUIET_SECONDS):
            with self._lock:
                untold = self._untold
                self._untold = {}
                self._told_at = time.monotonic()
            for what, events in untold.items():
                _log.warning("%d events were %s", events, what)

    def _run(self) -> None:
        while not self._given_up.is_set():
            self._wake.wait(_LINGER)
            self._wake.clear()
            while self._queue and not self._given_up.is_set():
                lines, flushed = self._take()
                self._send(lines)
                self._tell()
                if flushed:
                    flushed.set()
            self._tell()
        if self._connection:
            self._connection.close()

    def _take(self) -> tuple[list[bytes], threading.Event | None]:
        lines = list[bytes]()
        size = 0
        while len(lines) < _BATCH_EVENTS and size < _BATCH_BYTES:
            with self._lock:
                event = self._queue.popleft() if self._queue else None
                self._in_flight += isinstance(event, dict)
            if not isinstance(event, dict):
                return lines, event
            try:
                lines.append(json.dumps(event).encode())
                size += len(lines[-1])
            except (TypeError, ValueError, RecursionError) as error:
                self._settle(1, 0, f"a value cannot be sent ({type(error).__name__})")
        return lines, None

    def _send(self, lines: list[bytes]) -> None:
        """Posts until recalld has answered, under one key so that a retry counts nothing twice."""
        key = os.urandom(16).hex()
        pause = 0.05
        while lines and not self._given_up.is_set():
            try:
                status, reply = self._post(b"\n".join(lines), key)
            except (OSError, HTTPException) as error:
                status, reply = 503, {"error": type(error).__name__}
            if status == 413 and len(lines) > 1:
                self._send(lines[: len(lines) // 2])
                self._send(lines[len(lines) // 2 :])
                return
            if status not in (408, 429) and status < 500:
                self._answered(len(lines), status, reply)
                return
            if pause < _LONGEST_PAUSE <= 2 * pause:
                _log.warning(
                    "recalld does not take events (%s). Trying on.", reply.get("error", status)
                )
            self._given_up.wait(pause)
            pause = min(_LONGEST_PAUSE, 2 * pause)
            self._tell()

    def _post(self, body: bytes, key: str) -> tuple[int, dict[str, Any]]:
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        # It is kept only after a whole reply.
        connection = self._connection
        self._connection = None
        connection = connection or kind(
            self._url.hostname or "", self._url.port, timeout=_REPLY_SECONDS
        )
        headers = self._headers | {"Content-Type": "application/x-ndjson", "Idempotency-Key": key}
        try:
            connection.request("POST", f"{self._url.path.rstrip('/')}/v1/events", body, headers)
            response = connection.getresponse()
            text = response.read()
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        try:
            return response.status, dict(json.loads(text))
        except (TypeError, ValueError):
            return response.status, {}

    def _answered(self, events: int, status: int, reply: dict[str, Any]) -> None:
        if isinstance(refusals := reply.get("refused"), list) and "accepted" in reply:
            self._settle(events, len(refusals), "")
            first: dict[str, str] = {}
            for each in refusals:
                self._note(1, f"refused: {first.setdefault(each['reason'], each['message'])}")
        else:
            self._settle(events, events, "")
            self._note(
                events, f"refused with status {status}: {reply.get('error', 'is that recalld?')}"
            )

    def _settle(self, events: int, refused: int, why_dropped: str) -> None:
        with self._lock:
            if self._given_up.is_set():
                return  # `close` has counted them
            self._in_flight -= events
            if why_dropped:
                self._drop(events, why_dropped)
            else:
                self.accepted = self.accepted + events - refused
                self.refused = self.refused + refused


def _plain(value: Any) -> Any:
    """A copy that JSON can hold."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, list | tuple | set | frozenset):
        return list(value) if _SCALARS.issuperset(map(type, value)) else list(map(_plain, value))
    if isinstance(value, dict):
        return {_plain(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, date):
        # As everywhere in Python, a time with no zone is local.
        return value.timestamp() if isinstance(value, datetime) else value.isoformat()
    if hasattr(value, "tolist"):
        kind = getattr(getattr(value, "dtype", None), "kind", "")
        alone = not getattr(value, "ndim", 1)
        if alone and kind in ("f", "M"):  # as printed, so that a float32 of 0.7 is 0.7
            return float(str(value)) if kind == "f" else str(value)
        return value.tolist() if kind in ("b", "i", "u", "f", "U") else _plain(value.tolist())
    if isinstance(value, bytes):
        return value.decode()
    if hasattr(type(value), "__members__"):  # an enum
        return _plain(value.value)
    if isinstance(value, str | int | float) or type(value).__name__ in ("UUID", "Decimal"):
        return value if isinstance(value, str | int | float) else str(value)
    if type(value).__name__ == "NAType":
        return None
    raise TypeError


def _close_all() -> None:
    for client in list(_clients):
        client.close()


class _Termination:
    """Closes the clients on SIGTERM, and then lets the signal end the process.

    A thread does the work, since the code that the signal interrupts may hold a lock that closing
    needs. It is woken through the wakeup pipe: Python puts off its own handler for as long as the
    main thread sleeps, if the signal came just before it went to sleep.
    """

    def __init__(self) -> None:
        self._closed = False
        signal.signal(signal.SIGTERM, self)
        self._read, self._write = os.pipe()
        os.set_blocking(self._write, False)
        if (others := signal.set_wakeup_fd(self._write)) != -1:
            signal.set_wakeup_fd(others)
        threading.Thread(target=self._close_and_end, name="recalld.client", daemon=True).start()

    def __call__(self, number: int, frame: object) -> None:
        if self._closed:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        with suppress(BlockingIOError):
            os.write(self._write, bytes([number]))  # in case asyncio has taken the wakeup pipe

    def undo(self) -> None:
        """Restores SIGTERM in a forked child, which has the handler but not the thread."""
        if signal.getsignal(signal.SIGTERM) is self:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if (others := signal.set_wakeup_fd(-1)) != self._write:
            signal.set_wakeup_fd(others)

    def _close_and_end(self) -> None:
        while not (signal.SIGTERM in os.read(self._read, 64) and self._is_the_handler()):
            pass
        for client in list(_clients):
            client.flush(client._close_timeout)  # the main thread may be closing it already
            client.close()
        self._closed = True
        while True:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
            time.sleep(0.1)

    def _is_the_handler(self) -> bool:
        return signal.getsignal(signal.SIGTERM) is self


def _flush_when_terminated() -> None:
    """A `with multiprocessing.Pool()` block ends by sending its workers SIGTERM."""
    if os.name != "posix" or not sys.modules["multiprocessing"].parent_process():
        return
    if signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        return
    try:
        _terminations.append(_Termination())
    except ValueError:  # only the main thread may set a handler
        threading.Thread(target=_log.warning, args=(_MAY_BE_LOST,), daemon=True).start()


def _begin_all() -> None:
    while _terminations:
        _terminations.pop().undo()
    for client in list(_clients):
        client._begin()


atexit.register(_close_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_begin_all)
