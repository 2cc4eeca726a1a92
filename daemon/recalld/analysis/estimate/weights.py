"""What the pairs of each stratum stand for. Begg and Greenes (1983) did this by predicted class."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from recalld.analysis.estimate.corrections import Corrections
from recalld.analysis.estimate.counts import Totals, WindowCounts
from recalld.analysis.estimate.pools import Pool, StratumSize, pools
from recalld.analysis.scores.cards import Predicted, Uncovered, Why
from recalld.analysis.scores.matrix import Amount, Cells, Matrices
from recalld.arrays import Bools, Floats, Ints, distinct, greatest, looked_up, ratio, runs, summed
from recalld.config.model import Sampling
from recalld.ingest.event import Stratum

_FEW_CLASSES = 20
_MANY_PICKS = 10
_FEWEST_TO_FIT = 3
_A_TRACE = 1e-9
SAMPLINGS = 2 * max(Sampling)
"""Every Sampling is below it."""


def carries_weights(weight: Any, squares: Any) -> Any:
    """Whether pairs came with weights. Those say what they stand for, and are not scaled.

    It takes numbers or arrays.
    """
    return abs(squares - weight) > 1e-9 * abs(weight)


class Weights:
    """How many predictions each pair stands for, in some windows.

    `sampled` reads even strata that were gathered without `join.sampled` as sampled.

    `weighted` is by window and Sampling, and says which are known to carry weights. `of_last_pairs`
    and `withholds` are by window.
    """

    def __init__(
        self,
        counts: WindowCounts,
        sampled: bool,
        weighted: Bools | None = None,
        of_last_pairs: Bools | None = None,
        withholds: Bools | None = None,
        corrections: Corrections | None = None,
    ) -> None:
        self._counts = counts
        rows = counts.strata
        self._corrections = corrections if corrections and corrections.changes_any else None
        self.uncovered = defaultdict[int, list[Uncovered]](list)
        self._scale = np.ones(len(rows.window))
        self._why = np.zeros(len(rows.window), np.int64)
        self._unsure = np.zeros(len(rows.window), bool)
        """By stratum: not even the precision of its class is known."""
        self._group = np.arange(len(rows.window))
        """By stratum: equal for those whose pairs together stand for a known number."""
        self._samplings = np.array([each.sampling for each in counts.measures.strata])
        self._reads_all_as_sampled = sampled
        sampling = self._samplings[rows.stratum]
        found, self._class = distinct(rows.window * len(counts.names) + rows.class_)
        self._windows, self._classes = np.divmod(found, len(counts.names))

        self.weighted = np.zeros((counts.size, SAMPLINGS), bool)
        has = carries_weights(rows.observed.weight, rows.observed.squares) | (rows.with_weights > 0)
        self._by_picks = sampling & Sampling.PICKED > 0
        has &= ~self._by_picks
        self.weighted[rows.window[has], sampling[has]] = True
        given = (self.weighted if weighted is None else self.weighted | weighted)[
            rows.window, sampling
        ]
        self._sampled = ((sampling & Sampling.SAMPLED > 0) | sampled) & ~given

        last = np.zeros(counts.size, bool) if of_last_pairs is None else of_last_pairs
        self._of_last_pairs = last
        scaled = self._sampled | (rows.withheld > 0)
        pooled = (summed(rows.window, scaled, counts.size) > 0) & ~last
        self._pool(pooled[rows.window] & (rows.predictions > 0), given)
        held_back = sampling & Sampling.WITHHELD > 0
        if withholds is not None:
            held_back |= (sampling == 0) & withholds[rows.window]
        self._leave_out_last_pairs(last[rows.window] & (self._sampled | held_back) & ~given)
        self.scales = bool((self._scale != 1).any() or self._corrections)

    def cells(self) -> Cells:
        cells = self._counts.cells
        if not self.scales:
            return cells
        each = self._by_stratum(cells.window, cells.prediction, cells.stratum)
        pairs, weight, squares = cells.amount
        on_weight, on_squares = self._corrections.of_cells(cells) if self._corrections else (1, 1)
        amount = Amount(pairs, weight * each * on_weight, squares * each**2 * on_squares)
        return cells._replace(amount=amount)

    def matrices(self) -> Matrices:
        counts = self._counts
        rows = self._counts.strata
        width = len(self._counts.names)
        if not self.scales:
            return counts.observed
        matrices = counts.matrices(self.cells())
        # A stratum with no pair yet still tells what its first will weigh.
        units = ratio(
            self._by_class(rows.predictions * self._scale), self._by_class(rows.predictions)
        )
        if self._corrections:
            units = units * self._corrections.heaviest(self._windows, self._classes)
        wanted = matrices.rows.window * width + matrices.rows.class_
        least = np.nan_to_num(looked_up(self._windows * width + self._classes, units, wanted))
        heaviest = greatest(self._windows, np.nan_to_num(units), counts.size)
        return replace(matrices, heaviest=heaviest, least_units=least)

    def groups(self) -> Ints:
        """For each of `cells`: equal where the pairs together stand for a known number."""
        cells = self._counts.cells
        group = self._group.astype(np.float64)
        found = self._by_stratum(cells.window, cells.prediction, cells.stratum, group)
        return distinct(found.astype(np.int64))[1]

    def of(self, totals: Totals) -> Floats:
        """The factor on each; NaN where that needs a predicted class which was not kept."""
        counts = self._counts
        if not self.scales:
            return np.ones(len(totals.value))
        found = self._by_stratum(totals.window, counts.prediction(totals), counts.stratum(totals))
        sampling = self._samplings[counts.stratum(totals)]
        plain = (sampling > 0) & (sampling & Sampling.SCALED == 0)
        found = np.where(np.isnan(found) & plain & (not self._reads_all_as_sampled), 1, found)
        return found * self._corrections.of(totals) if self._corrections else found

    def predicted(self) -> Predicted:
        rows = self._counts.strata
        window = self._windows
        predictions = self._by_class(rows.predictions)
        pairs = self._by_class(rows.observed.pairs)
        only_pairs = ((summed(window, predictions, self._counts.size) == 0) | self._of_last_pairs)[
            window
        ]
        why = greatest(self._class, self._why.astype(np.float64), len(window)).astype(np.int64)
        size = np.where(only_pairs, self._by_class(rows.observed.weight), predictions)
        unknown = summed(window, why == Why.LAST_PAIRS, self._counts.size) > 0
        return Predicted(
            window,
            self._classes,
            np.where(only_pairs, pairs, predictions),
            self._by_class(rows.withheld),
            pairs,
            self._by_class(rows.observed.weight * self._scale),
            why,
            np.where(unknown[window], 0, size),
            self._by_class(self._unsure) > 0,
        )

    def _pool(self, chosen: Bools, given: Bools) -> None:
        counts = self._counts
        rows = self._counts.strata
        pairs = rows.observed.pairs
        places = np.flatnonzero(chosen)
        mature = np.where(
            self._sampled, (rows.predictions - rows.young).clip(min=0), rows.predictions
        )
        # A class that is all young has no place in the window's ratios, but it has a precision.
        too_young = ((self._by_class(mature) == 0) & (self._by_class(pairs) > 0))[
            self._class
        ] & chosen
        mature = np.where(too_young, rows.predictions, mature)
        # Picks carry their weights, so what is left to scale for is the picks with no answer.
        mature = np.where(self._by_picks, rows.picked + _A_TRACE * rows.predictions, mature)
        too_young &= ~self._by_picks
        kept = np.where(self._sampled, pairs, rows.predictions - rows.withheld)
        places = places[(mature + kept)[places] > 0]
        sizes = list(
            map(
                StratumSize,
                map(counts.names.__getitem__, rows.class_[places].tolist()),
                map(counts.measures.strata.__getitem__, rows.stratum[places].tolist()),
                mature[places].tolist(),
                kept[places].tolist(),
            )
        )
        for window, span in runs(rows.window[places]):
            own = sizes[span]
            for pool in pools(own):
                members = places[span][pool.members]
                if pool.kept > 0:
                    self._scale[members], self._group[members] = (
                        pool.predictions / pool.kept,
                        members[0],
                    )
                elif not self._is_chance(pool, own):
                    self._leave_out(window, pool, own, members)
        self._scale[given] = 1
        if self._by_picks.any():
            self._fit_picks_to_classes()
        # A young pair tells of its stratum too, but no pair stands for less than itself.
        weight = np.where(self._by_picks, rows.observed.weight, pairs)
        by_class = ratio(self._by_class(weight * self._scale), self._by_class(pairs))
        least = np.ones(counts.size)
        np.minimum.at(least, self._windows[by_class > 0], by_class[by_class > 0])
        self._scale /= least[rows.window]
        self._note(too_young & (self._why == 0), Why.TOO_YOUNG)

    def _fit_picks_to_classes(self) -> None:
        """The size of each predicted class is known, so its picks stand for just that many."""
        rows = self._counts.strata
        own = self._by_picks & (self._why == 0)
        self._scale[own] = self._scale[own].round(6)
        if self._counts.verdict.any():
            self._fit_picks_to_verdicts(own)
        fit = ratio(
            self._by_class(rows.predictions * own),
            self._by_class(rows.observed.weight * self._scale * own),
        )
        few = np.bincount(self._windows, minlength=self._counts.size)[self._windows] <= _FEW_CLASSES
        self._scale[own] *= np.where(few & (fit > 0), fit, 1)[self._class[own]]

    def _fit_picks_to_verdicts(self, own: Bools) -> None:
        """Scales picks to known totals: how many of each class a judge agrees with, or not."""
        rows = self._counts.strata
        verdict = self._counts.verdict[rows.stratum]
        side = self._class * 3 + np.select([verdict == 0, verdict == rows.class_], [0, 1], 2)
        predictions, weight, pairs = (
            summed(side, each * own, 0)[side]
            for each in (rows.predictions, rows.observed.weight * self._scale, rows.observed.pairs)
        )
        fitted = own & (pairs >= _FEWEST_TO_FIT)
        self._scale[fitted] *= ratio(predictions, weight)[fitted]
        self._group[own] = len(side) + np.where(fitted, side, self._class * 3)[own]

    def _is_chance(self, pool: Pool, sizes: list[StratumSize]) -> bool:
        """Among many classes, most have no pick for a while. The picks' weights allow for that."""
        by_picks = sizes[pool.members[0]].stratum.by_picks
        classes = {s.prediction for s in sizes}
        return by_picks and len(classes) > _FEW_CLASSES and pool.predictions < _MANY_PICKS

    def _leave_out(self, window: int, pool: Pool, sizes: list[StratumSize], members: Ints) -> None:
        rows = self._counts.strata
        all_withheld = (rows.withheld[members] >= rows.predictions[members]).all()
        why = Why.ALL_WITHHELD if all_withheld else Why.NONE_ANSWERED
        why = Why.NO_PICK_ANSWERED if self._by_picks[members].all() else why
        self._why[members] = why
        self._unsure[members] = True
        own = [sizes[at] for at in pool.members]
        for name in sorted({each.prediction for each in own}):
            answered = [each.stratum for each in sizes if each.prediction == name and each.kept > 0]
            self.uncovered[window].append(
                _uncovered(why, name, [each.stratum for each in own], answered)
            )

    def _leave_out_last_pairs(self, chosen: Bools) -> None:
        """A class with just one stratum keeps its precision, since its pairs weigh alike."""
        self._note(chosen, Why.LAST_PAIRS)
        self._unsure |= chosen & (np.bincount(self._class)[self._class] > 1)

    def _note(self, chosen: Bools, why: Why) -> None:
        self._why[chosen] = why
        for at in np.flatnonzero(self._by_class(chosen)).tolist():
            self.uncovered[int(self._windows[at])].append(
                Uncovered(why, self._counts.names[self._classes[at]])
            )

    def _by_class(self, values: Floats | Bools) -> Floats:
        return summed(self._class, values, len(self._windows))

    def _by_stratum(
        self, window: Ints, class_: Ints, stratum: Ints, values: Floats | None = None
    ) -> Floats:
        key = self._counts.key
        rows = self._counts.strata
        keys = key(rows.window, rows.class_, rows.stratum)
        return looked_up(
            keys, self._scale if values is None else values, key(window, class_, stratum)
        )


def _uncovered(why: Why, class_: str, own: list[Stratum], answered: list[Stratum]) -> Uncovered:
    """Says which predictions of a class nothing stands for.

    `answered` are the class's strata that have an answer.
    """
    judge = max(each.judge for each in own)
    verdicts = {each.verdict for each in own}
    if judge and all(each.judge != judge for each in answered):
        return Uncovered(Why.ONLY_JUDGED, class_, judge=judge)
    if not answered:
        return Uncovered(why, class_)
    alike = sorted(each.band for each in answered if not judge or each.verdict in verdicts)
    bands = sorted(each.band for each in own)
    where = None
    if alike and bands[0]:
        # Below the lowest band that has an answer, no score has one.
        where = (1 if bands[0] < alike[0] else bands[0], bands[-1])
    return Uncovered(why, class_, where, own[0].acted, judge, tuple(sorted(verdicts - {""})))
