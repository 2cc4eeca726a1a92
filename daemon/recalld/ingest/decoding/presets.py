"""Where KServe, Label Studio, SageMaker and Seldon put each field.

A preset returns the fields that it finds, {} for a record in some other shape, and None for a
record of its own that carries no event.
"""

import csv
from collections.abc import Callable
from typing import Any

import numpy as np

from recalld.config.settings import Limits
from recalld.errors import Refusal
from recalld.ingest.decoding import label_studio, sagemaker
from recalld.ingest.decoding.json_rows import too_many_rows
from recalld.ingest.records import Headers, Row

_SELDON_HEADERS = (
    "seldon-puid",
    "requestid",
    "type",
    "inferenceservicename",
    "modelid",
    "endpoint",
)


def _kserve(row: Row, limits: Limits) -> Row | None:
    if row.get("type") == "org.kubeflow.serving.inference.request":
        return None
    if "predictions" in row:
        rows = row["predictions"] if isinstance(row["predictions"], list) else [row["predictions"]]
    elif "outputs" in row:
        first = row["outputs"][0]
        rows = _tensor(first["data"], first.get("shape"), limits)
    else:
        return {}
    return {"prediction": rows, "model": row.get("inferenceservicename") or row.get("model_name")}


def _sagemaker(row: Row, limits: Limits) -> Row | None:
    about = row.get("eventMetadata") or {}
    if "groundTruthData" in row:
        return {
            "answer": sagemaker.answers(row["groundTruthData"], limits),
            "id": about.get("eventId"),
        }
    if "captureData" not in row:
        return {}
    if "endpointOutput" not in row["captureData"]:
        return None
    return {
        "prediction": sagemaker.predictions(row["captureData"], limits),
        "id": about.get("inferenceId") or about.get("eventId"),
        "timestamp": about.get("inferenceTime"),
    }


def _seldon(row: Row, limits: Limits) -> Row | None:
    kind = str(row.get("type"))
    if kind == "io.seldon.serving.inference.request":
        return None
    found: Row = {}
    is_feedback = "response" in row or "truth" in row
    messages = (
        (("prediction", row.get("response")), ("answer", row.get("truth")))
        if is_feedback
        else (("prediction", row),)
    )
    for field, message in messages:
        if (data := (message or {}).get("data")) and (
            is_feedback or data.keys() & {"tensor", "ndarray"}
        ):
            tensor = data.get("tensor")
            rows = (
                _tensor(tensor["values"], tensor.get("shape"), limits)
                if tensor
                else data["ndarray"]
            )
            names = list(data.get("names") or ())
            # Seldon makes up the names t:0, t:1, ... for a model that gives none.
            if len(names) > 1 and not str(names[0]).startswith("t:"):
                rows = rows if isinstance(rows[0], list) else [rows]
                rows = [dict(zip(names, each, strict=True)) for each in rows]
            found[field] = rows
        if puid := ((message or {}).get("meta") or {}).get("puid"):
            found.setdefault("id", puid)
    if "outputs" in row or "predictions" in row:  # the other protocols that it speaks
        found["prediction"] = (_kserve(row, limits) or {}).get("prediction")
    if found.get("prediction") is not None:
        found["model"] = _served_name(row)
    return {"id": row.get("seldon-puid") or row.get("requestid")} | found


def _served_name(row: Row) -> str | None:
    """The deployment and its graph's node, and then the predictor if it has a name of its own."""
    predictor = None if row.get("endpoint") == "default" else row.get("endpoint")
    parts = [str(part) for part in (row.get("inferenceservicename"), row.get("modelid")) if part]
    return "/".join([*parts, str(predictor)] if predictor else parts) if parts else None


def _tensor(values: list[Any], shape: list[int] | None, limits: Limits) -> list[Any]:
    if max(shape or [len(values)]) > limits.rows or (not values and any((shape or ())[:-1])):
        raise too_many_rows("its tensor", limits)
    rows: list[Any] = np.array(values, object).reshape(shape or -1).tolist()
    return rows


_PRESETS: dict[str, Callable[[Row, Limits], Row | None]] = {
    "kserve": _kserve,
    "sagemaker": _sagemaker,
    "seldon": _seldon,
}


def preset_fields(
    preset: str, row: Row, headers: Headers, limits: Limits, by_reviewer: bool = False
) -> Row | None:
    if preset == "seldon":
        own = ((name.lower(), value) for name, value in headers)
        row = {n: v.decode(errors="replace") for n, v in own if v and n in _SELDON_HEADERS} | row
    try:
        if preset == "label-studio":
            return label_studio.task_fields(row, every=by_reviewer)
        return _PRESETS[preset](row, limits)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError, csv.Error) as error:
        raise Refusal(
            "malformed", f"the record is not in the shape of `preset: {preset}` ({error!r:.80})."
        ) from None
