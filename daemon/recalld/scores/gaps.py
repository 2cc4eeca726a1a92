"""Each value of a segment against all its other values together."""

import numpy as np

from recalld.arrays import Bools, Floats, summed
from recalld.scores.cards import Cards
from recalld.scores.changes import Shares
from recalld.scores.differences import Difference, difference_of_shares
from recalld.scores.ratios import Outcomes

_NEGLIGIBLE = 0.02
"""Of the others' predictions: so many may lie in values whose ratio is unknown."""


def gaps(cards: Cards, metric: str, class_: str) -> Difference:
    """`cards` has one for each value. NaN where either side's ratio cannot be known."""
    shares, known, unit = _shares(cards, metric, class_)
    own = Shares(*(each * known for each in shares))
    others = Shares(*((each.sum() - each).clip(min=0).round(9) for each in own))
    made = summed(cards.predicted.window, cards.predicted.made, cards.size)
    unknown = made * ~known
    known = known & (unknown.sum() - unknown <= _NEGLIGIBLE * (made.sum() - made))
    found = difference_of_shares(own, others, (unit, np.full(cards.size, (unit * known).max())))
    return found._replace(own=np.where(known, found.own, np.nan))


def _shares(cards: Cards, metric: str, class_: str) -> tuple[Shares, Bools, Floats]:
    """And by value: whether they stand for all that they should, and what one pair weighs."""
    matrices, said, size = cards.matrices, cards.predicted, cards.size
    place = list(matrices.names).index(class_) if class_ in matrices.names else -1
    if metric == "predicted_share" and not matrices.multilabel:
        hits, misses = (
            summed(said.window, said.size * e, size)
            for e in (said.class_ == place, said.class_ != place)
        )
        return (
            Shares(hits, misses, hits * cards.unit, misses * cards.unit),
            hits + misses > 0,
            cards.unit,
        )
    own, sums = matrices.rows.class_ == place, list[Floats]()
    for outcomes, whole in (
        (matrices.outcomes, matrices.whole.weight),
        (matrices.squared_outcomes, matrices.whole.squares),
    ):
        tp, fp, fn = (matrices.by_window(each * own) for each in outcomes[:3])
        sums += _hits_and_misses(metric, Outcomes(tp, fp, fn, (whole - tp - fp - fn).clip(min=0)))
    if metric == "precision":
        unsure = summed(said.window, said.unsure & (said.class_ == place), size) > 0
        return (
            Shares(*sums),
            ~unsure & cards.knows_of(metric, class_),
            matrices.by_window(matrices.units[0] * own),
        )
    return Shares(*sums), cards.knows_of(metric, class_), matrices.unit


def _hits_and_misses(metric: str, outcomes: Outcomes) -> tuple[Floats, Floats]:
    tp, fp, fn, tn = outcomes
    return {
        "recall": (tp, fn),
        "precision": (tp, fp),
        "false_positive_rate": (fp, tn),
        "predicted_share": (tp + fp, fn + tn),
    }[metric]
