"""Which strata's pairs may stand for each other's predictions.

Say unflagged posts are reviewed at random. Then all their score bands make one pool, and each
review stands for as many posts as any other. If posts near the threshold are reviewed more often,
the bands measure where the rate changes. If low scores are never reviewed, those bands make a pool
that nothing stands for.

A judge's verdicts measure a class whatever their rates, since they foretell the answer.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import groupby
from math import log
from typing import NamedTuple

from recalld.ingest.event import Stratum

_DIFFERENT = 4.0
"""A chi-squared value. It is low: a needless split costs little, and a missed one is a bias."""
_BY_CHANCE = log(0.001)
_FEW = 20
_SMALL_SHARE = 0.1
_THICK = 5
"""A verdict that can expect so many answers is a pool of its own among those that disagree."""
_NEIGHBOURS = 10
"""So many answers, beside a run of bands that has none, tell how many it should have had."""


class StratumSize(NamedTuple):
    """How many predictions a stratum has, and how many of them can speak for it."""

    prediction: str
    stratum: Stratum
    predictions: float
    kept: float
    """How many can stand for the rest: those that were answered, or else let through."""


class Pool(NamedTuple):
    """Strata that were answered at about one rate, and so share one weight."""

    members: list[int]
    """Places among the strata that were given."""
    predictions: float
    kept: float
    """If it is 0, the ratios that need these predictions cannot be known."""


def chooser(prediction: str, stratum: Stratum) -> tuple[int, bool, str]:
    """A key for what chose a stratum's answers.

    It is equal for strata that differ only by band, verdict, or the prediction of a shadow.
    """
    return stratum.sampling, bool(stratum.acted), stratum.acted or prediction


def pools(strata: Sequence[StratumSize]) -> list[Pool]:
    """Groups the strata that may share one weight.

    Each stratum is in one pool, unless the judged stand for it and it has no answer.

    >>> def bands(*kept):
    ...     return [StratumSize("ok", Stratum(3, at), 1000, n) for at, n in enumerate(kept)]
    >>> [pool.members for pool in pools(bands(10, 12, 9))]
    [[0, 1, 2]]
    >>> [(pool.members, pool.kept) for pool in pools(bands(0, 48, 52, 900))]
    [([0], 0.0), ([1, 2], 100.0), ([3], 900.0)]
    """
    found: list[Pool] = []
    unanswered: list[Pool] = []
    groups = _grouped(strata, range(len(strata)), lambda s: chooser(s.prediction, s.stratum))
    if any(each.stratum.verdict for each in strata):
        strata = _with_unjudged_shared_out(strata, groups)
        groups = [part for group in groups for part in _by_verdict(strata, group)]
    for group in groups:
        if group.kept <= 0:
            unanswered += _grouped(strata, group.members, lambda each: each.prediction)
        elif len(group.members) == 1:
            found.append(group)
        else:
            found += _pools_of_group(strata, group)
    for pool in unanswered:
        _add_unanswered(strata, pool, found)
    return found


def _with_unjudged_shared_out(
    strata: Sequence[StratumSize], groups: list[Pool]
) -> list[StratumSize]:
    """Say a judge sees a third of the predictions, and people check only among those. Then the
    judged stand for the rest of their class and bands, as answers do."""
    found = list(strata)
    seen = [each._replace(kept=each.predictions if each.stratum.verdict else 0) for each in strata]
    for group in groups:
        judged = _pool_of(strata, [at for at in group.members if strata[at].stratum.verdict])
        expected = _rate(judged) * (group.predictions - judged.predictions)
        if group.kept - judged.kept >= min(_NEIGHBOURS, expected / 4):
            continue
        for pool in _pools_of_group(seen, _pool_of(seen, group.members)):
            rest = [at for at in pool.members if not strata[at].stratum.verdict]
            for at in pool.members if pool.kept > 0 else ():
                times = max(1, (pool.predictions - _pool_of(strata, rest).kept) / pool.kept)
                predictions = strata[at].kept if at in rest else strata[at].predictions * times
                found[at] = strata[at]._replace(predictions=predictions)
    return found


def _by_verdict(strata: Sequence[StratumSize], group: Pool) -> Iterable[Pool]:
    members = [at for at in group.members if strata[at].predictions > 0 or strata[at].kept > 0]
    if group.kept <= 0:
        yield _pool_of(strata, members)
        return
    for side in _grouped(strata, members, lambda each: (each.stratum.judge, _agrees(each))):
        thin = []
        for own in _grouped(strata, side.members, lambda each: each.stratum.verdict):
            if own.kept > 0 and own.predictions * _rate(side) >= _THICK:
                yield own
            else:
                thin.append(own)
        if thin:
            yield _merged(thin)


def _agrees(size: StratumSize) -> bool | None:
    return size.stratum.agrees(size.stratum.acted or size.prediction)


def _pools_of_group(strata: Sequence[StratumSize], group: Pool) -> Iterable[Pool]:
    bands = _grouped(strata, group.members, lambda each: each.stratum.band)
    bands.sort(key=lambda band: strata[band.members[0]].stratum.band)
    is_shadow = bool(strata[group.members[0]].stratum.acted)
    for pool in _pooled(bands):
        if is_shadow and pool.kept > 0:
            # What the shadow predicts should play no part, but it may.
            classes = _grouped(strata, pool.members, lambda each: each.prediction)
            classes.sort(key=lambda c: (_rate(c), strata[c.members[0]].prediction))
            yield from _pooled(classes)
        else:
            yield pool


def _add_unanswered(strata: Sequence[StratumSize], pool: Pool, found: list[Pool]) -> None:
    """A thin one joins the largest pool of its class, as the first few after a change do.

    So does one that a judge disputes, if it lacks answers by chance. One that the judge agrees with
    does not: people may have been checking the disputes alone.
    """
    first = strata[pool.members[0]]
    own = [at for at, each in enumerate(strata) if each.prediction == first.prediction]
    rest = _pool_of(strata, [at for at in own if at not in pool.members])
    small = pool.predictions <= _SMALL_SHARE * (pool.predictions + rest.predictions)
    hosts = [each for each in found if each.kept > 0 and not set(own).isdisjoint(each.members)]
    checked = any(strata[each.members[0]].stratum.judge == first.stratum.judge for each in hosts)
    by_chance = not _is_beyond_chance(pool, rest)
    disputed = checked and _agrees(first) is False
    if hosts and ((small and pool.predictions < _FEW) or (by_chance and (small or disputed))):
        host = max(
            hosts, key=lambda h: (_agrees(strata[h.members[0]]) == _agrees(first), h.predictions)
        )
        found[found.index(host)] = _merged([host, pool])
    else:
        found.append(pool)


def _pooled(row: list[Pool]) -> list[Pool]:
    """Neighbours in a row, of which at least one has an answer."""
    whole = _merged(row)
    uncovered = []
    rest = []
    at = 0
    for answered, neighbours in groupby(row, lambda each: each.kept > 0):
        run = list(neighbours)
        if not answered and _is_uncovered(
            _merged(run), row[:at][::-1], row[at + len(run) :], whole
        ):
            uncovered.append(_merged(run))
        else:
            rest += run
        at += len(run)
    return uncovered + _split(rest)


def _is_uncovered(run: Pool, below: list[Pool], above: list[Pool], whole: Pool) -> bool:
    """Whether a run of bands with no answer is too unlike its neighbours to borrow theirs.

    `below` and `above` each begin with the run's nearest neighbour.
    """
    if run.predictions < _FEW and run.predictions <= _SMALL_SHARE * whole.predictions:
        return False
    for side in filter(None, (below, above)):
        taken = []
        kept = 0.0
        for each in side:
            taken.append(each)
            if (kept := kept + each.kept) >= _NEIGHBOURS:
                break
        if not _is_beyond_chance(run, _merged(taken)):
            return False
    return True


def _is_beyond_chance(empty: Pool, others: Pool) -> bool:
    """Whether answers that fell at random on both would seldom all have fallen on the others."""
    if others.kept <= 0:
        return False
    size = max(others.predictions, others.kept)
    return others.kept * log(size / (size + empty.predictions)) < _BY_CHANCE


def _split(row: list[Pool]) -> list[Pool]:
    """Part the row where the share that is answered changes most, for as long as it changes."""
    whole = _merged(row)
    if whole.kept >= whole.predictions:
        return [whole]
    best = _DIFFERENT
    where = 0
    predictions = 0.0
    kept = 0.0
    last_answered = max(at for at, each in enumerate(row) if each.kept > 0)
    for at, each in enumerate(row[:last_answered], 1):
        predictions, kept = predictions + each.predictions, kept + each.kept
        share = predictions / whole.predictions
        variance = whole.kept * share * (1 - share) * (1 - whole.kept / whole.predictions)
        if kept > 0 and variance > 0:
            surprise = (kept - whole.kept * share) ** 2 / variance
            if surprise > best:
                best, where = surprise, at
    return [*_split(row[:where]), *_split(row[where:])] if where else [whole]


def _grouped(
    strata: Sequence[StratumSize], places: Iterable[int], key: Callable[[StratumSize], Hashable]
) -> list[Pool]:
    groups = defaultdict[Hashable, list[int]](list)
    for at in places:
        groups[key(strata[at])].append(at)
    return [_pool_of(strata, members) for members in groups.values()]


def _pool_of(strata: Sequence[StratumSize], members: list[int]) -> Pool:
    predictions = kept = 0.0
    for at in members:
        predictions, kept = predictions + strata[at].predictions, kept + strata[at].kept
    return Pool(members, predictions, kept)


def _merged(some: list[Pool]) -> Pool:
    members = []
    predictions = 0.0
    kept = 0.0
    for each in some:
        members += each.members
        predictions, kept = predictions + each.predictions, kept + each.kept
    return Pool(members, predictions, kept)


def _rate(pool: Pool) -> float:
    return pool.kept / max(pool.predictions, pool.kept, 1e-9)
