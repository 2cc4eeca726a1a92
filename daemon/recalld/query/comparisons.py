"""Finds the pairs on which two models, or two values of a segment, can be compared."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recalld.arrays import Bools, Floats, Ints, distinct, summed
from recalld.config.model import SegmentBaseline
from recalld.config.values import Window
from recalld.counting.addresses import offset_of, part_of
from recalld.counting.keys import Family, MadeSum, Scope
from recalld.counting.slices import Slices
from recalld.counting.sums import window_start
from recalld.estimate.estimator import Totals, amounts_of
from recalld.names import show
from recalld.objectives.subjects import rests_on_defaults
from recalld.query.view import View
from recalld.scores.differences import BY_CLASS, RATIOS, Cells, Difference, difference
from recalld.scores.ratios import ratio

_SHARED = 0.1
"""Of the smaller model's predictions. Fewer shared ids are a canary's retries, not a shadow."""


class Matched(NamedTuple):
    own: Cells
    base: Cells
    pairs: tuple[Floats, Floats]
    """By cell, unweighted."""
    whole: bool
    """Whether the pairs stand for all of the predictions."""


def configured(view: View, model: str) -> Iterator[tuple[Scope, Scope]]:
    """What the config compares of a model, and with what."""
    baseline = view.config.baseline_of(model)
    if isinstance(baseline, SegmentBaseline):
        base = Scope(model, baseline.segment, baseline.value)
        yield from (
            (s, base) for s in view.segments(model) if s.segment == base.segment and s != base
        )
    elif baseline:
        yield Scope(model), Scope(baseline)


@dataclass
class Comparison:
    """`window` is a span of time or, if both keep a trail, `all`."""

    view: View
    own: Scope
    base: Scope
    window: Window
    _matched: dict[bool, Matched] = field(default_factory=dict)

    @cached_property
    def classes(self) -> list[str]:
        """Those that both have."""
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
                times, shared = self._along(scope, self._trail(scope), Family.JOINT_MADE, False)
                if len(times):
                    made = (
                        self._along(s, self._trail(s), Family.MADE, False) for s in (one, other)
                    )
                    least = min(sums[when >= times.min()].sum() for when, sums in made)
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
                own, base, _, whole = self.matched(settled)
                if whole or (metric == "precision" and not self.joint):
                    each = difference(metric, own, base, len(self.classes), bool(self.joint))
                    found[:, wanted] = np.array(each)[:, wanted]
            yield metric, names, Difference(*found)

    def why_absent(self, metric: str, class_: str) -> tuple[str, int | None]:
        """And, if it only takes time, when it will be known."""
        settled, resting = self.waits(metric, class_), self._resting(metric, class_)
        if class_ and class_ not in self.classes:
            return f"The two do not share the class {show(class_)}.", None
        if self.joint and resting[0] != resting[1]:
            return (
                "It rests on default answers, and the two have no `default_answer` in common.",
                None,
            )
        if settled and (when := self._first_settled()) > self.view.now:
            return "It rests on default answers, and no horizon has passed in both yet.", when
        if not self.matched(settled).whole:
            return "The pairs do not stand for every prediction: some kinds have no answer.", None
        if self.matched(settled).pairs[0].any() and self.matched(settled).pairs[1].any():
            return "One of the two has no pair that it is about.", None
        for scope in () if self.joint else (self.own, self.base):
            if not len(
                self._along(scope, self._slices(scope), Family.CELL, self._settles(scope, settled))[
                    0
                ]
            ):
                name = scope.value if scope.segment else scope.model
                return (
                    f"{show(name)} has no {'settled ' * settled}pairs in {self.window.name}.",
                    None,
                )
        lacking = "No shared id has an answer" if self.joint else "They never ran at the same time"
        return f"{lacking} in {self.window.name}.", None

    @cached_property
    def _classes(self) -> list[set[str]]:
        config, spelling = self.view.config, self.view.config.model(self.own.model).respelt
        return [
            set(map(spelling, config.model(model).classes or self.view.classes(model)))
            for model in (self.own.model, self.base.model)
        ]

    def _resting(self, metric: str, class_: str) -> list[bool]:
        both = (self.view.config.model(scope.model) for scope in (self.own, self.base))
        return [rests_on_defaults(each, metric, each.respelt(class_)) for each in both]

    def _settles(self, scope: Scope, settled: bool) -> bool:
        return settled and self.view.config.model(scope.model).default_answer is not None

    def _first_settled(self) -> int:
        firsts = [0]
        for scope in (self.own, self.base):
            join, slices = self.view.config.model(scope.model).join, self._trail(scope)
            times, _ = self._along(
                scope, slices if len(slices.starts) else self._slices(scope), Family.MADE, False
            )
            firsts += [int(times.min()) + join.horizon] if join and len(times) else []
        return max(firsts)

    def _trail(self, scope: Scope) -> Slices:
        return self.view.table(scope.model).trail

    def _slices(self, scope: Scope) -> Slices:
        return (
            self.view.slices(scope.model, self.window) if self.window.span else self._trail(scope)
        )

    def _along(
        self, scope: Scope, slices: Slices, family: Family, settled: bool
    ) -> tuple[Ints, Floats]:
        """The times and numbers of a scope's pairs or predictions."""
        table, parts = self.view.table(scope.model), self.view.parts
        part = part_of(table.addresses)
        counting = offset_of(table.addresses) <= (family is Family.CELL)
        own = (self.view.ranks(table, [scope]) == 0) & (parts.family[part] == family) & counting
        rows = (own & (parts.settled[part] == settled))[slices.slots] & (slices.values > 0)
        return slices.times()[rows], slices.values[rows]

    def _overlap(self, settled: bool, slices_of: Callable[[Scope], Slices]) -> tuple[int, int]:
        """The starts of the first and the last slice of the time in which both had pairs."""
        ran = [
            self._along(s, slices_of(s), Family.CELL, self._settles(s, settled))[0]
            for s in (self.own, self.base)
        ]
        if not all(map(len, ran)):
            return 1, 0
        return max(int(times[0]) for times in ran), min(int(times[-1]) for times in ran)

    def _unpaired(self, settled: bool) -> Matched:
        slices_of, (first, last) = self._trail, self._overlap(settled, self._trail)
        # The trail knows better when one began, and a window's own slices when the window does.
        if self.window.span and not window_start(self.window.span, self.view.now) <= first <= last:
            slices_of, (first, last) = self._slices, self._overlap(settled, self._slices)
        sides, pairs, whole = [], [], True
        for scope in (self.own, self.base):
            slices = slices_of(scope)
            entries = self.view.entries_of(
                slices, [scope], [(slices.starts >= first) & (slices.starts <= last)]
            )
            cards = self.view.cards_of(scope.model, entries, self._settles(scope, settled))
            cells, place = cards.matrices, self._places(list(cards.matrices.names))
            kept = place[cells.answer] < len(self.classes)
            sides.append(
                Cells(
                    place[cells.answer][kept],
                    place[cells.prediction][kept],
                    cells.weights[kept],
                    cells.squares[kept],
                )
            )
            pairs.append(cells.pairs[kept])
            whole &= bool(cards.whole[0])
        return Matched(sides[0], sides[1], (pairs[0], pairs[1]), whole)

    def _paired(self, scope: Scope, settled: bool) -> Matched:
        view, width = self.view, len(self.classes) + 1
        entries, parts = view.entries({scope.model: [scope]}, [self.window]), view.parts
        used = np.unique(
            [each[entries.part] for each in (parts.answer, parts.prediction, parts.about)]
        )
        place = np.zeros(len(parts.names), np.int64)
        place[used] = self._places([parts.names[at] for at in used.tolist()])
        answer, said = place[parts.answer], place[parts.prediction] * width + place[parts.about]
        family = np.where(parts.settled == settled, parts.family, -1)[entries.part]
        pairs = entries.take((family == Family.JOINT) & (answer[entries.part] < width - 1))
        cells, amount = amounts_of((said * width + answer)[pairs.part], pairs)
        made = entries.take(parts.family[entries.part] == Family.JOINT_MADE)
        scale, whole = self._scale(cells // width, amount.pairs, made, said[made.part])
        weights = amount.weight * scale, amount.squares * scale**2
        both = [Cells(cells % width, each, *weights) for each in np.divmod(cells // width, width)]
        own, base = both if scope.model == self.own.model else both[::-1]
        return Matched(own, base, (amount.pairs, amount.pairs), whole)

    def _scale(
        self, said: Ints, pairs: Floats, made: Totals, made_said: Ints
    ) -> tuple[Floats, bool]:
        """Either model may have decided who got an answer, so a stratum is both predictions."""
        config, scopes = self.view.config, (self.own, self.base)
        chosen = [config.selection(config.model(scope.model)) for scope in scopes]
        if not any(each.scaled for each in chosen):
            own = (self.view.cards([scope], [self.window]) for scope in scopes if any(chosen[0]))
            return np.ones(len(pairs)), all(cards.whole[0] for cards in own)
        strata, stratum = distinct(np.concatenate([said, made_said]))
        answered = summed(stratum[: len(said)], pairs, len(strata))
        every, withheld = (
            summed(stratum[len(said) :], made.value * (made.offset == offset), len(strata))
            for offset in (MadeSum.ALL, MadeSum.WITHHELD)
        )
        standing = answered if any(each.sampled for each in chosen) else every - withheld
        gaps: Bools = (every > 0) & (standing <= 0)
        return np.fmax(ratio(every, standing), 1)[stratum[: len(said)]], not gaps.any()

    def _places(self, names: list[str]) -> Ints:
        places = {name: at for at, name in enumerate(self.classes)}
        ours, theirs = (self.view.config.model(s.model).respelt for s in (self.own, self.base))
        found = [
            places.get(ours(name), places.get(ours(theirs(name)), len(places))) for name in names
        ]
        return np.array(found, np.int64)
