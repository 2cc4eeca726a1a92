"""An entry of the `notify` section."""

from collections.abc import Mapping
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import SecretStr, model_validator

from recalld.config.values import Section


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
