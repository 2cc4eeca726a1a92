"""What the pairs of each predicted class stand for, when not every prediction gets an answer."""

import numpy as np

from recalld.arrays import Bools, Floats, Ints, distinct, summed
from recalld.config.model import Selection
from recalld.scores.cards import Predicted, Why
from recalld.scores.matrix import Matrices
from recalld.scores.ratios import ratio

_SURE = 2.0
"""How many standard deviations short of answers the youngest predictions must be."""


def scaling(
    selection: Selection,
    observed: Matrices,
    window: Ints,
    class_: Ints,
    made_sums: Floats,
    of_last_pairs: Bools | None,
) -> tuple[Predicted, Floats]:
    """A row for each predicted class of each window, and the factor on its pairs' weights."""
    width, counted = len(observed.names), len(window)
    said = observed.prediction * (not observed.multilabel)
    found, row = distinct(np.concatenate([window * width + class_, observed.window * width + said]))
    window, class_ = np.divmod(found, width)
    made, withheld, _, young, _ = (summed(row[:counted], sums, len(found)) for sums in made_sums)
    pairs, weight = (
        summed(row[counted:], c, len(found)) for c in (observed.pairs, observed.weights)
    )
    if observed.multilabel:
        pairs, weight = observed.whole.pairs[window], observed.whole.weight[window]
    scale, gap = np.ones(len(found)), np.zeros(len(found), np.int64)
    if selection.sampled:
        # Begg and Greenes (1983), on the predictions that are old enough to have been answered.
        ripe = (made - young).clip(min=0)
        scale = ratio(ripe, pairs)
        # A pair of a younger prediction tells of its class too, but none stands for less than
        # itself.
        least = np.ones(observed.size)
        np.minimum.at(least, window[scale > 0], scale[scale > 0])
        scale = scale / least[window]
        gap[(ripe == 0) & (pairs > 0)] = Why.TOO_YOUNG.value
        gap[(ripe > 0) & (pairs == 0)] = Why.NONE_ANSWERED.value
    elif selection.scaled:
        scale = ratio(made, made - withheld)
    gap[(withheld > 0) & (made <= withheld) & (pairs == 0)] = Why.ALL_WITHHELD.value
    if of_last_pairs is not None and selection.scaled:
        gap[of_last_pairs[window]] = Why.LAST_PAIRS.value
    scale = np.where(scale > 0, scale, 1)
    only_pairs = (summed(window, made, observed.size) == 0)[window]
    made, size = np.where(only_pairs, pairs, made), np.where(only_pairs, weight, made)
    return Predicted(window, class_, made, withheld, pairs, weight * scale, gap, size), scale


def first_too_young(made: Floats, answered: Floats, earliest: int) -> int | None:
    """The first slice, from `earliest` on, whose predictions still lack their usual answers.

    Both are by slice of time and predicted class.

    >>> made, answered = np.array([[1000.0], [1000], [5000]]), np.array([[10.0], [9], [1]])
    >>> first_too_young(made, answered, earliest=1), first_too_young(made, made / 100, earliest=1)
    (2, None)
    """
    made_since, answered_since = (each[::-1].cumsum(axis=0)[::-1] for each in (made, answered))
    usual = ratio(answered_since[:1] - answered_since, made_since[:1] - made_since)
    expected = np.nan_to_num(usual * made_since)
    short = np.nan_to_num(ratio(expected - answered_since, np.sqrt(expected)))
    sureness = (short * (answered_since < expected / 2)).max(axis=1, initial=0)[earliest:]
    return earliest + int(sureness.argmax()) if sureness.max(initial=0) > _SURE else None
