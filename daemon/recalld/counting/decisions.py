"""Predictions that mean "no decision". They count toward coverage, and nowhere else."""

import numpy as np

from recalld.config.settings import Config
from recalld.events.event import Events
from recalld.names import is_abstention


def decided(events: Events, config: Config) -> Events:
    """Without the abstentions, nor the joint counts of ids on which a baseline abstained."""
    if not config.may_abstain:
        return events
    kept = [
        not (is_abstention(each.prediction) or (each.versus and is_abstention(each.versus[1])))
        for each in events.combinations
    ]
    return events if all(kept) else events.take(np.array(kept)[events.code]).compact()
