"""Flattens lists and mappings: a batch to a row each, probabilities to the likeliest class."""

import ast
import json
import re
from collections.abc import Callable, Iterator
from math import isfinite, isnan
from typing import Any

from recalld.config.model import Model
from recalld.config.settings import Limits
from recalld.errors import Refusal
from recalld.ingest.decoding.json_rows import too_many_rows
from recalld.ingest.parsing.multilabel import (
    are_flags,
    are_labels_beside_scores,
    flagged,
    read_sets,
    scalars,
)
from recalld.ingest.parsing.numbers import number
from recalld.ingest.parsing.outputs import (
    Output,
    add_probabilities,
    is_labelled,
    is_ranking,
    likeliest,
    output_of,
)
from recalld.ingest.records import Column, Row, Uncounted
from recalld.names import show
from recalld.wrappers import unprinted_list, untagged

READ_BY_ROW = ("id", "timestamp", "weight")
"""These are checked where they are read, so a list in one needs no flattening."""

_LONGEST_SHARED = 100
_LONGEST_LITERAL = 2**17
"""Python's parser takes hundreds of bytes for each one that it reads."""
_SPELT_OUT = re.compile(r"[\[{]|[\w.]{1,20}\(\[|\([0-9]+, ?\[")
_NESTED = (list, dict)
_MADE = (
    "prediction",
    "score",
    "chances",
    "assumed_threshold",
    "unnamed_scores",
    "record",
    "position",
)
_HALVES = ("prediction", "answer")


def has_lists(column: Column, all_text: bool) -> bool:
    try:
        hash(tuple(column))
    except TypeError:
        return True
    return all_text and any(_SPELT_OUT.match(value) for value in set(column) if type(value) is str)


def flatten(
    columns: dict[str, Column],
    uncounted: Uncounted,
    settings_of: Callable[[object], Model],
    limits: Limits,
    *,
    most_rows: int | None,
    batches: tuple[bool, bool],
    all_text: bool,
    bare_scores: bool,
) -> dict[str, Column]:
    """Columns of hashable values, with each row's `record`, and its `position` under a shared id.

    `batches` says whether a flat list is a batch: in a prediction, and in a lone answer.
    With `bare_scores`, a number that stands for a prediction is its score if `threshold` is set.
    """
    flat: dict[str, Column] = {name: [] for name in (*columns, *_MADE)}
    for at, values in enumerate(zip(*columns.values(), strict=True)):
        record = dict(zip(columns, map(untagged, values), strict=True))
        try:
            if all_text:
                record |= {
                    k: _from_text(record[k], limits) for k in (*_HALVES, "score") if k in record
                }
            _check_lengths(
                record, limits, None if most_rows is None else most_rows - len(flat["record"])
            )
            model = record.get("model")
            by_row = isinstance(model, list) and model
            settings = settings_of(by_row[0] if by_row else model)
            batch = batches[record.get("prediction") is None]
            rows = [
                _plain(row, settings_of(row["model"]) if by_row else settings, bare_scores)
                for row in _rows(record, settings, batch)
            ]
        except Refusal as refusal:
            uncounted.setdefault(at, refusal.with_traceback(None))
            continue
        if not rows:
            uncounted.setdefault(at, None)
        for row in rows:
            row["record"] = at
            for name, column in flat.items():
                column.append(row.get(name))
    if not any(flat["chances"]):
        del flat["chances"]
    return flat


def _check_lengths(record: Row, limits: Limits, room: int | None) -> None:
    """Measured before anything is expanded."""
    lists = {name: value for name, value in record.items() if isinstance(value, _NESTED)}
    for name, value in lists.items():
        lengths = [len(value)]
        if isinstance(value, list) and value and isinstance(value[0], _NESTED):
            lengths += [len(each) for each in value if isinstance(each, _NESTED)]
        if max(lengths) > limits.rows:
            raise too_many_rows(f"its {name.strip()}", limits)
    longest = max(map(len, lists.values()), default=1)
    if room is not None and room < 1:
        raise too_many_rows("its request", limits)
    if longest <= _LONGEST_SHARED:
        return
    # Each row of a batch repeats the values that they share.
    most = max(limits.name_length, _LONGEST_SHARED)
    for name, value in record.items():
        if isinstance(value, str | bytes) and len(value) > most:
            raise Refusal("too_large", f"its {name.strip()} is over `limits.name_length`.")


