"""One objective's history for one class, and the verdict that follows from it.

The verdict is a fold over steps of event time. So it does not depend on how events were batched,
on when they were read, or on restarts. A late event makes the fold go back to an earlier mark.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from recalld.analysis.objectives.cusum import DetectorState, Rule, Span
from recalld.analysis.objectives.tilts import Tilts, tilted
from recalld.analysis.objectives.trials import Trials
from recalld.analysis.objectives.weighing import RowKey, Weighing, without_dust
from recalld.arrays import Bools, Floats, Ints, Numbering, once_each, ratio
from recalld.config.values import DAY

FEWEST_STEPS = 30
_KEPT_STEPS = 4320
_FEWEST_KEPT = 64
_KEPT_BREACHES = 50
_MARK_EVERY = 256
_RECENT_MARKS = 4
_SOURCE_BITS = 24
_SAME_TILT = 0.06
"""In log odds."""


def first_step(span: Span) -> int:
    """The earliest step whose trials are needed to date a breach."""
    return span.rising - max(4 * FEWEST_STEPS, 5 * (span.start - span.rising))


def split(span: Span, trials: Sequence[tuple[int, Trials]], good: float) -> tuple[int, int]:
    """The first step of the drop, and the one after its last.

    `good` is the share of observed hits at the target.

    >>> hits = [9] * 20 + [5] * 10 + [9] * 20
    >>> split(Span(17, 27), [(n, Trials(h, h, 10 - h, 10 - h)) for n, h in enumerate(hits)], 0.8)
    (20, 30)
    """
    steps = np.array([step for step, _ in trials], np.int64)
    hits, hit_squares, misses, miss_squares = np.array([t for _, t in trials]).reshape(-1, 4).T
    found, missed = (
        np.nan_to_num(ratio(w**2, s)) for w, s in ((hits, hit_squares), (misses, miss_squares))
    )
    reach = span.start + max(FEWEST_STEPS, span.start - span.rising)
    rising, detected, last = steps.searchsorted([span.rising, span.start - 1, reach], "right")
    if detected <= rising:
        return span.rising + 1, span.end or span.start
    usual = max(
        good, (found[:rising].sum() + good) / (found[:rising].sum() + missed[:rising].sum() + 1)
    )
    over = detected + int(
        _surprise(found[rising:], missed[rising:], usual)[detected - rising - 1 :].argmax()
    )
    # Only its first stretch counts, so that a later, deeper drop does not take its place.
    last = min(over, last)
    backwards = _surprise(found[:last][::-1], missed[:last][::-1], usual)
    return int(steps[backwards[::-1][:detected].argmax()]), int(steps[over - 1]) + 1


def _surprise(found: Floats, missed: Floats, usual: float) -> Floats:
    """For each stretch from the start: the log likelihood ratio of its own, lower share."""
    found = found.cumsum()
    missed = missed.cumsum()
    share = np.nan_to_num(ratio(found, found + missed), nan=usual).clip(1e-12, usual)
    ratios: Floats = found * np.log(share / usual) + missed * np.log((1 - share) / (1 - usual))
    return ratios


class Dates(NamedTuple):
    """The steps of the drop behind a breach."""

    onset: int
    over: int
    as_of: int | None
    """The last step that they take into account; None once an earlier one has changed."""


class NewRows(NamedTuple):
    """Sums to add to a detector, all with one key."""

    key: RowKey
    steps: Ints
    sums: Floats
    """Four for each step."""


def added_up(keys: Ints, sums: Floats) -> tuple[Ints, Floats]:
    """The distinct keys in order, and the sum of each one's rows."""
    order = keys.argsort(kind="stable")
    keys = keys[order]
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    return keys[is_first], np.add.reduceat(sums[order], is_first.nonzero()[0])


