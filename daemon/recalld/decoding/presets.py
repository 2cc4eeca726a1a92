"""Where KServe, SageMaker and Seldon put each field.

A preset returns the fields that it finds, {} for a record in some other shape, and None for a
record of its own that carries no event.
"""

import base64
import csv
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from recalld.config.settings import Limits
from recalld.decoding.json_rows import too_many_rows
from recalld.errors import Refusal
from recalld.events.records import Row

_CLASS_KEYS = ("predicted_label", "label", "class")


def _kserve(row: Row, limits: Limits) -> Row | None:
    if row.get("type") == "org.kubeflow.serving.inference.request":
        return None
    if "predictions" in row:
        rows = [_named_class(each) for each in row["predictions"]]
    elif "outputs" in row:
        first = row["outputs"][0]
        rows = _tensor(first["data"], first.get("shape"), limits)
    else:
        return {}
    return {"prediction": rows, "model": row.get("inferenceservicename") or row.get("model_name")}


def _sagemaker(row: Row, limits: Limits) -> Row | None:
    about = row.get("eventMetadata") or {}
    if "groundTruthData" in row:
        return {"answer": _payload(row["groundTruthData"], limits), "id": about.get("eventId")}
    if "captureData" not in row:
        return {}
    if "endpointOutput" not in row["captureData"]:
        return None
    return {
        "prediction": _payload(row["captureData"]["endpointOutput"], limits),
        "id": about.get("inferenceId") or about.get("eventId"),
        "timestamp": about.get("inferenceTime"),
    }


def _seldon(row: Row, limits: Limits) -> Row | None:
    found = {}
    for field, key in (("prediction", "response"), ("answer", "truth")):
        message = row.get(key) or {}
        if data := message.get("data"):
            tensor = data.get("tensor")
            rows = (
                _tensor(tensor["values"], tensor.get("shape"), limits)
                if tensor
                else data["ndarray"]
            )
            names = list(data.get("names") or ())
            # Seldon makes up the names t:0, t:1, ... for a model that gives none.
            if len(names) > 1 and not str(names[0]).startswith("t:"):
                rows = [dict(zip(names, each, strict=True)) for each in rows]
            found[field] = rows
        if puid := (message.get("meta") or {}).get("puid"):
            found.setdefault("id", puid)
    return found


def _tensor(values: list[Any], shape: list[int] | None, limits: Limits) -> list[Any]:
    if max(shape or [len(values)]) > limits.rows or (not values and any((shape or ())[:-1])):
        raise too_many_rows("its tensor", limits)
    rows: list[Any] = np.array(values, object).reshape(shape or -1).tolist()
    return rows


def _named_class(value: Any) -> Any:
    if isinstance(value, dict):
        return next((value[key] for key in _CLASS_KEYS if key in value), value)
    return value


def _payload(part: Row, limits: Limits) -> list[Any]:
    text = part["data"]
    if part.get("encoding") == "BASE64":
        text = base64.b64decode(text).decode()
    if max(map(text.count, "\r\n")) > limits.rows:
        raise too_many_rows("its payload", limits)
    if text.lstrip()[:1] not in '[{"':
        return [line for line in csv.reader(text.splitlines()) if line]
    value = json.loads(text)
    if isinstance(value, dict) and "predictions" in value:
        value = value["predictions"]
    return [_named_class(each) for each in (value if isinstance(value, list) else [value])]


_PRESETS: dict[str, Callable[[Row, Limits], Row | None]] = {
    "kserve": _kserve,
    "sagemaker": _sagemaker,
    "seldon": _seldon,
}


def preset_fields(preset: str, row: Row, limits: Limits) -> Row | None:
    try:
        return _PRESETS[preset](row, limits)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError, csv.Error) as error:
        raise Refusal(
            "malformed", f"the record is not in the shape of `preset: {preset}` ({error!r:.80})."
        ) from None