def _rows(record: Row, settings: Model, batch: bool) -> Iterator[Row]:
    prediction, scores = record.get("prediction"), record.get("score")
    several = isinstance(prediction, list) and len(prediction) > 1
    if (
        several
        and not (batch or settings.multilabel)
        and are_labels_beside_scores(prediction, scores)
    ):
        record = record | {"prediction": {"labels": prediction, "scores": scores}, "score": None}
    halves = [record[name] for name in _HALVES if record.get(name) is not None]
    leading = halves[0] if halves else record.get("score")
    nested = isinstance(leading, list) and leading and isinstance(leading[0], _NESTED)
    if leading is None and isinstance(record.get("withdrawn"), list):
        leading = record["withdrawn"]
        nested = True
    if nested and isinstance(leading, list) and isinstance(leading[0], dict):
        if settings.multilabel:
            nested = not is_labelled(leading[0])
        elif not isinstance(record.get("answer"), list):
            one = is_ranking(leading, whole=batch) or (not batch and is_labelled(leading[0]))
            nested = batch = not one
    if not (nested or (batch and isinstance(leading, list) and not settings.multilabel)):
        yield record
        return
    size = len(leading)  # type: ignore[arg-type]
    if size == 1:
        # A batch of one may come with a bare answer, even a one-hot one.
        yield {k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in record.items()}
        return
    if size and any(not isinstance(half, list) or len(half) != size for half in halves):
        raise Refusal("bad_value", f"the batch has {size} predictions, but not as many answers.")
    by_row = [k for k, v in record.items() if isinstance(v, list) and len(v) == size]
    for name, value in record.items():
        if (
            name not in by_row
            and isinstance(value, _NESTED)
            and len(value) * size > _LONGEST_SHARED**2
        ):
            raise Refusal(
                "bad_value", f"the batch has {size} rows, but its {name.strip()} has {len(value)}."
            )
    for position in range(size):
        row = record | {name: record[name][position] for name in by_row}
        yield row if "id" in by_row else row | {"position": position}


def _plain(row: Row, settings: Model, bare_scores: bool) -> Row:
    if settings.multilabel:
        read_sets(row, settings)
    else:
        _read_outputs(row, settings, bare_scores)
    for name, value in row.items():
        if isinstance(value, _NESTED) and name not in READ_BY_ROW:
            raise Refusal("bad_value", f"{name.strip()} {show(value)} is not a single value.")
    return row


def _read_outputs(row: Row, settings: Model, bare_scores: bool) -> None:
    outputs: dict[str, Output] = {}
    for field in ("answer", "prediction", "score"):
        value = row.get(field)
        if field == "answer" and value == []:
            row[field] = ()  # no class, if it turns out to be for a `multilabel` model
            continue
        while isinstance(value, list) and len(value) <= 1:
            row[field] = value = untagged(next(iter(value), None))
        # An answer's model, and so the meaning of several values, may not be known yet.
        if field == "answer" and isinstance(value, list):
            row[field] = scalars(field, value)
        elif field == "answer" and isinstance(value, dict) and value and are_flags(value):
            row[field] = flagged(value)
        elif isinstance(value, _NESTED) and field != "score":
            outputs[field] = output_of(field, value)
            row[field] = likeliest(field, outputs[field], settings)
        elif isinstance(value, _NESTED):
            _read_scores(row, value, settings)
        elif (
            field == "prediction"
            and bare_scores
            and settings.threshold is not None
            and _is_score(value, settings)
        ):
            row["score"] = value
            row[field] = None
    if "prediction" in outputs and "chances" not in row:
        add_probabilities(row, outputs["prediction"], settings)
    prediction, confidence = row.get("prediction"), row.get("confidence")
    if not (prediction is None or isnan(number(confidence))):
        add_probabilities(
            row, Output(prediction, [prediction], [confidence], some=True), settings, declared=True
        )


def _read_scores(row: Row, value: Any, settings: Model) -> None:
    """A score that is no number never refuses a record that has a prediction."""
    row["score"] = None
    try:
        output = output_of("score", value)
        lone_answer = settings.join and row.get("answer") is not None
        if row.get("prediction") is None and len(output.values) > 2 and not lone_answer:
            row["prediction"] = likeliest("score", output, settings)
        add_probabilities(row, output, settings)
    except Refusal:
        row["score"] = show(value)


def _is_score(value: object, settings: Model) -> bool:
    return -0.001 <= number(value) <= 1.001 or (
        isfinite(number(value)) and not settings.score_scale.is_plain
    )


def _from_text(value: object, limits: Limits) -> object:
    """A list or mapping as JSON, Python, NumPy, PyTorch or Spark prints it. Other text stays
    text."""
    if isinstance(value, str) and _SPELT_OUT.match(value):
        value = unprinted_list(value)
        if len(value) > limits.rows and max(value.count(","), value.count(" ") // 4) >= limits.rows:
            raise too_many_rows("a list in one of its cells", limits)
        spaced = value[0] + value[-1] == "[]" and not set(value) & set(",'\"")
        for parse in (json.loads, ast.literal_eval)[: 1 + (len(value) <= _LONGEST_LITERAL)]:
            try:
                parsed = parse(f"[{','.join(value[1:-1].split())}]" if spaced else value)
            except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                continue
            if value[0] == "(" and isinstance(parsed, tuple) and len(parsed) == 3:
                return dict(zip(("type", "size", "indices", "values"), (0, *parsed), strict=True))
            return list(parsed) if isinstance(parsed, set | tuple) else parsed
    return value
