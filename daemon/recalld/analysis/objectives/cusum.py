"""The sequential test behind an objective: three CUSUMs side by side, over steps of event time.

Each bets against the target, for a small, a large or a ruinous drop.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil, log, log1p, log2
from typing import NamedTuple

from msgspec import Struct

from recalld.analysis.objectives.trials import Trials, Units, bet_on, measured, moved, stakes
from recalld.config.values import DAY
from recalld.ingest.event import Stratum

EACH = 0.3
"""In 30 days, for one steady series, at the volume where it is most."""
_WANDER_AS_WIDE_AS_CHANCE = 24_000
"""About so many trials a day measure an hour's ratio as closely as it wanders from hour to hour."""

_DEEPER = 13.0
"""The limit of that test, in log odds."""
_FURTHER = -1.2
_LEAST = 0.01
# In log odds: around a target of 0.80 these test 0.825 against 0.736, 0.55 and 0.15.
_ABOVE = 0.165
_BELOW = (0.36, 1.19, 3.12)
_BARELY = 0.2
"""A breach is taken to be at least so far under the target: 0.766 for 0.80."""
LIMIT = 8.0
_LIMITS = (LIMIT, 9.0, 9.5)
HELD_STEPS = 3
_PATIENT_STEPS = 5
_OVERWHELMING = 10
"""One step with so many limits' worth of evidence of a large drop needs no other to hold it."""
_BASELINE_HALF_LIFE = 28 * DAY
_RECENT_HALF_LIFE = DAY
RateKey = tuple[str, Stratum]
"""A predicted class, and a stratum of it."""


def margin_for(series: int, budget: float | None) -> float:
    """What to add to each test's limit. It moves only when the number of series doubles.

    >>> round(margin_for(1000, 1), 2), margin_for(1000, None), margin_for(2, 1)
    (5.73, 0.0, 0.0)
    """
    if not (budget and series):
        return 0.0
    return max(0.0, log(EACH * 2 ** ceil(log2(series)) / budget))


def at_volume(margin: float, a_day: float) -> float:
    """A busy series pages falsely for a bad hour, whose evidence grows with the trials in it.

    >>> at_volume(5, 240), at_volume(5, 240_000), at_volume(0, 240_000)
    (5.05, 55.0, 0.0)
    """
    return margin * (1 + a_day / _WANDER_AS_WIDE_AS_CHANCE)


class Shift(NamedTuple):
    """A test on an open breach: for its recovery, or for a deeper drop.

    It weighs new trials against the ratio that the breach itself has shown. So a deep drop ends
    after a few good pairs, about as soon as it was found.
    """

    level: Trials = Trials()
    since: Trials = Trials()
    """Those since the evidence left 0. They join `level` if it returns there."""
    evidence: float = 0
    """As a share of the limit."""

    def after(self, trials: Trials, more: float) -> "Shift":
        since = self.since.plus(trials)
        evidence = min(2.0, self.evidence + more)
        return Shift(self.level, since, evidence) if evidence > 0 else Shift(self.level.plus(since))


NO_SHIFT = Shift()


class Levels(NamedTuple):
    """The ratios around a target that the tests weigh."""

    target: float
    good: float
    bad: float
    """The highest that a breach is taken to be."""


def toward_recovery(
    shift: Shift, trials: Trials, units: Units, levels: Levels, a_day: float
) -> tuple[Shift, bool]:
    """Adds a step to the test for a recovery, and says whether the ratio is back.

    It is never back while it is under the target, however far it has risen.
    """
    level, error = measured(shift.level, units, 0.5)
    bad = min(levels.bad, level + error) if any(shift.level) else levels.bad
    [stake] = stakes(trials, bad, (bet_on(levels.good, bad, units),))
    # The more observations a day, the more chances a lasting drop has to look recovered.
    shift = shift.after(trials, stake / min(14, max(9, 5 + log1p(a_day))))
    if shift.evidence < 1:
        return shift, False
    lately, error = measured(shift.since, units, 1e-9)
    if lately + 2 * error < levels.target:
        return Shift(shift.since), False
    return shift, lately >= levels.target


