"""How a window's predictions differ from the rest of the model's past."""

from math import sqrt

from recalld.analysis.scores.card import Card
from recalld.analysis.summary.shapes import PredictedShare

NOTABLE = 0.1
_LISTED = 10


def predicted_shares(card: Card, past: Card) -> list[PredictedShare]:
    """The classes whose share of the predictions has moved most."""
    now, ever = (
        {said.class_: said.size for said in each.predicted if said.class_} for each in (card, past)
    )
    made, before = sum(now.values()), sum(ever.values()) - sum(now.values())
    rows: list[PredictedShare] = [
        {
            "class": name,
            "share": now.get(name, 0) / made,
            "usual": (n - now.get(name, 0)) / before if before >= 1 else None,
        }
        for name, n in ever.items()
        if made and not card.settings.multilabel
    ]
    return sorted(rows, key=lambda row: -abs(row["share"] - (row["usual"] or 0)))[:_LISTED]


def drift_in_words(card: Card, past: Card) -> str | None:
    """None unless the drift is worth a look."""
    if card.overall.get("prediction_drift", 0) > NOTABLE:
        moves = [(r["class"], r["usual"] or 0, r["share"]) for r in predicted_shares(card, past)]
        if moves:
            # As one falls, others rise. The news is the one that moves most for its size.
            name, was, now = max(moves, key=lambda m: abs(sqrt(m[2]) - sqrt(m[1])))
            if not now:
                return f"{name} is no longer predicted. It was {percent(was)} of the predictions."
            way = "rose" if now > was else "fell"
            return f"{name} {way} from {percent(was)} to {percent(now)} of the predictions."
    if card.overall.get("score_drift", 0) > NOTABLE:
        return "The scores have moved away from those of the model's past."
    return None


def percent(share: float) -> str:
    """
    >>> percent(0.45), percent(0.004)
    ('45%', '0.4%')
    """
    return f"{share:.1%}" if 0 < share < 0.095 else f"{share:.0%}"
