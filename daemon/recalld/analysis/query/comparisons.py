"""Finds the pairs on which two models, or two values of a segment, can be compared."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recalld.analysis.query.counts import ALL, Stretch
from recalld.analysis.query.view import View
from recalld.analysis.scores.cards import Cards, Uncovered
from recalld.analysis.scores.differences import BY_CLASS, RATIOS, Difference, Side, difference
from recalld.arrays import Bools, Floats, Ints, greatest
from recalld.config.model import Sampling, SegmentBaseline
from recalld.config.values import EVER, Window
from recalld.counts.downsampling import window_start
from recalld.counts.keys import EDGES, Family, Scope
from recalld.counts.plan import slice_length
from recalld.names import show

_SHARED = 0.1
"""Of the smaller model's predictions. Fewer shared ids are a canary's retries, not a shadow."""


class Matched(NamedTuple):
    """The pairs of both sides of a comparison, over the same ids or the same time."""

    own: Side
    base: Side
    pairs: tuple[Floats, Floats]
    """By cell, unweighted."""
    uncovered: list[tuple[str, Uncovered]]
    """The predictions that the pairs do not stand for, each with its model."""
    known: dict[str, Bools]
    """For recall and precision, by class: it is known of both all the same."""


def configured(view: View, model: str) -> Iterator[tuple[Scope, Scope]]:
    """What the config compares of a model, and with what."""
    baseline = view.baseline_of(model)
    if isinstance(baseline, SegmentBaseline):
        base = Scope(model, baseline.segment, baseline.value)
        yield from (
            (s, base) for s in view.segments(model) if s.segment == base.segment and s != base
        )
    elif baseline:
        yield Scope(model), Scope(baseline)


@dataclass
class Comparison:
    """One model or segment value against its baseline.

    `window` is a span of time or, if both keep a trail, `all`.
    """

    view: View
    own: Scope
    base: Scope
    window: Window
    anyway: bool = False
    """If the two never ran together, each is taken over its own time."""
    _matched: dict[bool, Matched] = field(default_factory=dict)

    @cached_property
    def classes(self) -> list[str]:
        """The classes that both sides have."""
        ours, theirs = self._classes
        return sorted(ours & theirs)

    @property
    def unshared(self) -> list[str]:
        return sorted(self._classes[0] ^ self._classes[1])

    @cached_property
    def joint(self) -> Scope | None:
        """Where the joint counts are, if the two are compared on shared ids."""
        for one, other in ((self.own, self.base), (self.base, self.own)):
            if not one.segment and self.view.config.baseline_of(one.model) == other.model:
                scope = Scope(one.model, "", other.model)
                times, shared = self._along(scope, ALL, Family.JOINT_PREDICTED)
                if len(times):
                    predictions = (self._along(s, ALL, Family.PREDICTED) for s in (one, other))
                    least = min(sums[when >= times.min()].sum() for when, sums in predictions)
                    return scope if shared.sum() >= _SHARED * least else None
        return None

    def waits(self, metric: str, class_: str) -> bool:
        """Whether the ratio rests on default answers."""
        return any(self._resting(metric, class_))

    def matched(self, settled: bool) -> Matched:
        if settled not in self._matched:
            self._matched[settled] = (
                self._paired(self.joint, settled) if self.joint else self._unpaired(settled)
            )
        return self._matched[settled]

    def differences(self) -> Iterator[tuple[str, list[str], Difference]]:
        """Each ratio, with its classes. An entry that cannot be known is NaN."""
        for metric in RATIOS:
            names = self.classes if metric in BY_CLASS else [""]
            found = np.full((len(Difference._fields), len(names)), np.nan)
            resting = np.array([self._resting(metric, name) for name in names], bool).reshape(-1, 2)
            for settled in (False, True):
                wanted = resting.any(axis=1) == settled
                if self.joint:  # with a default for only one, the shared ids are the reported ones
                    wanted &= resting[:, 0] == resting[:, 1]
                if not wanted.any():
                    continue
                own, base, _, uncovered, known = self.matched(settled)
                if uncovered:
                    wanted &= known.get(metric, False)
                if wanted.any():
                    each = difference(metric, own, base, len(self.classes), bool(self.joint))
                    found[:, wanted] = np.array(each)[:, wanted]
            yield metric, names, Difference(*found)

    def why_absent(self, metric: str, class_: str) -> tuple[str, int | None]:
        """And, if it only takes time, when it will be known."""
        settled = self.waits(metric, class_)
        resting = self._resting(metric, class_)
        if class_ and class_ not in self.classes:
            return f"The two do not share the class {show(class_)}.", None
        if self.joint and resting[0] != resting[1]:
            return (
                "It rests on default answers, and the two have no `default_answer` in common.",
                None,
            )
        if settled and (when := self._first_settled()) > self.view.now:
            return "It rests on default answers, which come only once the horizon has passed.", when
        if self.matched(settled).uncovered:
            return "The pairs do not stand for every prediction.", None
        if self.matched(settled).pairs[0].any() and self.matched(settled).pairs[1].any():
            side = self.matched(settled).own
            half = "answer"
            held = side.answer
            if metric == "precision":
                half = "prediction"
                held = side.prediction
            has_it = class_ in self.classes and self.classes.index(class_) in held
            scope = self.base if has_it else self.own
            name = show(scope.value or scope.model)
            return f"{name} has no pair whose {half} is {show(class_)}.", None
        if not self.ran_together and all(
            len(self._times_of_pairs(s, self.window, False)) for s in (self.own, self.base)
        ):
            return (
                "They never ran at the same time, so a difference may be the traffic's. To compare "
                "them all the same, ask with `anyway`.",
                None,
            )
        if self.joint:
            return f"No shared id has an answer in the window {self.window.name}.", None
        for scope in (self.own, self.base):
            if not len(self._times_of_pairs(scope, self.window, settled)):
                name = scope.value or scope.model
                pairs = "settled pairs" if settled else "pairs"
                return f"{show(name)} has no {pairs} in {self.window.name}.", None
        return f"They never ran at the same time in the window {self.window.name}.", None

    @cached_property
    def _classes(self) -> list[set[str]]:
        config = self.view.config
        spelling = self.view.config.model(self.own.model).respelt
        return [
            set(map(spelling, config.model(model).classes or self.view.classes(model)))
            for model in (self.own.model, self.base.model)
        ]

    def _resting(self, metric: str, class_: str) -> list[bool]:
        both = (self.view.config.model(scope.model) for scope in (self.own, self.base))
        return [each.rests_on_defaults(metric, each.respelt(class_)) for each in both]

    def _settles(self, scope: Scope, settled: bool) -> bool:
        return settled and self.view.config.model(scope.model).default_answer is not None

    def _first_settled(self) -> int:
        first = 0
        for scope in (self.own, self.base):
            has_trail = len(self.view.table(scope.model).trail.time)
            times, _ = self._along(scope, ALL if has_trail else self.window, Family.PREDICTED)
            if (join := self.view.config.model(scope.model).join) and len(times):
                first = max(first, int(times.min()) + join.horizon)
        return first

    def _along(
        self, scope: Scope, window: Window, family: Family, settled: bool = False
    ) -> tuple[Ints, Floats]:
        """The times and numbers of a scope's pairs or predictions, in a window or the trail."""
        table, (time, series, amount) = self.view.counts.samples(scope, window)
        counting = table.offset <= (1 if family in (Family.CELL, Family.COHORT) else 0)
        own = (table.places([scope]) == 0) & (table.family == family) & counting
        rows = (own & (table.measures.settled[table.measure] == settled))[series] & (amount > 0)
        return time[rows], amount[rows]

    def _times_of_pairs(self, scope: Scope, window: Window, settled: bool) -> Ints:
        return self._along(scope, window, Family.CELL, self._settles(scope, settled))[0]

    @cached_property
    def ran_together(self) -> bool:
        return bool(self.joint or self._overlap(self._any_time, False).ranges)

    @property
    def _any_time(self) -> Window:
        trails = (self.view.table(each.model).trail.time for each in (self.own, self.base))
        return ALL if all(map(len, trails)) else self.window

    @cached_property
    def _by_answer(self) -> bool:
        """Whether the dates of pairs may lie long after their predictions."""
        joins = [self.view.config.model(scope.model).join for scope in (self.own, self.base)]
        return any(join and join.time == "answer" for join in joins)

    def _overlap(self, window: Window, settled: bool) -> Stretch:
        """The time in which both predicted or, for settled pairs, both had those."""
        ran = [
            self._along(scope, window, Family.PREDICTED)[0]
            if self._by_answer and window == ALL and not settled
            else self._times_of_pairs(scope, window, settled)
            for scope in (self.own, self.base)
        ]
        ran = [
            times if len(times) else self._times_of_pairs(scope, window, settled)
            for times, scope in zip(ran, (self.own, self.base), strict=True)
        ]
        if not all(map(len, ran)):
            return Stretch([], window)
        first = max(int(times[0]) for times in ran)
        last = min(int(times[-1]) for times in ran)
        length = slice_length(window.span) if window.span else 1
        return Stretch([(first, last + length)] if first <= last else [], window)

    def _shared_time(self, settled: bool) -> Stretch:
        both = self._overlap(ALL, settled)
        span = self.window.span
        start = window_start(span, self.view.now) if span else -EVER
        if not self.ran_together:
            return Stretch([(start, EVER)] if self.anyway else [], self.window)
        if both.ranges and self._by_answer and not settled and self._has_cohorts:
            [(first, end)] = both.ranges
            newest = max(
                int(self._along(s, ALL, Family.PREDICTED)[0].max()) for s in (self.own, self.base)
            )
            joins = (self.view.config.model(s.model).join for s in (self.own, self.base))
            # A window that goes by the answer's time will do once it answers nothing else.
            reach = self._longest_delay(max(join.horizon for join in joins if join))
            if not (span and first <= start - reach and end > newest - slice_length(span)):
                return Stretch([(max(first, start), end)], ALL, by_prediction=True)
        # The trail knows better when one began, and a window's own slices when the window does.
        if span and not (both.ranges and both.ranges[0][0] >= start):
            return self._overlap(self.window, settled)
        return both

    def _longest_delay(self, horizon: int) -> int:
        tables = (self.view.table(scope.model) for scope in (self.own, self.base))
        buckets = np.concatenate([each.offset[each.family == Family.DELAYS] for each in tables])
        return min(horizon, int(EDGES[buckets.max(initial=0) + 1]))

    @cached_property
    def _has_cohorts(self) -> bool:
        """Whether nearly all of both's pairs are kept by the time of their prediction too."""
        sums = (
            [self._along(scope, ALL, family)[1].sum() for family in (Family.COHORT, Family.CELL)]
            for scope in (self.own, self.base)
        )
        return all(cohort > 0 and cohort >= 0.9 * cell for cohort, cell in sums)

    def _unpaired(self, settled: bool) -> Matched:
        both = self._shared_time(settled)
        sides = []
        pairs = []
        uncovered = []
        known = {metric: np.ones(len(self.classes), bool) for metric in BY_CLASS}
        for scope in (self.own, self.base):
            cards = self.view.cards([scope], [both], False, self._settles(scope, settled))
            side, own = self._side(cards, cards.cells.prediction)
            sides.append(side)
            pairs.append(own)
            uncovered += [(scope.model, each) for each in cards.uncovered.get(0, ())]
            known = {metric: was & self._known(cards, metric) for metric, was in known.items()}
        return Matched(sides[0], sides[1], (pairs[0], pairs[1]), uncovered, known)

    def _known(self, cards: Cards, metric: str) -> Bools:
        """By class: whether a ratio can be known."""
        found = np.zeros(len(self.classes) + 1, bool)
        place = self._places(list(cards.matrices.names))
        found[place[cards.matrices.rows.class_[cards.knows(metric)]]] = True
        return found[:-1]

    def _paired(self, scope: Scope, settled: bool) -> Matched:
        cards = self.view.cards([scope], [self.window], scores=False, settled=settled)
        uncovered = [(scope.model, each) for each in cards.uncovered.get(0, ())]
        if Sampling.WEIGHTED & self.view.config.any_sampling:
            # Weights may leave out a class of the baseline's, which the joint counts do not show.
            theirs = self.view.cards([Scope(scope.value)], [self.window], scores=False)
            uncovered += [(scope.value, each) for each in theirs.uncovered.get(0, ())]
        (shadow, pairs), (base, _) = (
            self._side(cards, predictions)
            for predictions in (cards.cells.prediction, cards.cells.baseline)
        )
        # The two differ where either may have chosen the answers, so any pair may be a heavy one.
        units = np.full(len(shadow.units), shadow.units.max())
        shadow = shadow._replace(units=units)
        base = base._replace(units=units)
        own, base = (shadow, base) if scope.model == self.own.model else (base, shadow)
        is_own = len(uncovered) == len(cards.uncovered.get(0, ()))
        known = {"recall": self._known(cards, "recall") & is_own}
        return Matched(own, base, (pairs, pairs), uncovered, known)

    def _side(self, cards: Cards, prediction: Ints) -> tuple[Side, Floats]:
        """The cells whose answer both have as a class, and their numbers of pairs."""
        cells, matrices = cards.cells, cards.matrices
        place = self._places(list(matrices.names))
        kept = place[cells.answer] < len(self.classes)
        pairs, weight, squares = (each[kept] for each in cells.amount)
        units = greatest(place[matrices.rows.class_], matrices.units[0], len(self.classes) + 1)
        return Side(
            place[cells.answer][kept], place[prediction][kept], weight, squares, units
        ), pairs

    def _places(self, names: list[str]) -> Ints:
        places = {name: at for at, name in enumerate(self.classes)}
        ours, theirs = (self.view.config.model(s.model).respelt for s in (self.own, self.base))
        found = [
            places.get(ours(name), places.get(ours(theirs(name)), len(places))) for name in names
        ]
        return np.array(found, np.int64)
