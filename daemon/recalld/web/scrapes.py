"""`GET /metrics`. Scrapes that overlap share one rendering, and one that nobody waits for stops."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from recalld.access import Grant
from recalld.exporter.exposition import Exposition

_TEXT_FORMAT = b"text/plain; version=0.0.4; charset=utf-8"
_SEND_SECONDS = 60
_SENT_AT_ONCE = 2**18


class _Abandoned(Exception):
    pass


@dataclass
class _Rendering:
    done: asyncio.Future[Exposition] | None = None
    waiting: int = 1

    def go_on(self) -> None:
        if not self.waiting:
            raise _Abandoned


class Scrapes:
    """`render` runs on a thread of its own, and calls its last argument now and then."""

    def __init__(self, render: Callable[[Grant, Callable[[], None]], Exposition]) -> None:
        self._render = render
        self._thread = ThreadPoolExecutor(1, "scrape")
        self._current: dict[object, _Rendering] = {}
        """By the models that its readers see."""

    async def get(self, request: Request, grant: Grant) -> Response:
        rendering = self._current.get(grant.models)
        if rendering and rendering.waiting and rendering.done and not rendering.done.done():
            rendering.waiting += 1
        else:
            rendering = self._current[grant.models] = _Rendering()
            rendering.done = asyncio.wrap_future(
                self._thread.submit(self._render, grant, rendering.go_on)
            )
            # An abandoned one ends in an exception that nobody else looks at.
            rendering.done.add_done_callback(lambda done: done.cancelled() or done.exception())
        done, gone = rendering.done, asyncio.ensure_future(_hung_up(request))
        try:
            either: list[asyncio.Future[Any]] = [done, gone]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            rendering.waiting -= 1
            gone.cancel()
        return _Streamed(done.result()) if done.done() else Response(status_code=499)


async def _hung_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


class _Streamed(Response):
    def __init__(self, exposition: Exposition) -> None:
        super().__init__()
        self._exposition = exposition

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send(
            {
                "type": "http.response.start",
                "status": 200,
                "headers": [(b"content-type", _TEXT_FORMAT)],
            }
        )
        held, gone = bytearray(), asyncio.ensure_future(_hung_up(Request(scope, receive)))
        with suppress(TimeoutError):  # the connection is then closed, with the reply cut short
            async with asyncio.timeout(_SEND_SECONDS):
                for piece in self._exposition.pieces():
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
