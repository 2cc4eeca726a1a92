"""Finds the inputs that have lately changed, before any answer has come.

The newest predictions are held against all that is usual: the whole past, the time just before, and
each hour around the same time a day and a week ago. A bin's share has changed only if it lies
surely outside them all. So a daily or weekly cycle is no change.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from recalld.analysis.features.rows import FEW_VALUES, FIFTHS, Bins, FeatureRows, bins_of
from recalld.analysis.query.view import View
from recalld.analysis.scores.drift import drift
from recalld.arrays import Bools, Floats, Ints, ratio, summed
from recalld.config.values import DAY, HOUR, Window
from recalld.counts.downsampling import window_start
from recalld.counts.keys import Family, Scope
from recalld.ingest.features import FIRST_CATEGORY, UNWATCHED, Codes, layout_names, numbers_of
from recalld.ingest.ledger import Stat

Kind = Literal["missing", "scale", "new", "distribution"]
BREAKS = ("missing", "scale")
"""These are told for a week. Any other change is the new normal after a day."""

WEEK = 7 * DAY
_NEWEST, _GROWTH = 50, 1.5
"""The fewest rows that are looked at, and how many times as many each next time."""
_FEWEST_USUAL = 20
_FEWEST_IN_AN_HOUR = 5
_SURE, _OVER = 18, 10
"""Log likelihood ratios: of a change, and of its having ended."""
_LEAST, _LEAST_AT_FIRST = 0.1, 0.5
"""How far a share must move. Before a week has been seen, it may be a cycle."""
_QUARTILES = (0.25, 0.5, 0.75)
_LEAST_SCALE = 1.5
_SAME_SCALE = 1.3


class FeatureChange(NamedTuple):
    """A feature whose recent values are unlike its earlier ones."""

    feature: int
    kind: Kind
    since: int
    bins: Bins
    before: Floats
    after: Floats
    """The bins' shares."""
    bin: int
    """The one that says most."""
    scale: float
    is_unusual: bool
    """False while it could still be a part of a cycle."""


class _Lookbacks:
    """The newest rows, in ever longer stretches, and for each the stretches that are usual."""

    def __init__(self, time: Ints) -> None:
        sizes = (_NEWEST * _GROWTH ** np.arange(30)).astype(np.int64)
        starts = len(time) - sizes[sizes <= len(time) - 2 * _NEWEST]
        self.starts = starts[time[starts] > time[-1] - WEEK]
        usual = [list(_usual(time, start)) for start in self.starts.tolist()]
        self._firsts = np.cumsum([0, *map(len, usual)])[:-1]
        flat = np.array([each for own in usual for each in own], np.int64).reshape(-1, 3)
        self._edges = np.unique([0, *self.starts, *flat[:, :2].ravel(), len(time)])
        self._piece = self._edges.searchsorted(np.arange(len(time)), "right")
        self._usual = self._edges.searchsorted(flat[:, :2].T)
        self._is_whole = flat[:, 2] > 0

    def changed(self, bin_: Ints, size: int) -> tuple[int, int, float] | None:
        """The surest: where its stretch starts, its bin, and the nearest share that is usual."""
        counts = np.bincount(
            self._piece * (size + 1) + bin_, minlength=len(self._edges) * (size + 1)
        )
        so_far = counts.reshape(-1, size + 1)[:, :size].cumsum(axis=0).astype(float)
        new = so_far[-1] - so_far[self._edges.searchsorted(self.starts)]
        usual = so_far[self._usual[1]] - so_far[self._usual[0]]
        n = new.sum(axis=1, keepdims=True)
        m = usual.sum(axis=1, keepdims=True)
        m[m[:, 0] < np.where(self._is_whole, _FEWEST_USUAL, _FEWEST_IN_AN_HOUR)] = np.nan
        share = ratio(new, n)
        shares = usual / m
        # Of many short hours, some are extreme by chance.
        noise = np.sqrt(shares * (1 - shares) / m) * ~self._is_whole[:, None]
        low = np.fmin.reduceat(shares + noise, self._firsts)
        high = np.fmax.reduceat(shares - noise, self._firsts)
        m = np.fmin.reduceat(np.where(self._is_whole[:, None], m, np.nan), self._firsts)
        edge = share.clip(low, high)
        sure = ratio(n * m, n + m) * _divergence(share, edge.clip(1 / (m + 2), 1 - 1 / (m + 2)))
        sure = np.where((abs(share - edge) >= _LEAST) & (sure > _SURE), sure, 0)
        for at, which in sorted(np.argwhere(sure).tolist(), key=lambda each: -sure[*each]):
            later = share[:at, which]
            own = share[at, which]
            is_back = abs(later - edge[at, which]) < abs(later - own)
            is_back |= (later - edge[at, which]) * (own - edge[at, which]) < 0
            if not (is_back & (n[:at, 0] * _divergence(later, own) > _OVER)).any():
                return int(self.starts[at]), which, float(edge[at, which])
        return None


def changes_in(rows: FeatureRows) -> Iterator[FeatureChange]:
    """The features that have changed, as of the newest of these predictions."""
    if len(rows) < 3 * _NEWEST or not len((stretches := _Lookbacks(rows.time)).starts):
        return
    for feature, codes in enumerate(rows.codes):
        bins = bins_of(codes, rows.words, FIFTHS)
        bin_ = bins.of(codes)
        if found := stretches.changed(bin_, bins.size):
            change = _described(rows, feature, bins, bin_, *found)
            if change.kind in BREAKS or change.since > rows.time[-1] - DAY:
                yield change