def toward_worse(shift: Shift, trials: Trials, units: Units) -> Shift:
    level, error = measured(shift.level, units, 1)
    held = level - 2 * error
    if held < _LEAST or not any(shift.level):
        return Shift(shift.level.plus(shift.since).plus(trials))
    [stake] = stakes(trials, held, (bet_on(moved(held, _FURTHER), held, units),))
    return shift.after(trials, stake / _DEEPER)


class Rate(NamedTuple):
    """Fading sums about the predictions of one stratum."""

    weight: float = 0
    squares: float = 0
    predictions: float = 0
    kept: float = 0
    """Those of `predictions` that can stand for the rest."""
    waiting: float = 0
    """Made since its pool last kept one."""
    predicted_at: int = 0
    long_predictions: float = 0
    long_kept: float = 0


class Span(NamedTuple):
    """A breach, in steps."""

    rising: int
    """The evidence last stood at 0 after this step."""
    start: int
    end: int | None = None
    deeper: tuple[int, float] | None = None
    """When it was last found to have got clearly worse, and the ratio then."""
    target: float | None = None
    """When it was found."""


class DetectorState(Struct, array_like=True):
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
    recovery: Shift = NO_SHIFT
    worsening: Shift = NO_SHIFT
    worse_since: int | None = None

    def start_afresh(self) -> None:
        """Drops all evidence, so that the next drop is judged on its own trials."""
        self.evidence = DetectorState().evidence
        self.recovery = NO_SHIFT
        self.worsening = NO_SHIFT
        self.turning_since = self.worse_since = None

    @property
    def breached_at(self) -> int | None:
        return self.breaches[-1].start if self.breaches and self.breaches[-1].end is None else None


@dataclass(frozen=True)
class Rule:
    """The settings of one test for a drop, and how it moves a DetectorState at each step."""

    at_least: float | None
    max_drop: float | None
    step_length: int
    margin: float = 0
    """Added to each limit, and more of it at high volume, to keep to a budget of false pages."""
    floor: float | None = None
    """The target of a new class, until `max_drop` has learned its own past."""
    is_patient: bool = False
    """It holds any evidence for longer than other rules do."""

    def target(self, state: DetectorState) -> float | None:
        """The ratio to stay above.

        None while `max_drop` has no baseline, or has one that leaves no room to drop.
        """
        if self.max_drop is None:
            return self.at_least
        if not state.learned:
            return self.floor
        hits, _, misses, _ = state.baseline
        target = hits / (hits + misses) - self.max_drop
        return target if target > 0 else None

    def has_enough(self, state: DetectorState, step: int) -> bool:
        """Whether the last day or so held enough trials for observed misses to reach the limit."""
        target = self.target(state)
        if target is None or state.step is None or state.blind:
            return False
        recent = state.recent_trials * self.fade(step - state.step)
        levels, bets = _bets(target, self.max_drop if state.learned else None, state.units)
        one = log1p(bets[0] * state.units.miss * levels.good)
        margin = at_volume(self.margin, _a_day(recent, state.units))
        return recent / state.units.miss * one >= LIMIT + margin

    def observe(
        self, state: DetectorState, step: int, trials: Trials, is_known: bool = True
    ) -> None:
        """Add a step's counts. Call `reach(state, step)` first.

        Unless its ratio `is_known`, they teach no baseline.
        """
        passed = 0 if state.step is None else step - state.step
        state.step = step
        hits, _, misses, _ = trials
        state.recent_trials = state.recent_trials * self.fade(passed) + hits + misses
        if not (hits or misses):
            return
        if not state.evidence[0]:
            state.rising = step - 1
        turning = False
        breached = state.breached_at is not None
        if (target := self.target(state)) is not None:
            levels, bets = _bets(target, self.max_drop if state.learned else None, state.units)
            a_day = _a_day(state.recent_trials, state.units)
            margin = at_volume(self.margin, a_day)
            each = zip(stakes(trials, levels.good, bets), _LIMITS, strict=True)
            gains = [stake / (limit + margin) for stake, limit in each]
            state.evidence = tuple(
                [
                    min(2.0, max(0.0, was + gain))
                    for was, gain in zip(state.evidence, gains, strict=True)
                ]
            )
            if breached:
                state.recovery, turning = toward_recovery(
                    state.recovery, trials, state.units, levels, a_day
                )
                _watch_for_worse(state, step, trials)
            else:
                turning = max(state.evidence) >= 1
                if max(gains[1:]) >= _OVERWHELMING and not self.is_patient:
                    state.turning_since = min(state.turning_since or step, step + 1 - HELD_STEPS)
                # The test for a large drop tells best which trials are part of one.
                level = state.recovery.level
                state.recovery = Shift(level.plus(trials)) if state.evidence[1] else NO_SHIFT
        state.turning_since = (state.turning_since or step) if turning else None
        if self.max_drop is not None and is_known and not breached:
            self._learn(state, passed, trials, self.max_drop)

    def reach(self, state: DetectorState, step: int) -> None:
        """Let time pass up to the start of `step`, which may turn the verdict."""
        if state.worse_since is not None and step >= state.worse_since + HELD_STEPS:
            ratio, _ = measured(state.worsening.since, state.units, 1e-9)
            span = state.breaches[-1]._replace(deeper=(state.worse_since + HELD_STEPS, ratio))
            state.breaches = (*state.breaches[:-1], span)
            state.worsening = NO_SHIFT
            state.worse_since = None
        held = _PATIENT_STEPS if self.is_patient and state.breached_at is None else HELD_STEPS
        if state.turning_since is None or step < state.turning_since + held:
            return
        turned = state.turning_since + held
        state.turning_since = None
        if state.breached_at is None:
            state.breaches += (Span(state.rising, turned, target=self.target(state)),)
        else:
            state.breaches = (*state.breaches[:-1], state.breaches[-1]._replace(end=turned))
            state.start_afresh()
        state.doubted = Trials()

    def fade(self, steps: int, half_life: int = _RECENT_HALF_LIFE) -> float:
        return float(0.5 ** (max(0, steps) * self.step_length / half_life))

    def _learn(self, state: DetectorState, passed: int, trials: Trials, drop: float) -> None:
        state.doubted = state.doubted.plus(trials)
        if state.evidence[0]:
            return
        enough = _is_sure(state.baseline, state.units, drop)
        fade = self.fade(passed, _BASELINE_HALF_LIFE) if enough else 1
        state.baseline, state.doubted = state.baseline.plus(state.doubted, fade), Trials()
        state.learned = state.learned or _is_sure(state.baseline, state.units, drop)


