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
from recalld.names import show, some
from recalld.parsing.fields import fold
from recalld.parsing.numbers import number
from recalld.reports.value_suggestions import Advice, value_advice
from recalld.wrappers import unprinted, untagged

_HINTS = {
    "confidence": ("confidence",),
    "score": ("score", "prob", "logit", "risk"),
    "timestamp": ("time", "date", "_at", "ts"),
    "id": ("_id", "uuid"),
    "prediction": ("pred", "guess", "output", "decision", "class", "result", "response", "body"),
    "answer": ("truth", "true", "actual", "outcome", "verdict", "gold", "expected", "label"),
}
_EVALUATION = "gen_ai.evaluation.name"
_TEST_FLAGS = ("test", "is_test", "deleted", "is_deleted")
_UNWANTED = {
    **dict.fromkeys(_TEST_FLAGS, ("true", "1")),
    **dict.fromkeys(("type", "op", "operation", "action", "event_type"), ("delete", "d", "remove")),
    **dict.fromkeys(("env", "environment", "stage"), ("test", "staging", "dev")),
}
_PRESETS = {
    "label-studio": "[annotations, [annotation]][].result[].from_name",
    "sagemaker": "captureData || groundTruthData",
    "seldon": "[@, response, truth][].data.[ndarray, tensor][] | [?@] | [0]",
    "kserve": "outputs[0].shape || starts_with(to_string(type), 'org.kubeflow.')",
}


def suggestions(
    config: Config, rows: Sequence[Row], columns: dict[str, Column], refusals: Sequence[Refusal]
) -> Iterator[str]:
    """`rows` are out of their envelopes, and `columns` are the fields that were found in them."""
    lacking = bool(refusals) and sum(r.reason == "missing_field" for r in refusals) > len(rows) / 2
    found = [*_shapes(columns), *value_advice(config, rows, columns), *_unwanted(config, rows)]
    if not any("multilabel" in settings for _, settings in found):
        found += _decoding(refusals)
    if evaluations := list(_evaluations(config, rows, columns)):
        found += evaluations
    elif lacking:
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
        whole = name == "label-studio" and any(row.get("predictions") for row in rows)
        join = {} if whole else {"join": {"horizon": "14d"}}
        yield f"These look like {name}'s records.", {"preset": name} | join


def _evaluations(
    config: Config, rows: Sequence[Row], columns: dict[str, Column]
) -> Iterator[Advice]:
    """OpenTelemetry's `gen_ai.evaluation.result` events."""
    results = [row for row in rows if _EVALUATION in row]
    if not results or any(value is not None for value in columns.get("answer", ())):
        return
    label = "gen_ai.evaluation.score.label"
    by_response = all("gen_ai.response.id" in row for row in results)
    fields = {
        "answer": label
        if any(label in row for row in results)
        else "gen_ai.evaluation.score.value",
        "id": "gen_ai.response.id" if by_response else "span_id",
        "reviewer": _EVALUATION,
    }
    said = "These hold `gen_ai.evaluation.result` events. Each is read as a judge's verdict."
    if all(value is None for value in columns.get("prediction", ())):
        names = {str(key) for row in rows for key in row if not isinstance(row[key], dict)}
        own = sorted(name for name in names if not name.startswith("gen_ai.evaluation."))
        fitting = [n for hint in (*_HINTS["prediction"][:5], "label") for n in own if hint in n]
        fields |= {"prediction": fitting[0]} if fitting else {}
        said += (
            "" if fitting else " Name the attribute that holds the class in `fields.prediction`."
        )
    first, *others = dict.fromkeys(str(row[_EVALUATION]) for row in results)
    settings: dict[str, Any] = {"fields": fields, "judges": [first], "join": {"horizon": "3d"}}
    if others:
        said += f" Only {show(first)} is read, since {some(others)} may judge something else."
        settings["where"] = " && ".join(f"{_EVALUATION} != `{json.dumps(n)}`" for n in others)
    yield said, settings


def _unwanted(config: Config, rows: Sequence[Row]) -> Iterator[Advice]:
    conditions = {
        f"{key} != '{value}'"
        if isinstance(value, str) and fold(key) not in _TEST_FLAGS
        else f"!{key}": None
        for row in rows
        for key, value in row.items()
        if str(key).isidentifier() and str(value).lower() in _UNWANTED.get(fold(key), ())
    }
    if conditions and not config.where:
        yield "Some records look like deletes, or test traffic.", {"where": " && ".join(conditions)}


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
    if paths == ["0", "1"] and not any(halves):
        yield (
            "The columns have no names. Check that the answer comes first.",
            {"fields": {"answer": "0", "prediction": "1"}},
        )
    elif not any(halves):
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
