"""What every HTTP endpoint does alike: check a token, and reply with JSON."""

import base64
import hmac
from contextlib import suppress

import msgspec
from pydantic import SecretStr
from starlette.requests import Request
from starlette.responses import Response


def json_reply(data: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(data), status, headers, "application/json")


def has_token(request: Request, token: SecretStr) -> bool:
    """As a bearer token, or as the password that a browser asks for."""
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    offered = given.strip().encode("latin-1")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            offered = base64.b64decode(offered).partition(b":")[2]
    return hmac.compare_digest(offered, token.get_secret_value().encode())
