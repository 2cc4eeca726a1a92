"""A model's ratios over time: a row for each period of its history, or a point for each slice."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from recalld.analysis.advice.uncovered import why_left_out
from recalld.analysis.query.counts import Stretch
from recalld.analysis.query.past import Past, past_of
from recalld.analysis.query.view import View
from recalld.analysis.scores.card import each_card
from recalld.analysis.summary.overview import FOUR_RATIOS, four_ratios
from recalld.analysis.summary.shapes import PeriodPoint, Point, Ratios, Trend
from recalld.config.settings import Config
from recalld.config.values import EVER, milliseconds, time_zone
from recalld.counts.keys import Scope
from recalld.counts.periods import Periods
from recalld.counts.plan import slice_length
from recalld.errors import ConfigError
from recalld.names import class_name, in_order, show

HistoryRow = dict[str, str | float | bool | None]
RATIOS = [
    name + end
    for name in ("precision", "recall", "f1", "accuracy")
    for end in ("", "_lower", "_upper")
]
_OUTCOMES = ("tp", "fp", "fn", "tn")

_WIDEST = 0.35
"""A point takes in so many slices that its interval is about this wide at most."""


class Question(NamedTuple):
    """Which periods, class and segment of the history are asked for."""

    periods: Periods
    since: int | None
    until: int
    now: int
    segment: str = ""
    value: str | None = None
    class_: str | None = None
    kept_from: int = -EVER

    @classmethod
    def of(cls, config: Config, asked: dict[str, str | None], now: int) -> "Question":
        """The Question that the flags or query parameters ask. Raises ConfigError."""
        by = asked.get("by") or "day"
        zone = asked.get("timezone")
        if by not in ("hour", "day", "week", "month"):
            raise ConfigError(f"by: {show(by)} is not hour, day, week or month.")
        try:
            periods = Periods(by, time_zone(zone or config.timezone))  # type: ignore[arg-type]
        except ValueError as error:
            raise ConfigError(f"timezone: {error}.") from None
        since, until = (time_in(key, asked.get(key), periods, now) for key in ("since", "until"))
        if since is not None and since >= (now + 1 if until is None else until):
            raise ConfigError(f"since: it must come before {'now' if until is None else 'until'}.")
        last = periods.start(now if until is None else min(now, until - 1))
        segment, _, value = (asked.get("segment") or "").partition("=")
        if segment and not any(segment in model.segments for model in config.every_model):
            raise ConfigError(f"segment: {show(segment)} is not one of `segments` in the config.")
        since = None if since is None else periods.start(since)
        class_ = class_name(asked.get("class"))
        return cls(periods, since, periods.end(last), now, segment, value or None, class_)


def past(view: View, model: str, asked: Question, in_part: bool = False) -> Past:
    """Raises ConfigError if some periods cannot be told apart, unless the rest will do."""
    between = (-EVER if asked.since is None else asked.since), asked.until
    days = view.counts.blocks.history(model, max(between[0], asked.kept_from), asked.until)
    found = past_of(view, model, asked.segment, days, asked.periods, between)
    if found.too_coarse_until and not in_part and (asked.since is not None or not found.starts):
        raise ConfigError(why_too_coarse(found, asked))
    return found


def why_too_coarse(found: Past, asked: Question) -> str:
    periods = asked.periods
    return (
        f"Before {periods.name(found.too_coarse_until or 0)}, the history is kept in days or hours "
        f"that lie across the {periods.by}s of {periods.zone}, so it cannot be shown in those. "
        "Ask from then on, or by day in the `history.timezone` that the daemon had then."
    )


def history_rows(found: Past, asked: Question) -> Iterator[HistoryRow]:
    """A ratio that cannot be known is None."""
    only = asked.class_ and found.cards.settings.respelt(asked.class_)
    cards = each_card(found.cards, RATIOS)
    for at, (scope, start, card) in enumerate(zip(found.scopes, found.starts, cards, strict=True)):
        if asked.value not in (None, scope.value):
            continue
        about: HistoryRow = {"model": scope.model, "period": asked.periods.name(start)}
        about |= {"segment": scope.segment, "value": scope.value} if scope.segment else {}
        sizes = {"predictions": found.predictions[at], "samples": _whole(card.pairs)}
        seen = {
            *card.rows,
            *(predicted.class_ for predicted in card.predicted if predicted.predictions),
        } - {""}
        why = " ".join(why_left_out(card))
        for name in [only] if only else sorted(seen, key=in_order):
            scores = card.overall | card.of_class(name)
            outcomes = card.outcomes(name)
            yield {
                **about,
                "class": name,
                **sizes,
                "complete": found.complete[at],
                **{key: _whole(outcomes[key]) if outcomes else None for key in _OUTCOMES},
                **{key: scores.get(key) for key in RATIOS},
                **({"late": found.late[at]} if found.late[at] else {}),
                **({"repaired": True} if found.repaired[at] else {}),
                **({"left_out": why} if why else {}),
            }


def period_points(
    found: Past, asked: Question, class_: str | None, value: str = ""
) -> list[PeriodPoint]:
    """The four ratios of each period that holds something, for one value of the segment."""
    periods = asked.periods
    points: list[PeriodPoint] = [
        {
            "time": found.starts[card.at],
            "end": periods.end(found.starts[card.at]),
            "period": periods.name(found.starts[card.at]),
            "predictions": found.predictions[card.at],
            "complete": found.complete[card.at],
            "late": found.late[card.at],
            "repaired": found.repaired[card.at],
            "silence": None,
            **four_ratios(card, class_),
        }
        for card in each_card(found.cards, FOUR_RATIOS)
        if found.scopes[card.at].value == value
    ]
    # The period that is under way may have only just begun.
    until = min(asked.until, periods.start(asked.now))
    for point, resumes in zip(points, [*(p["time"] for p in points[1:]), until], strict=False):
        if point["end"] < resumes:
            point["silence"] = periods.name(point["end"]), periods.name(periods.start(resumes - 1))
    return points


def row_count(found: Past, asked: Question) -> int:
    """At most."""
    return found.cards.size if asked.class_ else len(found.cards.matrices.rows.window)


def _whole(amount: float) -> float:
    return int(amount) if amount.is_integer() else amount


def time_in(key: str, text: str | None, periods: Periods, now: int) -> int | None:
    if not text:
        return None
    with suppress(ValueError):
        return max(0, now - milliseconds(text))
    with suppress(ValueError, OverflowError):
        # In a query, the + of a zone arrives as a space.
        moment = datetime.fromisoformat(re.sub(r"(:\d\d) (\d\d:?\d\d)$", r"\1+\2", text.strip()))
        return max(0, int(moment.replace(tzinfo=moment.tzinfo or periods.zone).timestamp() * 1000))
    raise ConfigError(f"{key}: {show(text)} is no time. Write it like 2025-11-02, or 90d for ago.")


def trend(view: View, model: str, name: str, class_: str | None) -> Trend | None:
    """A model's ratios slice by slice, for the page's chart.

    It borrows a longer window if its own is no span of time, or began after an open drop.
    """
    onsets = [b.onset for v in view.verdicts_of(model) for b in v.breaches if b.end is None]
    wanted = max(view.windows[name].span or EVER, view.now - min(onsets, default=view.now))
    spans = sorted(view.config.every_window, key=lambda each: each.span)
    window = next((each for each in spans if each.span >= wanted), spans[-1])
    if not window.span:
        return None
    [whole] = each_card(view.cards([Scope(model)], [window], scores=False), FOUR_RATIOS)
    ratios = four_ratios(whole, class_)
    width = ratios.get("recall_upper", 0) - ratios.get("recall_lower", 0)
    starts = np.unique(view.counts.samples(Scope(model), window)[1].time)
    length = slice_length(window.span)
    ranges = _ranges(starts.tolist(), length, max(1, int((_WIDEST / max(width, 0.01)) ** 2)))
    cards = view.cards([Scope(model)], [Stretch([each], window) for each in ranges], scores=False)
    # A short stretch may lack the very predictions that make the window's ratio unknown.
    unknown = [name for name, value in ratios.items() if value is None]
    points: list[Point] = [
        {"time": start, "end": end, **_without(four_ratios(card, class_), unknown)}
        for (start, end), card in zip(ranges, each_card(cards, FOUR_RATIOS), strict=True)
        if card.pairs
    ]
    has_just_begun = len(points) > 1 and points[-1]["time"] + length > view.now
    if has_just_begun and points[-1]["samples"] < points[-2]["samples"] / 2:
        points.pop()  # it would draw a spike of noise
    return {
        "window": window.name,
        "start": view.now - window.span,
        "end": view.now,
        "points": points,
    }


def _without(ratios: Ratios, names: list[str]) -> Ratios:
    kept = {key: value for key, value in ratios.items() if not key.startswith(tuple(names))}
    return cast(Ratios, kept | dict.fromkeys(names))


def _ranges(starts: list[int], length: int, most: int) -> list[tuple[int, int]]:
    """Parts the time that the slices cover into about equal stretches of whole slices.

    >>> _ranges([0, 10, 50], 10, 2), len(_ranges([0, 10, 50], 10, 99))
    ([(0, 30), (30, 60)], 6)
    """
    if not starts:
        return []
    slices = (starts[-1] - starts[0]) // length + 1
    edges = np.linspace(0, slices, min(most, slices) + 1).round().astype(np.int64)
    return list(pairwise((starts[0] + edges * length).tolist()))
