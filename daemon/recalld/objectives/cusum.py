"""The sequential test behind an objective: a Bernoulli CUSUM over steps of event time.

Each step adds the log of how much likelier its hits and misses are under a ratio a little below
the target than under one a little above it. The sum is the evidence of a drop.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import exp, log

from msgspec import Struct

from recalld.config.values import DAY

LIMIT = 8.0
_CAP = 2 * LIMIT  # so that a long breach ends as quickly as a short one
_HELD_STEPS = 3
# In log odds: around a target of 0.80 these test 0.825 against 0.736.
_ABOVE, _BELOW = 0.165, 0.36
_BASELINE_HALF_LIFE = 28 * DAY
_RECENT_HALF_LIFE = DAY


class State(Struct, array_like=True):
    """All that the test remembers of the steps up to `step`."""

    step: int | None = None
    first_step: int = 0
    evidence: float = 0
    breached_at: int | None = None
    turning_since: int | None = None
    """The step since which the evidence has spoken against the present verdict."""
    recent_trials: float = 0
    baseline_hits: float = 0
    baseline_trials: float = 0
    learned: bool = False
    doubted_hits: float = 0
    doubted_trials: float = 0
    """Counts seen since the evidence left 0. They teach the baseline only if no breach follows."""


@dataclass(frozen=True)
class Rule:
    at_least: float | None
    max_drop: float | None
    step_length: int
    blind_steps: int = 0
    """The first steps are skipped where their counts are known to be one-sided."""

    def target(self, state: State) -> float | None:
        """None while `max_drop` has no baseline, or one that leaves no room to drop."""
        if self.max_drop is None:
            return self.at_least
        if not state.learned:
            return None
        target = state.baseline_hits / state.baseline_trials - self.max_drop
        return target if target > 0 else None

    def has_enough(self, state: State, step: int) -> bool:
        """Whether the last day or so held enough trials for misses to reach the limit."""
        target = self.target(state)
        if target is None or state.step is None:
            return False
        recent = state.recent_trials * self._fade(step - state.step, _RECENT_HALF_LIFE)
        return recent * _log_ratios(target, self.max_drop)[1] >= LIMIT

    def observe(self, state: State, step: int, hits: float, trials: float) -> None:
        """Add a step's counts. Call `reach(state, step)` first."""
        if state.step is None:
            state.step = state.first_step = step
        passed, state.step = step - state.step, step
        if step < state.first_step + self.blind_steps:
            return
        state.recent_trials = state.recent_trials * self._fade(passed, _RECENT_HALF_LIFE) + trials
        if (target := self.target(state)) is not None:
            hit, miss = _log_ratios(target, self.max_drop)
            state.evidence = min(_CAP, max(0, state.evidence + hits * hit + (trials - hits) * miss))
        if state.breached_at is None:
            turning = state.evidence >= LIMIT
        else:
            # Once the evidence has touched 0, only a return to the limit keeps the breach open.
            turning = state.evidence < LIMIT if state.turning_since else state.evidence == 0
        state.turning_since = (state.turning_since or step) if turning else None
        if self.max_drop is not None and state.breached_at is None:
            self._learn(state, passed, hits, trials, self.max_drop)

    def reach(self, state: State, step: int) -> int | None:
        """Let time pass up to the start of `step`. If the verdict turns, return at which step."""
        if state.turning_since is None or step < state.turning_since + _HELD_STEPS:
            return None
        turned, state.turning_since = state.turning_since + _HELD_STEPS, None
        state.breached_at = turned if state.breached_at is None else None
        state.doubted_hits = state.doubted_trials = 0
        return turned

    def _learn(self, state: State, passed: int, hits: float, trials: float, drop: float) -> None:
        state.doubted_hits += hits
        state.doubted_trials += trials
        # Enough trials for the baseline's own error to be a quarter of the drop.
        share = (state.baseline_hits + 2) / (state.baseline_trials + 4)
        enough = max(100, share * (1 - share) / (drop / 4) ** 2)
        if state.evidence == 0:
            fade = self._fade(passed, _BASELINE_HALF_LIFE) if state.baseline_trials > enough else 1
            state.baseline_hits = state.baseline_hits * fade + state.doubted_hits
            state.baseline_trials = state.baseline_trials * fade + state.doubted_trials
            state.doubted_hits = state.doubted_trials = 0
        state.learned = state.learned or state.baseline_trials >= enough

    def _fade(self, steps: int, half_life: int) -> float:
        return float(0.5 ** (max(0, steps) * self.step_length / half_life))


@lru_cache(maxsize=1024)
def _log_ratios(target: float, max_drop: float | None) -> tuple[float, float]:
    """The evidence that one hit adds, and that one miss adds.

    >>> [round(value, 2) for value in _log_ratios(0.8, None)]
    [-0.11, 0.41]
    """
    odds = target / (1 - target)
    scale = 1.0
    if max_drop is not None:
        # The good ratio must stay below the baseline, however small the drop.
        halfway = target + max_drop / 2
        scale = min(1, log(halfway / (1 - halfway) / odds) / _ABOVE)
    good, bad = odds * exp(_ABOVE * scale), odds * exp(-_BELOW * scale)
    miss = log((1 + good) / (1 + bad))
    return miss + log(bad / good), miss
