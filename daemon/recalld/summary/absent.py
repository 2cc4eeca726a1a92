"""Why a figure is left out, in a few words that can stand where it would."""

from recalld.scores.card import Card
from recalld.summary.shapes import Ratios


def absent(card: Card, ratios: Ratios, class_: str | None, window: str) -> dict[str, str]:
    """By the ratio's name, and under `scores` for all that needs scores."""
    if card.uncovered:
        usual = "Some predictions have no answer that stands for them."
    elif not card.pairs:
        usual = f"There is no pair in the window {window}."
    else:
        usual = ""
    own = {
        "accuracy": "",
        "precision": f"No pair in this window has the prediction {class_}.",
        "recall": f"No pair in this window has the answer {class_}.",
        "f1": f"No pair in this window holds {class_}.",
    }
    found = {name: usual or why for name, why in own.items() if ratios.get(name) is None}
    if not card.reliability and not card.settings.multilabel:
        found["scores"] = usual or _why_no_scores(card)
    return found


def _why_no_scores(card: Card) -> str:
    if card.cards.ignored[card.at]:
        return "The scores do not look like probabilities of the positive class."
    if card.settings.is_scored(*card.rows):
        return "No pair has a score. Send one as `score`, or name its field in `fields.score`."
    return (
        "No score is in use. If the records have one, set `positive` to the class that it is the "
        "probability of."
    )
