"""One model in one window."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import NamedTuple, cast

import numpy as np

from recalld.analysis.advice import warnings
from recalld.analysis.features.rows import inputs_of
from recalld.analysis.objectives.verdicts import Verdict
from recalld.analysis.query.counts import ALL
from recalld.analysis.query.view import View
from recalld.analysis.scores.card import Card, Cell, each_card
from recalld.analysis.scores.cards import Judge
from recalld.analysis.scores.intervals import wilson_lower
from recalld.analysis.summary.absent import absent, observed, reason, unknown
from recalld.analysis.summary.breaches import explained, incidents, mistake
from recalld.analysis.summary.conditions import drift_in_words, predicted_shares
from recalld.analysis.summary.curves import (
    accuracy_by_coverage,
    curves,
    has_enough_positives,
    met_by,
)
from recalld.analysis.summary.gaps import shown_gaps
from recalld.analysis.summary.history import trend
from recalld.analysis.summary.inputs import changed_inputs
from recalld.analysis.summary.overview import FOUR_RATIOS, four_ratios, states_of
from recalld.analysis.summary.shapes import (
    Agreement,
    Basis,
    Detail,
    Goal,
    Grid,
    Judged,
    JudgeRow,
    Ratios,
    ReviewerRow,
    SegmentRow,
    Sides,
)
from recalld.config.model import Sampling, SegmentBaseline
from recalld.counts.keys import Scope
from recalld.ingest.ledger import Stat
from recalld.ingest.parsing.times import iso
from recalld.names import in_order

_MATRIX_CLASSES = 20
_LISTED = 10


class Chosen(NamedTuple):
    """What the page's reader has chosen, beside the model, window and class."""

    threshold: float | None
    breach: Mapping[str, str]
    """Parts of a breach's subject, as an alert's link gives them."""


def detail(
    view: View, model: str, window: str, class_: str | None = None, live: Chosen | None = None
) -> Detail:
    """All that is said of one model in one window.

    `class_` is the class that the four ratios are about. `live` adds what the page shows.
    """
    card, past = each_card(view.cards([Scope(model)], [view.windows[window], ALL]))
    class_ = class_ or view.class_in_focus(model)
    mistakes = [cell for cell in _cells(card) if cell.answer != cell.prediction]
    ratios = four_ratios(card, class_)
    states = states_of(view, model)
    is_weighted = card.cells() != card.cells(observed=True)
    reply: Detail = {
        "model": model,
        "window": window,
        "class": class_,
        "positive": card.settings.positive_class,
        "ratios": ratios,
        "absent": absent(card, ratios, class_, window),
        "scores": card.overall,
        "classes": [
            {"class": name, **card.of_class(name), **card.outcomes(name)} for name in card.rows
        ],
        "matrix": confusion_grid(card),
        "confusions": [
            {"answer": a, "prediction": p, "weight": w} for a, p, w in mistakes[:_LISTED]
        ],
        "objectives": [
            _objective(view, v, states[v.subject], card) for v in view.verdicts_of(model)
        ],
        "segments": _segments(view, model, window, class_),
        "curves": curves(card, live.threshold if live else None),
        "trend": trend(view, model, window, class_) if live else None,
        "join": _join(view, model),
        "basis": _basis(view, model, card),
        "unit": "estimated predictions" if is_weighted else "pairs",
        "warnings": [
            *(each.message for each in warnings.uncovered(model, card)),
            *(each.message for each in warnings.about_the_scores(model, card)),
            *warnings.why_empty(view, model, window, card),
            *warnings.why_no_pairs(view, model, window, card),
            *(each.message for each in warnings.reused_ids(view, model)),
            *(each.message for each in warnings.about_the_features(view, model)),
            *(each.message for each in warnings.sent_late(view, model)),
            *_no_better(card),
            *(each.message for each in warnings.about_the_model(view, model, past) if past.pairs),
            *warnings.judge_has_moved(card, past),
            *(advice for _, advice in warnings.reviews_needed(view, model)),
            *warnings.unseen_class(view, model, class_),
        ],
        "calibration": card.reliability,
        "predicted": predicted_shares(card, past),
        "drift_summary": drift_in_words(card, past),
    }
    if (picker := view.config.picker_of(model)) is not None and view.sees(picker):
        stats = {
            "open": Stat.OPEN_PICKS,
            "picked": Stat.PICKED,
            "unpicked_answers": Stat.UNPICKED_ANSWERS,
        }
        reply["reviews"] = {
            "model": picker,
            **{n: view.ledger.of(s, picker) for n, s in stats.items()},
        }
    if card.settings.abstain and (points := accuracy_by_coverage(card)):
        reply["accuracy_by_coverage"] = points
    if seen := observed(card, class_):
        reply["observed"] = seen
    if reasons := unknown(card):
        reply["unknown"] = reasons
    if of_groups := shown_gaps(view, model, view.windows[window], class_):
        reply["gaps"] = of_groups
    if of_judges := judged(card, class_):
        reply["judged"] = of_judges
    if of_people := agreement(view, model, card):
        reply["agreement"] = of_people
    if card.settings.features:
        inputs = inputs_of(view, model)
        reply["changed_inputs"] = changed_inputs(view, model, inputs, class_) if inputs else []
    if live:
        own = [e for e in view.examples(model) if not (e.names.versus or e.tied)]
        reply["examples"] = [
            mistake(view, each) for each in sorted(own, key=lambda e: -e.time)[:_LISTED]
        ]
        wanted = dict(live.breach)
        if class_ and wanted.get("metric") in ("recall", "precision", "f1"):
            wanted["class"] = class_
        reply["incidents"], reply["breaches"] = incidents(view, model, wanted)
        reply["repairs"] = [(iso(a), iso(b)) for a, b in view.plan.repairs.get(model, ())]
        reply["sides"] = _sides(view, model)
    return reply


