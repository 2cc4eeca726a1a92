"""When a prediction for a known id is a new use of it, and when it is only sent again.

Say the same customers are scored each night, and answered by the next. An answer between two
predictions parts them. Until one does, the later to be read is kept aside, since the answer may be
read after both.
"""

from collections.abc import Iterable

from recalld.config.values import HOUR, SECOND
from recalld.ingest.event import ANY_MODEL
from recalld.join.entry import Answer, Entry, Prediction, around, near

MOST_KEPT = 1000
"""Of one id: so many predictions are kept aside, and so many answers wait with none."""
_RETRIED_WITHIN = HOUR


def uses_near(entry: Entry, new: Prediction, horizon: int) -> Iterable[Prediction]:
    nearby = around(entry.predictions, new, horizon)
    return (old for old in nearby if old.model == new.model and near(old, new, horizon))


def is_new_use(entry: Entry, new: Prediction, horizon: int) -> bool:
    return all(_are_parted(entry, old, new, horizon) for old in uses_near(entry, new, horizon))


def may_become_one(entry: Entry, new: Prediction, horizon: int) -> bool:
    """Whether a later answer could still show a prediction to be a new use of its id."""
    known = [*uses_near(entry, new, horizon), *(p for p in entry.aside if p.model == new.model)]
    is_dated = not (new.untimed or new.dated_on_arrival or any(old.untimed for old in known))
    return is_dated and len(entry.aside) < MOST_KEPT and not any(_is_a_copy(p, new) for p in known)


def share_a_use(entry: Entry, one: Answer, other: Answer) -> bool:
    """Whether no prediction lies between two answers."""
    first, last = sorted((one.time, other.time))
    earlier = {p.model for p in entry.predictions if p.time <= first}
    return not any(first < p.time <= last and p.model in earlier for p in entry.predictions)


def _is_a_copy(old: Prediction, new: Prediction) -> bool:
    """A sender that tries again may stamp the time anew."""
    return old.time == new.time or (old.value == new.value and abs(old.time - new.time) < SECOND)


def _are_parted(entry: Entry, old: Prediction, new: Prediction, horizon: int) -> bool:
    first, last = sorted((old.time, new.time))
    # With no time of its own, a record that is sent again looks later than it is.
    if old.untimed or new.untimed or (new.dated_on_arrival and last - first < _RETRIED_WITHIN):
        return False
    return not _is_a_copy(old, new) and any(
        first <= answer.time < last and answer.model in (ANY_MODEL, new.model)
        for answer in around(entry.answers, new, horizon)
        if not answer.untimed
    )
