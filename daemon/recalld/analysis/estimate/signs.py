"""The one test of whether a model's answered predictions may stand for the rest.

They may while nothing speaks against it. These are the signs that do.
"""

from collections.abc import Iterator, Set
from dataclasses import replace
from math import ceil

import numpy as np

from recalld.analysis.estimate import evenness
from recalld.analysis.estimate.answering import ALL_TIME, FEWEST, Answering, Doubt
from recalld.analysis.estimate.counts import WindowCounts
from recalld.analysis.estimate.delays import due, learn, made_in
from recalld.analysis.estimate.traffic import RIGHT, WRONG, Cohorts, Traffic
from recalld.analysis.scores.cards import Uncovered, Why
from recalld.arrays import Floats, Ints
from recalld.config.model import Model, Sampling
from recalld.config.settings import Config
from recalld.config.values import DAY, HOUR, MINUTE
from recalld.counts.table import Table
from recalld.names import OTHER

_FOREIGN = 0.2
"""Of the pairs: so many have an answer that is never predicted, and so many the reverse."""
_LEAST_SEEN = 0.2
_UNFORESEEN = 20
"""Times as many pairs as are due."""
_OTHER_DELAYS = (0.75, 1.33)


def answering_of(model: str, config: Config, table: Table, now: int, exact: bool) -> Answering:
    """The Answering that the config states, before anything is learned from the pairs."""
    settings = config.model(model)
    ever = table.sampling()
    # A shadow's answers are chosen as its baseline's are.
    stated = config.sampling_of(model, Sampling.NONE) | (
        ever if settings.baseline else Sampling.NONE
    )
    is_scaled = stated & Sampling.SAMPLED or ever & config.any_sampling & Sampling.WITHHELD
    by_prediction = bool(is_scaled or not settings.join or settings.join.time == "prediction")
    traffic = Traffic(model, settings, table, ages=not exact)
    return Answering(settings, traffic, now, by_prediction, bool(stated & Sampling.SAMPLED), exact)


def may_have_signs(settings: Model, answers: Set[str], predictions: Set[str]) -> bool:
    """A quick look, which spares most models that do not join the whole test."""
    if settings.join or settings.classes or settings.multilabel:
        return bool(settings.join)
    return bool(answers - predictions and predictions - answers)


def with_signs(plain: Answering, as_of: int) -> Answering:
    """Adds what the pairs show of late, uneven or one-sided answers.

    `as_of` is the time of the latest answer.
    """
    traffic = plain.traffic
    join = plain.settings.join
    if not plain.settings.classes and _has_two_vocabularies(traffic):
        return replace(
            plain, always=[Doubt(Uncovered(Why.TWO_VOCABULARIES, ""), np.full(2, np.nan))]
        )
    if not join:
        return plain
    delays = learn(
        traffic.delays(), traffic.cohorts(), as_of, plain.now, join.horizon, plain.sampled
    )
    found = replace(plain, delays=delays, unreported=_unreported(plain))
    found = replace(found, always=list(_only_mistakes(found)) or list(_open_tail(found)))
    if (
        _may_be_uneven(found)
        and traffic.predictions_ever.sum() - traffic.pairs_ever.sum() >= FEWEST
    ):
        found = replace(found, periods=_periods_of_trail(found))
    return found


def over_history(known: Answering, ranges: Ints, by_period: WindowCounts) -> Answering:
    """The history's own counts, by period and class, tell best when answers were uneven."""
    found = replace(known, by_prediction=True)
    if not _may_be_uneven(found):
        return found
    place = np.array(list(map(known.traffic.place, by_period.names)))
    size = known.traffic.size
    rows, cells = by_period.strata, by_period.cells
    predictions = np.zeros((len(ranges), size))
    pairs = np.zeros((len(ranges), size, 2))
    np.add.at(predictions, (rows.window, place[rows.class_]), rows.predictions - rows.withheld)
    side = (cells.answer == cells.prediction) * RIGHT
    np.add.at(pairs, (cells.window, place[cells.prediction], side), cells.amount.pairs)
    periods = _periods(found, ranges, pairs, predictions)
    if not (periods or any(each.is_even for each in known.periods)):
        periods = list(known.periods)
    return replace(found, periods=periods)


def _has_two_vocabularies(traffic: Traffic) -> bool:
    """Such as `yes` and `no` beside 1 and 0. A model that misses every fraud has one word each."""
    answer, prediction, pairs = traffic.cells()
    answers, predictions = np.unique(answer), np.unique(prediction)
    if min(len(answers), len(predictions)) < 2:
        return False
    foreign = min(
        pairs[~np.isin(own, other)].sum() / pairs.sum()
        for own, other in ((answer, predictions), (prediction, answers))
    )
    is_plenty = pairs.sum() >= FEWEST * len(np.union1d(answers, predictions))
    return bool(foreign == 1 or (foreign > _FOREIGN and is_plenty))


def _is_told(known: Answering) -> bool:
    """Whether the config says which predictions get an answer."""
    settings = known.settings
    return bool(known.sampled or settings.default_answer or known.traffic.has_stated_sampling)


def _may_be_uneven(known: Answering) -> bool:
    is_single = known.settings.join and not known.settings.multilabel
    return bool(is_single) and not (_is_told(known) or known.unreported)


