"""Turns what predictions are worth into chances that spend `per_day`.

A chance follows from the predictions before it and their times, and not from how they were batched.
"""

import numpy as np

from recalld.arrays import Floats, Ints, runs
from recalld.config.values import DAY, HOUR
from recalld.ingest.sampler import HOURS_KEPT, Hour, SamplerState

EVENLY = 0.25
"""Of the budget. Else nobody would look where the model is sure, and a new kind of miss lands."""
_ADVANCE = 0.1
"""Of a day's budget: what a first burst may spend each time that it grows e-fold."""
_MOST_ADVANCED = 50
_REPAID_IN_DAYS = 2


def shares(importance: Floats, usual: Floats | float) -> Floats:
    """Chances, as multiples of the mean one."""
    found: Floats = EVENLY + (1 - EVENLY) * importance / np.maximum(usual, 1e-300)
    return found


def chances(
    per_day: float, past: SamplerState, time: Ints, importance: Floats, likely: Floats, coin: Floats
) -> tuple[Floats, SamplerState]:
    """Each prediction's chance of a pick, and what they all add to the sampler's state.

    The predictions are in the order of reading. `importance` and the chances have a column for each
    verdict that may come, and `likely` says how likely each is. With more than one, picks are
    counted only once they are decided.
    """
    clock = np.maximum.accumulate(np.maximum(time, past.latest))
    first = past.first if past.hours else int(clock[0])
    found = np.zeros(importance.shape)
    added = {}
    expected = (importance * likely).sum(axis=1)
    for hour, rows in runs(clock // HOUR):
        running = past.hours.get(hour, Hour())
        day = _sum(past, hour - 24, hour)
        seen = running.seen + np.arange(1, len(clock[rows]) + 1, dtype=np.float64)
        rate = _rate(per_day, past, first, hour, clock[rows], seen)[:, None]
        usual = (day.importance + running.importance + expected[rows].cumsum()) / (day.seen + seen)
        wanted = rate * shares(importance[rows], usual[:, None])
        found[rows] = chance = np.where(rate >= 1, 1, wanted.clip(max=1))
        picked = (coin[rows] < chance[:, 0]) & (importance.shape[1] == 1)
        sums = expected[rows], picked, chance * likely[rows], rate.clip(max=1)
        added[hour] = Hour(len(chance), *(float(each.sum()) for each in sums))
        past = past.plus(SamplerState(first, int(clock[rows][-1]), {hour: added[hour]}))
    return found, SamplerState(first, int(clock[-1]), added)


def _rate(
    per_day: float, past: SamplerState, first: int, hour: int, clock: Ints, seen: Floats
) -> Floats:
    """The mean chance. `seen` counts through the hour."""
    elapsed = min(HOURS_KEPT, max(0, hour - first / HOUR)) / 24
    week = _sum(past, hour - HOURS_KEPT, hour)
    overspent = (week.picked - per_day * elapsed) / per_day
    wanted = per_day * min(1.5, max(0.25, 1 - overspent / _REPAID_IN_DAYS))
    # Chances that were cut off at 1 left some of the budget for the others.
    wanted /= max(0.25, (week.chances + 10) / (week.rates + 10))
    if days := int(elapsed):  # whole days, so that the rate does not follow the daily cycle
        usual = _sum(past, hour - 24 * days, hour).seen / days
        rate: Floats = wanted / np.maximum(usual, (_sum(past, hour - 23, hour).seen + seen) / 2)
        return rate
    advance = min(_MOST_ADVANCED, _ADVANCE * per_day)
    so_far: Floats = np.maximum(wanted * (clock - first) / DAY, advance)
    return so_far / (week.seen + seen)


def _sum(past: SamplerState, start: int, end: int) -> Hour:
    own = [hour for at, hour in past.hours.items() if start <= at < end]
    return Hour(*map(sum, zip(*own, strict=True)))
