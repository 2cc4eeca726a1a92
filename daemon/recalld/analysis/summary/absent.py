"""Why a figure is left out, in a few words that can stand where it would."""

from recalld.analysis.advice.uncovered import explanations, uncovered_in_words
from recalld.analysis.scores.card import Card
from recalld.analysis.scores.cards import Uncovered, Why
from recalld.analysis.summary.shapes import Observed, Ratios, Reason

_LATE = (Why.DELAYS_UNSEEN, Why.HORIZON_TOO_SHORT)


def absent(card: Card, ratios: Ratios, class_: str | None, window: str) -> dict[str, str]:
    """Why each missing ratio is left out, by its name. `scores` stands for all of scores."""
    if any(each.why is Why.TWO_VOCABULARIES for each in card.uncovered):
        usual = "Answers and predictions use different words."
    elif card.uncovered:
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


def reason(uncovered: Uncovered) -> Reason:
    text = uncovered_in_words([uncovered])
    return {
        "reason": uncovered.why.name.lower(),
        "summary": f"{text[0].upper()}{text[1:]}.",
        "explanations": [{"when": when, "config": line} for when, line in explanations(uncovered)],
    }


def unknown(card: Card) -> list[Reason]:
    return [reason(each) for each in {each.why: each for each in card.uncovered}.values()]


def observed(card: Card, class_: str | None) -> dict[str, Observed]:
    scores = card.overall | card.of_class(class_ or "")
    found = dict[str, Observed]()
    for name in ("accuracy", "precision", "recall", "f1"):
        if (value := scores.get(f"observed_{name}")) is not None:
            found[name] = {"value": value}
            if name not in scores and (bounds := _bounds(card, name, class_ or "")):
                found[name]["least"], found[name]["most"] = bounds
    return found


def _bounds(card: Card, name: str, class_: str) -> tuple[float, float] | None:
    """The least and most that a ratio can be once the late answers are in.

    There are none for a window of time, which may not hold the predictions of its pairs.
    """
    is_late = any(each.why in _LATE for each in card.uncovered)
    if not is_late or card.settings.multilabel or card.cards.past[card.at] >= 0:
        return None
    cells = card.cells(observed=True)
    missing = {each.class_: max(0, each.predictions - each.pairs) for each in card.predicted}
    own = missing.get(class_, 0)
    others = sum(missing.values()) - own
    counts = {
        "accuracy": (cells, own + others, own + others),
        "precision": ([c for c in cells if c.prediction == class_], own, own),
        "recall": ([c for c in cells if c.answer == class_], own, others),
    }
    if name not in counts:
        return None
    cells, more_hits, more_misses = counts[name]
    hits = sum(c.weight for c in cells if c[0] == c[1])
    pairs = sum(c.weight for c in cells)
    return hits / (pairs + more_misses), (hits + more_hits) / (pairs + more_hits)


def _why_no_scores(card: Card) -> str:
    if card.cards.ignored[card.at]:
        return "The scores do not look like probabilities of the positive class."
    if card.settings.is_scored(*card.rows):
        return "No pair has a score. Send one as `score`, or name its field in `fields.score`."
    return (
        "No score is in use. If the records have one, set `positive` to the class that it is the "
        "probability of."
    )
