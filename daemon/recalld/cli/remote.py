"""Asks a running daemon, for the commands that take `--url`."""

import os
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import SecretStr
from typer import Option

from recalld.errors import ConfigError, Failure

Url = Annotated[str | None, Option(help="Ask this daemon. Its token goes in RECALLD_TOKEN.")]


def ask(
    url: str, method: str, path: str, asked: Mapping[str, Any], own: SecretStr | None = None
) -> Any:
    """The reply's JSON. `own` is the token to send if the environment has none."""
    import httpx  # few need it, and it is slow to load

    token = os.environ.get("RECALLD_TOKEN", "").strip() or (own and own.get_secret_value())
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
        raise Failure(f"No recalld gave an answer at --url ({type(error).__name__}).") from None