@dataclass
class Detector:
    """The hits and misses of one objective by step, and the test's state at some steps."""

    rule: Rule
    weighing: Weighing = field(default_factory=Weighing)
    sources: list[RowKey] = field(default_factory=lambda: [RowKey()])
    rows: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """In order: a step, and in the low bits a place in `sources`."""
    sums: Floats = field(default_factory=lambda: np.zeros(0))
    """Four for each row."""
    marks: list[DetectorState] = field(default_factory=lambda: [DetectorState()])
    """States along the fold. The first stands for all steps that are no longer kept."""
    dated: dict[int, Dates] = field(default_factory=dict)
    """By the start of a breach. They outlast the rows."""
    tilts: Tilts = field(default_factory=Tilts)
    ended: tuple[tuple[Span, Dates], ...] = ()
    """The breaches that had ended by the next step. No later fold rewrites them."""
    ended_by: int = 0
    began: int = 0
    """Its first step, once that is no longer kept."""

    @classmethod
    def of_steps(cls, rule: Rule, steps: Ints, trials: Floats) -> "Detector":
        """A detector that holds a row of Trials for each of these steps."""
        return cls(rule, rows=steps << _SOURCE_BITS, sums=trials.ravel())

    @property
    def size(self) -> int:
        """In bytes, about. The marks are guessed, since their number depends on who has asked."""
        return 1000 + 44 * len(self.rows)

    def add(self, parts: Sequence[NewRows]) -> None:
        places = Numbering(self.sources)
        rows = [each.steps << _SOURCE_BITS | places[each.key] for each in parts]
        self.sources = list(places)
        self._add_rows(np.concatenate(rows), np.concatenate([each.sums for each in parts]))

    def copy(self) -> "Detector":
        return replace(self, marks=list(map(copy, self.marks)))

    def change_rule(self, rule: Rule, weighing: Weighing) -> None:
        """Judge the kept history again by another target, or other limits."""
        if (rule, weighing) != (self.rule, self.weighing):
            base = self.marks[0]
            if (replace(rule, margin=self.rule.margin), weighing) != (self.rule, self.weighing):
                base.start_afresh()
                base.breaches = tuple(span for span in base.breaches if span.end is not None)
            self.rule = rule
            self.weighing = weighing
            self.marks = [base]

    def change_target(self, rule: Rule, step: int) -> None:
        """The past stays as it was judged. An open breach goes on if it still is one."""
        was = self.breaches(self.state(step))
        self.change_rule(rule, self.weighing)
        goes_on = self.state(step).breached_at is not None
        self.ended = tuple(
            (span._replace(end=span.end or step), dates)
            for span, dates in was
            if span.end or not goes_on
        )[-_KEPT_BREACHES:]
        self.ended_by = step

    def breaches(self, state: DetectorState) -> list[tuple[Span, Dates]]:
        folded = zip(state.breaches, self.dates(state), strict=True)
        return [*self.ended, *(b for b in folded if b[0].end is None or b[0].end > self.ended_by)]

    def take_rows(self, other: "Detector", wanted: Callable[[Ints], Bools]) -> None:
        """Add another's rows of the wanted steps."""
        places = Numbering(self.sources)
        steps = other.rows >> _SOURCE_BITS
        source = other.rows & (1 << _SOURCE_BITS) - 1
        new = steps << _SOURCE_BITS | places.of(other.sources)[source]
        kept = wanted(steps)
        self.sources = list(places)
        if kept.any():
            self._add_rows(new[kept], other.sums.reshape(-1, 4)[kept])

    def take_marks(self, other: "Detector") -> None:
        """Reuses the saved states of a detector with the same rows, if it tests them alike."""
        is_plain = not len(other.tilts.steps) and other.tilts.overall == 1
        if is_plain and other.weighing == self.weighing and other.rule == self.rule:
            self.marks = list(map(copy, other.marks))

    def steps(self, since: int = 0) -> Ints:
        """The steps that hold something, from this one on."""
        return once_each(self.rows[self.rows.searchsorted(since << _SOURCE_BITS) :] >> _SOURCE_BITS)

    def tilt(self, later: Tilts) -> None:
        """Takes them from the first step on that they change, and weighs those steps again."""
        steps = self.steps(int(later.steps[0]))
        (odds, whys) = replace(self.tilts, overall=1).at(steps)
        (new_odds, new_whys) = later.at(steps)
        differs = abs(np.log((new_odds + 1e-9) / (odds + 1e-9))) > _SAME_TILT
        if len(changed := steps[differs | (whys != new_whys)]):
            self.tilts = self.tilts.followed_by(later.starting_at(int(changed[0])))
            self._changed_from(int(changed[0]))
        self.tilts = replace(self.tilts, until=later.until, young_from=later.young_from)

    def tilt_all(self, odds: float) -> None:
        if odds != self.tilts.overall:
            self.tilts = replace(self.tilts, overall=odds)
            self._changed_from(0)

    def state(self, step: int) -> DetectorState:
        """The state at the start of `step`."""
        self._go_back_before(step)
        state = copy(self.marks[-1])
        for _ in self._fold(state, step, marking=True):
            pass
        self._mark(state)
        self.rule.reach(state, step)
        return state

    def trials(self, first: int, before: int) -> Iterator[tuple[int, Trials]]:
        """The weighed trials of each kept step in this range."""
        earlier = (mark for mark in reversed(self.marks) if (mark.step or 0) < first)
        folded = self._fold(copy(next(earlier, self.marks[0])), before, marking=False)
        return (each for each in folded if each[0] >= first)

    def dates(self, state: DetectorState) -> list[Dates]:
        """When the drop behind each of a state's breaches began and ended."""
        found = {}
        earliest = 0
        for span in state.breaches:
            known = self.dated.get(span.start)
            last = span.end or state.step or 0
            if not known or known.as_of != last:
                trials = list(self.trials(max(earliest, first_step(span)), last + 1))
                hit, miss = state.units
                target = self.rule.target(state) or 0.5
                good = target * miss / (target * miss + (1 - target) * hit)
                onset, over = split(span, trials, good)
                if known and (self.marks[0].step or 0) > first_step(span):
                    onset = known.onset
                    over = max(over, known.over)
                known = Dates(onset, over, last)
            found[span.start] = known
            earliest = known.over
        self.dated = found
        return list(found.values())

    def trim(self, open_steps: int, sparing: bool = False) -> None:
        """Forget old steps, but none of the last `open_steps`, which answers may still fill."""
        steps = once_each(self.rows >> _SOURCE_BITS)
        if len(steps) > (kept := _FEWEST_KEPT if sparing else _KEPT_STEPS):
            self.began = self.began or int(steps[0])
            oldest = min(steps[-kept], steps[-1] - open_steps)
            while len(self.marks) > 1 and (self.marks[1].step or 0) < oldest:
                del self.marks[0]
            start = self._after(self.marks[0].step)
            self.rows, self.sums = self.rows[start:].copy(), self.sums[4 * start :].copy()
            self.tilts = self.tilts.starting_at(self.marks[0].step or 0)
        for mark in self.marks:
            mark.breaches = mark.breaches[-_KEPT_BREACHES:]

    def _add_rows(self, new: Ints, amounts: Floats) -> None:
        first = int(new.min())
        self._changed_from(first >> _SOURCE_BITS)
        start = int(self.rows.searchsorted(first))
        rows, sums = added_up(
            np.concatenate([self.rows[start:], new]),
            np.concatenate([self.sums[4 * start :].reshape(-1, 4), amounts]),
        )
        self.rows = np.concatenate([self.rows[:start], rows])
        self.sums = np.concatenate([self.sums[: 4 * start], sums.ravel()])

    def _changed_from(self, step: int) -> None:
        self._go_back_before(step)
        self.dated = {
            start: dates._replace(as_of=None) if (dates.as_of or 0) >= step else dates
            for start, dates in self.dated.items()
        }

    def _go_back_before(self, step: int) -> None:
        while len(self.marks) > 1 and (self.marks[-1].step or 0) >= step:
            self.marks.pop()

    def _fold(
        self, state: DetectorState, before: int, marking: bool
    ) -> Iterator[tuple[int, Trials]]:
        start = self._after(state.step)
        end = int(self.rows.searchsorted(before << _SOURCE_BITS))
        rows = self.rows[start:end]
        rule = self.rule
        weighing = self.weighing
        sources = map(self.sources.__getitem__, (rows & (1 << _SOURCE_BITS) - 1).tolist())
        sums = self.sums.reshape(-1, 4)[start:end].tolist()
        each_row = zip(
            (rows >> _SOURCE_BITS).tolist(), zip(sources, sums, strict=True), strict=True
        )
        plain = len(self.sources) == 1 and "f1" not in weighing.metric
        tilts = self.tilts.by_step(rows >> _SOURCE_BITS)
        for at, group in groupby(each_row, itemgetter(0)):
            last = state.step
            if marking and last is not None and at // _MARK_EVERY != last // _MARK_EVERY:
                self._mark(state)
            rule.reach(state, at)
            if plain:
                trials = without_dust(next(group)[1][1])
            else:
                own = sorted(row for _, row in group)
                fade = rule.fade(at - (last or at))
                trials = weighing.trials(state, at, list(own), fade, DAY // rule.step_length)
            odds, why = tilts.get(at, (1, 0))
            if odds == 1:
                rule.observe(state, at, trials, not why)
            else:
                units = state.units
                trials, state.units = tilted(trials, units, odds)
                rule.observe(state, at, trials, not why)
                state.units = units
            yield at, trials

    def _after(self, step: int | None) -> int:
        return 0 if step is None else int(self.rows.searchsorted(step + 1 << _SOURCE_BITS))

    def _mark(self, state: DetectorState) -> None:
        marks = self.marks
        if state.step != marks[-1].step:
            marks.append(copy(state))
        if len(marks) > _RECENT_MARKS + 2:
            older, old = marks[-_RECENT_MARKS - 2].step, marks[-_RECENT_MARKS - 1].step
            if older is not None and older // _MARK_EVERY == (old or 0) // _MARK_EVERY:
                del marks[-_RECENT_MARKS - 1]
