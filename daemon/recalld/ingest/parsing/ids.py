"""The ids by which halves meet, and who gave each answer."""

import string
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from recalld.config.settings import Config
from recalld.errors import Refusal
from recalld.ingest.event import ANY_MODEL, Events
from recalld.ingest.parsing.combinations import Lacking
from recalld.ingest.parsing.known_names import check_length
from recalld.ingest.parsing.sheet import Sheet
from recalld.ingest.records import Column
from recalld.names import WITHDRAWN, id_name, matches, plain_name, show

_PLAIN = (string.ascii_letters + string.digits + "-_:/").encode()
_MISSING = {"", "NaN", "nan", "NAN"}


def join_ids(sheet: Sheet, events: Events, config: Config) -> NDArray[np.object_]:
    """Each event's join key; None for one that is counted as it is."""
    joined, halves = set(), set()
    for code in (used := set(events.code.tolist())):
        if code >= 0:
            names = events.combinations[code]
            if names.model == ANY_MODEL or config.model(names.model).join:
                joined.add(code)
            if (
                names.answer in (None, WITHDRAWN) or names.prediction is None
            ) and not names.withheld:
                halves.add(code)
    given = sheet.columns.get("id") or [None] * sheet.size
    positions = sheet.columns.get("position")
    if len(joined) == len(used) and not (positions and any(positions)) and _are_plain(given):
        return np.array(given, object)
    ids: list[str | None] = [None] * sheet.size
    for row, code in enumerate(events.code.tolist()):
        if code in joined:
            try:
                ids[row] = name = id_name(given[row])
            except Refusal as refusal:
                sheet.faults.setdefault(row, refusal.with_traceback(None))
                continue
            if name is None and code in halves:
                sheet.faults.setdefault(row, Lacking("id"))
            elif name and positions and positions[row]:
                ids[row] = f"{name}\0{positions[row]}"
    return np.array(ids, object)


def _are_plain(given: Column) -> bool:
    """Whether each is text that `id_name` would leave as it is, as a UUID is.

    >>> _are_plain(["a-1", "b_2"]), _are_plain(["a", "7.0"]), _are_plain(["a", ""])
    (True, False, False)
    """
    try:
        text = "".join(given)
    except TypeError:
        return False
    odd = text.encode(errors="replace").translate(None, _PLAIN)
    return not odd and _MISSING.isdisjoint(given)


@lru_cache(4096)
def is_judge(reviewer: str | None, judges: tuple[str, ...]) -> bool:
    """
    >>> is_judge("LLM-v2", ("llm-*",)), is_judge(None, ("*",))
    (True, False)
    """
    return bool(reviewer and any(matches(reviewer.casefold(), each.casefold()) for each in judges))


def reviewers(sheet: Sheet, events: Events, config: Config) -> NDArray[np.object_]:
    """Call once the events have their ids."""
    found = np.full(sheet.size, None)
    rows = zip(events.code.tolist(), sheet.columns["reviewer"], events.column("id"), strict=True)
    for row, (code, given, name) in enumerate(rows):
        if code < 0 or given is None or events.combinations[code].answer is None:
            continue
        try:
            found[row] = reviewer = plain_name(given)
            check_length(config.limits, reviewer)
            judges = config.model(events.combinations[code].model).judges
            if name is None and is_judge(reviewer, judges):
                raise Refusal(
                    "missing_field",
                    f"the verdict of {show(reviewer)} has no id, so no person's answer could "
                    "check it. Send one, or name it in `fields.id`.",
                )
        except Refusal as refusal:
            sheet.faults.setdefault(row, refusal.with_traceback(None))
    return found
