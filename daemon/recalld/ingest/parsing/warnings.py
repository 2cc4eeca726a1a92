"""What is odd in events that count all the same. It is set right, and said."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from recalld.arrays import Ints
from recalld.config.values import MINUTE, Window, in_words
from recalld.ingest.event import Events
from recalld.ingest.parsing import times
from recalld.ingest.parsing.layout import Layout
from recalld.ingest.parsing.numbers import number
from recalld.ingest.parsing.sheet import Parsed, Sheet
from recalld.ingest.records import Column, Records
from recalld.logs import Once, Throttle, log
from recalld.names import show

_AHEAD = 5 * MINUTE
_IDS_KEPT = 50_000
_SAID = ("prediction", "score")


class Warnings:
    """Looks through each batch for odd times, scores, fields and repeats.

    `kept` gives each event's row in the sheet. `windows` are those that end at the wall
    clock.
    """

    def __init__(self, windows: Sequence[Window]) -> None:
        self._windows = sorted((each for each in windows if each.span), key=lambda each: each.span)
        self._warnings = Throttle(burst=1)
        self._once = Once()
        self._first_ids: Ints | None = np.zeros(0, np.int64)
        """This and the next are hashes. None once a repeat has been told of."""
        self._last_ids: Ints = np.zeros(0, np.int64)

    def check_times(
        self, sheet: Sheet, kept: NDArray[np.int64], events: Events, wall: int, parsed: Parsed
    ) -> None:
        trusted = events.time <= wall + _AHEAD
        if ahead := len(events) - int(np.count_nonzero(trusted)):
            first = int(np.argmin(trusted))
            parsed.from_future += ahead
            self._warnings.warn(
                "future",
                f"{sheet.place(kept[first])}: its time is more than 5 minutes in the future, so "
                "it counts as of now. Check the producer's clock and time zone.",
                ahead,
            )
            events.claimed = np.where(trusted, 0, events.time)
            events.time[~trusted] = wall
        if events.time.min() < times.EARLIEST_LIKELY:
            first = int(np.argmin(events.time))
            self._warnings.warn(
                "past",
                f"{sheet.place(kept[first])}: its timestamp reads as "
                f"{times.iso(int(events.time[first]))}. Is it really epoch time? If it counts "
                "days, set `times.format` to `excel` or `days`.",
            )
        first = int(np.argmin(events.time))
        age = wall - int(events.time[first])
        if missed := [window.name for window in self._windows if window.span < age]:
            self._once.warn(
                ("behind", len(missed)),
                f"{sheet.place(kept[first])}: it is dated {in_words(age)} ago, so events like it "
                f"leave these windows empty: {', '.join(missed)}. Unless this is a backlog, its "
                "producer is behind, or its clock or time zone is wrong.",
            )
        if events.timed is not None and events.id is not None:
            trusted &= events.timed | np.equal(events.id, np.array(None))
        parsed.newest = max(parsed.newest, int(events.time.max(where=trusted, initial=0)))

    def check_scores(
        self, sheet: Sheet, kept: NDArray[np.int64], events: Events, parsed: Parsed
    ) -> None:
        if any(sheet.columns.get("assumed_threshold", ())):
            self._once.warn(
                "threshold",
                f"{sheet.place(0)}: there is a score for each class, so each with 0.5 or more is "
                "predicted. Set `threshold` to the model's own.",
            )
        if any(sheet.columns.get("unnamed_scores", ())):
            self._once.warn(
                "unnamed",
                f"{sheet.place(0)}: its probabilities do not say which class each is for, so they "
                "are not used. List the classes in `classes`, in that order.",
            )
        if events.score is None:
            return
        if len(bad := np.flatnonzero(np.isinf(events.score))):
            parsed.scores_ignored += len(bad)
            row = kept[bad[0]]
            self._warnings.warn(
                "score",
                f"{sheet.place(row)}: {_unusable(sheet.columns['score'][row])} The pair still "
                f"counts.",
                len(bad),
            )
        names = events.combinations[events.code[0]]
        if names.positive is None and isinstance(names.prediction, str) and events.score[0] >= 0:
            self._once.warn(
                "positive",
                f"model {show(names.model)} has a score, which is not used. If it is the "
                "probability of one of two classes, name that class in `positive`.",
            )

    def check_named_fields(
        self, records: Records, found: dict[str, Column], layout: Layout
    ) -> None:
        """A misspelt path would else quietly give every event the default."""
        if not any(value is not None for name in _SAID for value in found.get(name, ())):
            return
        for name, paths in (layout.paths | layout.segments).items():
            optional = name not in ("answer", "prediction", "id", "reviewer")
            if paths and optional and all(v is None for v in found.get(name, ())):
                self._once.warn(
                    (name, paths),
                    f"{records.place(0)}: found nothing at {show(paths[0])}, which the "
                    f"config names as a {name.split()[0]}.",
                )

    def check_repeats(self, records: Records, ids: Column, models: Column | None) -> None:
        """Warns of ids that come twice where there is no `join`.

        It remembers only the first ids and the latest, which finds a run that was begun again or
        resumed.
        """
        if self._first_ids is None or None in ids or "" in ids:
            return
        with suppress(TypeError):  # a batch has a list of them
            keys = zip(ids, models, strict=True) if models else ids
            own = np.fromiter(map(hash, keys), np.int64, len(ids))
            if len(self._first_ids) < _IDS_KEPT:  # then they include the last
                self._first_ids = seen = np.append(self._first_ids, own)
            else:
                seen = np.concatenate([self._first_ids, self._last_ids, own])
                self._last_ids = own
            if not np.diff(np.sort(seen)).all():
                self._first_ids = None
                log.warning(
                    "%s: from about here on, some ids come more than once, and each row counts. If "
                    "a run wrote rows twice, add `join: {}` to count each id once.",
                    records.place(0),
                )


def _unusable(score: object) -> str:
    if score == np.inf:
        return (
            "its probabilities are left out, as they do not fit its prediction. Name "
            "`fields.score` or `fields.confidence`, or set `score_scale`."
        )
    if np.isfinite(number(score)):
        return (
            f"score {show(score)} is not from 0 to 1, so it is left out. If it is a logit or has "
            "another range, set `score_scale`."
        )
    advice = "If it means that there is none, leave it empty."
    if isinstance(score, str) and score.endswith("="):
        advice = (
            "If it is a decimal in Base64, set the connector's `decimal.handling.mode` to `string`."
        )
    return f"score {show(score)} is not a number, so it is left out. {advice}"
