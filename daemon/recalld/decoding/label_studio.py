"""Label Studio's tasks, as its JSON export and its webhooks give them."""

from typing import Any

from recalld.events.records import Row

_NO_ID: list[object] = []
"""Unlike None, it keeps the task's own number from standing in."""


def task_fields(row: Row, every: bool) -> Row | None:
    """With `every`, each annotator's answer is a row of its own."""
    if "action" in row and row.keys() & {"annotation", "annotations", "project", "tasks"}:
        if row["action"] not in ("ANNOTATION_CREATED", "ANNOTATION_UPDATED"):
            return None
        task, annotations = row["task"], [row["annotation"]]
    elif "data" in row and "annotations" in row:
        task, annotations = row, row["annotations"] or []
    else:
        return {}
    given = [each for each in annotations if not each.get("was_cancelled") and each.get("result")]
    if not given:
        return None
    chosen = max(reversed(given), key=lambda each: (bool(each.get("ground_truth")), _time(each)))
    # An export may list predictions by their ids alone, and hold one whole in the annotation.
    predictions = [chosen.get("prediction"), *(task.get("predictions") or ())]
    whole = [each for each in predictions if isinstance(each, dict) and each.get("result")]
    found = {
        "id": task["data"].get("id", _NO_ID),
        "model": task["data"].get("recalld_model"),
        "answer": _choices(chosen),
        "prediction": _choices(whole[-1]) if whole else None,
        "timestamp": _time(chosen),
        "reviewer": _annotator(chosen),
    }
    answers = list(map(_choices, given))
    if every and len(given) > 1 and not chosen.get("ground_truth") and None not in answers:
        for field in ("id", "prediction"):
            found[field] = found[field] if found[field] is None else [found[field]] * len(given)
        found["answer"], found["timestamp"] = answers, list(map(_time, given))
        found["reviewer"] = list(map(_annotator, given))
    return found


def _annotator(annotation: Row) -> object:
    """By number, which an export and a webhook both have."""
    who = annotation.get("completed_by")
    return who.get("id") if isinstance(who, dict) else who


def _time(annotation: Row) -> str:
    return str(annotation.get("updated_at") or annotation.get("created_at") or "")


def _choices(annotation: Row) -> Any:
    """Those of several questions stay by name, so that the record is refused until one is named."""
    by_question = {
        each.get("from_name"): each["value"]["choices"]
        for each in annotation["result"]
        if "choices" in (each.get("value") or {})
    }
    return by_question if len(by_question) > 1 else next(iter(by_question.values()), None)
