"""A comparison as data, for `compare`, `GET /v1/compare` and the page."""

from collections.abc import Iterator, Mapping
from math import isfinite

import numpy as np

from recalld.analysis.advice.uncovered import uncovered_in_words
from recalld.analysis.query.comparisons import Comparison, configured
from recalld.analysis.query.view import View
from recalld.analysis.scores.differences import BY_CLASS, RATIOS, Difference
from recalld.analysis.summary.breaches import mistake
from recalld.analysis.summary.shapes import Compared, DifferenceRow, Mistake
from recalld.config.values import Window
from recalld.counts.keys import Scope
from recalld.counts.plan import keeps_trail
from recalld.errors import ConfigError
from recalld.ingest.parsing.times import iso
from recalld.names import class_name, listed, nearest, show, some

_MOST_CLASSES = 10
_MOST_EXAMPLES = 10
_GROWTHS = np.geomspace(1.02, 1e6, 300).tolist()


def comparisons(view: View, asked: Mapping[str, str | None]) -> list[Compared]:
    """The comparisons that the flags or query parameters ask for. Raises ConfigError."""
    model = _known(view, asked.get("model") or "")
    settings = view.config.model(model)
    metric = asked.get("metric")
    if settings.multilabel:
        raise ConfigError(f"model {show(model)} is `multilabel`, and such models are not compared.")
    named = class_name(asked.get("class"))
    class_ = settings.respelt(named) if named else view.class_in_focus(model)
    if named and class_ not in (known := {*view.classes(model), *settings.classes}):
        raise ConfigError(f"model {show(model)} has no class {show(named)}.{nearest(named, known)}")
    metric = metric or ("recall" if class_ else "accuracy")
    if metric not in RATIOS:
        raise ConfigError(f"metric: {show(metric)} is not one of {', '.join(RATIOS)}.")
    if metric in BY_CLASS and not class_:
        raise ConfigError(f"{metric} is of one class. Say which.")
    margin = _margin(asked.get("margin") or "0")
    anyway = (asked.get("anyway") or "").lower() not in ("", "0", "false", "no")
    return [
        _compared(
            Comparison(view, own, base, _window(view, own, base, asked.get("window")), anyway),
            metric,
            class_,
            margin,
        )
        for own, base in _sides(view, model, asked)
    ]


def _known(view: View, model: str) -> str:
    if model not in view.models:
        raise ConfigError(f"There is no model {show(model)}.{nearest(model, view.models)}")
    return model


def _margin(text: str) -> float:
    try:
        margin = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        margin = -1
    if not 0 <= margin < 1:
        raise ConfigError(f"margin: {show(text)} is not a share from 0 to 1, such as 0.01.")
    return margin


def _sides(view: View, model: str, asked: Mapping[str, str | None]) -> list[tuple[Scope, Scope]]:
    baseline = asked.get("baseline")
    value = asked.get("value")
    sides = list(configured(view, model))
    segment, equals, of_segment = (baseline or "").partition("=")
    if equals and segment in view.config.model(model).segments:
        base = Scope(model, segment, of_segment)
        sides = [(s, base) for s in view.segments(model) if s.segment == segment and s != base]
    elif baseline:
        sides = [(Scope(model), Scope(baseline))]
    if not sides:
        raise ConfigError(
            f"There is nothing to compare {show(model)} with. Name a baseline that has run "
            f"beside it."
        )
    base = sides[0][1]
    values = [
        scope.value for scope in view.segments(model, retired=True) if scope.segment == base.segment
    ]
    for name in filter(None, (base.value, value)):
        if name not in values:
            raise ConfigError(
                f"model {show(model)} has no such value as {show(name)}.{nearest(name, values)}"
            )
    sides = [each for each in sides if value in (None, "", each[0].value) and each[0] != base]
    if not sides:
        raise ConfigError("Nothing can be its own baseline.")
    if view.config.model(_known(view, base.model)).multilabel:
        raise ConfigError(
            f"model {show(base.model)} is `multilabel`, and such models are not compared."
        )
    return sides


def _window(view: View, own: Scope, base: Scope, name: str | None) -> Window:
    """The window to compare in. Without a trail, only one of time can tell when both ran."""
    window = view.windows.get(name or "all")
    if window is None:
        raise ConfigError(f"There is no window {show(name)}. There are {', '.join(view.windows)}.")
    if window.last:
        raise ConfigError(
            f"The window {window.name} holds each model's own last pairs, which may be from "
            "different times, so it is not compared. Choose a window of time, or `all`."
        )
    trails = all(keeps_trail(view.config, scope.model) for scope in (own, base))
    if window.span or trails:
        return window
    longest = max(view.config.every_window, key=lambda each: each.span)
    if not longest.span:
        raise ConfigError("A comparison needs a window of time, or `baseline` in the config.")
    return longest


def _compared(found: Comparison, metric: str, class_: str | None, margin: float) -> Compared:
    own, base = found.own, found.base
    shown = [class_] if class_ else found.classes[:_MOST_CLASSES]
    rows = [
        _row(found, ratio, name, _entry(each, names, name), margin)
        for ratio, names, each in found.differences()
        for name in (shown if ratio in BY_CLASS else [""])
    ]
    gate = next(row for row in rows if row["metric"] == metric)
    ours, theirs = (float(each.sum()) for each in found.matched(False).pairs)
    return {
        "model": own.model,
        "segment": own.segment or None,
        "value": own.value or None,
        "baseline": base.value or base.model,
        "window": found.window.name,
        "kind": "paired" if found.joint else "unpaired",
        "pairs": ours,
        "baseline_pairs": theirs,
        "margin": margin,
        **gate,
        "summary": _in_words(found, gate, margin) + _worse_elsewhere(gate, rows),
        "ratios": rows,
        "notes": list(_notes(found)),
        "examples": {"wins": _examples(found, True), "losses": _examples(found, False)},
    }


