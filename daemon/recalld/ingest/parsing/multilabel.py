"""Flags, or a score for each class, as the set of classes that they mean."""

from typing import Any

import numpy as np

from recalld.config.model import Model
from recalld.errors import Refusal
from recalld.ingest.parsing.classes import check_length, resolve
from recalld.ingest.parsing.numbers import number
from recalld.ingest.parsing.outputs import Output, is_labelled, labelled_output, output_of
from recalld.ingest.records import Row
from recalld.names import class_name, show
from recalld.wrappers import untagged


def read_sets(row: Row, settings: Model) -> None:
    """Turn the row's answer and prediction into tuples. Raises Refusal."""
    scores = row.get("score")
    row["score"] = None
    prediction = row.get("prediction")
    if prediction is None and isinstance(scores, list | dict):
        if not (settings.join and row.get("answer") is not None and settings.threshold is None):
            row["prediction"] = scores
    elif settings.threshold is not None and are_labels_beside_scores(prediction, scores):
        row["prediction"] = {"labels": prediction, "scores": scores}
    for field in ("answer", "prediction"):
        if isinstance(value := row.get(field), dict) and are_flags(value):
            resolve(settings, field, tuple(value))  # so that a wrong name refuses every record
            row[field] = flagged(value)
        elif (
            field == "prediction"
            and isinstance(value, list | dict)
            and _are_scores(value, settings)
        ):
            row[field] = _predicted(_output(value), settings)
            row["assumed_threshold"] = settings.threshold is None
        elif isinstance(value, list):
            row[field] = scalars(field, value)


def are_flags(value: Row) -> bool:
    """
    >>> are_flags({"cat": True, "dog": "0"}), are_flags({"cat": 0.5}), are_flags({"label": 1})
    (True, False, False)
    """
    plain = not any(isinstance(each, list | dict) for each in value.values())
    return plain and not is_labelled(value) and set(map(class_name, value.values())) <= {"0", "1"}


def flagged(flags: Row) -> tuple[str, ...]:
    return tuple(name for name, flag in flags.items() if class_name(flag) == "1")


def scalars(field: str, values: list[Any]) -> tuple[Any, ...]:
    values = list(map(untagged, values))
    if any(isinstance(value, list | dict) for value in values):
        raise Refusal("bad_value", f"{field} {show(values)} is not a list of classes.")
    return tuple(values)


def are_labels_beside_scores(prediction: object, scores: object) -> bool:
    if not (
        isinstance(prediction, list)
        and isinstance(scores, list)
        and len(prediction) == len(scores) > 0
    ):
        return False
    whole = all(type(each) in (str, int) for each in prediction) and len(set(prediction)) == len(
        prediction
    )
    return (
        whole
        and not any(isinstance(each, list | dict) for each in scores)
        and not any(0 < number(each) < 1 for each in prediction)
    )


def _are_scores(value: list[Any] | Row, settings: Model) -> bool:
    if isinstance(value, dict) or (value and all(map(is_labelled, value))):
        return True
    numbers = list(map(number, value))
    if not numbers or not np.isfinite(numbers).all():
        return False
    if set(numbers) <= {0, 1} and settings.score_scale.is_plain:
        return False
    if settings.classes:
        return not all(settings.listed(settings.aliased(class_name(n) or "") or "") for n in value)
    return any(0 < each < 1 for each in numbers)


def _output(value: list[Any] | Row) -> Output:
    if isinstance(value, list) and is_labelled(value[0]):
        return labelled_output(value)
    return output_of("prediction", value)


def _predicted(output: Output, settings: Model) -> tuple[str, ...]:
    if output.names is None and output.label is not None:
        return (output.label,)  # type: ignore[return-value]
    if output.names is None:
        check_length(settings, "prediction", output.values)
    sent = np.array(list(map(number, output.values)))
    chances = settings.score_scale.chances(sent)
    if not np.isfinite(chances).all():
        raise Refusal(
            "bad_score",
            f"the scores {show(list(output.values))} are not all from 0 to 1. If they are logits "
            "or have another range, set `score_scale`.",
        )
    predicted = []
    for given, chance in zip(output.names or settings.classes, chances.tolist(), strict=True):
        for name in _named(given, output, settings):
            if (cutoff := settings.cutoff_of(name)) is None:
                raise Refusal("unknown_class", f"{show(name)} has no entry in `threshold`.")
            if chance >= cutoff:
                predicted.append(given if output.names else name)
    return tuple(predicted)  # type: ignore[arg-type]


def _named(given: object, output: Output, settings: Model) -> tuple[str, ...]:
    """The class that a score is for; none if an alias drops it."""
    if output.names is None:
        return (str(given),)
    return tuple(resolve(settings, "prediction", given) or ())
