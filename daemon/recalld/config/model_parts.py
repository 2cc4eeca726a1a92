"""The types of a model's `labels`, `review` and `score_scale`."""

import re
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from recalld.arrays import Floats
from recalld.config.values import MINUTE, Duration, Paths, Section, Share, comma_separated
from recalld.names import show

_SLACK = 0.001


class Scale(NamedTuple):
    """`low` is the score of a sure negative, and may be the greater."""

    low: float = 0
    high: float = 1
    logit: bool = False

    @property
    def is_plain(self) -> bool:
        return self == (0, 1, False)

    def chances(self, scores: Floats) -> Floats:
        """Scores as probabilities. NaN stays, and what lies outside the scale becomes infinity.

        >>> Scale(850, 300).chances(np.array([850, 410, 20])).tolist()
        [0.0, 0.8, inf]
        """
        if self.logit:
            chances = np.exp(-np.logaddexp(0, -np.nan_to_num(scores)))
            return np.where(np.isfinite(scores), chances, np.abs(scores))
        values = scores if self.is_plain else (scores - self.low) / (self.high - self.low) + 0.0
        return np.where((values < -_SLACK) | (values > 1 + _SLACK), np.inf, values.clip(0, 1))

    def sent(self, chance: float) -> float:
        """The score that stands for a probability.

        >>> Scale(0, 1000).sent(0.7), Scale(logit=True).sent(0.5)
        (700.0, 0.0)
        """
        if self.is_plain:
            return chance
        inside = min(max(chance, 1e-16), 1 - 1e-16)
        score = (
            np.log(inside / (1 - inside))
            if self.logit
            else self.low + chance * (self.high - self.low)
        )
        return float(f"{score:.9g}")


def scale(given: object) -> Scale:
    if isinstance(given, Scale):
        return given
    if str(given).lower() in ("logit", "logits"):
        return Scale(logit=True)
    try:
        low, high = map(float, comma_separated(given))  # type: ignore[call-overload]
    except (TypeError, ValueError):
        low = high = 0
    if low == high or not np.isfinite(high - low):
        raise ValueError("should be `logit`, or two different numbers as `[low, high]`")
    return Scale(low, high)


_NAME = re.compile(r"(?!__)[A-Za-z_][A-Za-z0-9_]*")
_OURS = [
    "answer",
    "baseline",
    "class",
    "diagnosis",
    "file",
    "half",
    "k",
    "kind",
    "le",
    "limit",
    "metric",
    "model",
    "outcome",
    "part",
    "partition",
    "positive",
    "prediction",
    "reason",
    "remedy",
    "segment",
    "source",
    "topic",
    "total",
    "url",
    "value",
    "version",
    "window",
]
_OF_PROMETHEUS = [
    "alertname",
    "alertstate",
    "cluster",
    "container",
    "endpoint",
    "instance",
    "job",
    "namespace",
    "pod",
    "service",
]


def _usable(labels: dict[str, str]) -> dict[str, str]:
    for name in labels:
        if not _NAME.fullmatch(name):
            raise ValueError(f"{show(name)} is no label's name. Use letters, digits and _")
        if name in _OURS or name in _OF_PROMETHEUS:
            owner = "recalld" if name in _OURS else "Prometheus"
            raise ValueError(f"{owner} sets the label `{name}` itself. Try `model_{name}`")
    return labels


Labels = Annotated[
    dict[str, Annotated[str, Field(max_length=256)]], AfterValidator(_usable), Field(max_length=20)
]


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
