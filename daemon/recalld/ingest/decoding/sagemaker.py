"""The payloads in SageMaker's data capture and ground truth."""

import base64
import csv
import json
from contextlib import suppress
from typing import Any

from recalld.config.settings import Limits
from recalld.errors import Refusal
from recalld.ingest.decoding.json_rows import too_many_rows
from recalld.ingest.records import Row


def answers(part: Row, limits: Limits) -> list[Any]:
    rows, is_csv = _rows(_text(part, limits))
    return rows[0] if is_csv and len(rows) == 1 else rows


def predictions(capture: Row, limits: Limits) -> list[Any]:
    """One for each row of the request."""
    rows, is_csv = _rows(_text(capture["endpointOutput"], limits))
    asked = _rows_asked(capture.get("endpointInput") or {})
    if not is_csv:
        flat = len(rows) > 1 and not any(isinstance(each, list | dict) for each in rows)
        if not flat or (asked != 1 and (asked == len(rows) or not _are_probabilities(rows))):
            return rows
        if not _is_labelled(list(map(str, rows))):
            return [rows]
        rows = [list(map(str, rows))]
        asked = 1
    if len(rows) == 1 and (asked == len(rows[0]) > 1 or (asked != 1 and _is_batch(rows[0]))):
        return list(rows[0])
    return [
        {"predicted_label": row[0], "probability": row[1]} if _is_labelled(row) else row
        for row in rows
    ]


def _text(part: Row, limits: Limits) -> str:
    text: str = part["data"]
    if part.get("encoding") == "BASE64":
        text = base64.b64decode(text).decode()
    if max(map(text.count, "\r\n")) > limits.rows:
        raise too_many_rows("its payload", limits)
    return text.strip()


def _rows(text: str) -> tuple[list[Any], bool]:
    """The rows of a captured body, and whether they are CSV."""
    if text[:1] not in "[{" and not (text[:1] == text[-1:] == '"' and '",' not in text):
        return [line for line in csv.reader(text.splitlines(), skipinitialspace=True) if line], True
    try:
        values = [json.loads(text)]
    except json.JSONDecodeError:
        values = [json.loads(line) for line in text.splitlines() if line.strip()]
        values = [value if isinstance(value, dict) else [value] for value in values]
    inner = (v["predictions"] if isinstance(v, dict) and "predictions" in v else v for v in values)
    return [row for each in inner for row in (each if isinstance(each, list) else [each])], False


def _rows_asked(part: Row) -> int | None:
    """How many rows a request had. None unless it is CSV, or JSON with `instances`."""
    text = part.get("data")
    kind = str(part.get("encoding")).lower()
    if kind == "base64":
        kind = part.get("observedContentType", "")
        if "csv" in kind or "json" in kind:
            text = base64.b64decode(part["data"]).decode(errors="replace")
    if isinstance(text, str) and "csv" in kind:
        return text.strip().count("\n") + 1
    with suppress(ValueError, TypeError, LookupError, RecursionError):
        instances = json.loads(text or "")["instances"]
        if isinstance(instances, list) and isinstance(instances[0], list | dict):
            return len(instances)
    return None


def _are_probabilities(values: list[Any]) -> bool:
    return all(type(each) is float for each in values) and _add_up_to_one(values)


def _add_up_to_one(numbers: list[float]) -> bool:
    return abs(sum(numbers) - 1) <= 0.001 * len(numbers)


def _numbers(cells: list[str]) -> list[float] | None:
    try:
        return list(map(float, cells))
    except ValueError:
        return None


def _is_labelled(cells: list[str]) -> bool:
    """A class and its probability, perhaps with lists of all of both after them.

    >>> [_is_labelled(row.split(",")) for row in ("1,0.91", "cat,1.0", "0.09,0.91", "1,0")]
    [True, True, False, False]
    """
    if len(cells) < 2 or not all(cell.startswith("[") for cell in cells[2:]):
        return False
    label = _numbers(cells[:1])
    chance = _numbers(cells[1:2])
    if not chance or not 0 <= chance[0] <= 1:
        return False
    if not label:
        return True
    both_floats = "." in cells[0] and abs(label[0] + chance[0] - 1) < 1e-6
    return label[0].is_integer() and not cells[1].isdigit() and not both_floats


def _is_batch(cells: list[str]) -> bool:
    """Whether one line holds a value for each of several rows, with no request to tell by."""
    if len(cells) < 2 or _is_labelled(cells):
        return False
    numbers = _numbers(cells)
    if not numbers or not _add_up_to_one(numbers):
        return True
    if all(map(str.isdigit, cells)):
        raise Refusal(
            "bad_value",
            f"the output {','.join(cells[:9])} may be one row's probabilities, or the classes of "
            "several rows. Capture the request too: set `CaptureOptions` to Input and Output.",
        )
    return False