def _sides(view: View, model: str) -> Sides:
    values = defaultdict[str, list[str]](list)
    baseline = view.baseline_of(model)
    for scope in view.segments(model):
        values[scope.segment].append(scope.value)
    if isinstance(baseline, SegmentBaseline):
        baseline = f"{baseline.segment}={baseline.value}"
    return {"values": values, "baseline": baseline}


def _cells(card: Card) -> list[Cell]:
    return card.cells() if card.cards.has_cells[card.at] and not card.settings.multilabel else []


def _objective(view: View, verdict: Verdict, state: str, card: Card) -> Goal:
    _, metric, class_, kind, segment, value = verdict.subject
    row: Goal = {
        "metric": metric,
        "class": class_,
        "kind": kind,
        "segment": segment,
        "value": value,
        "state": state,
        "target": verdict.target,
        "evidence": verdict.evidence,
        "since": None if verdict.breached_since is None else iso(verdict.breached_since),
    }
    if verdict.unknown:
        row["unknown"] = reason(verdict.unknown)
    about_scores = (metric, class_, segment) == ("recall", card.settings.positive_class, "")
    if not (about_scores and card.curve and verdict.target):
        return row
    # An open breach may give its own, from the scores since its onset. There must be only one.
    its_own = verdict.breached_since and explained(view, verdict.breaches[-1], verdict).get(
        "met_by"
    )
    if its_own:
        row["met_by"] = its_own
    elif has_enough_positives(card):
        row["met_by"] = met_by(card.curve, verdict.target, card.settings.score_scale)
    return row


def confusion_grid(card: Card) -> Grid | None:
    """The confusion matrix, or its corner for the classes of the commonest mistakes."""
    if not (cells := _cells(card)):
        return None
    mistakes = [cell for cell in cells if cell.answer != cell.prediction]
    worst = list(dict.fromkeys([*(name for cell in mistakes for name in cell[:2]), *card.rows]))
    listed = {name: at for at, name in enumerate(card.settings.classes)}
    shown = sorted(worst[:_MATRIX_CLASSES], key=lambda name: (listed.get(name, 0), *in_order(name)))
    weights = {cell[:2]: cell.weight for cell in cells}
    rows = [[weights.get((answer, prediction), 0) for prediction in shown] for answer in shown]
    return {"classes": shown, "rows": rows, "left_out": len(worst) - len(shown)}


def _segments(view: View, model: str, window: str, class_: str | None) -> list[SegmentRow]:
    """Worst first, by the top of the interval: a small sample has to be far worse to lead."""
    rows: list[SegmentRow] = [
        {"segment": scope.segment, "value": scope.value, **_of_segment(card, class_)}
        for scopes, cards in view.cards_in_groups(
            view.segments(model), [view.windows[window]], scores=False
        )
        for scope, card in zip(scopes, each_card(cards, FOUR_RATIOS), strict=True)
        if card.pairs
    ]
    return sorted(
        rows, key=lambda r: r.get("recall_upper", 2) if class_ else r.get("accuracy_upper", 2)
    )


