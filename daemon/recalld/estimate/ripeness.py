"""Under `join.sampled`: which predictions are too young to have been answered."""

import numpy as np

from recalld.arrays import distinct, summed
from recalld.config.values import HOUR
from recalld.counting.addresses import offset_of, part_of, scope_of
from recalld.counting.keys import Family, Scope
from recalld.counting.kind import Context
from recalld.counting.table import Table
from recalld.estimate.weights import first_too_young
from recalld.events.ledger import DELAY_BOUNDS, DELAYS, Ledger, Stat

_SLOWEST = 0.005


def ripe_until(model: str, context: Context, table: Table, ledger: Ledger, now: int) -> int:
    """Predictions from this time on are within the usual delay, and clearly short of answers.

    It is `now` if there are none.
    """
    join, trail = context.settings(model).join, table.trail
    if not (join and join.sampled and len(trail.starts) and ledger.of(Stat.DELAY_SECONDS, model)):
        return now
    waits = min(join.horizon, max(HOUR, _usual_delay(model, ledger) or join.horizon))
    addresses, columns = table.addresses[trail.slots], context.parts.columns()
    part, own = part_of(addresses), scope_of(addresses) == table.scopes.index(Scope(model))
    own &= offset_of(addresses) == 0  # all predictions, and pairs with no weight
    classes, class_ = distinct(columns.prediction[part])
    place = np.arange(len(trail.starts)).repeat(np.diff(trail.bounds)) * len(classes) + class_
    made, answered = (
        summed(
            place,
            trail.values * (own & (columns.family[part] == family)),
            len(trail.starts) * len(classes),
        ).reshape(-1, len(classes))
        for family in (Family.MADE, Family.CELL)
    )
    young = first_too_young(made, answered, int(trail.starts.searchsorted(now - waits)))
    return now if young is None else min(now - 1, int(trail.starts[young]))


def _usual_delay(model: str, ledger: Ledger) -> int | None:
    """A bound that nearly every answer has met; None if it is past the last."""
    counts = np.cumsum([ledger.of(Stat.DELAY, model, bound) for bound in DELAY_BOUNDS])
    at = int(counts.searchsorted(counts[-1] * (1 - _SLOWEST)))
    return DELAYS[at] if at < len(DELAYS) else None
