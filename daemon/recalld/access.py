"""Who may do what over HTTP. Every route is an Endpoint, and says which right it takes."""

import base64
import hmac
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from enum import Enum
from hashlib import sha256
from typing import NamedTuple

import msgspec
from pydantic import SecretStr
from starlette.requests import Request
from starlette.responses import Response

from recalld.config.serving import Http
from recalld.names import is_among


def json_reply(data: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(data), status, headers, "application/json")


class Right(Enum):
    """The value is what `may` must hold for it."""

    NONE = ""
    PAGE = "page"
    """The page's own files. With `http.tokens` anyone may have them, so as to sign in."""
    READ = "read"
    POST = "post"
    QUEUE = "review"
    ANSWER = "review` or `post"
    MANAGE = "manage"


FOR_DETAILS = (
    "To see them, set `http.read_token` and sign in with it, or set `http.public_details: true`."
)
_RIGHTS = {
    "read": {Right.READ},
    "post": {Right.POST, Right.ANSWER},
    "review": {Right.QUEUE, Right.ANSWER},
    "manage": {Right.MANAGE},
}


class Grant(NamedTuple):
    """What the sender of a request may do, and for which models."""

    rights: frozenset[Right]
    name: str = ""
    """Empty for a request with no token."""
    models: tuple[str, ...] | None = None
    """Patterns; None for every model."""
    is_teams: bool = False
    has_details: bool = True
    """Whether it may see ids, reviewers' names and refused records."""

    def sees(self, model: str) -> bool:
        return is_among(model, self.models)


class Denied(Exception):
    """The request lacks the right that its route takes."""

    def __init__(self, status: int, message: str, challenge: str | None = "Bearer") -> None:
        super().__init__(message)
        self.status = status
        self.headers = {"WWW-Authenticate": challenge} if challenge else {}


def _as_json(request: Request, denied: Denied) -> Response:
    return json_reply({"error": str(denied)}, denied.status, denied.headers)


class Endpoint(NamedTuple):
    """A route: its path, the right that it takes, and its handler."""

    path: str
    right: Right
    handle: Callable[[Request, Grant], Awaitable[Response]]
    method: str = "GET"
    deny: Callable[[Request, Denied], Response] = _as_json


def grant_for(request: Request, http: Http, right: Right, on_loopback: bool) -> Grant:
    """Raises Denied. Every token is compared, by its hash, so the time taken tells nothing."""
    offered = sha256(_offered(request)).digest()
    found = []
    for secret, grant in _grants(http):
        if hmac.compare_digest(offered, sha256(secret.get_secret_value().encode()).digest()):
            found.append(grant)
    # A team's token is never taken for no token, which may see more.
    teams = [grant for grant in found if grant.is_teams and right not in (Right.NONE, Right.PAGE)]
    has_details = bool(found) or on_loopback or http.public_details
    for grant in teams or (*found, _anonymous(http, has_details)):
        if right in grant.rights:
            return grant
    if teams:
        raise Denied(403, f"This token may not do that. It needs `{right.value}` in `may`.", None)
    if http.tokens or right is Right.MANAGE:
        raise Denied(
            401, f"Send one of `http.tokens` with `{right.value}` in `may`, as a bearer token."
        )
    if right is Right.QUEUE and not (http.token or http.read_token):
        raise Denied(403, f"Picks hold users' texts. {FOR_DETAILS}", None)
    if http.read_token and right not in (Right.POST, Right.ANSWER):
        raise Denied(401, "Send `http.read_token`.", 'Basic realm="recalld"')
    raise Denied(401, "Send `Authorization: Bearer` with `http.token`.")


def _grants(http: Http) -> Iterator[tuple[SecretStr, Grant]]:
    if http.token:
        yield http.token, Grant(frozenset({Right.POST, Right.ANSWER, Right.QUEUE}), "http.token")
    if http.read_token:
        yield (
            http.read_token,
            Grant(frozenset({Right.PAGE, Right.READ, Right.QUEUE}), "http.read_token"),
        )
    for each in http.tokens:
        rights = frozenset(right for name in each.may for right in _RIGHTS[name])
        name = each.name or f"for {', '.join(each.models)}"
        yield each.token, Grant(rights, name, None if "*" in each.models else each.models, True)


def _anonymous(http: Http, has_details: bool) -> Grant:
    rights = {Right.NONE}
    if http.tokens or not http.read_token:
        rights.add(Right.PAGE)
    if not (http.tokens or http.read_token):
        # Picks hold users' content, so any token that is set guards them.
        rights |= {Right.READ} if http.token or not has_details else {Right.READ, Right.QUEUE}
    if not http.token and (http.allow_anonymous or not http.tokens):
        rights |= {Right.POST, Right.ANSWER}
    return Grant(frozenset(rights), has_details=has_details)


def _offered(request: Request) -> bytes:
    """A bearer token, or the password that a browser asks for."""
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    offered = given.strip().encode("latin-1")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            offered = base64.b64decode(offered).partition(b":")[2]
    return offered
