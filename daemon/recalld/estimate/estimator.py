"""Turns the sums that were picked for some windows into Cards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recalld.arrays import Bools, Floats, Ints, distinct, greatest, summed
from recalld.config.model import Model
from recalld.config.settings import Config
from recalld.counting.addresses import PartColumns
from recalld.counting.keys import UNRANKED, Family, MadeSum, PairSum, ScoreSum
from recalld.estimate.weights import scaling
from recalld.scores.cards import Cards, Predicted, Spread, Why
from recalld.scores.estimates import ESTIMATE_BINS, expected_outcomes, looks_like_confidence
from recalld.scores.histogram import BINS, BUCKETS, Histograms
from recalld.scores.matrix import NO_CLASS, Amount, Matrices
from recalld.scores.multiclass import STRAY, Multiclass, Ranking, Ranks
from recalld.scores.ratios import Outcomes


class Totals(NamedTuple):
    """Sums that are not 0. Those with the same window, part and offset add up."""

    window: Ints
    part: Ints
    offset: Ints
    value: Floats

    def take(self, which: Ints | Bools) -> "Totals":
        return Totals(self.window[which], self.part[which], self.offset[which], self.value[which])

    @classmethod
    def joined(cls, parts: Sequence["Totals"]) -> "Totals":
        none = np.zeros(0, np.int64)
        columns = zip(cls(none, none, none, np.zeros(0)), *parts, strict=True)
        return cls(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Background:
    """By window: what is known of its model from all of its past."""

    heaviest: Floats
    """The most that a pair of any predicted class has typically weighed."""
    chances: Floats
    """By bin of the score, how often the answer was positive; NaN if that is not known."""
    rightness: Floats
    """The same for a prediction among several classes, and how often it was right."""
    of_window: Ints
    """Each window's place in the others."""
    unanswered: Sequence[Sequence[str]]
    """Classes that were often predicted, and never answered."""


