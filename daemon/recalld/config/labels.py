"""The `labels` of a model or an objective."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from recalld.names import show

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
