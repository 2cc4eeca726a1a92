"""The `http` and `notify` settings: who may read, post and manage, and who is told of an alert."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, FilePath, SecretStr, model_validator

from recalld.config.values import Section, Several
from recalld.names import matches


class ServerTls(Section):
    cert: FilePath
    key: FilePath


class Token(Section):
    token: SecretStr = Field(min_length=1)
    token_file: str | None = None
    name: str | None = Field(default=None, max_length=100)
    models: Annotated[Several[str], Field(min_length=1)] = ("*",)
    may: Several[Literal["read", "post", "review", "manage"]] = ("read",)

    @model_validator(mode="before")
    @classmethod
    def _read_file(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and given.get("token_file")):
            return given
        if given.get("token"):
            raise ValueError("give either `token` or `token_file`")
        try:
            return given | {"token": Path(given["token_file"]).read_text().strip()}
        except (OSError, UnicodeError, TypeError):
            raise ValueError("token_file: it cannot be read as text") from None


class Http(Section):
    ingest: bool = False
    token: SecretStr | None = Field(default=None, min_length=1)
    allow_anonymous: bool = False
    public_details: bool = False
    read_token: SecretStr | None = Field(default=None, min_length=1)
    tokens: Several[Token] = ()
    tls: ServerTls | None = None

    def team_of(self, model: str) -> tuple[bool, ...]:
        """A key that is equal for models that the same tokens see."""
        return tuple(any(matches(model, p) for p in each.models) for each in self.tokens)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        secrets = [each.token for each in self.tokens]
        if len(set(secrets)) < len(secrets) or {self.token, self.read_token} & set(secrets):
            raise ValueError("tokens: two have the same secret. Give each its own")
        names = [each.name for each in self.tokens if each.name]
        if len(set(names)) < len(names):
            raise ValueError("tokens: two have the same `name`")
        return self


class Receiver(Section):
    url: SecretStr | None = None
    """Any that Apprise takes."""
    webhook: SecretStr | None = None
    match: dict[str, str] = {}  # noqa: RUF012
    summary: Literal["daily", "weekly"] | None = None

    def takes(self, labels: Mapping[str, str]) -> bool:
        return self.match.items() <= labels.items()

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.url) == bool(self.webhook):
            raise ValueError("give either `url` or `webhook`")
        if self.webhook and not _is_http(self.webhook.get_secret_value().strip()):
            raise ValueError("webhook: should be like https://hooks.example/recalld")
        return self


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_plain = url.isprintable() and " " not in url
        return (
            bool(parts.scheme in ("http", "https") and parts.hostname and parts.port != 0)
            and is_plain
        )
    except ValueError:  # its message would quote the URL
        return False
