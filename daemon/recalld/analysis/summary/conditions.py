"""When the alerts about models hold. Prometheus' rules and recalld's messages both read it."""

from collections.abc import Iterator, Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from recalld.analysis.advice.uncovered import explanations
from recalld.analysis.features.rows import Inputs
from recalld.analysis.objectives.incidents import incidents_of, own_labels
from recalld.analysis.objectives.trials import Subject
from recalld.analysis.objectives.verdicts import Breach, Verdict
from recalld.analysis.query.counts import ALL
from recalld.analysis.query.view import ScopeCards, View
from recalld.analysis.scores.card import Card
from recalld.analysis.scores.metrics import METRICS
from recalld.analysis.summary.inputs import changed_inputs
from recalld.analysis.summary.shapes import ChangedInput, PredictedShare
from recalld.config.values import DAY, HOUR, MINUTE
from recalld.counts.delta import PAIRED
from recalld.counts.keys import Scope
from recalld.ingest.ledger import Stat
from recalld.names import percent

DRIFTS = [metric for metric in METRICS if metric.name in ("prediction_drift", "score_drift")]
_UNUSUAL = 1.5
"""Times the longest silence of late."""
_USUAL_EVENTS = 100

NOTABLE = 0.1
_LISTED = 10


class Condition(NamedTuple):
    """An alert whose condition holds now."""

    name: str
    """Its series is `recalld_alert_` and this."""
    labels: dict[str, str]
    value: float


class Current(NamedTuple):
    """A breach that is open, or that leads an incident which is."""

    breach: Breach
    verdict: Verdict
    leads: bool
    labels: dict[str, str]


def current_breaches(view: View) -> Iterator[Current]:
    for model in sorted({v.subject.model for v in view.verdicts if v.breached_since is not None}):
        settings = view.config.model(model)
        verdicts = {v.subject: v for v in view.verdicts_of(model)}
        every = [breach for verdict in verdicts.values() for breach in verdict.breaches]
        incidents = incidents_of(settings, list(verdicts.values()))
        leads = {i.breaches[0].subject: i.breaches[0] for i in incidents if i.is_open}
        for subject, breach in (leads | {b.subject: b for b in every if b.end is None}).items():
            labels = labels_of(subject) | own_labels(settings, subject)
            yield Current(breach, verdicts[subject], subject in leads, labels)


def labels_of(subject: Subject) -> dict[str, str]:
    model, metric, class_, kind, segment, value = subject
    labels = {"model": model, "metric": metric, "class": class_, "kind": kind}
    return labels | {"segment": segment, "value": value} if segment else labels


def why_not_judged(verdict: Verdict) -> dict[str, str] | None:
    """The labels `reason` and `remedy`, while an objective's ratio is unknown."""
    if not verdict.unknown or verdict.breached_since is not None:
        return None
    lines = " or ".join(each.config for each in explanations(verdict.unknown))
    return {"reason": verdict.unknown.why.name.lower(), "remedy": lines}


def drifting(group: ScopeCards) -> Iterator[Condition]:
    """The whole models that drift notably, each with its furthest drift in any window."""
    cards = group.cards
    furthest = np.zeros(len(group.scopes))
    for metric in (each for each in DRIFTS if each.applies(cards.settings)):
        values = np.nan_to_num(metric.values(cards, metric.series(cards)))
        furthest = np.maximum(furthest, values.reshape(len(furthest), -1).max(axis=1))
    for at in np.flatnonzero(furthest > NOTABLE).tolist():
        yield Condition("drift", {"model": group.scopes[at].model}, float(furthest[at]))


def leading_change(view: View, model: str, inputs: Inputs) -> ChangedInput | None:
    """One broken pipeline changes many inputs, and is one warning."""
    changed = changed_inputs(view, model, inputs, view.class_in_focus(model))
    return next((each for each in changed if each["warns"]), None)


def limits_reached(view: View) -> Iterator[Condition]:
    for name, used in view.limits_used.items():
        if used >= getattr(view.config.limits, name):
            yield Condition("limit_reached", {"limit": name}, used)


def stopped(view: View) -> Iterator[Condition]:
    """Each model's predictions and answers that have been silent for unusually long, in seconds."""
    silent = {
        m: n for m in view.models if (n := _unusual_silence(view, m, "prediction", 30 * MINUTE))
    }
    for model, predictions in _predictions(view, list(silent)):
        length = view.now - view.rhythms[model, "prediction"].first
        if silent[model] * predictions > _USUAL_EVENTS * length:
            yield Condition("events_stopped", {"model": model}, silent[model] / 1000)
    for model in (each for each in view.models if view.config.model(each).join):
        goes_on = view.newest.get((model, "prediction"), 0) > view.now - DAY
        if goes_on and (silence := _silence_of_answers(view, model)):
            yield Condition("answers_stopped", {"model": model}, silence / 1000)


def _unusual_silence(view: View, model: str, half: str, least: int) -> int:
    """0 if it is not."""
    if not (rhythm := view.rhythms.get((model, half))):
        return 0
    newest = view.every_newest[model, half]
    silence = view.now - newest
    return silence if silence > max(least, _UNUSUAL * rhythm.longest(newest)) else 0


def _silence_of_answers(view: View, model: str) -> int:
    if rhythm := view.rhythms.get((model, PAIRED)):
        # One load of answers does not tell when the next is due.
        is_known = view.every_newest[model, PAIRED] - rhythm.first >= 2 * HOUR
        is_known |= view.now - rhythm.first >= 9 * DAY
        return _unusual_silence(view, model, PAIRED, 6 * HOUR) if is_known else 0
    # Answers come, and have never matched.
    waiting = max(view.ledger.of(Stat.PENDING, name, "answer") for name in (model, ""))
    began = view.rhythms.get((model, "prediction"))
    if began and waiting >= _USUAL_EVENTS and not view.ledger.of(Stat.ANSWERED, model):
        return view.now - began.first if view.now - began.first > 6 * HOUR else 0
    return 0


def _predictions(view: View, models: Sequence[str]) -> Iterator[tuple[str, float]]:
    for scopes, cards in view.cards_in_groups(map(Scope, models), [ALL], scores=False):
        for scope, pairs in zip(scopes, cards.matrices.whole.pairs.tolist(), strict=True):
            yield scope.model, max(pairs, view.ledger.of(Stat.PREDICTED, scope.model))


def predicted_shares(card: Card, past: Card) -> list[PredictedShare]:
    """The classes whose share of the predictions has moved most."""
    now, ever = (
        {predicted.class_: predicted.size for predicted in each.predicted if predicted.class_}
        for each in (card, past)
    )
    predictions = sum(now.values())
    before = sum(ever.values()) - sum(now.values())
    rows: list[PredictedShare] = [
        {
            "class": name,
            "share": now.get(name, 0) / predictions,
            "usual": (n - now.get(name, 0)) / before if before >= 1 else None,
        }
        for name, n in ever.items()
        if predictions and not card.settings.multilabel
    ]
    return sorted(rows, key=lambda row: -abs(row["share"] - (row["usual"] or 0)))[:_LISTED]


def drift_in_words(card: Card, past: Card) -> str | None:
    """A sentence on what has drifted. None unless that is worth a look."""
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