def _entry(each: Difference, names: list[str], name: str) -> Difference:
    at = names.index(name) if name in names else None
    return Difference(
        *(np.full(1, np.nan) if at is None else column[at : at + 1] for column in each)
    )


def _row(
    found: Comparison, metric: str, class_: str, entry: Difference, margin: float
) -> DifferenceRow:
    figures = (
        float(each[0]) for each in (entry.own, entry.base, entry.value, entry.lower, entry.upper)
    )
    own, base, value, lower, upper = (each if isfinite(each) else None for each in figures)
    row: DifferenceRow = {
        "metric": metric,
        "class": class_ or None,
        "ratio": own,
        "baseline_ratio": base,
        "difference": value,
        "lower": lower,
        "upper": upper,
        "verdict": "undecided",
    }
    if value is None or lower is None or upper is None:
        row["why"], when = found.why_absent(metric, class_)
        for model, each in found.matched(found.waits(metric, class_)).uncovered[:1]:
            row["why"] += f" For {show(model)}, {uncovered_in_words([each])}."
        if when:
            row["known_from"] = iso(when)
        return row
    ours, theirs, (pairs, _), *_ = found.matched(found.waits(metric, class_))
    if lower >= -margin or upper < -margin:
        row["verdict"] = "better" if lower > 0 else "no worse" if lower >= -margin else "worse"
    elif times := next((t for t in _GROWTHS if entry.radius(t)[0] < abs(value + margin)), None):
        row["more_answers"] = int(float(f"{max(1, (times - 1) * pairs.sum()):.2g}"))
    if found.joint and metric in ("recall", "accuracy"):
        pairs = pairs * (ours.answer == found.classes.index(class_)) if class_ else pairs
        won, lost = (side.answer == side.prediction for side in (ours, theirs))
        row["wins"], row["losses"], row["ties"] = (
            int(pairs[each].sum()) for each in (won & ~lost, lost & ~won, won == lost)
        )
    return row


def _in_words(found: Comparison, row: DifferenceRow, margin: float) -> str:
    own, base = (scope.value or scope.model for scope in (found.own, found.base))
    ratio = _name(row)
    if "why" in row:
        when = f" It will be known from {row['known_from']}." if "known_from" in row else ""
        return f"Undecided on {ratio}. {row['why']}{when}"
    each = f"{row['difference']:+.3f}, from {row['lower']:+.3f} to {row['upper']:+.3f}"
    if row["verdict"] != "undecided":
        within = {"no worse": f", within {margin:g}", "worse": f", by more than {margin:g}"}
        text = within.get(row["verdict"], "") if margin else ""
        return f"{own} is {row['verdict']} than {base} on {ratio}{text}: {each}."
    advice = (
        f"If that difference holds, about {row['more_answers']:,} more answers would decide it."
        if "more_answers" in row
        else "The two are so close that more answers may never decide it. If a small loss would "
        f"do no harm, allow a margin of, say, {margin + 0.01:g}."
    )
    return f"Undecided on {ratio}: {each}. {advice}"


def _worse_elsewhere(gate: DifferenceRow, rows: list[DifferenceRow]) -> str:
    worse = [_name(row) for row in rows if row["verdict"] == "worse"]
    return f" But it is worse on {listed(worse)}." if worse and gate["verdict"] != "worse" else ""


def _name(row: DifferenceRow) -> str:
    return row["metric"].replace("_f1", " F1") + (f" of {row['class']}" if row["class"] else "")


def _notes(found: Comparison) -> Iterator[str]:
    config = found.view.config
    own = found.own
    base = found.base
    if found.window.span and not all(keeps_trail(config, each.model) for each in (own, base)):
        yield (
            f"This is over {found.window.name}. To compare them over all that both have run, set "
            "`baseline` in the config."
        )
    if found.anyway and not found.ran_together:
        yield "They never ran at the same time, so a difference may be the traffic's."
    if found.unshared:
        yield f"They are compared on the classes that they share, so not on {some(found.unshared)}."
    related = (
        config.baseline_of(own.model) == base.model or config.baseline_of(base.model) == own.model
    )
    if not own.segment and not related and all(config.model(s.model).join for s in (own, base)):
        yield "If they predict the same ids, set `baseline` in the config to compare them on those."


def _examples(found: Comparison, won: bool) -> list[Mistake]:
    if not found.joint:
        return []
    holder, other = found.joint.model, found.joint.value
    own = [
        each
        for each in found.view.examples(holder)
        if each.names.versus
        and each.names.versus[0] == other
        and (each.names.answer == each.names.prediction) == (won == (holder == found.own.model))
        and (not found.window.span or each.time >= found.view.now - found.window.span)
    ]
    return [
        mistake(found.view, each) for each in sorted(own, key=lambda e: -e.time)[:_MOST_EXAMPLES]
    ]
