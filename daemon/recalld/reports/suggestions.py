"""What `peek` recognises in some records, and the config that would read them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import isfinite
from typing import Any

import jmespath

from recalld.config.settings import Config
from recalld.decoding.rows import Column
from recalld.errors import Refusal
from recalld.events.records import Row
from recalld.names import class_name, show
from recalld.parsing.fields import fold
from recalld.parsing.numbers import number
from recalld.wrappers import unprinted, untagged

_HINTS = {
    "confidence": ("confidence",),
    "score": ("score", "prob", "logit", "risk"),
    "timestamp": ("time", "date", "_at", "ts"),
    "id": ("_id", "uuid"),
    "prediction": ("pred", "guess", "output", "decision", "class", "result", "response", "body"),
    "answer": ("truth", "true", "actual", "outcome", "verdict", "gold", "expected", "label"),
}
_PRESETS = {
    "sagemaker": "captureData || groundTruthData",
    "seldon": "[@, response, truth][].data.[ndarray, tensor][] | [?@] | [0]",
    "kserve": "outputs[0].shape || starts_with(to_string(type), 'org.kubeflow.')",
}
Advice = tuple[str, dict[str, Any]]
"""What was recognised, and the settings for it."""


def suggestions(
    config: Config, rows: Sequence[Row], columns: dict[str, Column], refusals: Sequence[Refusal]
) -> Iterator[str]:
    """`rows` are out of their envelopes, and `columns` are the fields that were found in them."""
    lacking = bool(refusals) and sum(r.reason == "missing_field" for r in refusals) > len(rows) / 2
    found = [*_shapes(columns), *_scores(config, columns), *_classes(config, columns)]
    found += _decoding(refusals)
    if lacking:
        found += list(_preset(config, rows)) or _fields(config, rows, columns)
    settings: dict[str, Any] = {}
    for said, more in found:
        yield said
        for key, value in more.items():
            settings[key] = settings.get(key, {}) | value if isinstance(value, dict) else value
    if settings:
        yield "Try this in the config:"
        for key, value in settings.items():
            inner = value.items() if isinstance(value, dict) else ()
            yield f"{key}:" if inner else f"{key}: {_written(value)}"
            yield from (
                f"  {name if name.isidentifier() else _written(name)}: {_written(v)}"
                for name, v in sorted(inner)
            )


def _written(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _preset(config: Config, rows: Sequence[Row]) -> Iterator[Advice]:
    known = (
        name for name, sign in _PRESETS.items() if any(jmespath.search(sign, row) for row in rows)
    )
    if not config.preset and (name := next(known, None)):
        yield f"These look like {name}'s records.", {"preset": name, "join": {"horizon": "14d"}}


def _fields(config: Config, rows: Sequence[Row], columns: dict[str, Column]) -> Iterator[Advice]:
    values = {path: value for row in reversed(rows) for path, value in _paths(row, "", 5)}
    paths, guesses = list(values), dict[str, str]()
    given = {field for field, column in columns.items() if any(v is not None for v in column)}
    for field, hints in _HINTS.items():
        free = [p for p in paths if p not in guesses.values() and fold(p) not in given]
        fitting = [p for hint in hints for p in free if _fits(hint, fold(p))]
        if (
            field == "id"
            and field not in given
            and len(fitting := list(dict.fromkeys(fitting))) > 1
        ):
            fitting = [_id_of(fitting, rows)]
        if field in ("score", "confidence"):
            fitting = [
                p for p in fitting if isinstance(values[p], list) or isfinite(number(values[p]))
            ]
        if fitting and field not in given:
            guesses[field] = fitting[0]
    # Beside a label, a score is how sure the model is of that label.
    label, score = (guesses.get(field, "").rpartition(".") for field in ("prediction", "score"))
    if label[0] and (label[0], label[2], score[2]) == (score[0], "label", "score"):
        guesses["prediction"] = label[0]
        del guesses["score"]
    yield f"These records have: {', '.join(paths[:40])}", {"fields": guesses} if guesses else {}
    have = given | guesses.keys()
    halves = ["answer" in have, bool(have & {"prediction", "score"})]
    if not any(halves):
        yield "Name two of those in `fields`, as the `answer` and the `prediction`.", {}
    elif not all(halves) and not config.longest_horizon:
        yield (
            "They hold only one half. If the other comes apart, join them by `id`.",
            {"join": {"horizon": "14d"}},
        )


def _id_of(paths: list[str], rows: Sequence[Row]) -> str:
    """One that differs in every row; or else all of them together."""
    seen = [dict(_paths(row, "", 5)) for row in rows]
    unique = (p for p in paths if len({str(each.get(p)) for each in seen}) == len(seen))
    return next(unique, f"[{', '.join(paths)}]")


def _shapes(columns: dict[str, Column]) -> Iterator[Advice]:
    values = [
        value for field in ("answer", "prediction", "score") for value in columns.get(field, ())
    ]
    if any(isinstance(value, dict) and untagged(value) is not value for value in values):
        yield "Values are tagged with their type, as in Avro's JSON form. The tags are dropped.", {}
    if any(isinstance(value, str) and unprinted(value) != value for value in values):
        yield "Values are printed tensors or NumPy scalars. Each is read as the value inside.", {}
    for field in ("answer", "prediction"):
        if any(_json_in(value) for value in columns.get(field, ())):
            yield (
                f"The {field} is JSON inside a string.",
                {"fields": {field: f"from_json({field})"}},
            )


def _scores(config: Config, columns: dict[str, Column]) -> Iterator[Advice]:
    scores = [number(value) for value in columns.get("score", ())]
    if not (known := list(filter(isfinite, scores))) or not config.score_scale.is_plain:
        return
    if min(known) < -0.001:
        yield "Some scores are negative, so they look like logits.", {"score_scale": "logit"}
    elif max(known) > 1.001:
        top = 10 ** len(str(int(max(known) - 0.001)))
        yield (
            f"The scores reach {max(known):g}. Check the two ends of their scale.",
            {"score_scale": [0, top]},
        )
    else:
        said = _names(config, columns.get("prediction", ()))
        others = [
            s
            for name, s in zip(said, scores, strict=False)
            if name not in (None, config.positive_class)
        ]
        if len(others) >= 3 and min(others) >= 0.5 and (config.threshold or 0) <= 0.5:
            path = (config.fields.score or ("score",))[0]
            yield (
                "The score is high whatever is predicted, so it looks like a confidence.",
                {"fields": {"confidence": path}},
            )


def _classes(config: Config, columns: dict[str, Column]) -> Iterator[Advice]:
    answers, said = (
        set(filter(None, _names(config, columns.get(f, ())))) for f in ("answer", "prediction")
    )
    if (
        sum(isfinite(n) and n > 1 and not n.is_integer() for n in map(number, said)) > 12
        and not config.classes
    ):
        yield (
            "The predictions look like a regression's amounts. recalld scores only classifiers.",
            {},
        )
    elif len(answers - said) == len(said - answers) == 1 and len(answers) == 2:
        [answer], [prediction] = answers - said, said - answers
        yield (
            f"Only answers have {show(answer)}, and only predictions {show(prediction)}. Check "
            f"that the class they share means the same in both.",
            {"aliases": {prediction: answer}},
        )


def _decoding(refusals: Sequence[Refusal]) -> Iterator[Advice]:
    said = " ".join(map(str, refusals[:50]))
    if "`kafka.schema_registry`" in said:
        yield (
            "They name their schemas in a registry.",
            {"kafka": {"schema_registry": "http://localhost:8081"}},
        )
    if "`unset`" in said:
        yield "If these are predictions, their answer was never set.", {"unset": ["answer"]}
    if "set `batch: true`" in said or "or `batch: true`" in said:
        yield "Each record seems to hold several predictions.", {"batch": True}


def _names(config: Config, column: Sequence[object]) -> list[str | None]:
    names: list[str | None] = []
    for value in column:
        try:
            names.append(None if (name := class_name(value)) is None else config.respelt(name))
        except Refusal:
            names.append(None)
    return names


def _fits(hint: str, path: str) -> bool:
    return path.endswith(hint) if hint in ("ts", "_at", "_id") else hint in path


def _json_in(value: object) -> Any:
    with suppress(ValueError, RecursionError):
        return isinstance(value, str) and value[:1] in ("{", "[") and json.loads(value)


def _paths(value: object, path: str, depth: int) -> Iterator[tuple[str, object]]:
    value = untagged(value)
    if isinstance(value, dict) and depth:
        for key, inner in value.items():
            if not str(key).startswith("_"):
                yield from _paths(inner, f"{path}.{key}" if path else str(key), depth - 1)
    elif isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) and depth:
        yield from _paths(value[0], f"{path}[0]", depth - 1)
    elif parsed := _json_in(value):
        yield from _paths(parsed, f"from_json({path})", depth)
    else:
        yield path, value
