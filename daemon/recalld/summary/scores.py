"""A view as plain data: what `GET /v1/scores`, the status page and `report` show."""

from collections import defaultdict
from math import floor, log10
from typing import Any

import numpy as np

from recalld.names import show
from recalld.objectives.verdicts import Verdict
from recalld.parsing.times import iso
from recalld.scoreboard.view import View
from recalld.scoreboard.warnings import model_warnings
from recalld.scores.histogram import Curve, threshold_for
from recalld.scores.scorecard import Scorecard

Data = dict[str, Any]

_MATRIX_CLASSES = 20
_CURVE_POINTS = 300
_WORST_FIRST = ("breached", "met", "too little data")


def overview(view: View, window: str) -> Data:
    """Every model at a glance."""
    verdicts = defaultdict(list)
    for verdict in view.verdicts:
        verdicts[verdict.subject.model].append(verdict)
    models = []
    for model in sorted({*view.models, *verdicts}):
        states = {_state(verdict) for verdict in verdicts[model]}
        state = next((state for state in _WORST_FIRST if state in states), None)
        class_ = _class_in_focus(view, model, verdicts[model])
        ratios = four_ratios(view.card(model, window), class_)
        models.append({"model": model, "verdict": state, "class": class_, **ratios})
    return {
        "now": iso(view.now),
        "window": window,
        "windows": list(view.sums),
        "models": models,
        "records": view.ledger.get(("records",), 0),
        "passed_over": view.ledger.get(("passed_over",), 0),
        "rejected": {reason: n for [reason], n in view.counters("rejected").items()},
        "refusals": [note._asdict() | {"time": iso(note.time)} for note in reversed(view.notes)],
    }


def detail(view: View, model: str, window: str, class_: str | None = None) -> Data:
    """One model in one window. `class_` is the class that the four ratios are about."""
    card = view.card(model, window)
    verdicts = [verdict for verdict in view.verdicts if verdict.subject.model == model]
    class_ = class_ or _class_in_focus(view, model, verdicts)
    return {
        "model": model,
        "window": window,
        "class": class_,
        "ratios": four_ratios(card, class_),
        "scores": card.overall,
        "classes": [
            {"class": name, **scores, **card.matrix.outcomes[name]._asdict()}
            for name, scores in card.by_class.items()
        ],
        "matrix": _matrix(card),
        "confusions": [cell._asdict() for cell in card.matrix.largest(10, only_wrong=True)],
        "objectives": [_objective(verdict, card) for verdict in verdicts],
        "segments": _segments(view, model, window, class_),
        "curves": _curves(card),
        "trend": _trend(view, model, window, class_),
        "join": _join(view, model),
        "warnings": [
            *(_awaits_defaults(view, model) or _no_better(card)),
            *(said for _, said in model_warnings(view, model, 1)),
        ],
    }


def four_ratios(card: Scorecard, class_: str | None) -> Data:
    """Accuracy; and precision, recall and F1 of a class, or with none their macro averages."""
    scores = card.overall | (card.of_class(class_) if class_ else {})
    ratios = {name: scores.get(name) for name in ("samples", "accuracy")}
    for name in ("precision", "recall", "f1"):
        ratios[name] = scores.get(name if class_ else f"macro_{name}")
    return ratios | {name: scores[name] for name in scores if name.endswith(("_lower", "_upper"))}


def _class_in_focus(view: View, model: str, verdicts: list[Verdict]) -> str | None:
    """A class whose objective is breached, else the only one watched, else the positive one."""
    watched = [verdict for verdict in verdicts if verdict.subject.class_]
    if breached := [verdict for verdict in watched if verdict.breached_since is not None]:
        return breached[0].subject.class_
    if len({verdict.subject.class_ for verdict in watched}) == 1:
        return watched[0].subject.class_
    settings, known = view.config.model(model), view.classes(model)
    binary = settings.is_scored(*known) and (settings.positive_class in known or not known)
    return settings.positive_class if binary and (known or settings.positive) else None


def _state(verdict: Verdict) -> str:
    return _WORST_FIRST[0 if verdict.breached_since is not None else 2 - verdict.enough_data]


def _objective(verdict: Verdict, card: Scorecard) -> Data:
    _, metric, class_, kind, segment, value = verdict.subject
    told: Data = {
        "metric": metric,
        "class": class_,
        "kind": kind,
        "segment": segment,
        "value": value,
    }
    told |= {"state": _state(verdict), "target": verdict.target, "evidence": verdict.evidence}
    told["since"] = verdict.breached_since and iso(verdict.breached_since)
    about_scores = (metric, class_, segment) == ("recall", card.settings.positive_class, "")
    if about_scores and card.curve and verdict.target:
        threshold, recall, precision = threshold_for(card.curve, verdict.target)
        told["met_by"] = {
            "threshold": _typable(threshold),
            "recall": recall,
            "precision": precision,
        }
    return told


