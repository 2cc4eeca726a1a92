"""Weak slices in words and as JSON, and the page's tab of features."""

from collections.abc import Mapping

import numpy as np

from recalld.analysis.advice.uncovered import why_left_out
from recalld.analysis.features.changes import drifts, missing_shares
from recalld.analysis.features.rows import (
    TENTHS,
    FeatureRows,
    Inputs,
    bins_of,
    inputs_of,
    number_of,
)
from recalld.analysis.features.slices import Clause, weak_slices
from recalld.analysis.features.trials import FeatureTrials, settled_only, trials_of
from recalld.analysis.query.counts import ALL
from recalld.analysis.query.view import View
from recalld.analysis.scores.card import each_card
from recalld.analysis.scores.cards import Cards
from recalld.analysis.summary.history import Question, past, time_in
from recalld.analysis.summary.shapes import (
    FeatureBin,
    FeatureRow,
    FeaturesTab,
    SliceCondition,
    WeakSlice,
)
from recalld.arrays import ratio, summed
from recalld.config.values import EVER, Window
from recalld.counts.downsampling import window_start
from recalld.counts.keys import Scope
from recalld.errors import ConfigError
from recalld.ingest.features import MISSING
from recalld.names import class_name, nearest, percent, show

METRICS = ("recall", "precision", "f1", "accuracy", "coverage")
_COUNTED = {"recall": "positives", "precision": "its predictions", "coverage": "predictions"}


class Unknowable(ConfigError):
    """The ratio cannot be known, so neither can its slices."""

    exit_status = 1


def slices_asked(view: View, model: str, asked: Mapping[str, str | None]) -> list[WeakSlice]:
    """The weak slices that the flags or query parameters ask for.

    `since` and `until` go by the prediction's time. Raises ConfigError.
    """
    metric, class_ = _ratio_asked(view, model, asked)
    question = Question.of(view.config, {k: asked.get(k) for k in ("since", "until")}, view.now)
    since, until = (
        time_in(k, asked.get(k), question.periods, view.now) for k in ("since", "until")
    )
    if not (inputs := inputs_of(view, model)):
        return []
    span = [(since or 0, until or EVER)]
    inputs = Inputs(*(rows.within(span, by_prediction=True) for rows in inputs))
    if not len(inputs.predictions if metric == "coverage" else inputs.pairs):
        return []
    settings = view.config.model(model)
    rests_on_defaults = settings.rests_on_defaults(metric, class_)
    is_part = since or until or view.ages
    cards = None
    if is_part and view.config.history and not rests_on_defaults and metric != "coverage":
        first = question.periods.start(int(inputs.pairs.predicted.min()))
        cards = past(view, model, question._replace(since=first), in_part=True).totals
    if not (cards and cards.size):
        cards = view.cards([Scope(model)], [ALL], False, rests_on_defaults)
    inputs = settled_only(inputs, settings, view.now) if rests_on_defaults else inputs
    if not (trials := trials_of(view, model, inputs, metric, class_, cards)):
        raise Unknowable(f"model {show(model)}: {_why_unknown(metric, cards)}")
    return shown_slices(trials, model, metric, class_)


def shown_slices(trials: FeatureTrials, model: str, metric: str, class_: str) -> list[WeakSlice]:
    found: list[WeakSlice] = []
    name = f"{metric} of {class_}" if class_ else "coverage" if metric == "coverage" else "accuracy"
    for conditions, sides in weak_slices(trials):
        value, rest = sides.value.tolist()
        lower, upper = trials.bounds(sides)
        share = float(sides.size[0] / sides.size.sum())
        shown = [_condition(trials.rows, each) for each in conditions]
        found.append(
            {
                "model": model,
                "metric": metric,
                "class": class_ or None,
                "conditions": [each for each, _ in shown],
                "share": share,
                "value": value,
                "lower": float(lower[0]),
                "upper": float(upper[0]),
                "rest": rest,
                "summary": f"{', '.join(words for _, words in shown)}: {name} {value:.2f} on "
                f"{percent(share)} of {_COUNTED.get(metric, 'pairs')}, {rest:.2f} elsewhere.",
            }
        )
    return found