def _usual(time: Ints, start: int) -> Iterator[tuple[int, int, bool]]:
    """Ranges of rows, and whether each is a whole stretch or only an hour of one."""
    yield 0, start, True
    yield max(0, start - max(2 * _NEWEST, len(time) - start)), start, False
    for lag in (DAY, WEEK):
        first = (time[start] - lag) // HOUR * HOUR - HOUR
        hours = time.searchsorted(np.arange(first, time[-1] - lag + 2 * HOUR, HOUR)).clip(max=start)
        yield hours[0], hours[-1], True
        long_enough = np.flatnonzero(np.diff(hours) >= _FEWEST_IN_AN_HOUR)
        yield from ((hours[at], hours[at + 1], False) for at in long_enough.tolist())


def _divergence(share: Floats, usual: Floats) -> Floats:
    share = share.clip(1e-9, 1 - 1e-9)
    usual = usual.clip(1e-3, 1 - 1e-3)
    found: Floats = share * np.log(share / usual) + (1 - share) * np.log((1 - share) / (1 - usual))
    return found


def _described(
    rows: FeatureRows, feature: int, bins: Bins, bin_: Ints, start: int, which: int, edge: float
) -> FeatureChange:
    onset = _onset(bin_ == which, start, edge)
    sums = [
        summed(bin_[part], rows.weight[part], bins.size + 1)[:-1]
        for part in (slice(onset), slice(onset, None))
    ]
    before, after = (np.nan_to_num(ratio(each, each.sum())) for each in sums)
    codes = rows.codes[feature]
    risen = int((after - before).argmax())
    scale = _scale(codes[:onset], codes[onset:])
    kind: Kind = "distribution"
    if risen == bins.size - 1:
        kind = "missing"
    elif scale != 1:
        kind = "scale"
    elif before[risen] < 1e-3 and bins.lows[risen] == bins.highs[risen]:
        kind = "new"
    elif after[risen] - before[risen] < _LEAST:
        risen = which
    first = rows.time[np.argmax(codes != UNWATCHED)]
    is_sudden = kind in BREAKS and abs(after[which] - edge) >= _LEAST_AT_FIRST
    is_sudden |= kind == "scale" and abs(after - before).sum() / 2 >= _LEAST_AT_FIRST
    is_unusual = bool(is_sudden or first <= rows.time[onset] - WEEK)
    return FeatureChange(
        feature, kind, int(rows.time[onset]), bins, before, after, risen, scale, is_unusual
    )


def _onset(is_in: Bools, start: int, edge: float) -> int:
    """The row from which on the bin's share is most likely another."""
    earliest = max(_NEWEST, 2 * start - len(is_in))
    sizes = np.arange(1, len(is_in) - earliest + 1)
    shares = is_in[earliest:][::-1].cumsum() / sizes
    is_same_way = (shares - edge) * (is_in[start:].mean() - edge) > 0
    usual = np.array(is_in[:earliest].mean())
    usual = usual if abs(usual - edge) < _LEAST else np.array(edge)
    return len(is_in) - int(sizes[(sizes * _divergence(shares, usual) * is_same_way).argmax()])


def _scale(before: Codes, after: Codes) -> float:
    """The factor, if all its quartiles have moved by about the same. Else 1."""
    sides = [abs(each[(each < FIRST_CATEGORY) & (each != 0)]) for each in (before, after)]
    if len(sides[1]) < _FEWEST_USUAL or len(np.unique(sides[0])) <= FEW_VALUES:
        return 1
    was, now = (np.quantile(numbers_of(each), _QUARTILES) for each in sides)
    factors = now / was
    factor = float(np.median(factors))
    size = max(factor, 1 / factor)
    is_even = factors.max() / factors.min() < max(_SAME_SCALE, size**0.3)
    return factor if is_even and size > _LEAST_SCALE else 1


def drifts(view: View, rows: FeatureRows, windows: Sequence[Window]) -> Floats:
    """Each feature's drift in each window, against the rest of the sample. NaN if unknown."""
    starts = rows.time.searchsorted(
        [window_start(w.span, view.now) if w.span else 0 for w in windows]
    )
    found = []
    for codes in rows.codes:
        bins = bins_of(codes, rows.words, FIFTHS)
        bin_ = bins.of(codes)
        amounts = list[Floats]()
        for start in starts.tolist():
            now, before = (
                _observations(bin_[part], rows.weight[part], bins.size)
                for part in (slice(start, None), slice(start))
            )
            amounts += now, now + before
        window, kind = np.divmod(np.arange(len(amounts) * bins.size), bins.size)
        past = np.where(np.arange(len(amounts)) % 2, -1, np.arange(len(amounts)) + 1)
        found.append(drift(window, kind, np.ravel(amounts), past, np.ones(len(past)))[::2])
    return np.array(found)


def _observations(bin_: Ints, weight: Floats, size: int) -> Floats:
    """The bins' sums, scaled to as many rows of equal weight as would be equally sure."""
    sums, squares = (summed(bin_, each, size + 1)[:size] for each in (weight, weight**2))
    return np.nan_to_num(sums * ratio(sums.sum(), squares.sum()))


def missing_shares(view: View, model: str, windows: Sequence[Window]) -> dict[str, Floats]:
    """How often each feature is missing, by window. That is counted, and not sampled."""
    totals = view.counts.totals({Scope(model): 0}, windows, scores=False)
    totals = totals.take(view.measures.family[totals.measure] == Family.FEATURES)
    sums = defaultdict[str, Floats](lambda: np.zeros((2, len(windows))))
    for window, measure, offset, amount in zip(*(each.tolist() for each in totals), strict=True):
        names = layout_names(view.measures.listed[measure].about)
        for name in names[offset - 1 : offset] if offset else names:
            sums[name][int(not offset), window] += amount
    return {
        name: ratio(*each)
        for name, each in sorted(sums.items())
        if view.config.model(model).watches(name)
        and not view.ledger.of(Stat.NO_FEATURE, model, name)
    }