def _of_segment(card: Card, class_: str | None) -> Ratios:
    """A segment value's ratios. With no class, they are means over the classes that it has."""
    found = four_ratios(card, class_)
    if class_:
        return found
    own = [each for each in map(card.of_class, card.rows) if "recall" in each]

    def mean(name: str) -> float | None:
        is_known = own and f"macro_{name}" in card.overall
        return fmean(each.get(name, 0) for each in own) if is_known else None

    overall = {name: value for name, value in found.items() if name.startswith(("acc", "samples"))}
    return cast(Ratios, overall | {name: mean(name) for name in ("precision", "recall", "f1")})


def _join(view: View, model: str) -> dict[str, float] | None:
    ledger = view.ledger
    of_halves = (Stat.PENDING, Stat.EXPIRED, Stat.REPEATED)
    if not ledger.of(Stat.PREDICTED, model):
        return None
    figures = {
        s.value: ledger.of(s, model)
        for s in (Stat.PREDICTED, Stat.ANSWERED, Stat.DEFAULTED, Stat.CORRECTED)
    }
    figures |= {s.value: n for s in (Stat.WITHHELD, Stat.UNUSABLE) if (n := ledger.of(s, model))}
    figures |= {stat.value: ledger.of(stat, model, "prediction") for stat in of_halves}
    for stat in of_halves:
        figures[f"answers_{stat}"] = sum(ledger.of(stat, name, "answer") for name in (model, ""))
    return figures


def _basis(view: View, model: str, card: Card) -> list[Basis]:
    if not Sampling.UNEVEN & view.sampling(model):
        return []
    return [
        {
            "prediction": s.class_,
            "pairs": s.pairs,
            "stands_for": None if s.why else s.stands_for,
            "withheld": s.withheld,
        }
        for s in card.predicted
    ]


def _no_better(card: Card) -> Iterator[str]:
    accuracy, guessing = card.overall.get("accuracy"), card.overall.get("majority_accuracy")
    if accuracy is not None and guessing is not None and accuracy <= guessing + 1e-12:
        yield (
            f"Accuracy ({accuracy:.3f}) is no better than always guessing the commonest class "
            f"({guessing:.3f}). Look at recall by class."
        )


def judged(card: Card, class_: str | None) -> Judged | None:
    if not card.settings.judges:
        return None
    by_class = card.judged
    judging = card.cards.judging
    scores = card.overall | by_class.get(class_ or "", {})
    rows: list[JudgeRow] = [
        _judge_row(name, each, card)
        for name, each in (judging.by_name if judging else {}).items()
        if each.verdicts[card.at]
    ]
    return {
        "model": _after("judged_", scores),
        "judge": _after("judge_", scores),
        "classes": [{"class": name, **each} for name, each in by_class.items()],
        "judges": rows,
    }


def _judge_row(name: str, judge: Judge, card: Card) -> JudgeRow:
    verdicts, checked, accuracy = (float(each[card.at]) for each in judge)
    row: JudgeRow = {"judge": name, "verdicts": verdicts, "checked": checked, "accuracy": None}
    if card.whole and checked:
        shares = np.array([accuracy, 1 - accuracy])
        lower, under = wilson_lower(shares * checked, np.full(2, checked)).tolist()
        row |= {"accuracy": accuracy, "accuracy_lower": lower, "accuracy_upper": 1 - under}
    return row


def _after(prefix: str, scores: dict[str, float]) -> dict[str, float]:
    return {name.removeprefix(prefix): v for name, v in scores.items() if name.startswith(prefix)}


def agreement(view: View, model: str, card: Card) -> Agreement | None:
    """The reviewers' figures are since the start, and the least agreed with come first."""
    if not view.config.names_reviewers:
        return None
    compared, agreed = (view.ledger.by_about(stat, model) for stat in (Stat.COMPARED, Stat.AGREED))
    rows: list[ReviewerRow] = [
        {"reviewer": name, "compared": times, "agreement": agreed.get(name, 0) / times}
        for name, times in compared.items()
        if times
    ]
    if not (rows or "reviewer_agreement" in card.overall):
        return None
    tied = sorted((e for e in view.examples(model) if e.tied), key=lambda each: -each.time)
    return {
        "all_agree": card.overall.get("reviewer_agreement"),
        "disputed": view.ledger.of(Stat.DISPUTED, model),
        "disputed_ids": [each.id for each in tied if each.id],
        "reviewers": sorted(rows, key=lambda row: (row["agreement"], row["reviewer"])),
    }
