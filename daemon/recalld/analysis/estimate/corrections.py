"""Applies readings to the pairs of windows: what each stands for, and what is unknown."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recalld.analysis.estimate.answering import FEWEST, MOVES, Answering, Doubt, Reading, shift
from recalld.analysis.estimate.counts import Totals, WindowCounts
from recalld.analysis.estimate.traffic import RIGHT, WRONG
from recalld.analysis.scores.cards import Uncovered, Unknown, Why
from recalld.analysis.scores.matrix import Cells, Matrices
from recalld.arrays import Bools, Floats, Ints, ratio, summed
from recalld.counts.keys import Family

_DEFAULT = 2
"""Beside WRONG and RIGHT: the answer is the model's `default_answer`."""
_TRIFLE = 1.02
"""Kinds that are seen more evenly than this need no correction."""
_MOST_UNEVEN = 20
"""A ratio is left out while its hits are seen so many times as often as its misses, or fewer."""


class Read(NamedTuple):
    """The windows of one model. The arrays have an entry for each."""

    answering: Answering
    windows: Ints
    reading: Reading
    holds_own_pairs: Bools
    """Its pairs are those of its own predictions, and not of whichever were answered then."""


class Corrections:
    """Weighs the pairs of some windows up for answers that are late or missing.

    `settled` are the same windows' pairs whose horizon has passed.
    """

    def __init__(
        self, counts: WindowCounts, reads: Sequence[Read], settled: WindowCounts | None = None
    ) -> None:
        self._counts = counts
        self._reads = reads
        default = counts.settings.default_answer
        width = max(r.answering.traffic.size for r in reads)
        self._default = counts.names.index(default) if default in counts.names else -1
        self._read = np.zeros(counts.size, np.int64)
        self._place = np.array([list(map(r.answering.traffic.place, counts.names)) for r in reads])
        self._factor = np.ones((counts.size, width, 3))
        self._variance = np.zeros((counts.size, width, 3))
        """The square of each factor's relative error."""
        self._waits = np.zeros((counts.size, width), bool)
        """Its default answers are missing, and nothing can stand for them."""
        for at, read in enumerate(reads):
            self._read[read.windows] = at
        self._pairs = self._by_kind(counts)
        for read in reads:
            if not counts.settings.multilabel:
                self._correct_for_delays(read)
        if default and settled:
            by_kind = self._by_kind(settled)
            predictions = self._predictions()
            for read in reads:
                self._correct_for_defaults(read, by_kind, predictions)

    @property
    def changes_any(self) -> bool:
        return bool((self._factor != 1).any() or self._variance.any())

    def of_cells(self, cells: Cells) -> tuple[Floats, Floats]:
        """The factor on each cell's weight, and on its squares, which size the intervals."""
        kind = self._kind(cells.window, cells.answer, cells.prediction)
        factor = self._factor[kind]
        return factor, factor**2 * (1 + self._pairs[kind] * self._variance[kind])

    def of(self, totals: Totals) -> Floats:
        """The factor on each sum of scores. NaN for those that do not tell hits from misses."""
        counts = self._counts
        window = totals.window
        family = counts.measures.family[totals.measure]
        own = self._factor[self._kind(window, counts.answer(totals), counts.prediction(totals))]
        cells = counts.cells
        side = cells.window * 2 + (cells.answer == cells.prediction)
        pairs = cells.amount.pairs
        sums = (
            summed(side, each, 2 * counts.size) for each in (pairs * self.of_cells(cells)[0], pairs)
        )
        by_side = np.nan_to_num(ratio(*sums), nan=1).reshape(-1, 2)
        is_right = np.where(
            family == Family.RANKS, totals.offset == 0, counts.measures.exact[totals.measure]
        )
        untold = np.where((self._factor == 1).all(axis=(1, 2)), 1, np.nan)
        return np.select(
            [family == Family.SCORES, family == Family.RANKING],
            [own, untold[window]],
            by_side[window, is_right * 1],
        )

    def heaviest(self, window: Ints, class_: Ints) -> Floats:
        """The most that one more pair of a predicted class may stand for."""
        found: Floats = self._factor[window, self._place[self._read[window], class_], :2].max(
            axis=1
        )
        return found

    def unknown(self, matrices: Matrices, uncovered: defaultdict[int, list[Uncovered]]) -> Unknown:
        """Adds the reasons to `uncovered`."""
        rows = matrices.rows
        tp, fp, fn, _ = matrices.outcomes
        unit = matrices.unit
        # One more hit and miss, or a window that lacks the rare kind would never be in doubt.
        shares = {
            "recall": (tp + unit[rows.window]) / (tp + fn + 2 * unit[rows.window]),
            "precision": (tp + unit[rows.window]) / (tp + fp + 2 * unit[rows.window]),
        }
        accuracy = (matrices.right.weight + unit) / (matrices.whole.weight + 2 * unit)
        found = Unknown.none(matrices)

        def note(why: Uncovered, own: Bools, moved: dict[str, Bools], whole: Bools) -> None:
            found.recall[own] |= moved["recall"]
            found.precision[own] |= moved["precision"]
            found.accuracy[whole] = True
            touched = whole.copy()
            touched[rows.window[own][moved["recall"] | moved["precision"]]] = True
            for window in np.flatnonzero(touched & (matrices.whole.pairs > 0)).tolist():
                found.window[window] = True
                if not any(each.why in (why.why, *_EXPLAINS_ALL) for each in uncovered[window]):
                    uncovered[window].append(why)

        for read in self._reads:
            known = read.answering
            place = np.full(matrices.size, -1)
            place[read.windows] = np.arange(len(read.windows))
            own = place[rows.window] >= 0
            window, class_ = rows.window[own], rows.class_[own]
            lumped = self._place[self._read[window], class_]
            for why, factor in [*read.reading.doubts, *self._too_young(read)]:
                limit = why.why is Why.NOT_DUE and not matrices.multilabel
                overall = known.mix("accuracy", "").odds(factor)
                moved = {}
                for metric, share in shares.items():
                    odds = known.mixes(metric).odds(factor[:, None])[place[window], lumped]
                    odds = overall[place[window]] if matrices.multilabel else odds
                    moved[metric] = _is_far(odds) if limit else shift(share[own], odds) > MOVES
                whole = np.zeros(matrices.size, bool)
                whole[read.windows] = (
                    _is_far(overall) if limit else shift(accuracy[read.windows], overall) > MOVES
                )
                note(why, own, moved, whole)
            if silent := known.unreported or known.settings.default_answer:
                waits = self._waits | ((place >= 0) & bool(known.unreported))[:, None]
                whole = waits.any(axis=1) & (place >= 0)
                hidden = (name == silent or known.hides_recall_of(name) for name in matrices.names)
                is_silent = np.fromiter(hidden, bool)[class_]
                moved = {"recall": whole[window] & is_silent, "precision": waits[window, lumped]}
                cause = Why.ONLY_POSITIVES if known.unreported else Why.DEFAULTS_WAIT
                note(Uncovered(cause, silent), own, moved, whole)
        return found

    def _too_young(self, read: Read) -> list[Doubt]:
        differ = read.answering.delays_differ
        return [Doubt(Uncovered(Why.NOT_DUE, ""), read.reading.seen)] if differ else []

    def _correct_for_delays(self, read: Read) -> None:
        known = read.answering
        seen, error, _ = read.reading
        size = read.answering.traffic.size
        common = seen[:, known.common]
        is_needed = (common.max(axis=1) > _TRIFLE * common.min(axis=1)) & known.delays_differ
        factor = 1 / seen.clip(min=common.max(axis=1)[:, None, None] / _MOST_UNEVEN**2 + 1e-9)
        if known.sampled:  # each class is scaled to its predictions afterwards
            pairs = self._pairs[read.windows, :size, :2]
            sums = (each.sum(axis=-1, keepdims=True) for each in (pairs, pairs * factor))
            factor *= np.nan_to_num(ratio(*sums), nan=1)
        self._factor[read.windows[is_needed], :size, :2] = factor[is_needed]
        if known.delays_differ or known.hidden:
            self._variance[read.windows, :size, :2] = np.where(error > _TRIFLE - 1, error**2, 0)

    def _predictions(self) -> Floats:
        """By window and class: the predictions that could get an answer."""
        rows = self._counts.strata
        predictions = np.zeros(self._waits.shape)
        place = self._place[self._read[rows.window], rows.class_]
        np.add.at(predictions, (rows.window, place), rows.predictions - rows.withheld)
        return predictions

    def _correct_for_defaults(self, read: Read, settled: Floats, predictions: Floats) -> None:
        """A default comes only at the horizon, so those that have come stand for the rest."""
        traffic = read.answering.traffic
        waiting = traffic.predictions_ever.sum() - traffic.pairs_ever.sum()
        if waiting < max(FEWEST, MOVES / 10 * traffic.predictions_ever.sum()):
            return
        own = read.holds_own_pairs
        self._fill_up_with_defaults(read, own, predictions)
        self._keep_pace_with_reports(read.windows[~own], settled[read.windows[~own]])

    def _fill_up_with_defaults(self, read: Read, own: Bools, predictions: Floats) -> None:
        """A prediction that is not reported, nor expected to be, will take the default."""
        windows = read.windows[own]
        known = read.answering
        size = known.traffic.size
        predictions = predictions[windows, :size]
        pairs = self._pairs[windows, :size]
        reported = pairs[..., :_DEFAULT]
        defaults = pairs[..., _DEFAULT]
        seen = read.reading.seen[own].clip(1 / _MOST_UNEVEN, 1)
        error = read.reading.error[own]
        waiting = (predictions - pairs.sum(axis=-1)).clip(min=0)
        to_come = np.minimum(waiting, (reported / seen - reported).sum(axis=-1))
        room = defaults + waiting - to_come
        # The reported pairs keep their weights, so the class as a whole may stand for fewer.
        counted = (reported * self._factor[windows, :size, :_DEFAULT]).sum(axis=-1)
        scale = np.nan_to_num(ratio(counted, predictions - room), nan=1)
        scale = np.where(counted > 0, scale, seen.mean(axis=-1))
        noise = (reported / seen**2 * (1 - seen + reported * error**2)).sum(axis=-1)
        is_short = waiting > MOVES / 10 * predictions
        factor = np.nan_to_num(ratio(room * scale, defaults), nan=1)
        self._factor[windows, :size, _DEFAULT] = np.where(is_short, factor, 1)
        self._variance[windows, :size, _DEFAULT] = (
            np.nan_to_num(ratio(2 * noise, room**2)) * is_short
        )
        delays = known.delays
        is_unseen = bool(delays and not delays.is_mature and delays.arrived.min() < 1 - MOVES)
        lacks = (defaults == 0) | is_unseen | self._counts.settings.multilabel
        self._waits[windows, :size] = lacks & (waiting > MOVES * predictions)

    def _keep_pace_with_reports(self, windows: Ints, settled: Floats) -> None:
        """Such a window holds today's reports, beside the defaults of a horizon ago. Where those
        predictions had more reports or fewer, their defaults are scaled to match."""
        pairs = self._pairs[windows]
        now = (pairs * self._factor[windows])[..., :_DEFAULT].sum(axis=(1, 2))
        then = settled[..., :_DEFAULT].sum(axis=(1, 2))
        differs = abs(now - then) > np.maximum(2 * np.sqrt(now + then), 0.04 * then)
        pace = np.nan_to_num(ratio(now, then))
        factor = np.nan_to_num(ratio(settled[..., _DEFAULT], pairs[..., _DEFAULT]), nan=1)
        scaled = differs & (pace > 0) & (not self._counts.settings.multilabel)
        self._factor[windows[scaled], :, _DEFAULT] = (pace[:, None] * factor)[scaled]
        self._variance[windows[scaled], :, _DEFAULT] = 1 / then[scaled, None]
        self._waits[windows] = ((differs & ~scaled) | ~settled.any(axis=(1, 2)))[:, None]

    def _kind(self, window: Ints, answer: Ints, prediction: Ints) -> tuple[Ints, Ints, Ints]:
        side = np.where(answer == prediction, RIGHT, WRONG)
        side[answer == self._default] = _DEFAULT
        return window, self._place[self._read[window], prediction], side

    def _by_kind(self, counts: WindowCounts) -> Floats:
        """The pairs, by window, class and side."""
        found = np.zeros(self._factor.shape)
        cells = counts.cells
        if counts.settings.multilabel:
            defaults = summed(
                cells.window, cells.amount.pairs * (cells.answer == self._default), counts.size
            )
            found[:, 0, _DEFAULT] = defaults
            found[:, 0, WRONG] = counts.observed.whole.pairs - defaults
        else:
            np.add.at(
                found, self._kind(cells.window, cells.answer, cells.prediction), cells.amount.pairs
            )
        return found


_EXPLAINS_ALL = (Why.ONLY_MISTAKES, Why.DELAYS_UNSEEN, Why.HORIZON_TOO_SHORT)
"""The signs that follow from these are not worth a word of their own."""


def _is_far(odds: Floats) -> Bools:
    found: Bools = ~(abs(np.log(odds)) < np.log(_MOST_UNEVEN))
    return found
