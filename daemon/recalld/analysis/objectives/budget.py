"""How many false pages a deployment should expect, and what keeps it to `false_pages`."""

from math import ceil, log, log2

EACH = 0.3
"""In 30 days, for one steady series, at the volume where it is most."""
_WANDER_AS_WIDE_AS_CHANCE = 24_000
"""About so many trials a day measure an hour's ratio as closely as it wanders from hour to hour."""


def margin_for(series: int, budget: float | None) -> float:
    """What to add to each test's limit. It moves only when the number of series doubles.

    >>> round(margin_for(1000, 1), 2), margin_for(1000, None), margin_for(2, 1)
    (5.73, 0.0, 0.0)
    """
    if not (budget and series):
        return 0.0
    return max(0.0, log(EACH * 2 ** ceil(log2(series)) / budget))


def at_volume(margin: float, a_day: float) -> float:
    """A busy series pages falsely for a bad hour, whose evidence grows with the trials in it.

    >>> at_volume(5, 240), at_volume(5, 240_000), at_volume(0, 240_000)
    (5.05, 55.0, 0.0)
    """
    return margin * (1 + a_day / _WANDER_AS_WIDE_AS_CHANCE)
