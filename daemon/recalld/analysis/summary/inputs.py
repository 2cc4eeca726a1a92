"""A model's changed inputs: what each should do to recall, and how it is told."""

from datetime import datetime
from operator import itemgetter

import numpy as np

from recalld.analysis.features.changes import BREAKS, FeatureChange, changes_in
from recalld.analysis.features.rows import Inputs
from recalld.analysis.features.trials import FeatureTrials, trials_of
from recalld.analysis.query.counts import ALL
from recalld.analysis.query.view import View
from recalld.analysis.summary.shapes import ChangedInput
from recalld.arrays import ratio
from recalld.config.values import DAY
from recalld.counts.keys import Scope
from recalld.ingest.parsing.times import iso
from recalld.names import percent

_HARMFUL = -0.02
_MOSTLY_KNOWN = 0.8
_UNKNOWN_EFFECT = -0.3
"""For ranking alone: what is feared of traffic that no pair tells of."""


def changed_inputs(
    view: View, model: str, inputs: Inputs, class_: str | None, at: int | None = None
) -> list[ChangedInput]:
    """The features that have changed as of a time, by default now.

    Broken ones lead, and then those that should harm most.
    """
    rows = inputs.predictions if at is None else inputs.predictions.within([(0, at + 1)])
    is_recent = len(rows) and rows.time[-1] > (at or view.now) - DAY
    if not (changes := list(changes_in(rows)) if is_recent else []):
        return []
    metric = "recall" if class_ else "accuracy"
    cards = view.cards([Scope(model)], [ALL], scores=False)
    trials = trials_of(view, model, inputs, metric, class_ or "", cards)
    found: list[tuple[float, ChangedInput]] = []
    for change in changes:
        effect = _effect(change, trials) if trials and change.kind != "scale" else None
        text = _in_words(view, rows.features[change.feature], change)
        if effect is not None:
            about = f"recall of {class_}" if class_ else "accuracy"
            moves = "should not move" if abs(effect) < 0.005 else f"should move by {effect:+.2f}"
            text += f" By that alone, {about} {moves}."
        matters = change.kind != "distribution" or effect is None or effect <= _HARMFUL
        row: ChangedInput = {
            "feature": rows.features[change.feature],
            "change": change.kind,
            "since": iso(change.since),
            "effect": effect,
            "warns": change.is_unusual and matters,
            "summary": text,
        }
        found.append((_rank(change, effect), row))
    return [row for _, row in sorted(found, key=itemgetter(0))]


def _rank(change: FeatureChange, effect: float | None) -> float:
    """Broken inputs keep the order of their names, so that one of them leads throughout."""
    if change.kind in BREAKS:
        return -1
    moved = float(abs(change.after - change.before).sum() / 2)
    return _UNKNOWN_EFFECT * moved if effect is None else effect


def _effect(change: FeatureChange, trials: FeatureTrials) -> float | None:
    """How far a feature's new mix alone would move the ratio.

    None if much of the new traffic is of values that have had no pair.
    """
    trials = trials.take(trials.rows.predicted < change.since)
    past = trials.by(lambda rows: change.bins.of(rows.codes[change.feature]), change.bins.size)
    growth = np.nan_to_num(ratio(change.after, change.before))
    is_known = (change.before > 0) & (past.size > 0)
    if change.after[is_known].sum() < _MOSTLY_KNOWN:
        return None
    return float((growth * past.hits).sum() / (growth * past.size).sum() - past.total().value[0])


def _in_words(view: View, name: str, change: FeatureChange) -> str:
    zone = view.config.timezone
    onset, now = (datetime.fromtimestamp(each / 1000, zone) for each in (change.since, view.now))
    since = f"since {onset:{'' if onset.date() == now.date() else '%Y-%m-%d '}%H:%M %Z}"
    was, share = change.before[change.bin], change.after[change.bin]
    moved = f"in {percent(share)}, {'up' if share > was else 'down'} from {percent(was)}, {since}"
    value = change.bins.name(change.bin) if view.has_details else "a certain value"
    if change.kind == "missing":
        return f"`{name}` is missing {moved}."
    if change.kind == "scale":
        size = float(f"{max(change.scale, 1 / change.scale):.2g}")
        way = "large" if change.scale > 1 else "small"
        return f"`{name}` is about {size:,.10g} times as {way} {since}. Has its unit changed?"
    if change.kind == "new":
        return f"`{name}` is {value}, which is new, in {percent(share)} {since}."
    return f"`{name}` is {value} {moved}."
