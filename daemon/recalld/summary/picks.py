"""Open picks, as JSON, CSV or Label Studio's tasks."""

from typing import Any


def flat(listed: dict[str, Any]) -> dict[str, Any]:
    """For a sheet, in which `answer` is to be filled in."""
    first = {key: listed[key] for key in ("id", "model", "time")}
    return {**first, **listed["show"], "link": listed["link"], "answer": None}


def label_studio_task(listed: dict[str, Any]) -> dict[str, Any]:
    """Label Studio wants every key that its template names, so a missing value is empty."""
    # Its flat exports overwrite `id`.
    own = {"id": listed["id"], "recalld_id": listed["id"], "recalld_model": listed["model"]}
    own["link"] = listed["link"]
    return {"data": {key: text or "" for key, text in (listed["show"] | own).items()}}
