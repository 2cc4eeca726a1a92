"""Takes a post's body within the limits, as records, and replies once it is stored."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from email.message import Message
from ipaddress import ip_address
from typing import Any, Protocol

import webencodings
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from recalld.access import Denied, Endpoint, Grant, Right, json_reply
from recalld.config.settings import Config, Limits
from recalld.config.teams import NO_TEAM
from recalld.errors import Failure
from recalld.health import Health
from recalld.ingest.records import Headers, Records, Sender
from recalld.names import show
from recalld.sources.files.frames import frame_or_records
from recalld.sources.files.tables import known_columns, table_records
from recalld.sources.files.text import PIECE, decoded

MOST_RECORDS = 100_000
_TABLES = ("text/csv", "application/csv", "text/tab-separated-values")

_READ_SECONDS = 60
_NOT_FOR_FIELDS = tuple(
    b"accept authorization connection content- cookie expect host idempotency-key proxy-"
    b" transfer-encoding user-agent".split()
)
ADVICE = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}
Reply = dict[str, Any]


class Declined(Exception):
    """A whole request is refused.

    Nothing of the request is counted, unless `status` is 503: then it may be.
    """

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def media_type(content_type: str) -> Message:
    (kind := Message())["content-type"] = content_type
    return kind


def check_count(records: int) -> None:
    if records > MOST_RECORDS:
        raise Declined(413, f"A request may hold {MOST_RECORDS:,} records at most.")


def records_in(body: bytes, content_type: str, config: Config) -> Records:
    """Raises Declined."""
    kind = media_type(content_type)
    values = list[object]()
    times = list[int]()
    mixed = False
    is_table = kind.get_content_type() in _TABLES
    encoding = kind.get_content_charset("utf-8") if is_table else "utf-8"
    if not webencodings.lookup(encoding):
        raise Declined(415, f"The charset {show(encoding)} is unknown.")
    text = decoded((body[at : at + PIECE] for at in range(0, len(body), PIECE)), encoding)
    if is_table:
        pieces = table_records("the body,", text, known_columns(config), config.limits)
    else:
        pieces = frame_or_records("the body,", text, config)
    try:
        for records in pieces:
            values += records.values
            times += records.times() if records.times else ()
            mixed = records.mixed
            check_count(len(values))
    except (Failure, UnicodeError) as failure:
        raise Declined(400, f"Nothing was counted: {failure}") from None
    return Records(
        values, str, times=(lambda: times) if times else None, all_text=is_table, mixed=mixed
    )


class Form:
    """How one request is read, and answered. This is the form of `/v1/events`."""

    def __init__(self, request: Request) -> None:
        self._content_type = request.headers.get("content-type", "")

    def most_bytes(self, limits: Limits) -> int:
        return limits.body_bytes

    def records(self, body: bytes, config: Config) -> Records:
        """Raises Declined."""
        return records_in(body, self._content_type, config)

    def counted(self, reply: Reply) -> Response:
        reasons = set() if reply["accepted"] else {each["reason"] for each in reply["refused"]}
        return json_reply(reply, 403 if reasons == {"forbidden"} else 422 if reasons else 200)

    def declined(self, declined: Declined) -> Response:
        return json_reply({"error": str(declined)}, declined.status, ADVICE.get(declined.status))


class PostQueue(Protocol):
    """Where posts wait for the loop."""

    config: Config
    health: Health

    def reserve(self, size: int, own: int, team: str) -> None: ...

    def submit(self, records: Records, body: bytes, key: str | None) -> Future[Reply]: ...


class Ingest:
    """One route that takes records."""

    def __init__(
        self, inbox: PostQueue, topic: str | None = None, form: Callable[[Request], Form] = Form
    ) -> None:
        self._inbox = inbox
        self._topic = topic
        self._form = form
        self._path = ""

    def at(self, path: str, right: Right) -> Endpoint:
        self._path = path
        self._inbox.health.takes_posts_at(path)
        return Endpoint(path, right, self._post, "POST", self._deny)

    def _deny(self, request: Request, denied: Denied) -> Response:
        self._inbox.health.declined(self._path, denied.status, str(denied))
        return self._form(request).declined(Declined(denied.status, str(denied)))

    async def _post(self, request: Request, grant: Grant) -> Response:
        form = self._form(request)
        try:
            return form.counted(await self._count(request, form, grant))
        except Declined as declined:
            team = grant.name if grant.is_teams else ""
            self._inbox.health.declined(self._path, declined.status, str(declined), team)
            return form.declined(declined)

    async def _count(self, request: Request, form: Form, grant: Grant) -> Reply:
        if not grant.name and "origin" in request.headers and not _is_own_page(request):
            raise Declined(403, "A web page may post only with `http.token`.")
        most = form.most_bytes(self._inbox.config.limits)
        _check_size(int(request.headers.get("content-length", 0)), most)
        pieces = []
        held = 0
        team = self._inbox.config.teams.of(grant.models[0]) if grant.models else NO_TEAM
        try:
            async with asyncio.timeout(_READ_SECONDS):
                async for piece in request.stream():
                    _check_size(held + len(piece), most)
                    self._inbox.reserve(len(piece), held, team)
                    held += len(piece)
                    pieces.append(piece)
            body = b"".join(pieces)
            if _is_gzip(request):
                body = await run_in_threadpool(_unzipped, body, most)
            self._inbox.reserve(len(body) - held, held, team)
            held = len(body)
            stored = await run_in_threadpool(self._submit, body, request, form, grant)
            return await asyncio.wrap_future(stored)
        except (TimeoutError, ClientDisconnect):
            raise Declined(408, f"The body did not arrive within {_READ_SECONDS} s.") from None
        finally:
            self._inbox.reserve(-held, held, team)

    def _submit(self, body: bytes, request: Request, form: Form, grant: Grant) -> Future[Reply]:
        records = form.records(body, self._inbox.config)
        headers: Headers = [
            (n.decode(), v) for n, v in request.headers.raw if not n.startswith(_NOT_FOR_FIELDS)
        ]
        records.topic = self._topic
        records.headers = (lambda at: headers) if headers else None
        if grant.is_teams:
            records.sender = Sender(grant.name, grant.models, Right.POST in grant.rights)
        return self._inbox.submit(records, body, request.headers.get("idempotency-key"))


def _is_gzip(request: Request) -> bool:
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise Declined(415, "The only Content-Encoding read is gzip.")
    return encoding == "gzip"


def _unzipped(body: bytes, most: int) -> bytes:
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(most + 1)
    except (OSError, EOFError, zlib.error):
        raise Declined(400, "The body is not valid gzip.") from None
    _check_size(len(body), most)
    return body


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise Declined(413, f"The body is over `limits.body_bytes` ({most:,}).")


def _is_own_page(request: Request) -> bool:
    """Whether a post comes from recalld's own page, under an IP address or `localhost`.

    Any other name may be another site's, made to lead here.
    """
    if request.headers["origin"].partition("://")[2] != request.headers.get("host"):
        return False
    with suppress(ValueError):
        return request.url.hostname == "localhost" or bool(ip_address(request.url.hostname or ""))
    return False
