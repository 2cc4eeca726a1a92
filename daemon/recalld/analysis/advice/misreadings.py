"""Signs, in the counts, that a model's outputs are not what they were taken for."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from recalld.analysis.scores.card import Card
from recalld.analysis.scores.cards import Why
from recalld.names import look, show, some

REGRESSION = "regression"
READS = ("kappa", "accuracy")
"""The only metrics that these checks need."""
_FEWEST = 8
_NO_ANSWER = {"-1", "-9", "-99", "-999", "-9999"}


def about_the_classes(past: Card) -> Iterator[tuple[str, str]]:
    """A name for the warning, and its text."""
    cells = past.cells(observed=True)
    answers, predictions = ({str(cell[at]) for cell in cells} - {""} for at in (0, 1))
    sides = f"answers ({some(sorted(answers))}) and predictions ({some(sorted(predictions))})"
    for name in sorted((answers - predictions) & _NO_ANSWER):
        if not past.settings.classes and not any(each.startswith("-") for each in predictions):
            yield (
                f"answer {name}",
                f"the answer {name} is never predicted, yet counts as a class. If it means that "
                f"there is no answer, set `aliases: {{{name}: null}}`.",
            )
    if not past.settings.classes:
        yield from _twins(answers | predictions)
    if _are_amounts(past):
        yield (
            REGRESSION,
            (
                f"{sides} look like a regression's amounts, and recalld scores only classifiers. "
                "If they are classes, list them in `classes`."
            ),
        )
    elif any(each.why is Why.TWO_VOCABULARIES for each in past.uncovered):
        yield "two vocabularies", f"{sides} are not the same classes. Map them with `aliases`."
    elif answers and predictions and answers.isdisjoint(predictions):
        yield (
            "no class in common",
            f"{sides} share no class. If they are spelled apart, map them with `aliases`.",
        )
    elif past.pairs >= _FEWEST and past.overall.get("kappa", 0) < -max(0.2, 2.5 / past.pairs**0.5):
        yield (
            "coded apart",
            (
                f"{sides} seem to be coded differently: {past.overall['accuracy']:.0%} of them "
                "agree. Map them with `aliases` or, if one value means two things, with an "
                "expression in `fields.prediction`."
            ),
        )


def _twins(classes: set[str]) -> Iterator[tuple[str, str]]:
    """A warning of two classes that differ only by how they are typed. There may be hundreds."""
    seen: dict[str, str] = {}
    for name in sorted(classes):
        if (twin := seen.setdefault(look(name), name)) != name:
            yield (
                "twins",
                f"{show(twin)} and {show(name)} differ only by how they are typed, and count as "
                "two classes. If they are one, use `aliases`. If not, list them in `classes`.",
            )
            return


def lacks_positive(card: Card) -> bool:
    """Whether `positive` names none of the two or more classes that there are."""
    settings = card.settings
    is_named = settings.positive and not settings.classes
    return bool(is_named) and len(card.rows) > 1 and settings.positive_class not in card.rows


def about_the_scores(card: Card) -> Iterator[tuple[str, str]]:
    cards = card.cards
    positive = show(card.settings.positive_class)
    if lacks_positive(card):
        return
    if cards.doubted[card.at]:
        yield (
            "confidence",
            (
                f"its score is high whatever it predicts, or when it does not predict {positive}, "
                "so the score metrics are left out. If it is the confidence in the predicted "
                "class, name it in `fields.confidence`. If it is for the other class, name that "
                "in `positive`."
            ),
        )
    elif cards.ignored[card.at] or (cards.multiclass and cards.multiclass.ignored[card.at]):
        yield (
            "scale",
            (
                "many of its scores are no numbers, or no probabilities, and the rest are no fair "
                "sample, so the score metrics are left out. For numbers, set `score_scale` to "
                "`logit` or `[low, high]`, or name the right `fields.score` or `fields.confidence`."
            ),
        )


def _are_amounts(past: Card) -> bool:
    """Many numbers that seldom agree, and are fractions or else rise together."""
    if past.settings.classes or past.settings.multilabel or len(past.rows) < _FEWEST:
        return False
    numbers = {}
    for name in past.rows:
        with suppress(ValueError):
            numbers[name] = float(name.strip("$€£% ").replace(",", "."))
    cells = [
        cell for cell in past.cells(observed=True) if cell[0] in numbers and cell[1] in numbers
    ]
    right = sum(cell.weight for cell in cells if cell.answer == cell.prediction)
    if len(numbers) < 0.9 * len(past.rows) or right >= 0.3 * past.pairs or len(cells) < 3:
        return False
    fractions = sum(not number.is_integer() for number in numbers.values())
    if fractions > 20 or (fractions >= 6 and len(numbers) > past.pairs):
        return True
    if len(numbers) < 30 or right >= 0.1 * past.pairs:
        return False
    answers, predictions = np.nan_to_num(
        [[numbers[str(cell[at])] for cell in cells] for at in (0, 1)]
    ).clip(-1e100, 1e100)
    # A shift by one is a difference of coding.
    return (
        bool(np.ptp(answers - predictions) and np.ptp(answers) and np.ptp(predictions))
        and np.corrcoef(answers, predictions)[0, 1] > 0.5
    )
