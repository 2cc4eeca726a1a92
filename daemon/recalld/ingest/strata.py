"""Puts each prediction in its stratum: whatever may have decided whether it gets an answer."""

from dataclasses import replace

import numpy as np

from recalld.arrays import Ints, distinct
from recalld.config.model import Sampling
from recalld.config.settings import Config
from recalld.ingest.event import Events, Stratum, unpack_probabilities

# Round numbers, since those are where teams draw their own lines. Bands are stored by number.
_LOW_EDGES = (1e-6, 1e-5, 1e-4, 3e-4, 0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05)
_MIDDLE_EDGES = (0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45)
_UP_TO_HALF = (0, *_LOW_EDGES, *_MIDDLE_EDGES)
_EDGES = (*_UP_TO_HALF, 0.5, *(round(1 - edge, 9) for edge in reversed(_UP_TO_HALF)))


def stratified(events: Events, config: Config, of_source: Sampling) -> Events:
    """The events, with each prediction's stratum in its combination.

    `of_source` is the Sampling that the fields of their topic or table imply.
    """
    if not (len(events) and (of_source or config.longest_horizon)):
        return events
    events = events.compact()
    models = {each.model for each in events.combinations}
    strata = {name: Stratum(int(config.sampling_of(name, of_source))) for name in models}
    names = [
        each if each.prediction is None else each._replace(stratum=strata[each.model])
        for each in events.combinations
    ]
    if not any(stratum.scaled for stratum in strata.values()):
        return replace(events, combinations=names)
    banded = np.array([each.stratum.scaled for each in names])[events.code]
    kinds, code = distinct(events.code * len(_EDGES) + np.where(banded, _bands(events), 0))
    split = []
    for kind in kinds.tolist():
        at, band = divmod(kind, len(_EDGES))
        split.append(names[at]._replace(stratum=names[at].stratum._replace(band=band)))
    return replace(events, combinations=split, code=code)


def middle_of_band(band: int) -> float:
    return (_EDGES[band - 1] + _EDGES[band]) / 2


def scores_of_bands(first: int, last: int) -> tuple[float, float]:
    """
    >>> scores_of_bands(1, 12), scores_of_bands(21, 40)
    ((0, 0.1), (0.5, 1))
    """
    return _EDGES[first - 1], _EDGES[last]


def _bands(events: Events) -> Ints:
    """Each event's band, from 1 up, by its score or else its confidence. 0 with neither."""
    scores = events.column("score").copy()
    if events.chances is not None:
        for row in np.flatnonzero(~np.isfinite(scores)).tolist():
            if events.chances[row] and (values := unpack_probabilities(events.chances[row]).values):
                scores[row] = values[0]
    return np.where(np.isfinite(scores), np.searchsorted(_EDGES[:-1], scores, "right"), 0)
