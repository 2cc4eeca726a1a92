"""The sequential test behind an objective: three CUSUMs side by side, over steps of event time.

Each bets against the target. A miss multiplies its stake by 1 + bet * weight * ratio, and a hit by
1 - bet * weight * (1 - ratio). While the ratio holds, that is a fair game whatever the weights
are, so a large stake is evidence of a drop. Each bet is the one that makes the stake the likelihood
ratio of the observed pairs, for a small, a large or a ruinous drop.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import exp, log, log1p
from typing import NamedTuple

from msgspec import Struct

from recalld.config.values import DAY
from recalld.events.event import Stratum

# In log odds: around a target of 0.80 these test 0.825 against 0.736, 0.55 and 0.15.
_ABOVE, _BELOW = 0.165, (0.36, 1.19, 3.12)
LIMIT = 8.0
_LIMITS = (LIMIT, 9.0, 9.5)
HELD_STEPS = 3
_BASELINE_HALF_LIFE = 28 * DAY
_RECENT_HALF_LIFE = DAY


class Trials(NamedTuple):
    """Sums of the weights of hits and of misses, and of their squares."""

    hits: float = 0
    hit_squares: float = 0
    misses: float = 0
    miss_squares: float = 0

    def plus(self, other: "Trials", fade: float = 1) -> "Trials":
        """`fade` is a factor on the weights of these."""
        return Trials(
            self[0] * fade + other[0],
            self[1] * fade + other[1],
            self[2] * fade + other[2],
            self[3] * fade + other[3],
        )


class Units(NamedTuple):
    """What an observed hit, and an observed miss, typically weighs."""

    hit: float = 1
    miss: float = 1


RateKey = tuple[str, Stratum]
"""A predicted class, and a stratum of it."""


class Rate(NamedTuple):
    """Fading sums about the predictions of one stratum."""

    weight: float = 0
    squares: float = 0
    made: float = 0
    kept: float = 0
    """Those of `made` that can stand for the rest."""
    waiting: float = 0
    """Made since its pool last kept one."""
    made_at: int = 0
    long_made: float = 0
    long_kept: float = 0


class Span(NamedTuple):
    """A breach, in steps."""

    rising: int
    """The evidence last stood at 0 after this step."""
    start: int
    end: int | None = None


class State(Struct, array_like=True):
    """All that the test remembers of the steps up to `step`. No field is changed in place."""

    step: int | None = None
    evidence: tuple[float, ...] = (0, 0, 0)
    """For each test, as a share of its limit."""
    turning_since: int | None = None
    """The step since which the evidence has spoken against the present verdict."""
    rising: int = 0
    breaches: tuple[Span, ...] = ()
    recent_trials: float = 0
    units: Units = Units()
    baseline: Trials = Trials()
    learned: bool = False
    doubted: Trials = Trials()
    """Counts seen since the evidence left 0. They teach the baseline only if no breach follows."""
    rates: dict[RateKey, Rate] = {}
    slots: dict[str, float] = {}
    """For macro F1: how often each class has lately been an answer or a prediction."""
    blind: bool = False
    """Of late, the pairs have not stood for every stratum."""

    @property
    def breached_at(self) -> int | None:
        return self.breaches[-1].start if self.breaches and self.breaches[-1].end is None else None


@dataclass(frozen=True)
class Rule:
    at_least: float | None
    max_drop: float | None
    step_length: int

    def target(self, state: State) -> float | None:
        """None while `max_drop` has no baseline, or one that leaves no room to drop."""
        if self.max_drop is None:
            return self.at_least
        if not state.learned:
            return None
        hits, _, misses, _ = state.baseline
        target = hits / (hits + misses) - self.max_drop
        return target if target > 0 else None

    def has_enough(self, state: State, step: int) -> bool:
        """Whether the last day or so held enough trials for observed misses to reach the limit."""
        target = self.target(state)
        if target is None or state.step is None or state.blind:
            return False
        recent = state.recent_trials * self.fade(step - state.step)
        good, bets = _bets(target, self.max_drop, *state.units)
        return recent / state.units.miss * log1p(bets[0] * state.units.miss * good) >= LIMIT

    def observe(self, state: State, step: int, trials: Trials) -> None:
        """Add a step's counts. Call `reach(state, step)` first."""
        passed, state.step = 0 if state.step is None else step - state.step, step
        hits, hit_squares, misses, miss_squares = trials
        state.recent_trials = state.recent_trials * self.fade(passed) + hits + misses
        if not (hits or misses):
            return
        if not state.evidence[0]:
            state.rising = step - 1
        if (target := self.target(state)) is not None:
            good, bets = _bets(target, self.max_drop, *state.units)
            # A step's hits, and its misses, each count as so many observations of one weight.
            hit = hit_squares / hits if hits else 1
            miss = miss_squares / misses if misses else 1
            found, missed, loss, gain = hits / hit, misses / miss, hit * (1 - good), miss * good
            evidence = []
            for was, bet, limit in zip(state.evidence, bets, _LIMITS, strict=True):
                stake = missed * log1p(bet * gain) + found * log1p(-min(bet * loss, 0.999))
                # Capped, so that a long breach ends as quickly as a short one.
                evidence.append(min(2.0, max(0.0, was + stake / limit)))
            state.evidence = tuple(evidence)
        most, breached = max(state.evidence), state.breached_at is not None
        # Once the evidence has touched 0, only a return to the limit keeps a breach open.
        turning = (most < 1 if state.turning_since else most == 0) if breached else most >= 1
        state.turning_since = (state.turning_since or step) if turning else None
        if self.max_drop is not None and not breached:
            self._learn(state, passed, trials, self.max_drop)

    def reach(self, state: State, step: int) -> None:
        """Let time pass up to the start of `step`, which may turn the verdict."""
        if state.turning_since is None or step < state.turning_since + HELD_STEPS:
            return
        turned, state.turning_since = state.turning_since + HELD_STEPS, None
        if state.breached_at is None:
            state.breaches += (Span(state.rising, turned),)
        else:
            state.breaches = (*state.breaches[:-1], state.breaches[-1]._replace(end=turned))
        state.doubted = Trials()

    def fade(self, steps: int, half_life: int = _RECENT_HALF_LIFE) -> float:
        return float(0.5 ** (max(0, steps) * self.step_length / half_life))

    def _learn(self, state: State, passed: int, trials: Trials, drop: float) -> None:
        state.doubted = state.doubted.plus(trials)
        if state.evidence[0]:
            return
        enough = _is_sure(state.baseline, state.units, drop)
        fade = self.fade(passed, _BASELINE_HALF_LIFE) if enough else 1
        state.baseline, state.doubted = state.baseline.plus(state.doubted, fade), Trials()
        state.learned = state.learned or _is_sure(state.baseline, state.units, drop)


