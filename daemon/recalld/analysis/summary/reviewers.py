"""Who answered for a model: its judges, and how its people agree."""

import numpy as np

from recalld.analysis.query.view import View
from recalld.analysis.scores.card import Card
from recalld.analysis.scores.cards import Judge
from recalld.analysis.scores.intervals import wilson_lower
from recalld.analysis.summary.shapes import Agreement, Judged, JudgeRow, ReviewerRow
from recalld.ingest.ledger import Stat


def judged(card: Card, class_: str | None) -> Judged | None:
    if not card.settings.judges:
        return None
    by_class, judging = card.judged, card.cards.judging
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
