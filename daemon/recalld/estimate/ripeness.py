"""Which predictions are too young to be judged. Nothing else decides that.

Under `join.sampled`, they are those that still lack their usual answers. Under `default_answer`,
they are those whose horizon has not passed, for the ratios that need the default.
"""

import numpy as np

from recalld.arrays import Floats, distinct, summed
from recalld.config.model import Model, Sampling
from recalld.config.values import HOUR
from recalld.counting.addresses import offset_of, part_of, scope_of
from recalld.counting.keys import Family, Scope
from recalld.counting.kind import Context
from recalld.counting.table import Table
from recalld.events.ledger import DELAY_BOUNDS, DELAYS, Ledger, Stat
from recalld.scores.ratios import ratio

_SLOWEST = 0.005
_SURE, _VERY_SURE = 2.0, 4.5
"""In standard deviations: how short of answers predictions must be, within and past the usual
delay."""


def rests_on_defaults(settings: Model, metric: str, class_: str) -> bool:
    """Such a ratio is one-sided until the horizon has passed, so only settled pairs are fair."""
    default = settings.default_answer
    return default is not None and (metric != "recall" or class_ == default)


def settles_after(model: str, context: Context, table: Table) -> int:
    """How long after their date a model's settled pairs are all there."""
    join = context.settings(model).join
    if not join or join.default_answer is None:
        return 0
    may_withhold = Sampling.WITHHELD & context.config.any_sampling
    withholds = may_withhold and Sampling.WITHHELD & table.sampling(context.parts.columns())
    return join.horizon if join.time == "prediction" or withholds else 0


def ripe_until(model: str, context: Context, table: Table, ledger: Ledger, now: int) -> int:
    """Sampled predictions from this time on are clearly short of answers; `now` if none are."""
    settings, trail, columns = context.settings(model), table.trail, context.parts.columns()
    if not (settings.join and len(trail.starts) and ledger.of(Stat.DELAY_SECONDS, model)):
        return now
    if not (settings.sampled or (settings.baseline and Sampling.SAMPLED & table.sampling(columns))):
        return now
    addresses = table.addresses[trail.slots]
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
    usual = min(settings.join.horizon, _usual_delay(model, ledger) or settings.join.horizon)
    # Delays are learned from the answers that have come, so a slower kind may yet be unknown.
    longest = min(settings.join.horizon, max(HOUR, usual))
    ends = np.append(trail.starts[1:], now)
    needed = np.select(
        [ends > now - usual, trail.starts >= now - longest], [_SURE, _VERY_SURE], np.inf
    )
    shortness = _shortness(made, answered)
    shortness[shortness <= needed] = 0
    return min(now - 1, int(trail.starts[shortness.argmax()])) if shortness.any() else now


def _shortness(made: Floats, answered: Floats) -> Floats:
    """For each slice: by how many standard deviations answers are short from then on, if by half.

    Both are by slice of time and predicted class.

    >>> made, answered = np.array([[1000.0], [1000], [5000]]), np.array([[10.0], [9], [1]])
    >>> _shortness(made, answered).round(1).tolist(), _shortness(made, made / 100).tolist()
    ([0.0, 4.6, 6.6], [0.0, 0.0, 0.0])
    """
    made_since, answered_since = (each[::-1].cumsum(axis=0)[::-1] for each in (made, answered))
    answers, share = answered_since[:1], np.nan_to_num(ratio(made_since, made_since[:1]))
    short = ratio(answers * share - answered_since, np.sqrt(answers * share * (1 - share)))
    by_half = 2 * answered_since * (1 - share) < (answers - answered_since) * share
    found: Floats = np.where(by_half, np.nan_to_num(short), 0).max(axis=1, initial=0)
    return found


def _usual_delay(model: str, ledger: Ledger) -> int | None:
    """A bound that nearly every answer has met; None if it is past the last."""
    counts = np.cumsum([ledger.of(Stat.DELAY, model, bound) for bound in DELAY_BOUNDS])
    at = int(counts.searchsorted(counts[-1] * (1 - _SLOWEST)))
    return DELAYS[at] if at < len(DELAYS) else None
