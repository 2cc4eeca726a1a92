"""Asks a running daemon, for `connect` and the commands that take `--url`."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from recalld.errors import ConfigError, Failure

_TOKENS = {"GET": "its `http.read_token`, or a team's token", "POST": "a token with `manage`"}


def ask(
    url: str,
    method: str,
    path: str,
    asked: Mapping[str, Any],
    token: str | None = None,
    body: bytes | None = None,
) -> Any:
    """The reply's JSON. With no token, it sends the one in RECALLD_TOKEN."""
    [found] = replies(url, method, path, asked, token, body)
    return found


def replies(
    url: str,
    method: str,
    path: str,
    asked: Mapping[str, Any],
    token: str | None = None,
    body: bytes | Iterable[bytes] | None = None,
) -> Iterator[Any]:
    """Like `ask` for a reply of several lines, which it gives as they come."""
    import httpx  # few need it, and it is slow to load

    token = (token or os.environ.get("RECALLD_TOKEN", "")).strip()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    if method == "POST":  # a compressor would hold the lines back
        headers["Accept-Encoding"] = "identity"
    try:
        with httpx.stream(
            method,
            f"{url if '://' in url else f'http://{url}'}".rstrip("/") + path,
            params={key: value for key, value in asked.items() if value},
            content=body,
            headers=headers,
            timeout=60,
        ) as reply:
            if reply.status_code == 401:
                raise Failure(f"The daemon wants {_TOKENS[method]}. Put it in RECALLD_TOKEN.")
            if reply.status_code in (400, 403, 404, 503):
                problem = json.loads(reply.read())["error"]
                raise (ConfigError if reply.status_code == 400 else Failure)(problem)
            rest = b""
            for piece in reply.raise_for_status().iter_bytes():
                *lines, rest = (rest + piece).split(b"\n")
                yield from map(json.loads, lines)
            yield from map(json.loads, filter(None, [rest]))
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError) as error:
        raise Failure(f"No recalld gave an answer at that URL ({type(error).__name__}).") from None