def _unreported(known: Answering) -> str | None:
    """A class that is never an answer, as `legit` is where only fraud brings an event."""
    traffic = known.traffic
    if _is_told(known) or known.settings.multilabel or traffic.pairs_ever.sum() < FEWEST:
        return None
    answers = {traffic.names[at] for at in np.unique(traffic.cells()[0]).tolist()}
    predictions = traffic.predictions_ever
    answered = traffic.pairs_ever.sum(axis=1)
    expected = predictions * answered.sum() / max(1, predictions.sum())
    for at in np.argsort(-predictions[:-1]).tolist():
        name: str = traffic.classes[at]
        mostly_waits = answered[at] < predictions[at] / 2 and expected[at] >= FEWEST
        stands_apart = len(answers) == 1 or answered[at] < expected[at] / 2
        if name not in answers and name != OTHER and mostly_waits and stands_apart:
            return name
    return None


def _only_mistakes(known: Answering) -> Iterator[Doubt]:
    """A doubt if only wrong predictions ever get an answer, as with users' complaints."""
    pairs = known.traffic.pairs_ever
    predictions = known.traffic.predictions_ever.copy()
    if known.unreported:  # no answer to those could be a hit
        predictions[known.traffic.place(known.unreported)] = 0
    waiting = (predictions - pairs.sum(axis=1)).clip(min=0).sum()
    is_plain = pairs.sum() >= FEWEST and waiting >= max(FEWEST, predictions.sum() / 2)
    if not (_is_told(known) or pairs[:, RIGHT].any()) and is_plain:
        yield Doubt(Uncovered(Why.ONLY_MISTAKES, ""), np.array([1.0, 0]))


def _open_tail(known: Answering) -> Iterator[Doubt]:
    """Answers are still coming at the greatest age that can be seen. Either side may have more."""
    delays = known.delays
    join = known.settings.join
    if not (delays and delays.differ and join):
        return
    arrived = delays.arrived
    why = Uncovered(Why.DELAYS_UNSEEN, "")
    if delays.is_mature:
        longer = join.horizon * (3 if arrived[known.common].min() < 0.8 else 2)
        why = Uncovered(Why.HORIZON_TOO_SHORT, "", horizon=_rounded_up(longer))
    for side in (WRONG, RIGHT):
        yield Doubt(why, np.where(np.arange(2) == side, arrived, 1))


def _periods_of_trail(known: Answering) -> list[evenness.Phase]:
    traffic = known.traffic
    starts, ends, pairs = known.traffic.pairs()
    if len(starts):
        group = known.groups(starts, pairs.sum(axis=(1, 2)), 4)
        starts, ends, pairs = Cohorts(starts, ends, pairs).merged(group)
        found = _periods(known, np.column_stack([starts, ends]), pairs, None)
        if found or 2 * pairs.sum() > traffic.pairs_ever.sum():
            return found
    # Most of its pairs are older than its trail.
    ever = np.array([[ALL_TIME[0], known.now]])
    return _periods(known, ever, traffic.pairs_ever[None], traffic.predictions_ever[None])


def _periods(
    known: Answering, ranges: Ints, pairs: Floats, predictions: Floats | None
) -> list[evenness.Phase]:
    """The phases of answering in some ranges of time. There are none if all are even.

    `pairs` is by range, class and side, and `predictions` by the first two.
    """
    weights = np.ones(pairs.shape)
    if known.delays_differ:
        seen = known.reading([[each] for each in ranges.tolist()]).seen[:, 0]
        # Where one kind has hardly begun to come, the others say nothing of its class.
        has_begun = seen[:, known.common].min(axis=1) > _LEAST_SEEN
        weights = has_begun[:, None, None] / seen.clip(_LEAST_SEEN, 1 / _LEAST_SEEN)
    counted = (pairs * weights).sum(axis=2)
    unit = weights.max(axis=(1, 2)).clip(min=1)
    blur = known.slowest(0.99) if known.delays_differ or not known.by_prediction else 0

    def with_delays(times: float) -> list[evenness.Phase]:
        expected = _expected(known, ranges, times) if predictions is None else predictions
        if predictions is None and (join := known.settings.join):
            # The first load's answers come later than any delay that is known yet.
            is_unforeseen = _UNFORESEEN * expected.sum(axis=1) < pairs.sum(axis=(1, 2))
            before = ranges[is_unforeseen] - np.array([join.horizon, 0])
            expected[is_unforeseen] = made_in(known.cohorts, before)[:, 0]
        slices = evenness.Slices(ranges[:, 0], ranges[:, 1], counted, expected, unit)
        return evenness.periods(slices, blur)

    found = with_delays(1)
    if predictions is None and not (known.by_prediction or all(each.is_even for each in found)):
        # When the mix of predictions has just changed, delays that are a little off fake a sign.
        even = [each for times in _OTHER_DELAYS for each in with_delays(times) if each.is_even]
        found = [each.as_even() if any(map(each.lies_in, even)) else each for each in found]
    return [] if all(each.is_even for each in found) else found


def _expected(known: Answering, ranges: Ints, times: float) -> Floats:
    """By range and class: the pairs if every prediction were answered, `times` as late."""
    if known.by_prediction or not known.delays:
        return made_in(known.cohorts, ranges)[:, 0]
    curves = known.delays.pooled.stretched(times)
    return due(curves, known.cohorts, ranges, known.as_of, False)[:, 0, :, RIGHT]


def _rounded_up(length: int) -> int:
    unit = next((each for each in (DAY, HOUR) if length > 2 * each), MINUTE)
    return ceil(length / unit) * unit
