"""Plain counters, which are stored with the counts."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from recalld.config.values import DAY, HOUR, MINUTE, SECOND

DELAYS = (SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 3 * DAY, 7 * DAY, 30 * DAY)
"""The bounds of the histogram of answers' delay."""
DELAY_BOUNDS = [*(str(delay / 1000) for delay in DELAYS), "+Inf"]


class Stat(StrEnum):
    """The values are stored."""

    RECORDS = "records"
    PASSED_OVER = "passed_over"
    FROM_FUTURE = "from_future"
    SCORES_IGNORED = "scores_ignored"
    STORED_IDS = "stored_ids"
    # By reason, topic or file.
    REJECTED = "rejected"
    LOST = "lost"
    RESTARTED = "restarted"
    GAPS = "gaps"
    # By model.
    PREDICTED = "predicted"
    ANSWERED = "answered"
    DEFAULTED = "defaulted"
    CORRECTED = "corrected"
    UNUSABLE = "unusable"
    WITHHELD = "withheld"
    DELAY_SECONDS = "delay_seconds"
    PICKED = "picked"
    OPEN_PICKS = "open_picks"
    UNPICKED_ANSWERS = "unpicked_answers"
    DISPUTED = "disputed"
    REUSED = "reused"
    """Predictions that came with another time for an id that had no answer yet."""
    LATE = "late"
    """Predictions that came when their day was complete, and that no repair has replaced."""
    FEATURES_LEFT_OUT = "features_left_out"
    # By model and feature.
    FEATURE = "feature"
    """A `*` in `features` has found it."""
    NO_FEATURE = "no_feature"
    """It looks like an id or free text."""
    # By model and reviewer.
    GIVEN = "given"
    VERDICTS = "verdicts"
    COMPARED = "compared"
    AGREED = "agreed"
    # By model, and a half or a bound of the delay.
    PENDING = "pending"
    EXPIRED = "expired"
    REPEATED = "repeated"
    DELAY = "delay"


class Line(NamedTuple):
    """Names one counter of a ledger."""

    stat: Stat
    model: str = ""
    about: str = ""


class Ledger(dict[Line, float]):
    """Counters that are not by window, such as of records, refusals and waiting halves."""

    def add(self, stat: Stat, model: str = "", about: str = "", amount: float = 1) -> None:
        if amount:
            line = Line(stat, model, about)
            self[line] = self.get(line, 0) + amount

    def merge(self, other: Mapping[Line, float]) -> None:
        for line, amount in other.items():
            self[line] = self.get(line, 0) + amount

    def of(self, stat: Stat, model: str = "", about: str = "") -> float:
        return self.get(Line(stat, model, about), 0)

    @property
    def refused(self) -> float:
        return sum(self.by_about(Stat.REJECTED).values())

    def by_about(self, stat: Stat, model: str | None = None) -> dict[str, float]:
        """One counter, of one model or summed over all."""
        sums: dict[str, float] = {}
        for line, amount in self.items():
            if line.stat is stat and model in (None, line.model):
                sums[line.about] = sums.get(line.about, 0) + amount
        return sums