def features_tab(view: View, model: str, window: Window, class_: str | None) -> FeaturesTab:
    metric, class_ = _ratio_asked(view, model, {"class": class_})
    tab: FeaturesTab = {
        "metric": metric,
        "class": class_ or None,
        "features": [],
        "slices": [],
        "unknown": None,
    }
    if not (inputs := inputs_of(view, model)):
        return tab
    window = window if window.span else ALL
    settings = view.config.model(model)
    start = window_start(window.span, view.now) if window.span else 0
    rests_on_defaults = settings.rests_on_defaults(metric, class_)
    inputs = settled_only(inputs, settings, view.now) if rests_on_defaults else inputs
    inputs = inputs._replace(pairs=inputs.pairs.within([(start, EVER)]))
    cards = view.cards([Scope(model)], [window], False, rests_on_defaults)
    if trials := trials_of(view, model, inputs, metric, class_, cards):
        tab["slices"] = shown_slices(trials, model, metric, class_)
    else:
        tab["unknown"] = _why_unknown(metric, cards)
    rows = inputs.predictions
    missing = missing_shares(view, model, [window])
    for at, (name, [drift]) in enumerate(
        zip(rows.features, drifts(view, rows, [window]), strict=True)
    ):
        row: FeatureRow = {
            "feature": name,
            "drift": _known(drift),
            "missing": _known(missing[name][0]) if name in missing else None,
            "bins": _bins(rows, at, start, trials),
        }
        tab["features"].append(row)
    return tab


def _bins(
    rows: FeatureRows, feature: int, start: int, trials: FeatureTrials | None
) -> list[FeatureBin]:
    """Each bin's share of the predictions before and since `start`, and the ratio in it."""
    bins = bins_of(rows.codes[feature], rows.words, TENTHS)
    bin_ = bins.of(rows.codes[feature])
    is_new = rows.time >= start
    sums = (summed(bin_, rows.weight * each, bins.size + 1)[:-1] for each in (~is_new, is_new))
    columns = [ratio(each, each.sum()) for each in sums]
    if trials:
        shares = trials.by(lambda some: bins.of(some.codes[feature]), bins.size)
        columns += (
            np.where(shares.size > 0, each, np.nan)
            for each in (shares.value, *trials.bounds(shares))
        )
    else:
        columns += [np.full(bins.size, np.nan)] * 3
    found: list[FeatureBin] = []
    for at, figures in enumerate(np.array(columns).T):
        before, now, value, lower, upper = map(_known, figures)
        if before or now:
            found.append(
                {
                    "name": bins.name(at),
                    "before": before,
                    "now": now,
                    "value": value,
                    "lower": lower,
                    "upper": upper,
                }
            )
    return found


def _known(figure: float) -> float | None:
    return None if np.isnan(figure) else float(figure)


def _ratio_asked(view: View, model: str, asked: Mapping[str, str | None]) -> tuple[str, str]:
    """The metric and class asked for. By default, the focus class's recall, or else accuracy."""
    named = class_name(asked.get("class"))
    metric = asked.get("metric")
    class_ = view.config.model(model).respelt(named) if named else view.class_in_focus(model)
    metric = metric or ("recall" if class_ else "accuracy")
    if metric not in METRICS:
        raise ConfigError(f"metric: {show(metric)} is not one of {', '.join(METRICS)}.")
    if metric in ("accuracy", "coverage"):
        return metric, ""
    if not class_:
        raise ConfigError(f"{metric} is of one class, so give `class`.")
    if named and (known := view.classes(model)) and class_ not in known:
        raise ConfigError(
            f"The model {show(model)} has no class {show(named)}.{nearest(named, known)}"
        )
    return metric, class_


def _why_unknown(metric: str, cards: Cards) -> str:
    why = " ".join(why_left_out(next(each_card(cards))))
    return f"Its {metric} cannot be known, so no slice is searched for. {why}".strip()


def _condition(rows: FeatureRows, condition: Clause) -> tuple[SliceCondition, str]:
    name = rows.features[condition.feature]
    bins = condition.bins
    chosen = np.flatnonzero(condition.chosen).tolist()
    first, last = chosen[0], chosen[-1]
    is_run = last < bins.ranges and last - first == len(chosen) - 1
    if is_run and bins.lows[first] != bins.highs[last]:
        low = number_of(bins.lows[first]) if first else None
        high = number_of(bins.highs[last]) if last < bins.ranges - 1 else None
        return {"feature": name, "from": low, "to": high}, f"`{name}` {bins.span(first, last)}"
    values = [None if bins.lows[at] == MISSING else bins.name(at) for at in chosen]
    return {
        "feature": name,
        "values": values,
    }, f"`{name}` {' or '.join(each or 'missing' for each in values)}"
