"""Turns one step's rows into trials, by what the pairs of each stratum have lately stood for.

The estimator's pools say which strata share a rate. They are found from a long memory, since it
takes many answers to see that two bands differ. Each pool's rate comes from a short one, so that a
change in how much is reviewed is no evidence of a drop.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from recalld.analysis.estimate.pools import StratumSize, chooser, pools
from recalld.analysis.estimate.weights import carries_weights
from recalld.analysis.objectives.cusum import DetectorState, Rate, RateKey
from recalld.analysis.objectives.trials import Trials, Units
from recalld.ingest.event import NO_STRATUM, Stratum

_RATE_MEMORY, _POOL_MEMORY = 20, 1000
"""In pairs."""
_STARVED = 10
"""A pool is not stood for once it has gone this many times its usual stretch with no pair."""
_CLASS_MEMORY = 1000
_STRAY = 3
_DUST = 1e-12


class RowKey(NamedTuple):
    """What a row is about. It holds Trials; or, for `rates`, the first four sums of a Rate."""

    class_: str = ""
    """For macro F1, whose classes weigh alike."""
    prediction: str = ""
    """This and the stratum are given only where they matter."""
    rates: bool = False
    stratum: Stratum = NO_STRATUM

    @property
    def rate_key(self) -> RateKey:
        return self.prediction, self.stratum


StepRow = tuple[RowKey, Sequence[float]]


@dataclass(frozen=True)
class Weighing:
    """Turns the rows of a step into hits and misses for one metric and class."""

    metric: str = "recall"
    class_: str = ""

    def trials(
        self, state: DetectorState, step: int, rows: list[StepRow], fade: float, day: int
    ) -> Trials:
        """One step's weighted hits and misses. It updates the rates in `state`.

        `fade` is what is left of the past at this step, and `day` is a day in steps.
        """
        scales: dict[RateKey, float] = {}
        hit = 2.0 if self.metric in ("f1", "macro_f1") else 1.0
        units = plain = Units(hit, 2.0 if self.metric == "macro_f1" else 1.0)
        rates = {key.rate_key: sums for key, sums in rows if key.rates}
        if rates:
            state.rates = _with_step(state.rates, rates, step, fade)
        if state.rates:
            scales, starved = _scales(state.rates, rates)
            state.blind = self._needs_any(starved, state.rates, step - day)
            units = self._units(state, scales, plain)
        weighed = [
            (key.class_, _times(sums, scales.get(key.rate_key, 1)))
            for key, sums in rows
            if not key.rates
        ]
        if self.metric == "macro_f1":
            factors = _class_factors(state, weighed, units.miss / plain.miss)
            weighed = [(name, _times(sums, factors.get(name, 0))) for name, sums in weighed]
            typical = sum(factors.values()) / len(factors) if factors else 1
            units = Units(units.hit * typical, units.miss * typical)
        state.units, total = units, Trials()
        if not state.blind:
            for _, sums in weighed:
                total = total.plus(sums)
        return without_dust(total)

    def _needs_any(self, starved: list[RateKey], rates: dict[RateKey, Rate], recently: int) -> bool:
        if not starved:
            return False
        # With no pair of the objective's own class there could be only misses, however old it is.
        own = max((r.predicted_at for key, r in rates.items() if key[0] == self.class_), default=0)
        for key in starved:
            is_own = key[0] == self.class_
            predicted_at = rates[key].predicted_at
            if is_own and predicted_at >= min(own, recently):
                return True
            if not is_own and predicted_at > recently and self.metric != "precision":
                return True
        return False

    def _units(self, state: DetectorState, scales: dict[RateKey, float], plain: Units) -> Units:
        weights, squares = [0.0, 0.0], [0.0, 0.0]
        for key, rate in state.rates.items():
            scale = scales.get(key, 1)
            is_own = key[0] == self.class_
            weights[is_own] += rate.weight * scale
            squares[is_own] += rate.squares * scale**2
        whole = _unit(sum(weights), sum(squares)) or 1
        others, own = (_unit(*sums) or whole for sums in zip(weights, squares, strict=True))
        hit, miss = {
            "recall": (own, others),
            "precision": (own, own),
            "f1": (own, max(own, others)),
        }.get(self.metric, (whole, whole))
        return Units(plain.hit * hit, plain.miss * miss)


def _with_step(
    held: dict[RateKey, Rate], rows: dict[RateKey, Sequence[float]], step: int, fade: float
) -> dict[RateKey, Rate]:
    """A new mapping. Its short memory is left to `_scales`."""
    kept = defaultdict[object, float](float)
    for key, sums in rows.items():
        kept[chooser(*key)] += max(0, sums[3])
    rates = {}
    for key in held | rows:
        was = held.get(key, Rate())
        weight, squares, predictions, own = rows.get(key, (0, 0, 0, 0))
        left = (1 - 1 / _POOL_MEMORY) ** kept[chooser(*key)]
        rates[key] = Rate(
            was.weight * fade + weight,
            was.squares * fade + squares,
            was.predictions,
            was.kept,
            was.waiting + predictions,
            step if predictions > 0 else was.predicted_at,
            was.long_predictions * left + predictions,
            was.long_kept * left + max(0, own),
        )
    return rates


def _scales(
    rates: dict[RateKey, Rate], rows: dict[RateKey, Sequence[float]]
) -> tuple[dict[RateKey, float], list[RateKey]]:
    """Each stratum's factor, and the strata that nothing stands for. It brings the short memory
    up to date with the step's rows."""
    keys = [key for key, rate in rates.items() if rate.long_predictions > 0]
    if not keys:
        return {}, []
    given = {key[1].sampling for key, r in rates.items() if carries_weights(r.weight, r.squares)}
    scales = dict[RateKey, float]()
    starved = list[RateKey]()
    for pool in pools(
        [StratumSize(*key, rates[key].long_predictions, rates[key].long_kept) for key in keys]
    ):
        members = [keys[at] for at in pool.members]
        new = {key: max(0, rows[key][3]) for key in members if key in rows}
        if (added := sum(new.values())) > 0:
            left = (1 - 1 / _RATE_MEMORY) ** added
            for key in members:
                was = rates[key]
                predictions = was.predictions * left + was.waiting
                kept = was.kept * left + new.get(key, 0)
                rates[key] = Rate(was.weight, was.squares, predictions, kept, 0, *was[5:])
        predictions = kept = waiting = own = 0.0
        for key in members:
            rate = rates[key]
            predictions = predictions + rate.predictions
            kept = kept + rate.kept
            waiting = waiting + rate.waiting
            own += rate.long_predictions
        times = pool.predictions / own  # not 1 where judged predictions stand for unjudged ones
        if pool.kept <= 0 or (times > 0.99 and waiting * max(kept, _DUST) > _STARVED * predictions):
            starved += members
        if kept > 0:
            scale = max(1, times * predictions / kept)
            scales |= {key: scale for key in members if key[1].sampling not in given}
    return scales, starved


