"""Who gave each answer."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from recalld.config.settings import Config
from recalld.errors import Refusal
from recalld.events.event import Events
from recalld.names import matches, plain_name, show
from recalld.parsing.known_names import check_length
from recalld.parsing.sheet import Sheet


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
