"""A row for each period and class, for `report --by` and `GET /v1/history`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from recalld.analysis.advice.uncovered import why_left_out
from recalld.analysis.query.past import Past, past_of
from recalld.analysis.query.view import View
from recalld.analysis.scores.card import each_card
from recalld.analysis.summary.overview import FOUR_RATIOS, four_ratios
from recalld.analysis.summary.shapes import Period
from recalld.config.settings import Config
from recalld.config.times import time_zone
from recalld.config.values import milliseconds
from recalld.counts.history import Periods
from recalld.errors import ConfigError
from recalld.names import class_name, in_order, show

HistoryRow = dict[str, str | float | bool | None]
RATIOS = [
    name + end
    for name in ("precision", "recall", "f1", "accuracy")
    for end in ("", "_lower", "_upper")
]
_OUTCOMES = ("tp", "fp", "fn", "tn")


class Question(NamedTuple):
    periods: Periods
    since: int | None
    until: int
    now: int
    segment: str = ""
    value: str | None = None
    class_: str | None = None
    kept_from: int = -(2**62)

    @classmethod
    def of(cls, config: Config, asked: dict[str, str | None], now: int) -> "Question":
        """From the flags or query parameters, by name. Raises ConfigError."""
        by, zone = asked.get("by") or "day", asked.get("timezone")
        if by not in ("hour", "day", "week", "month"):
            raise ConfigError(f"by: {show(by)} is not hour, day, week or month.")
        try:
            usual = config.history.timezone if config.history else "UTC"
            periods = Periods(by, time_zone(zone or usual))  # type: ignore[arg-type]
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
    between = (-(2**62) if asked.since is None else asked.since), asked.until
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
        seen = {*card.rows, *(said.class_ for said in card.predicted if said.made)} - {""}
        why = " ".join(why_left_out(card))
        for name in [only] if only else sorted(seen, key=in_order):
            scores, outcomes = card.overall | card.of_class(name), card.outcomes(name)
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
) -> list[Period]:
    """The four ratios of each period that holds something, for one value of the segment."""
    periods = asked.periods
    points: list[Period] = [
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
