"""The `review` setting."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from recalld.config.values import MINUTE, Duration, Paths, Section, Share

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
RESERVED = ("id", "model", "time", "link", "answer", "weight", "reviewer")
"""The other columns of a list of picks."""


def _by_name(value: object) -> Any:
    """A list of paths stands for itself."""
    paths = [value] if isinstance(value, str) else value
    return {str(path): path for path in paths} if isinstance(paths, list) else paths


def _own_names(show: dict[str, Paths]) -> dict[str, Paths]:
    if taken := [name for name in show if name.casefold() in RESERVED]:
        raise ValueError(f"`{taken[0]}` is a column of every pick. Show it under another name")
    return show


def _link(template: str) -> str:
    if not (PLACEHOLDER.fullmatch(template) or re.match(r"https?://[^\s/]", template, re.I)):
        raise ValueError("should begin with http:// or https://, as in https://admin.example/{id}")
    return template


def _budget(picks: float) -> float:
    if picks <= 0:
        raise ValueError("should be over 0. To pick nothing, remove `review`")
    return picks


class Review(Section):
    per_day: Annotated[float, AfterValidator(_budget)] | None = None
    show: Annotated[
        dict[str, Paths],
        BeforeValidator(_by_name),
        AfterValidator(_own_names),
        Field(max_length=20),
    ] = Field(default_factory=dict)
    link: Annotated[str, AfterValidator(_link)] | None = None
    wait: Duration = 15 * MINUTE
    """For a judge's verdict, before a prediction is picked or not without one."""

    twice: Annotated[Share, Field(ge=0, le=1)] = 0.1
    """Under `join.vote`: the share of picks that go to a second person."""

    @property
    def paths(self) -> list[str]:
        """All that it reads of a record."""
        shown = [path for paths in self.show.values() for path in paths]
        return shown + PLACEHOLDER.findall(self.link or "")