def _a_day(recent_trials: float, units: Units) -> float:
    """The trials that are observed in a day, from their sum that fades by half in a day."""
    return recent_trials * log(2) / units.miss


def _is_sure(baseline: Trials, units: Units, drop: float) -> bool:
    """Whether a baseline's own error is within a quarter of the drop.

    Two hits and two misses are added, so that a stretch with no miss yet is not taken as certain.
    """
    whole = baseline.hits + baseline.misses + 2 * sum(units)
    return whole >= 104 * min(units) and measured(baseline, units, 2)[1] <= drop / 4


def _watch_for_worse(state: DetectorState, step: int, trials: Trials) -> None:
    state.worsening = toward_worse(state.worsening, trials, state.units)
    state.worse_since = (state.worse_since or step) if state.worsening.evidence >= 1 else None


@lru_cache(maxsize=1024)
def _bets(target: float, max_drop: float | None, units: Units) -> tuple[Levels, tuple[float, ...]]:
    """The levels, and each test's bet against the good one.

    >>> (_, good, _), bets = _bets(0.8, None, Units())
    >>> round(good, 3), [round(log1p(bet * good), 2) for bet in bets]  # the evidence of one miss
    (0.825, [0.41, 0.95, 1.58])
    """
    scale = 1.0
    if max_drop is not None:
        # The good ratio must stay below the baseline, however small the drop.
        halfway = target + max_drop / 2
        scale = min(1, log(halfway / (1 - halfway) * (1 - target) / target) / _ABOVE)
    good = moved(target, _ABOVE * scale)
    bad = (moved(target, -below) for below in (_BELOW[0] * scale, *_BELOW[1:]))
    levels = Levels(target, good, moved(target, -_BARELY * scale))
    return levels, tuple(bet_on(each, good, units) for each in bad)
