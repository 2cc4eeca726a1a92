"""Every model at a glance."""

from itertools import islice
from math import exp
from typing import cast

from recalld.counting.keys import Scope
from recalld.events.ledger import Stat
from recalld.objectives.budget import EACH
from recalld.objectives.verdicts import Verdict
from recalld.parsing.times import iso
from recalld.query.spans import ALL
from recalld.query.view import View
from recalld.scores.card import Card, each_card
from recalld.summary.shapes import ModelRow, Overview, Ratios

_OF_CLASS = ("precision", "recall", "f1")
_ENDS = ("_lower", "_upper")
FOUR_RATIOS = {
    "samples",
    *(name + end for name in ("accuracy", "macro_f1", *_OF_CLASS) for end in ("", *_ENDS)),
    *(f"macro_{name}" for name in _OF_CLASS),
}
"""The metrics that `four_ratios` reads."""
_WORST_FIRST = ("breached", "met", "too little data")


def overview(view: View, window: str) -> Overview:
    named = {*view.models, *(verdict.subject.model for verdict in view.verdicts)}
    rows: list[ModelRow] = []
    spans = list(dict.fromkeys([view.windows[window], ALL]))  # drift is from the model's past
    for scopes, cards in view.cards_in_groups(map(Scope, sorted(named)), spans, scores=False):
        own = islice(each_card(cards, {*FOUR_RATIOS, "prediction_drift"}), 0, None, len(spans))
        for (model, _, _), card in zip(scopes, own, strict=True):
            states, class_ = (
                set(map(state_of, view.verdicts_of(model))),
                class_in_focus(view, model),
            )
            state = next((state for state in _WORST_FIRST if state in states), None)
            rows.append(
                {
                    "model": model,
                    "verdict": state,
                    "class": class_,
                    "labels": card.settings.labels,
                    "drift": card.overall.get("prediction_drift"),
                    **four_ratios(card, class_),
                }
            )
    limits = view.config.limits
    return {
        "now": iso(view.now),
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
        "false_pages": EACH * len(view.verdicts) * exp(-view.margin),
        "limits_reached": [
            f"limits.{n}" for n, used in view.limits_used.items() if used >= getattr(limits, n)
        ],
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


def class_in_focus(view: View, model: str) -> str | None:
    """A class whose objective is breached, else the only one watched, else the positive one."""
    watched = [verdict for verdict in view.verdicts_of(model) if verdict.subject.class_]
    if breached := [verdict for verdict in watched if verdict.breached_since is not None]:
        return breached[0].subject.class_
    if len({verdict.subject.class_ for verdict in watched}) == 1:
        return watched[0].subject.class_
    settings = view.config.model(model)
    known = view.classes(model) or (view.predicted_classes(model) if settings.judges else [])
    binary = settings.is_scored(*known) and (settings.positive_class in known or not known)
    return settings.positive_class if binary and (known or settings.positive) else None


def state_of(verdict: Verdict) -> str:
    return _WORST_FIRST[0 if verdict.breached_since is not None else 2 - verdict.enough_data]