class Estimator:
    """With `settled`, it reads only the pairs whose horizon has passed."""

    def __init__(
        self,
        config: Config,
        settings: Model,
        parts: PartColumns,
        entries: Totals,
        size: int,
        settled: bool = False,
    ) -> None:
        self._config, self._settings, self._parts = config, settings, parts
        self._entries, self._size = entries, size
        family = parts.family.copy()
        family[
            (parts.settled != settled)
            & ~np.isin(family, (Family.MADE, Family.SAID, Family.TOP_SAID))
        ] = -1
        self._family = family[entries.part]
        used = np.flatnonzero(np.bincount(entries.part, minlength=len(family)))
        stored = np.unique(
            [column[used] for column in (parts.answer, parts.prediction, parts.about)]
        )
        spelt = [settings.respelt(parts.names[at]) for at in stored.tolist()]
        self._names = sorted({NO_CLASS, settings.positive_class, *spelt})
        places = {name: at for at, name in enumerate(self._names)}
        self._class = np.zeros(len(parts.names), np.int64)
        self._class[stored] = [places[name] for name in spelt]
        self._positive = places[settings.positive_class]

    def cards(
        self,
        background: Background | None = None,
        of_last_pairs: Bools | None = None,
        past: Ints | None = None,
    ) -> Cards:
        observed, selection = self.observed, self._config.selection(self._settings)
        predicted, scale = scaling(selection, observed, *self._made(), of_last_pairs)
        matrices = self._scaled(observed, predicted, scale) if selection.scaled else observed
        if background:
            heaviest = np.maximum(matrices.heaviest, background.heaviest[background.of_window])
            matrices = replace(matrices, heaviest=heaviest)
        fair = self._binary() | bool(self._settings.positive and self._settings.classes)
        if self._settings.positive:  # one class against the rest
            rows = observed.rows
            fair |= summed(rows.window, rows.class_ == self._positive, self._size) > 0
        factors = scale if selection.scaled else None
        multiclass = self._multiclass(predicted, factors, background)
        if multiclass:  # a confidence gives the positive class's score only if there are two
            fair &= self._binary() | multiclass.complete
        scored, ignored = self._scored(Family.SCORES, predicted, factors, fair)
        if background:
            predicted = self._with_unanswered(predicted, background)
        said = self._about_positive(Family.SAID)
        said_yes = self._classes(said)[1] == self._positive
        doubted = looks_like_confidence(said.window, said_yes, said.offset, said.value, self._size)
        expected = self._expected(said, said_yes, background, ignored | doubted)
        if multiclass:
            top = self._of(Family.TOP_SAID)
            said = Totals.joined([said.take(multiclass.said[said.window] <= 0), top])
        return Cards(
            self._settings,
            matrices,
            predicted,
            scored,
            ignored | doubted,
            expected,
            doubted,
            Spread(said.window, said.offset, said.value),
            multiclass,
            np.full(self._size, -1) if past is None else past,
            self._unit(matrices, selection.weighted),
            self._config.metrics.confusion_cells,
        )

    def _unit(self, matrices: Matrices, weighted: bool) -> Floats:
        if not weighted:
            return np.ones(self._size)
        window, _, sums = self._made()
        made, with_weights = (
            summed(window, sums[at], self._size) for at in (MadeSum.ALL, MadeSum.WEIGHTED)
        )
        return np.where((made == 0) | (with_weights > 0), matrices.unit, 1)

    def _multiclass(
        self, predicted: Predicted, scale: Floats | None, background: Background | None
    ) -> Multiclass | None:
        said, size = self._of(Family.TOP_SAID), self._size
        if not (len(said.value) or (self._family == Family.TOP).any()):
            return None
        top, ignored = self._scored(Family.TOP, predicted, scale, np.ones(size, bool))
        ranks, ranking = self._of(Family.RANKS), self._of(Family.RANKING)
        weights = [
            each.value
            * (
                1
                if scale is None
                else self._by_prediction(predicted, scale, each.window, self._classes(each)[1])
            )
            for each in (ranks, ranking)
        ]
        class_, is_answer = (
            self._class[self._parts.about[ranking.part]],
            self._parts.exact[ranking.part],
        )
        chance = (
            background.rightness[background.of_window[said.window], said.offset]
            if background
            else np.nan
        )
        return Multiclass(
            top,
            ignored,
            Ranks(ranks.window, ranks.offset % UNRANKED, ranks.offset < UNRANKED, weights[0]),
            Ranking(ranking.window, class_, is_answer, ranking.offset, weights[1]),
            summed(said.window, said.value, size).round(6),
            summed(said.window, said.value * chance, size),
        )

    def _of(self, family: Family) -> Totals:
        return self._entries.take(np.flatnonzero(self._family == family))

    def _classes(self, entries: Totals) -> tuple[Ints, Ints]:
        answer, prediction = self._parts.answer, self._parts.prediction
        return self._class[answer[entries.part]], self._class[prediction[entries.part]]

    @cached_property
    def observed(self) -> Matrices:
        multilabel, width = self._settings.multilabel, len(self._names)
        entries = self._of(Family.MEMBER if multilabel else Family.CELL)
        answer, prediction = self._classes(entries)
        cells, amount = amounts_of((entries.window * width + answer) * width + prediction, entries)
        rest, prediction = np.divmod(cells, width)
        window, answer = np.divmod(rest, width)
        if multilabel:
            entries = self._of(Family.MATCH)
            sides, matches = amounts_of(
                entries.window * 2 + self._parts.exact[entries.part], entries
            )
            sums = _whole_and_right(sides // 2, matches, sides % 2 == 1, self._size)
        else:
            sums = _whole_and_right(window, amount, answer == prediction, self._size)
        none = np.zeros(self._size)
        return Matrices(self._names, window, answer, prediction, *amount, *sums, none, multilabel)

    def _made(self) -> tuple[Ints, Ints, Floats]:
        """Windows and classes, and a MadeSum for each."""
        entries, width = self._of(Family.MADE), len(self._names)
        found, row = distinct(entries.window * width + self._classes(entries)[1])
        sums = summed(row * len(MadeSum) + entries.offset, entries.value, len(found) * len(MadeSum))
        return found // width, found % width, sums.reshape(-1, len(MadeSum)).clip(min=0).T

    def _by_prediction(
        self, predicted: Predicted, values: Floats, window: Ints, class_: Ints
    ) -> Floats:
        """The value of each window and predicted class; NaN for one that has no row."""
        width = len(self._names)
        rows, wanted = predicted.window * width + predicted.class_, window * width + class_
        at = rows.searchsorted(wanted)
        return np.where(np.append(rows, -1)[at] == wanted, np.append(values, 0)[at], np.nan)

    def _scaled(self, observed: Matrices, predicted: Predicted, scale: Floats) -> Matrices:
        each = self._by_prediction(predicted, scale, observed.window, observed.prediction)
        amount = Amount(observed.pairs, observed.weights * each, observed.squares * each**2)
        right = observed.answer == observed.prediction
        whole, correct = _whole_and_right(observed.window, amount, right, self._size)
        heaviest = greatest(predicted.window, scale, self._size)
        return replace(
            observed,
            weights=amount.weight,
            squares=amount.squares,
            whole=whole,
            right=correct,
            heaviest=heaviest,
        )

    def _with_unanswered(self, predicted: Predicted, background: Background) -> Predicted:
        gaps = [
            (window, self._names.index(name) if name in self._names else 0)
            for model, names in enumerate(background.unanswered)
            for name in names
            for window in np.flatnonzero(background.of_window == model).tolist()
        ]
        if not gaps:
            return predicted
        (window, class_), none = np.array(gaps).T, np.zeros(len(gaps))
        why = np.full(len(gaps), Why.NONE_ANSWERED.value)
        more = Predicted(window, class_, none, none, none, none, why, none)
        both = Predicted._make(map(np.concatenate, zip(predicted, more, strict=True)))
        order = np.argsort(both.window, kind="stable")
        return Predicted._make(column[order] for column in both)

    def _binary(self) -> Bools:
        """By window: it has at most one class beside the positive one."""
        rows = self.observed.rows
        return summed(rows.window, rows.class_ != self._positive, self._size) <= 1

    def _about_positive(self, family: Family) -> Totals:
        entries = self._of(family)
        own = self._class[self._parts.about[entries.part]] == self._positive
        return entries if own.all() else entries.take(own)

    def _scored(
        self, family: Family, predicted: Predicted, scale: Floats | None, fair: Bools
    ) -> tuple[Histograms, Bools]:
        is_top, size = family is Family.TOP, self._size
        entries = self._of(family) if is_top else self._about_positive(family)
        (answer, prediction), (window, _, offset, value) = self._classes(entries), entries
        side = window * 2 + (
            self._parts.exact[entries.part] if is_top else answer == self._positive
        )
        pairs = summed(side, value * (offset == ScoreSum.PAIRS), 2 * size)
        left_out = summed(window, value * (offset == ScoreSum.IGNORED), size)
        ignored = left_out > np.maximum(1, STRAY * (pairs.reshape(-1, 2).sum(axis=1) + left_out))
        if scale is not None:
            each = self._by_prediction(predicted, scale, window, prediction)
            fair = fair & (summed(window, np.isnan(each) & (offset == ScoreSum.PAIRS), size) == 0)
            value = value * np.nan_to_num(each)
        value = value * ((pairs[side] > 0) & fair[window])

        def run(first: int, length: int, by: Ints, places: int) -> Floats:
            own = (offset >= first) & (offset < first + length)
            sums = summed(by[own] * length + offset[own] - first, value[own], places * length)
            return sums.clip(min=0)

        binned = offset >= ScoreSum.HISTOGRAM
        bins, at = distinct(window[binned] * BINS + offset[binned] - ScoreSum.HISTOGRAM)
        weights = summed(at * 2 + side[binned] % 2, value[binned], 2 * len(bins))
        negatives, positives = weights.reshape(-1, 2).clip(min=0).T
        used = negatives + positives > 0
        scored = Histograms(
            pairs.reshape(-1, 2) * fair[:, None],
            run(ScoreSum.SQUARED_ERROR, 1, window, size),
            run(ScoreSum.LOG_LOSS, 1, window, size),
            run(ScoreSum.BUCKET_WEIGHTS, BUCKETS, side, 2 * size).reshape(size, 2, BUCKETS),
            run(ScoreSum.BUCKET_SCORES, BUCKETS, window, size).reshape(size, BUCKETS),
            bins[used] // BINS,
            bins[used] % BINS,
            negatives[used],
            positives[used],
        )
        return scored, ignored

    def has(self, family: Family) -> bool:
        return bool((self._family == family).any())

    def weighs_unanswered(self, cards: Cards) -> Bools:
        """By window: predictions have weights and most get no answer, so each is counted as itself
        and again in the weight of another."""
        window, _, sums = self._made()
        made = summed(window, sums[MadeSum.ALL] - sums[MadeSum.WITHHELD], self._size)
        weighted = summed(window, sums[MadeSum.WEIGHTED], self._size) > 0
        unanswered: Bools = cards.matrices.whole.pairs < made / 2
        return weighted & unanswered & (self._settings.default_answer is None)

    def lessons(self, family: Family) -> Histograms:
        """The scores that estimates learn from. A stray class does not spoil them."""
        selection = self._config.selection(self._settings)
        predicted, scale = scaling(selection, self.observed, *self._made(), None)
        whole = summed(predicted.window, predicted.gap > 0, self._size) == 0
        return self._scored(family, predicted, scale if selection.scaled else None, whole)[0]

    def _expected(
        self, entries: Totals, said_yes: Bools, background: Background | None, ignored: Bools
    ) -> Outcomes:
        if background is None:
            return Outcomes(*np.full((4, self._size), np.nan))
        model = background.of_window
        chance = background.chances.ravel()[model[entries.window] * ESTIMATE_BINS + entries.offset]
        expected = expected_outcomes(entries.window, said_yes, entries.value, chance, self._size)
        known = self._binary() & ~ignored & ~np.isnan(background.chances[model, 0])
        return Outcomes(*(np.where(known, each.clip(min=0), np.nan) for each in expected))


def amounts_of(places: Ints, entries: Totals) -> tuple[Ints, Amount]:
    """The places that hold a pair; and their pairs, weight and squared weights."""
    found, row = distinct(places)
    sums = summed(row * len(PairSum) + entries.offset, entries.value, len(found) * len(PairSum))
    block = sums.reshape(-1, len(PairSum)).T
    weighted = block[PairSum.WEIGHTED :].clip(min=0) * (block[PairSum.WEIGHTED] > 0)
    amounts = block[PairSum.PLAIN] + weighted
    used = amounts[0] > 0
    return found[used], Amount(*amounts[:, used])


def _whole_and_right(
    window: Ints, amount: Amount, right: Bools, size: int
) -> tuple[Amount, Amount]:
    whole = Amount(*(summed(window, each, size) for each in amount))
    return whole, Amount(*(summed(window, each * right, size) for each in amount))
