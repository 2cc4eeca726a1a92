"""One objective's history for one class, and the verdict that follows from it.

The verdict is a fold over steps of event time. So it does not depend on how events were batched,
on when they were read, or on restarts. A late event makes the fold go back to an earlier mark.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field

import numpy as np

from recalld.objectives.cusum import Rule, State
from recalld.scores.matrix import Floats, Ints

_KEPT_STEPS = 4320
_MARK_EVERY = 256
_RECENT_MARKS = 4


@dataclass
class Watch:
    rule: Rule
    steps: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    sums: Floats = field(default_factory=lambda: np.zeros(0))
    """For each step in turn: the weight of hits, the weight of trials, and their squares."""
    marks: list[State] = field(default_factory=lambda: [State()])
    """States along the fold. The first stands for all steps that are no longer kept."""
    fresh: dict[int, list[float]] = field(default_factory=dict)

    def copy(self) -> "Watch":
        self._merge()
        return Watch(self.rule, self.steps, self.sums, list(map(copy, self.marks)))

    def change_rule(self, rule: Rule) -> None:
        """Judge the kept history again by another target."""
        if rule != self.rule:
            base = self.marks[0]
            base.evidence, base.breached_at, base.turning_since = 0, None, None
            self.rule, self.marks = rule, [base]

    def state(self, step: int) -> State:
        """The state at the start of `step`."""
        self._merge()
        while len(self.marks) > 1 and (self.marks[-1].step or 0) >= step:
            self.marks.pop()
        state = copy(self.marks[-1])
        for at, hits, trials in self._history(state.step, step):
            if state.step is not None and at // _MARK_EVERY != state.step // _MARK_EVERY:
                self._mark(state)
            self.rule.reach(state, at)
            self.rule.observe(state, at, hits, trials)
        self._mark(state)
        self.rule.reach(state, step)
        return state

    def turns(self, step: int) -> list[int]:
        """The steps at which the verdict turned, over the kept history."""
        self._merge()
        state, turns = copy(self.marks[0]), []
        for at, hits, trials in self._history(state.step, step):
            turns.append(self.rule.reach(state, at))
            self.rule.observe(state, at, hits, trials)
        return [turn for turn in (*turns, self.rule.reach(state, step)) if turn is not None]

    def trim(self, open_steps: int) -> None:
        """Forget old steps, but none of the last `open_steps`, which answers may still fill."""
        if len(self.steps) > _KEPT_STEPS:
            oldest = min(self.steps[-_KEPT_STEPS], self.steps[-1] - open_steps)
            while len(self.marks) > 1 and (self.marks[1].step or 0) < oldest:
                del self.marks[0]
            start = self._after(self.marks[0].step)
            self.steps, self.sums = self.steps[start:].copy(), self.sums[3 * start :].copy()

    def _history(self, after: int | None, before: int) -> Iterator[tuple[int, float, float]]:
        start, end = self._after(after), int(self.steps.searchsorted(before))
        sums = self.sums.reshape(-1, 3)[start:end].tolist()
        for at, (hits, trials, squares) in zip(self.steps[start:end].tolist(), sums, strict=True):
            if trials > 0 and squares > 0:
                # A pair of weight 10 is one observation, not ten.
                yield at, hits * trials / squares, trials * trials / squares

    def _after(self, step: int | None) -> int:
        return 0 if step is None else int(self.steps.searchsorted(step, "right"))

    def _mark(self, state: State) -> None:
        marks = self.marks
        if state.step != marks[-1].step:
            marks.append(copy(state))
        if len(marks) > _RECENT_MARKS + 2:
            older, old = marks[-_RECENT_MARKS - 2].step, marks[-_RECENT_MARKS - 1].step
            if older is not None and older // _MARK_EVERY == (old or 0) // _MARK_EVERY:
                del marks[-_RECENT_MARKS - 1]

    def _merge(self) -> None:
        if not self.fresh:
            return
        earliest = min(self.fresh)
        while len(self.marks) > 1 and (self.marks[-1].step or 0) >= earliest:
            self.marks.pop()
        start = int(self.steps.searchsorted(earliest))
        steps, places = np.unique(np.r_[self.steps[start:], list(self.fresh)], return_inverse=True)
        sums = np.zeros((len(steps), 3))
        amounts = np.vstack([self.sums[3 * start :].reshape(-1, 3), list(self.fresh.values())])
        np.add.at(sums, places, amounts)
        self.steps = np.concatenate([self.steps[:start], steps])
        self.sums = np.concatenate([self.sums[: 3 * start], sums.ravel()])
        self.fresh = {}
