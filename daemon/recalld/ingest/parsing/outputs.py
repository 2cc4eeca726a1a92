"""A model's output, in any usual shape, as a class and what its probabilities say."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from math import exp, inf, isfinite
from typing import Any, NamedTuple

import numpy as np

from recalld.config.model import Model
from recalld.errors import Refusal
from recalld.ingest.event import ALL_KEPT_UP_TO, FEWEST_KEPT, Probabilities, pack_probabilities
from recalld.ingest.parsing.classes import ListPlace, largest, resolve
from recalld.ingest.parsing.numbers import number
from recalld.ingest.records import Row
from recalld.names import class_name, show
from recalld.wrappers import untagged

_LABEL = ("predicted_label", "label", "class", "class_name", "category_name", "displayName")
_SCORE = ("score", "probability", "confidence", "prob", "proba")
_LABELS = ("labels", "classes", "class_names", "displayNames")
_SCORES = ("scores", "probabilities", "confidences", "probs", *_SCORE)
_ROUNDING = 0.02


class Output(NamedTuple):
    """What a model said for one case: its class, its probabilities, or both."""

    label: object = None
    names: Sequence[object] | None = None
    """Of the classes that `values` are for; None if they go by position."""
    values: Sequence[object] = ()
    score: object = None
    """The positive class's."""
    some: bool = False
    """The values may be for only the likeliest classes."""
    zeros: int = 0
    """How many more classes there are, whose probability is 0."""


def is_labelled(value: object) -> bool:
    return isinstance(value, dict) and _get(value, _LABEL) is not None


def is_ranking(value: list[Any], whole: bool = False) -> bool:
    """Whether a list of objects reads as one prediction's classes, and not as a batch.

    With `whole`, their probabilities must add up to 1.
    """
    if not all(map(is_labelled, value)) or "predicted_label" in value[0]:
        return False
    scores = [number(_get(each, _SCORE)) for each in value]
    if len({str(_get(each, _LABEL)) for each in value}) < len(value) or not isfinite(sum(scores)):
        return False
    if whole:
        return abs(sum(scores) - 1) <= _ROUNDING
    return sum(scores) <= 1 + _ROUNDING or not all(0 <= score <= 1 for score in scores)


def labelled_output(labelled: list[Any]) -> Output:
    names, values = ([_get(each, keys) for each in labelled] for keys in (_LABEL, _SCORE))
    return Output(None, names, values, some=True)


def output_of(field: str, value: list[Any] | dict[str, Any]) -> Output:
    """Raises Refusal."""
    if isinstance(value, list):
        if not isinstance(value[0], dict):
            return Output(values=value)
        if not is_ranking(value):
            raise Refusal(
                "bad_value",
                f"{field} {show(value)} is not one prediction's classes with their probabilities. "
                "If it holds several predictions, set `batch: true`.",
            )
        return labelled_output(value)
    if value.keys() >= {"type", "values"} and isinstance(value["values"], list):
        return _spark_vector(value)
    label, labels = _get(value, _LABEL), _get(value, _LABELS)
    if isinstance(label, list) and len(label) == 1:
        [label] = label
    elif isinstance(label, list):
        label, labels = None, label
    scores = next((value[key] for key in _SCORES if isinstance(value.get(key), list)), None)
    if scores and (labels is None or (isinstance(labels, list) and len(labels) == len(scores))):
        alone = labels is None and len(scores) == 1
        return Output(label, [label] if alone else labels, scores, some=alone or labels is not None)
    if label is not None and not isinstance(label, list | dict):
        return _labelled(label, value)
    if field == "prediction" and len(value) == 1 and _get(value, _SCORE) is not None:
        return Output(score=_get(value, _SCORE))
    if not value or not all(isfinite(number(each)) for each in value.values()):
        raise Refusal(
            "bad_value",
            f"{field} {show(value)} does not map classes to probabilities. "
            f"Point `fields.{field}` at the class inside it.",
        )
    return Output(None, list(value), list(value.values()))


def likeliest(field: str, output: Output, settings: Model) -> object:
    if output.label is not None or not output.values:
        return output.label
    if output.names is None:
        return largest(field, output.values)
    values = list(map(number, output.values))
    if (
        not output.some
        and settings.score_scale.is_plain
        and not all(-0.001 <= v <= 1.001 for v in values)
    ):
        raise Refusal(
            "bad_value",
            f"{field} {show(dict(zip(output.names, values, strict=True)))} does not map classes "
            f"to probabilities. Point `fields.{field}` at the class inside it, or set "
            f"`score_scale`.",
        )
    return output.names[values.index(max(values))]


def add_probabilities(row: Row, output: Output, settings: Model, declared: bool = False) -> None:
    """Set the row's `score` and `chances`. `declared`: a lone value is surely the confidence."""
    if output.score is not None and row.get("score") is None:
        row["score"] = output.score
    if not output.values:
        return
    values = _probabilities(output, settings)
    size = len(output.values) + output.zeros
    if (
        output.names is None
        and not settings.classes
        and isinstance(prediction := row.get("prediction"), str)
    ):
        row["unnamed_scores"] = (
            not (class_name(prediction) or "0").isdecimal() and not settings.aliases
        )
    if row.get("score") is None and size <= 2 and len(settings.classes) <= 2:
        row["score"] = _score(output, values, settings, declared)
    one_hot = all(type(value) is int for value in output.values[:3]) and set(values or ()) == {0, 1}
    if len(settings.classes) != 2 and (size > 2 or output.some) and not one_hot:
        row["chances"] = pack_probabilities(_chances(output, values, settings, row.get("answer")))