def without_dust(sums: Sequence[float]) -> Trials:
    """Corrections leave rounding behind where a sum of weights should be 0."""
    hits, hit_squares, misses, miss_squares = sums
    if not (hits > _DUST and hit_squares > 0):
        hits = hit_squares = 0
    if not (misses > _DUST and miss_squares > 0):
        misses = miss_squares = 0
    return Trials(hits, hit_squares, misses, miss_squares)


def _unit(weight: float, squares: float) -> float:
    return squares / weight if weight > _DUST and squares > _DUST else 0


def _times(sums: Sequence[float], factor: float) -> Trials:
    return Trials(sums[0] * factor, sums[1] * factor**2, sums[2] * factor, sums[3] * factor**2)


def _class_factors(
    state: DetectorState, rows: list[tuple[str, Trials]], unit: float
) -> dict[str, float]:
    """Weights under which every class has the same share, so that the pooled F1 is the macro F1."""
    added = sum(max(0, sums.hits + sums.misses) for _, sums in rows)
    fade = 0.5 ** (added / (_CLASS_MEMORY * unit * max(2, len(state.slots))))
    slots = {name: held * fade for name, held in state.slots.items() if held * fade > 0.1}
    for name, sums in rows:
        slots[name] = slots.get(name, 0) + sums.hits + sums.misses
    state.slots = slots
    usual = {name: held for name, held in slots.items() if held >= _STRAY}
    mean = sum(usual.values()) / max(1, len(usual))
    return {name: mean / held for name, held in usual.items()}
