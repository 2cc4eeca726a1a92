"""Every score as a row of its own, for a data frame."""

from collections.abc import Iterator, Mapping
from itertools import product

from recalld.analysis.advice.uncovered import why_left_out
from recalld.analysis.query.view import View
from recalld.analysis.scores.card import Card, each_card
from recalld.analysis.summary.absent import absent
from recalld.analysis.summary.overview import four_ratios
from recalld.counts.keys import Scope
from recalld.names import in_order

ScoreRow = dict[str, str | float | None]
_ENDS = ("_lower", "_upper")


def score_rows(view: View) -> list[ScoreRow]:
    """Accuracy, precision, recall and F1 always have a row, with the reason if they are unknown."""
    rows, windows = list[ScoreRow](), view.config.every_window
    for scopes, cards in view.cards_in_groups(map(Scope, view.models), windows):
        for (scope, window), card in zip(product(scopes, windows), each_card(cards), strict=True):
            about: ScoreRow = {"model": scope.model, "window": window.name}
            classes = sorted({*view.classes(scope.model), *card.rows} - {""}, key=in_order)
            for class_ in (None, *classes):
                rows += (about | row for row in _rows(card, class_, window.name))
    return sorted(rows, key=lambda row: str(row["model"]))


def _rows(card: Card, class_: str | None, window: str) -> Iterator[ScoreRow]:
    scores: Mapping[str, float] = card.of_class(class_) if class_ else card.overall
    always = ("precision", "recall", "f1") if class_ else ("accuracy",)
    for metric in dict.fromkeys([*always, *(name for name in scores if not name.endswith(_ENDS))]):
        why = None
        if metric not in scores:
            why = " ".join(why_left_out(card))
            why = (
                why[:1].upper() + why[1:]
                or absent(card, four_ratios(card, class_), class_, window)[metric]
            )
        lower, upper = (scores.get(metric + end) for end in _ENDS)
        figures = {"value": scores.get(metric), "lower": lower, "upper": upper}
        yield {"class": class_, "metric": metric, **figures, "reason": why}
