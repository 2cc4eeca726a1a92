"""The flags that several commands share, and the asking of a running daemon."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import SecretStr
from typer import Argument, Option

from recalld.config.load import Flags, load_config
from recalld.config.settings import Config
from recalld.errors import ConfigError, Failure

ConfigPath = Annotated[Path | None, Option("--config", "-c", help="A YAML config file.")]
Listen = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Where to serve. [default: 127.0.0.1:9721]")
]
StateName = Annotated[
    str | None,
    Option(metavar="PATH_OR_URL", help="A SQLite file or postgresql:// URL. [default: recalld.db]"),
]
Brokers = Annotated[str | None, Option(metavar="LIST", help="Kafka brokers, comma-separated.")]
Topics = Annotated[
    list[str] | None, Option("--topic", metavar="NAME", help="A topic to read. May be repeated.")
]
Inputs = Annotated[
    list[Path],
    Argument(metavar="FILE...", help="JSON, CSV, TSV, Parquet or .xlsx; - is standard input."),
]
Rehearse = Annotated[
    bool, Option("--rehearse", help="Pick as `review` would have, and use only those answers.")
]
Encoding = Annotated[str, Option(help="The encoding of text files with no byte-order mark.")]


def flags_of(
    state: str | None = None,
    brokers: str | None = None,
    topics: list[str] | None = None,
    listen: str | None = None,
) -> Flags:
    flags: dict[tuple[str, ...], object] = {("state",): state, ("listen",): listen}
    flags |= {("kafka", "bootstrap_servers"): brokers, ("kafka", "topics"): ",".join(topics or ())}
    return flags


def configured(
    path: Path | None,
    state: str | None = None,
    brokers: str | None = None,
    topics: list[str] | None = None,
) -> Config:
    return load_config(path, flags_of(state, brokers, topics))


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
