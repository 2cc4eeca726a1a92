"""Which of a record's values `peek` takes for the fields that were not found."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import isfinite
from typing import Any

from recalld.config.expressions import OwnFunctions
from recalld.ingest.parsing.numbers import number
from recalld.ingest.records import Row
from recalld.names import fold
from recalld.serve.reports.trials import Attempt, Suggestion
from recalld.wrappers import untagged

HINTS = {
    "confidence": ("confidence",),
    "score": ("score", "prob", "logit", "risk"),
    "timestamp": ("time", "date", "_at", "ts"),
    "id": ("_id", "uuid"),
    "prediction": (
        "pred",
        "guess",
        "output",
        "decision",
        "class",
        "result",
        "content",
        "response",
        "body",
    ),
    "answer": ("truth", "true", "actual", "outcome", "verdict", "gold", "expected", "label"),
}
_ABOUT_THE_CALL = re.compile(
    r"(?:^|_)(?:status|status_code|tokens|finish_reason|role|index|object)$"
)
_DEPTH = 8
_MOST_TRIED = 30


def field_offers(trial: Attempt) -> Iterator[Suggestion]:
    seen = [dict(_paths(row, "", _DEPTH)) for row in trial.rows]
    values = {path: value for row in reversed(seen) for path, value in row.items()}
    paths = list(values)
    guesses = dict[str, str]()
    given = {name for name, column in trial.columns.items() if any(v is not None for v in column)}
    classes = [path for path in paths if _may_be_a_class(path, seen)]
    for field, hints in HINTS.items():
        among = classes if field in ("answer", "prediction") else paths
        free = [p for p in among if p not in guesses.values() and fold(p) not in given]
        fitting = list(dict.fromkeys(p for hint in hints for p in free if _fits(hint, fold(p))))
        if field == "id" and len(fitting) > 1:
            fitting = [_id_of(fitting, seen)]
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

    text = f"These records have: {', '.join(paths[:40])}"
    have = given | guesses.keys()
    halves = ["answer" in have, bool(have & {"prediction", "score"})]
    if paths == ["0", "1"] and not any(halves):
        yield Suggestion(
            "The columns have no names. Check that the answer comes first.",
            [{"fields": {"answer": "0", "prediction": "1"}}],
        )
        return
    if not any(halves):
        yield Suggestion(
            f"{text}\nName two of those in `fields`, as the `answer` and the `prediction`."
        )
        return
    first: dict[str, Any] = {"fields": guesses} if guesses else {}
    are_apart = all(halves) and not guesses.keys() & {"answer", "prediction", "score"}
    if (are_apart or not all(halves)) and not trial.config.longest_horizon:
        first["join"] = {"horizon": "14d"}
    # A name is only a hint: another field may agree better with the other half.
    spare = [p for p in classes if p not in guesses.values() and fold(p) not in given]
    others = (
        {"fields": guesses | {field: path}}
        for field in ("answer", "prediction")
        if field not in given and (halves[field == "answer"] or field in guesses)
        for path in spare[:_MOST_TRIED]
    )
    yield Suggestion(text, [first, *others], by_chance=True)


def json_in(value: object) -> Any:
    """What a text holds as JSON, also in a Markdown fence; or something false."""
    with suppress(ValueError, RecursionError):
        if isinstance(value, str) and (value[:1] in ("{", "[") or "```" in value):
            return OwnFunctions().call_function("from_json", [value])
    return None


def spelt(key: object) -> str:
    """A key as it is written in an expression, in quotes if it needs them."""
    return (
        str(key)
        if re.fullmatch(r"[A-Za-z_][\w.\[\]]*|.*\(.*", str(key), re.ASCII)
        else json.dumps(str(key))
    )


def _may_be_a_class(path: str, seen: Sequence[Row]) -> bool:
    """False for a field that says how a request went, or is the same in many records."""
    is_constant = len(seen) >= 20 and len({str(row.get(path)) for row in seen}) == 1
    return not (is_constant or _ABOUT_THE_CALL.search(fold(path)))


def _id_of(paths: list[str], seen: Sequence[Row]) -> str:
    """One that differs in every row; or else all of them together."""
    unique = (p for p in paths if len({str(each.get(p)) for each in seen}) == len(seen))
    return next(unique, f"[{', '.join(paths)}]")


def _fits(hint: str, path: str) -> bool:
    return path.endswith(hint) if hint in ("ts", "_at", "_id") else hint in path


def _paths(value: object, path: str, depth: int) -> Iterator[tuple[str, object]]:
    value = untagged(value)
    if isinstance(value, dict) and depth:
        for key, inner in value.items():
            if not str(key).startswith("_"):
                yield from _paths(inner, f"{path}.{key}" if path else str(key), depth - 1)
    elif isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) and depth:
        yield from _paths(value[0], f"{path}[0]", depth - 1)
    elif parsed := json_in(value):
        yield from _paths(parsed, f"from_json({path})", depth)
    else:
        yield path, value
