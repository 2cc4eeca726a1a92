"""`POST /v1/events`."""

import asyncio
import gzip
import io
import zlib
from concurrent.futures import Future
from contextlib import suppress
from ipaddress import ip_address
from typing import Any, Protocol

from pydantic import SecretStr
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from recalld.config.settings import Limits
from recalld.events.records import Headers
from recalld.replies import has_token, json_reply

_READ_SECONDS = 60
_NOT_FOR_FIELDS = tuple(
    b"accept authorization connection content- cookie expect host idempotency-key proxy-"
    b" transfer-encoding user-agent".split()
)
_ADVICE = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


Reply = dict[str, Any]


class Declined(Exception):
    """Nothing of the request is counted, unless `status` is 503: then it may be."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Queue(Protocol):
    limits: Limits

    def reserve(self, size: int, own: int) -> None: ...

    def submit(
        self, body: bytes, headers: Headers, key: str | None, content_type: str, topic: str | None
    ) -> Future[Reply]: ...


class Ingest:
    def __init__(self, token: SecretStr | None, inbox: Queue, topic: str | None = None) -> None:
        self._token, self._topic = token, topic
        self._inbox = inbox

    @property
    def _most(self) -> int:
        return self._inbox.limits.body_bytes

    async def post(self, request: Request) -> Response:
        try:
            reply = await self._count(request)
        except Declined as declined:
            return json_reply(
                {"error": str(declined)}, declined.status, _ADVICE.get(declined.status)
            )
        return json_reply(reply, 422 if reply["refused"] and not reply["accepted"] else 200)

    async def _count(self, request: Request) -> Reply:
        if self._token and not has_token(request, self._token):
            raise Declined(401, "Send `Authorization: Bearer` with `http.token`.")
        if not self._token and "origin" in request.headers and not _is_own_page(request):
            raise Declined(403, "A web page may post only with `http.token`.")
        self._check_size(int(request.headers.get("content-length", 0)))
        pieces, held = [], 0
        try:
            async with asyncio.timeout(_READ_SECONDS):
                async for piece in request.stream():
                    self._check_size(held + len(piece))
                    self._inbox.reserve(len(piece), held)
                    held += len(piece)
                    pieces.append(piece)
            body = await run_in_threadpool(self._unpacked, b"".join(pieces), request)
            self._inbox.reserve(len(body) - held, held)
            held = len(body)
            headers = [
                (n.decode(), v) for n, v in request.headers.raw if not n.startswith(_NOT_FOR_FIELDS)
            ]
            key = request.headers.get("idempotency-key")
            stored = await run_in_threadpool(
                self._inbox.submit,
                body,
                headers,
                key,
                request.headers.get("content-type", ""),
                self._topic,
            )
            return await asyncio.wrap_future(stored)
        except (TimeoutError, ClientDisconnect):
            raise Declined(408, f"The body did not arrive within {_READ_SECONDS} s.") from None
        finally:
            self._inbox.reserve(-held, held)

    def _unpacked(self, body: bytes, request: Request) -> bytes:
        encoding = request.headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip"):
            raise Declined(415, "The only Content-Encoding read is gzip.")
        if encoding == "gzip":
            try:
                body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(self._most + 1)
            except (OSError, EOFError, zlib.error):
                raise Declined(400, "The body is not valid gzip.") from None
            self._check_size(len(body))
        return body

    def _check_size(self, size: int) -> None:
        if size > self._most:
            raise Declined(413, f"The body is over `limits.body_bytes` ({self._most:,}).")


def _is_own_page(request: Request) -> bool:
    """Only under an address: another site's name could be made to lead here."""
    if request.headers["origin"].partition("://")[2] != request.headers.get("host"):
        return False
    with suppress(ValueError):
        return request.url.hostname == "localhost" or bool(ip_address(request.url.hostname or ""))
    return False