def _labelled(label: object, value: Row) -> Output:
    score = _get(value, _SCORE)
    if score is None:
        return Output(label)
    if "predicted_label" not in value:
        return Output(label, [label], [score], some=True)
    # SageMaker's `score` is the positive class's, and its `probability` that or the winner's.
    if "score" in value:
        return Output(label, score=score)
    binary = class_name(label) == "0" and number(score) < 0.5
    return Output(label, [label], [1 - number(score) if binary else score], some=True)


def _get(value: Row, keys: Sequence[str]) -> Any:
    return next((untagged(value[key]) for key in keys if value.get(key) is not None), None)


def _spark_vector(value: Row) -> Output:
    """A sparse one is written out only if it is short."""
    if value["type"] != 0:
        return Output(values=value["values"])
    with suppress(LookupError, TypeError, ValueError):
        size, listed = value["size"], dict(zip(value["indices"], value["values"], strict=True))
        if (
            listed
            and all(type(n) is int and n >= 0 for n in (size, *listed))
            and max(listed) < size < 2**31
        ):
            if size <= ALL_KEPT_UP_TO:
                return Output(values=[listed.get(at, 0.0) for at in range(size)])
            return Output(
                None,
                [ListPlace(at, size) for at in listed],
                list(listed.values()),
                zeros=size - len(listed),
            )
    raise Refusal("bad_value", f"{show(value)} is no sparse vector.")


def _probabilities(output: Output, settings: Model) -> list[float] | None:
    """An output's values as probabilities. None if they do not fit the model's scale."""
    try:
        values = list(map(float, output.values))  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        values = list(map(number, output.values))
    scale = settings.score_scale
    if scale.logit and len(values) > 1 and all(map(isfinite, values)):
        top = max(values)
        values = [exp(value - top) for value in values]
        whole = sum(values)
        return [value / whole for value in values]
    if not scale.is_plain:
        values = scale.chances(np.array(values)).tolist()
    # A NaN or an infinity fails the test of the sum.
    fits = min(values) >= -0.001 and max(values) <= 1.001 and isfinite(sum(values))
    return values if fits else None


def _score(
    output: Output, values: list[float] | None, settings: Model, declared: bool
) -> float | None:
    """The positive class's, in the model's own units."""
    names = [_class(output, at, settings) for at in range(len(output.values))]
    if not settings.is_scored(*names) or (len(names) == 2 and settings.positive_class not in names):
        return None
    if values is None:
        return inf
    if settings.positive_class in names:
        return settings.score_scale.sent(values[names.index(settings.positive_class)])
    # Under a half, it is more likely the positive class's probability than a confidence.
    return settings.score_scale.sent(1 - values[0]) if declared or values[0] >= 0.5 else inf


def _chances(
    output: Output, values: list[float] | None, settings: Model, answer: object
) -> Probabilities:
    size = len(output.values)
    whole = sum(values or ())
    slack = _ROUNDING + size * 0.00005
    if values is None or whole > 1 + slack or (whole < 1 - slack and output.names is None):
        return Probabilities()
    order = sorted(range(size), key=values.__getitem__, reverse=True)
    kept = size if size <= ALL_KEPT_UP_TO else max([FEWEST_KEPT, *settings.top_k])
    merged: dict[str, float] = {}
    for at in order[:kept]:
        name = _class(output, at, settings)
        merged[name] = merged.get(name, 0) + min(1, max(0, values[at]))
    listed = len(settings.classes)
    complete = whole >= 1 - slack and size + output.zeros >= max(3, listed)
    chances = Probabilities(
        list(merged),
        list(merged.values()),
        complete * (size + output.zeros - len(order[:kept]) + len(merged)),
    )
    if (
        size > kept
        and not isinstance(answer, tuple)
        and (name := _resolved(settings, answer)) not in merged
    ):
        own = (
            _places(settings.classes, size).get(name)
            if output.names is None
            else _find(output.names, name)
        )
        chances.answered = None if own is None else (name, values[own])
    return chances


@lru_cache(maxsize=64)
def _places(classes: tuple[str, ...], size: int) -> dict[str, int]:
    return {name: at for at, name in enumerate(classes[:size] or map(str, range(size)))}


def _find(names: Sequence[object], name: str) -> int | None:
    return names.index(name) if name in names else None


def _class(output: Output, at: int, settings: Model) -> str:
    return _resolved(
        settings, ListPlace(at, len(output.values)) if output.names is None else output.names[at]
    )


def _resolved(settings: Model, name: object) -> str:
    """A class as the model spells it. Unlike the prediction, it need not be a listed one."""
    try:
        return str(resolve(settings, "prediction", name) or "")[:256]
    except Refusal:
        return show(name)
