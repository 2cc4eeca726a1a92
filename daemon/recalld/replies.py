"""A reply in JSON."""

import msgspec
from starlette.responses import Response


def json_reply(data: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(data), status, headers, "application/json")
