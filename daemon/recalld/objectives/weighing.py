"""Turns one step's rows into trials, by what the pairs of each predicted class stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from recalld.objectives.cusum import State, Stratum, Trials, Units

_RATE_MEMORY = 20
"""In pairs. It is short, so that a change in how much is reviewed is no evidence of a drop."""
_STARVED = 10
"""A class is not stood for once it has gone this many times its usual stretch with no pair."""
_CLASS_MEMORY = 1000
_STRAY = 3
_DUST = 1e-12


class RowKey(NamedTuple):
    """What a row is about. It holds Trials; or, for `rates`, the first four sums of a Stratum."""

    class_: str = ""
    """For macro F1, whose classes weigh alike."""
    stratum: str = ""
    """The predicted class, where that matters."""
    rates: bool = False


StepRow = tuple[RowKey, Sequence[float]]


@dataclass(frozen=True)
class Weighing:
    metric: str = "recall"
    class_: str = ""
    scaled: bool = False

    def trials(self, state: State, step: int, rows: list[StepRow], fade: float, day: int) -> Trials:
        """`fade` is what is left of the past at this step, and `day` is a day in steps."""
        scales: dict[str, float] = {}
        if rates := [row for row in rows if row[0].rates]:
            self._learn_rates(state, step, rates, fade)
        hit = 2.0 if self.metric in ("f1", "macro_f1") else 1.0
        units = Units(hit, 2.0 if self.metric == "macro_f1" else 1.0)
        if state.strata:
            scales = {
                name: s.made / s.kept
                for name, s in state.strata.items()
                if self.scaled and s.kept > 0
            }
            units = self._units(state, scales, units)
            state.blind = any(self._starves(n, s, step - day) for n, s in state.strata.items())
        weighed = [
            (source.class_, _times(sums, scales.get(source.stratum, 1)))
            for source, sums in rows
            if not source.rates
        ]
        if self.metric == "macro_f1":
            factors = _class_factors(state, weighed)
            weighed = [(name, _times(sums, factors.get(name, 0))) for name, sums in weighed]
            typical = sum(factors.values()) / len(factors) if factors else 1
            units = Units(units.hit * typical, units.miss * typical)
        state.units, total = units, Trials()
        for _, sums in () if state.blind else weighed:
            total = total.plus(sums)
        return without_dust(total)

    def _learn_rates(self, state: State, step: int, rows: list[StepRow], fade: float) -> None:
        strata = {
            name: each._replace(weight=each.weight * fade, squares=each.squares * fade)
            for name, each in state.strata.items()
        }
        for source, (weight, squares, made, kept) in rows:
            was, left = (
                strata.get(source.stratum, Stratum()),
                (1 - 1 / _RATE_MEMORY) ** max(0, kept),
            )
            waiting = was.since_kept + made
            strata[source.stratum] = Stratum(
                was.weight + weight,
                was.squares + squares,
                was.made * left + waiting * (kept > 0),
                was.kept * left + max(0, kept),
                waiting * (kept <= 0),
                step if made > 0 else was.made_at,
            )
        state.strata = strata

    def _starves(self, name: str, stratum: Stratum, recently: int) -> bool:
        # With no pair of the objective's own class there could be only misses.
        matters = name == self.class_ or stratum.made_at > recently
        return matters and stratum.since_kept * max(stratum.kept, _DUST) > _STARVED * stratum.made

    def _units(self, state: State, scales: dict[str, float], plain: Units) -> Units:
        def unit(own: bool | None) -> float:
            weight = squares = 0.0
            for name, stratum in state.strata.items():
                if own is None or own == (name == self.class_):
                    scale = scales.get(name, 1)
                    weight, squares = (
                        weight + stratum.weight * scale,
                        squares + stratum.squares * scale**2,
                    )
            return squares / weight if weight > _DUST and squares > _DUST else 0

        whole = unit(None) or 1
        own, others = unit(True) or whole, unit(False) or whole
        hit, miss = {
            "recall": (own, others),
            "precision": (own, own),
            "f1": (own, max(own, others)),
        }.get(self.metric, (whole, whole))
        return Units(plain.hit * hit, plain.miss * miss)


def without_dust(sums: Sequence[float]) -> Trials:
    """Corrections leave rounding behind where a sum of weights should be 0."""
    hits, hit_squares, misses, miss_squares = sums
    found, missed = hits > _DUST and hit_squares > 0, misses > _DUST and miss_squares > 0
    return Trials(hits * found, hit_squares * found, misses * missed, miss_squares * missed)


def _times(sums: Sequence[float], factor: float) -> Trials:
    return Trials(sums[0] * factor, sums[1] * factor**2, sums[2] * factor, sums[3] * factor**2)


def _class_factors(state: State, rows: list[tuple[str, Trials]]) -> dict[str, float]:
    """Weights under which every class has the same share, so that the pooled F1 is the macro F1."""
    added = sum(max(0, sums.hits + sums.misses) for _, sums in rows)
    unit = state.units.miss / 2 if state.strata else 1
    fade = 0.5 ** (added / (_CLASS_MEMORY * unit * max(2, len(state.slots))))
    slots = {name: held * fade for name, held in state.slots.items() if held * fade > 0.1}
    for name, sums in rows:
        slots[name] = slots.get(name, 0) + sums.hits + sums.misses
    state.slots = slots
    usual = {name: held for name, held in slots.items() if held >= _STRAY}
    mean = sum(usual.values()) / max(1, len(usual))
    return {name: mean / held for name, held in usual.items()}
