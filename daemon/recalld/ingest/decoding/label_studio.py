"""Label Studio's tasks, as its exports and its webhooks give them."""

from typing import Any

from recalld.errors import Refusal
from recalld.ingest.records import Garbled, Row
from recalld.names import some

BY_NAME = "by name"
"""Among a task's fields: the answer to each question, under the question's name."""
FLAT_EXPORT = frozenset(("annotation_id", "annotator", "lead_time"))
"""The keys of a row of its JSON-MIN and CSV exports."""
_NO_ID: list[object] = []
"""Unlike None, it keeps the task's own number from standing in."""
_ANSWERING = ("ANNOTATION_CREATED", "ANNOTATION_UPDATED", "ANNOTATIONS_CREATED")


def with_own_id(row: Row) -> Row:
    """A row of a flat export, with the id from `recalld_id`. Raises Refusal if it has none.

    Its `id` may be the task's number, and so match the wrong prediction.
    """
    if row.get("recalld_id") in (None, ""):
        raise Refusal(
            "ambiguous_field",
            "this export of Label Studio's may have put the task's number in `id`. Export as JSON, "
            "or name the column that holds your own id in `fields.id`.",
        )
    own = {"id": "recalld_id", "model": "recalld_model", "timestamp": "updated_at"}
    own["reviewer"] = "annotator"
    return row | {field: row[key] for field, key in own.items() if row.get(key)}


def task_fields(row: Row, every: bool) -> Row | None:
    """The fields of a task, or of a webhook's message.

    With `every`, each annotator's answer is a row of its own.
    """
    if "action" in row and row.keys() & {"annotation", "annotations", "project", "tasks"}:
        if row["action"] == "ANNOTATIONS_DELETED":
            names = [_name_of(row, each) for each in _listed(row["annotations"])]
            return _as_batch([{"id": n, "annotation": n, "withdrawn": True} for n in names]) or None
        if row["action"] not in _ANSWERING:
            return None
        tasks, annotations = _listed(row["task"]), _listed(row["annotation"])
        by_number = {task["id"]: task for task in tasks} if len(tasks) > 1 else {}
        given = [(by_number[a["task"]] if by_number else tasks[0], a) for a in annotations]
        given = [(task, each) for task, each in given if _is_given(each)]
    elif "data" in row and "annotations" in row:
        annotations = list(filter(_is_given, row["annotations"] or ()))
        given = [(row, each) for each in _standing(annotations, every)]
    elif row.keys() >= FLAT_EXPORT:
        return {BY_NAME: {name: _flat_answer(value) for name, value in row.items()}}
    else:
        return {}
    rows = [_fields(task, annotation) for task, annotation in given]
    for fields, (_, annotation) in zip(rows, given if "action" in row else (), strict=False):
        fields["annotation"] = _name_of(row, annotation)
    if len(rows) < 2:
        return rows[0] if rows else None
    if garbled := [each["answer"] for each in rows if isinstance(each["answer"], Garbled)]:
        rows = [each | {"answer": None} for each in rows]
    batch = _as_batch(rows) | {BY_NAME: _as_batch([each[BY_NAME] for each in rows])}
    return batch | {"answer": garbled[0]} if garbled else batch


def _name_of(webhook: Row, annotation: Row) -> str:
    project = webhook.get("project")
    return f"annotation {annotation.get('id')} of {isinstance(project, dict) and project.get('id')}"


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_given(annotation: Row) -> bool:
    return bool(annotation.get("result")) and not annotation.get("was_cancelled")


def _standing(annotations: list[Row], every: bool) -> list[Row]:
    """The ground truth, or else all of them or the newest."""
    ranked = sorted(annotations, key=lambda each: (bool(each.get("ground_truth")), _time(each)))
    is_vote = every and ranked and not ranked[-1].get("ground_truth")
    return annotations if is_vote and all(map(_answers, annotations)) else ranked[-1:]


def _fields(task: Row, annotation: Row) -> Row:
    # An export may list predictions by their ids alone, and hold one whole in the annotation.
    predictions = [annotation.get("prediction"), *(task.get("predictions") or ())]
    whole = [each for each in predictions if isinstance(each, dict) and each.get("result")]
    who = annotation.get("completed_by")
    return {
        "id": task["data"].get("id", _NO_ID),
        "model": task["data"].get("recalld_model"),
        "answer": _only_answer(annotation),
        "prediction": _only_answer(whole[-1]) if whole else None,
        "timestamp": _time(annotation),
        # By number, which an export and a webhook both have.
        "reviewer": who.get("id") if isinstance(who, dict) else who,
        BY_NAME: {name: answer for name, (_, answer) in _answers(annotation).items()},
    }


def _as_batch(rows: list[Row]) -> Row:
    columns = {key: [row.get(key) for row in rows] for each in rows for key in each}
    return {key: c if any(v is not None for v in c) else None for key, c in columns.items()}


def _time(annotation: Row) -> str:
    return str(annotation.get("updated_at") or annotation.get("created_at") or "")


def _answer(value: Row) -> tuple[bool, list[Any]] | None:
    """Whether it is a choice, and its classes. Those of a taxonomy are its leaves."""
    if "choices" in value:
        return True, value["choices"]
    if "taxonomy" in value:
        return True, [path[-1] for path in value["taxonomy"]]
    return next(((False, [value[key]]) for key in ("rating", "number") if key in value), None)


def _answers(annotation: Row) -> dict[str, tuple[bool, list[Any]]]:
    found = (
        (each.get("from_name"), _answer(each.get("value") or {})) for each in annotation["result"]
    )
    return {str(name): answer for name, answer in found if answer}


def _only_answer(annotation: Row) -> object:
    """A rating beside a choice is taken to say how sure the annotator was."""
    found = _answers(annotation)
    names = [name for name, (is_choice, _) in found.items() if is_choice] or list(found)
    if len(names) > 1:
        return Garbled(f"the task asks {some(names)}. Name the one that counts in `fields.answer`.")
    return found[names[0]][1] if names else None


def _flat_answer(value: Any) -> object:
    inner = value[0] if isinstance(value, list) and len(value) == 1 else value
    found = _answer(inner) if isinstance(inner, dict) else None
    return found[1] if found else value
