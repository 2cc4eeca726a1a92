"""Asks a running daemon, for `connect` and the commands that take `--url`."""

import os
from collections.abc import Mapping
from typing import Any

from recalld.errors import ConfigError, Failure


def ask(
    url: str, method: str, path: str, asked: Mapping[str, Any], token: str | None = None
) -> Any:
    """The reply's JSON. With no token, it sends the one in RECALLD_TOKEN."""
    import httpx  # few need it, and it is slow to load

    token = (token or os.environ.get("RECALLD_TOKEN", "")).strip()
    try:
        reply = httpx.request(
            method,
            f"{url if '://' in url else f'http://{url}'}".rstrip("/") + path,
            params={key: value for key, value in asked.items() if value},
            headers={"Authorization": f"Bearer {token}"} if token else None,
            timeout=60,
        )
        if reply.status_code == 401:
            wants = (
                "a token with `manage`"
                if method == "POST"
                else "its `http.read_token`, or a team's token"
            )
            raise Failure(f"The daemon wants {wants}. Put it in RECALLD_TOKEN.")
        if reply.status_code in (400, 403, 404, 503):
            raise (ConfigError if reply.status_code == 400 else Failure)(reply.json()["error"])
        return reply.raise_for_status().json()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError) as error:
        raise Failure(f"No recalld gave an answer at that URL ({type(error).__name__}).") from None
