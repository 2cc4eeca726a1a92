"""Where a drop happened: in the mix of the traffic, or within some values. Kitagawa (1955).

Each segment, and each feature, is one way to part the traffic. All are tried together.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recalld.analysis.features.changes import BREAKS
from recalld.analysis.features.rows import TENTHS, Bins, FeatureRows, bins_of
from recalld.analysis.features.trials import FeatureTrials
from recalld.analysis.scores.changes import Shares, parts_of_drop
from recalld.analysis.summary.shapes import Explained, Place
from recalld.arrays import Bools, Floats, Ints, ratio

HIDDEN = "(hidden)"
_MOSTLY = 0.6
_NOTABLE = 0.05
_FEWEST_EARLIER = 100
_MOST_PLACES = 10


class Parting(NamedTuple):
    """A segment or a feature, and the ratio in each of its values."""

    name: str
    values: list[str]
    before: Shares
    during: Shares
    is_feature: bool = False


def risen(before: Floats, during: Floats) -> Floats:
    """Each value's share of the traffic now, if it had next to none before. Else 0."""
    return np.where((before < 0.1 * during) & (during > _NOTABLE), during, 0)


def with_long_past(before: Shares, earlier: Shares, has_risen: Bools) -> Shares:
    """What was rare may have had no pair in the day before. And what is new seems to have had
    some, if the onset was put a little late. The time before that tells them apart."""
    if earlier.size.sum() < _FEWEST_EARLIER:
        return before
    scale = before.size.sum() / earlier.size.sum()
    scaled = (each * scale**power for each, power in zip(earlier, (1, 1, 2, 2), strict=True))
    return Shares(*(np.where(has_risen, *both) for both in zip(scaled, before, strict=True)))


def by_features(
    before: FeatureTrials, during: FeatureTrials, earlier: FeatureTrials | None, named: bool
) -> Iterator[Parting]:
    """Unless they are `named`, no value is told."""
    for at, name in enumerate(before.rows.features):
        # Each side has an equal say in the bins, however few rows it has.
        codes = np.append(
            *(
                np.resize(each.rows.codes[at], max(len(before.rows), len(during.rows)))
                for each in (before, during)
            )
        )
        bins = bins_of(codes, before.rows.words, TENTHS)

        def bin_of(rows: FeatureRows, at: int = at, bins: Bins = bins) -> Ints:
            return bins.of(rows.codes[at])

        was, now = (each.by(bin_of, bins.size) for each in (before, during))
        known = (a.size.sum() / b.sums.size.sum() for a, b in ((was, before), (now, during)))
        if min(known) > _MOSTLY:
            has_risen = risen(*(ratio(each.size, each.size.sum()) for each in (was, now))) > 0
            if earlier and has_risen.any():
                was = with_long_past(was, earlier.by(bin_of, bins.size), has_risen)
            values = [bins.name(each) if named else HIDDEN for each in range(bins.size)]
            yield Parting(name, values, was, now, is_feature=True)


def locate(explanation: Explained, partings: Sequence[Parting]) -> None:
    """The mix comes first: once it has changed, all else seems worse within its values."""
    places: list[tuple[float, Place]] = []
    mixes: list[tuple[float, list[Place]]] = []
    tries = sum(len(each.values) for each in partings)
    broken = [
        each["feature"]
        for each in explanation.get("changed_inputs", ())
        if each["change"] in BREAKS
    ]
    for parting in partings:
        new_is_mix = parting.is_feature and parting.name not in broken
        parts = parts_of_drop(parting.before, parting.during, tries, new_is_mix)
        rows = [_place(parting, *row) for row in zip(parting.values, *parts[:5], strict=True)]
        # What a value explains beyond its size: a large one has a large part in any change.
        excess = parts.explains - np.minimum(parts.traffic, parts.traffic_before)
        places += [(excess[at], rows[at]) for at in np.flatnonzero(parts.stands_out).tolist()]
        if parts.by_mix.sum() > _MOSTLY and parts.explains[parts.stands_out].sum() < 1 - _MOSTLY:
            grew = np.flatnonzero(parts.grew & (parts.by_mix > _NOTABLE))
            if order := grew[np.argsort(-parts.by_mix[grew])].tolist():
                mixes.append((-abs(1 - parts.by_mix.sum()), [rows[at] for at in order]))
    if mixes:
        explanation["cause"], explanation["mix"] = (
            "mix",
            max(mixes, key=lambda each: each[0])[1][:_MOST_PLACES],
        )
    else:
        explanation["cause"] = "segment" if places else "everywhere"
        explanation["where"] = [p for _, p in sorted(places, key=lambda each: -each[0])][
            :_MOST_PLACES
        ]


def _place(parting: Parting, value: str, *figures: float) -> Place:
    before, during, was, now, explains = (float(f) if f == f else None for f in figures)
    place: Place = {
        "segment": parting.name,
        "value": value,
        "before": before,
        "during": during,
        "traffic_before": was or 0,
        "traffic": now or 0,
        "explains": explains or 0,
    }
    if parting.is_feature:
        place["is_feature"] = True
    return place
