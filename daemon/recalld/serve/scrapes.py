"""`GET /metrics`. A scrape waits briefly for a new rendering, and else gets the last one."""

import asyncio
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from recalld.access import Grant
from recalld.errors import Failure
from recalld.serve.exporter.exposition import Exposition

_TEXT_FORMAT = b"text/plain; version=0.0.4; charset=utf-8"
_WAIT_SECONDS = 1.5
_OLDEST_SECONDS = 300
_COSTLY_SECONDS = 0.5
"""Of CPU. Such a rendering serves for as long again, so that scrapes leave half of it to count."""
_SEND_SECONDS = 60
_SENT_AT_ONCE = 2**18


class _Rendering(NamedTuple):
    scores: Exposition
    began: float
    serves_until: float


class Scrapes:
    """Keeps the last rendering of the scores for each reader, and makes new ones.

    `scores` runs on a thread of its own. `own` is quick, and is given the scores' age.
    """

    def __init__(
        self, scores: Callable[[Grant], Exposition], own: Callable[[Grant, float], bytes]
    ) -> None:
        self._scores = scores
        self._own = own
        self._thread = ThreadPoolExecutor(1, "scrape")
        # Both are by the models that a reader sees.
        self._under_way: dict[object, asyncio.Future[_Rendering]] = {}
        self._last: dict[object, _Rendering] = {}

    async def get(self, request: Request, grant: Grant) -> Response:
        """Scrapes that overlap share a rendering. None is ever sent in part."""
        oldest = time.monotonic() - _OLDEST_SECONDS
        key = grant.models
        self._last = {seen: each for seen, each in self._last.items() if each.began > oldest}
        if key not in self._last or self._last[key].serves_until <= time.monotonic():
            under_way = self._under_way.get(key) or self._begin(grant)
            await asyncio.wait([under_way], timeout=_WAIT_SECONDS if key in self._last else None)
            error = under_way.exception() if under_way.done() else None
            if error and not isinstance(error, Failure):
                raise error
            if key not in self._last:
                return PlainTextResponse(f"{error}\n", 503)
        rendering = self._last[key]
        own = self._own(grant, time.monotonic() - rendering.began)
        return _Streamed(chain(rendering.scores.pieces(), [own]))

    def _begin(self, grant: Grant) -> asyncio.Future[_Rendering]:
        def render() -> _Rendering:
            began = time.monotonic()
            used = time.thread_time()
            scores = self._scores(grant)
            cost = time.thread_time() - used
            return _Rendering(scores, began, time.monotonic() + cost * (cost > _COSTLY_SECONDS))

        def keep(done: asyncio.Future[_Rendering]) -> None:
            del self._under_way[grant.models]
            if not (done.cancelled() or done.exception()):
                self._last[grant.models] = done.result()

        future = self._under_way[grant.models] = asyncio.wrap_future(self._thread.submit(render))
        future.add_done_callback(keep)
        return future


async def _hung_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


class _Streamed(Response):
    def __init__(self, pieces: Iterable[bytes]) -> None:
        super().__init__()
        self._pieces = pieces

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send(
            {
                "type": "http.response.start",
                "status": 200,
                "headers": [(b"content-type", _TEXT_FORMAT)],
            }
        )
        held = bytearray()
        gone = asyncio.ensure_future(_hung_up(Request(scope, receive)))
        with suppress(TimeoutError):  # the connection is then closed, with the reply cut short
            async with asyncio.timeout(_SEND_SECONDS):
                for piece in self._pieces:
                    held += piece
                    if len(held) >= _SENT_AT_ONCE:
                        await send(
                            {"type": "http.response.body", "body": bytes(held), "more_body": True}
                        )
                        held.clear()
                        await asyncio.sleep(0)  # so that posts and probes have their turn
                    if gone.done():
                        break
                await send({"type": "http.response.body", "body": bytes(held)})
        gone.cancel()