def _typable(threshold: float) -> float:
    """Rounded down, so that the recall is still reached.

    >>> _typable(0.123456789), _typable(0.99999123456789), _typable(0)
    (0.123456, 0.99999123456, 0.0)
    """
    scale = 10 ** (5 - floor(log10(min(threshold, 1 - threshold) or 1)))
    return float(floor(threshold * scale) / scale)


def _matrix(card: Scorecard) -> Data | None:
    """The confusion matrix, or its corner for the classes with the most mistakes."""
    outcomes = card.matrix.outcomes
    if card.matrix.multilabel or not outcomes:
        return None
    worst = sorted(outcomes, key=lambda name: -outcomes[name].fp - outcomes[name].fn)
    listed = {name: at for at, name in enumerate(card.settings.classes)}
    shown = sorted(worst[:_MATRIX_CLASSES], key=lambda name: (listed.get(name, 0), *in_order(name)))
    cells = {cell[:2]: cell.weight for cell in card.matrix.largest(len(card.matrix.weights))}
    rows = [[cells.get((answer, prediction), 0) for prediction in shown] for answer in shown]
    return {"classes": shown, "rows": rows, "left_out": len(outcomes) - len(shown)}


def in_order(name: str) -> tuple[bool, int, str]:
    """Sorts 2 before 10."""
    return not name.isdecimal(), len(name) * name.isdecimal(), name


def _segments(view: View, model: str, window: str, class_: str | None) -> list[Data]:
    """Worst first, by the top of the interval: a small sample has to be far worse to lead."""
    rows = [
        {
            "segment": scope[0],
            "value": scope[1],
            **four_ratios(view.card(model, window, scope), class_),
        }
        for scope in view.segments(model)
    ]
    best_case = "recall_upper" if class_ else "accuracy_upper"
    return sorted((row for row in rows if row["samples"]), key=lambda row: row.get(best_case, 2))


def _curves(card: Scorecard) -> Data | None:
    if not (card.scored and card.curve):
        return None
    found, alarms = card.curve.tp / card.curve.tp[-1], card.curve.fp / card.curve.fp[-1]
    # Even steps along the ROC curve, which is where the scores are.
    along = (found + alarms).searchsorted(np.linspace(0, 2, _CURVE_POINTS))
    curve = Curve(*(column[np.unique(along.clip(max=len(found) - 1))] for column in card.curve))
    return {
        "positive": card.settings.positive_class,
        "threshold": card.settings.cutoff,
        "thresholds": list(map(_typable, curve.thresholds.tolist())),
        "tp": curve.tp.tolist(),
        "fp": curve.fp.tolist(),
        "calibration": card.scored.reliability(),
    }


def _trend(view: View, model: str, window: str, class_: str | None) -> Data | None:
    """A window that is no span of time borrows the longest that is."""
    spans = {each.name: each.span for each in view.config.windows if each.name in view.slices}
    if not spans:
        return None
    window = window if window in spans else max(spans, key=spans.__getitem__)
    points = [{"time": t, **four_ratios(card, class_)} for t, card in view.trend(model, window)]
    points = [point for point in points if point["samples"]]
    if len(points) > 1 and points[-1]["samples"] < points[-2]["samples"] / 2:
        points.pop()  # a slice that has just begun would draw a spike of noise
    return {"window": window, "start": view.now - spans[window], "end": view.now, "points": points}


def _join(view: View, model: str) -> Data | None:
    if ("predicted", model) not in view.ledger:
        return None
    ledger = view.ledger
    told = {
        n: ledger.get((n, model), 0) for n in ("predicted", "answered", "defaulted", "corrected")
    }
    told |= {n: ledger.get((n, model, "prediction"), 0) for n in ("pending", "expired", "repeated")}
    for name in ("pending", "expired", "repeated"):
        told[f"answers_{name}"] = sum(ledger.get((name, m, "answer"), 0) for m in (model, ""))
    return told


def _awaits_defaults(view: View, model: str) -> list[str]:
    default = view.config.model(model).default_answer
    waiting = view.ledger.get(("pending", model, "prediction"))
    if default is None or not waiting:
        return []
    return [
        f"Predictions that wait ({waiting:,.0f}) are not counted, and most will end as "
        f"{show(default)}. So trust only the recall of the reported classes: precision is too high."
    ]


def _no_better(card: Scorecard) -> list[str]:
    accuracy, guessing = card.overall.get("accuracy"), card.overall.get("majority_accuracy")
    if accuracy is None or guessing is None or accuracy > guessing + 1e-12:
        return []
    return [
        f"Accuracy ({accuracy:.3f}) is no better than always guessing the commonest class "
        f"({guessing:.3f}). Look at recall by class."
    ]
