"""Every model at a glance: for the page's list, and as rows for a data frame."""

from collections.abc import Iterator, Mapping
from itertools import product
from math import exp
from typing import cast

from recalld.analysis.advice.uncovered import why_left_out
from recalld.analysis.advice.warnings import reviews_needed
from recalld.analysis.objectives.cusum import EACH
from recalld.analysis.objectives.trials import Subject
from recalld.analysis.query.counts import ALL
from recalld.analysis.query.view import View
from recalld.analysis.scores.card import Card, each_card
from recalld.analysis.summary.absent import absent
from recalld.analysis.summary.conditions import drift_in_words, limits_reached
from recalld.analysis.summary.shapes import ModelRow, Overview, Ratios
from recalld.counts.keys import Scope
from recalld.ingest.ledger import Stat
from recalld.ingest.parsing.times import iso
from recalld.names import in_order

_OF_CLASS = ("precision", "recall", "f1")
_ENDS = ("_lower", "_upper")
FOUR_RATIOS = {
    "samples",
    *(name + end for name in ("accuracy", *_OF_CLASS) for end in ("", *_ENDS)),
    *(f"macro_{name}{end}" for name in _OF_CLASS for end in ("", *_ENDS)),
}
"""The metrics that `four_ratios` reads."""
_MOST_WITH_SCORES = 200
"""The scores of more models take too long to read for a list."""
_WORST_FIRST = ("breached", "cannot be judged", "met", "too little data")

ScoreRow = dict[str, str | float | None]


def overview(view: View, window: str) -> Overview:
    named = {*view.models, *(verdict.subject.model for verdict in view.verdicts)}
    rows: list[ModelRow] = []
    spans = list(dict.fromkeys([view.windows[window], ALL]))  # drift is from the model's past
    scores = len(named) <= _MOST_WITH_SCORES
    for scopes, cards in view.cards_in_groups(map(Scope, sorted(named)), spans, scores):
        own = list(each_card(cards, {*FOUR_RATIOS, "prediction_drift", "score_drift"}))
        each = own[:: len(spans)], own[len(spans) - 1 :: len(spans)]
        for scope, card, past in zip(scopes, *each, strict=True):
            rows.append(_row(view, scope.model, card, past))
    teams = [view.config.teams.of(verdict.subject.model) for verdict in view.verdicts]
    return {
        "now": iso(view.now),
        "timezone": view.config.timezone.key,
        "window": window,
        "windows": list(view.windows),
        "models": sorted(rows, key=lambda row: row["model"]),
        "retired": len(view.retired),
        "records": view.ledger.of(Stat.RECORDS),
        "passed_over": view.ledger.of(Stat.PASSED_OVER),
        "rejected": view.ledger.by_about(Stat.REJECTED),
        "refusals": [
            {"time": iso(time), "place": place, "reason": reason, "message": message}
            for time, place, reason, message, *_ in reversed(view.notes)
        ],
        "out_of_memory": view.pushed_out,
        "watched": len(view.verdicts),
        "false_pages": sum(EACH * exp(-view.margins.get(team, 0)) for team in teams),
        "limits_reached": [f"limits.{each.labels['limit']}" for each in limits_reached(view)],
    }


def _row(view: View, model: str, card: Card, past: Card) -> ModelRow:
    class_ = view.class_in_focus(model)
    return {
        "model": model,
        "verdict": verdict_of(view, model),
        "class": class_,
        "labels": card.settings.labels,
        "drift_summary": drift_in_words(card, past),
        "has_events": view.live[model],
        **four_ratios(card, class_),
    }


def four_ratios(card: Card, class_: str | None) -> Ratios:
    """Accuracy; and precision, recall and F1 of a class, or with none their macro averages."""
    overall = card.overall
    macro = {
        name.removeprefix("macro_"): v for name, v in overall.items() if name.startswith("macro_")
    }
    scores = overall | (card.of_class(class_) if class_ else macro)
    ratios = {name: scores.get(name) for name in ("samples", "accuracy", *_OF_CLASS)}
    ends = (name + end for name in ("accuracy", *_OF_CLASS) for end in _ENDS)
    return cast(Ratios, ratios | {name: scores[name] for name in ends if name in scores})


def verdict_of(view: View, model: str) -> str | None:
    """The worst of its objectives' states."""
    states = set(states_of(view, model).values())
    return next((state for state in _WORST_FIRST if state in states), None)


def states_of(view: View, model: str) -> dict[Subject, str]:
    """An objective is not called met while its interval is too wide to say so."""
    unsure = dict(reviews_needed(view, model))
    states = {}
    for verdict in view.verdicts_of(model):
        if verdict.breached_since is not None:
            states[verdict.subject] = "breached"
        elif verdict.unknown:
            states[verdict.subject] = "cannot be judged"
        elif verdict.enough_data and verdict.subject not in unsure:
            states[verdict.subject] = "met"
        else:
            states[verdict.subject] = "too little data"
    return states


def score_rows(view: View) -> list[ScoreRow]:
    """Accuracy, precision, recall and F1 always have a row, with the reason if they are unknown."""
    rows = list[ScoreRow]()
    windows = view.config.every_window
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