def _is_sure(baseline: Trials, units: Units, drop: float) -> bool:
    """Whether a baseline's own error is within a quarter of the drop.

    Two hits and two misses are added, so that a stretch with no miss yet is not taken as certain.
    """
    hits, misses = baseline.hits + 2 * units.hit, baseline.misses + 2 * units.miss
    share, whole = hits / (hits + misses), hits + misses
    variance = (baseline.hit_squares + 2 * units.hit**2) * (1 - share) ** 2
    variance += (baseline.miss_squares + 2 * units.miss**2) * share**2
    return whole >= 104 * min(units) and variance <= (whole * drop / 4) ** 2


@lru_cache(maxsize=1024)
def _bets(
    target: float, max_drop: float | None, hit: float, miss: float
) -> tuple[float, tuple[float, ...]]:
    """The ratio that is taken to be good, and each test's bet against it.

    >>> good, bets = _bets(0.8, None, hit=1, miss=1)
    >>> round(good, 3), [round(log1p(bet * good), 2) for bet in bets]  # the evidence of one miss
    (0.825, [0.41, 0.95, 1.58])
    """
    odds, scale = target / (1 - target), 1.0
    if max_drop is not None:
        # The good ratio must stay below the baseline, however small the drop.
        halfway = target + max_drop / 2
        scale = min(1, log(halfway / (1 - halfway) / odds) / _ABOVE)
    good = odds * exp(_ABOVE * scale)
    bad = (odds * exp(-_BELOW[0] * scale), odds * exp(-_BELOW[1]), odds * exp(-_BELOW[2]))
    # The odds of an observed hit are the true odds, moved by how rarely each is observed.
    seen, share = miss / hit, good / (1 + good)
    return share, tuple(((1 + good * seen) / (1 + b * seen) - 1) / (miss * share) for b in bad)
