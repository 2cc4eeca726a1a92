"""How many false pages a deployment should expect, and what keeps it to `false_pages`."""

from math import ceil, log, log2

EACH = 0.15
"""In 30 days, for one steady series, at the volume where it is most."""


def margin_for(series: int, budget: float | None) -> float:
    """What to add to each test's limit. It moves only when the number of series doubles.

    >>> round(margin_for(1000, 1), 2), margin_for(1000, None), margin_for(4, 1)
    (5.03, 0.0, 0.0)
    """
    if not (budget and series):
        return 0.0
    return max(0.0, log(EACH * 2 ** ceil(log2(series)) / budget))
