"""A model's detectors once a period has been replaced.

A detector keeps its last few thousand steps, and those stay exact. Older ones, and those in which
the period's pairs lie among others, are made again from the trail, which is coarser.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recalld.analysis.objectives.detector import Detector
from recalld.analysis.objectives.verdicts import StoredDetector
from recalld.counts.downsampling import slice_around
from recalld.counts.periods import Period


class Cut(NamedTuple):
    """What a repair takes out of the detectors, by the dates of the pairs."""

    dates: Period
    is_mixed: bool
    """Pairs of other periods have such dates too."""
    newest: int
    resolution: int
    """This and the last are those of the trail."""


def repaired(
    live: Sequence[StoredDetector],
    new: Sequence[StoredDetector],
    rest: Sequence[StoredDetector],
    cut: Cut,
    now: int,
) -> Iterator[StoredDetector]:
    """A model's detectors after a repair of one period.

    `new` hold the period's new pairs, and `rest` the trail of all other periods.
    """
    found = [{(e.objective, e.subject): e for e in each} for each in (live, new, rest)]
    for key, stored in (found[1] | found[0]).items():
        blank = Detector(stored.detector.rule, stored.detector.weighing)
        was, added, coarse = (each[key].detector if key in each else blank for each in found)
        detector = _repaired(was, added, coarse, cut, now // blank.rule.step_length)
        if len(detector.rows) or detector.ended or detector.marks[0].step is not None:
            yield stored._replace(detector=detector)


def _repaired(was: Detector, added: Detector, coarse: Detector, cut: Cut, now: int) -> Detector:
    length = was.rule.step_length
    base = was.marks[0].step
    gone = Period(*(-(-each // length) for each in cut.dates))
    touched = Period(gone.since, max(gone.until, int(added.steps().max(initial=0)) + 1))
    began = was.began or int(was.steps().min(initial=now))
    detector = Detector(was.rule, was.weighing)
    exact_from = 0
    goes_on = base is not None and base < gone.since
    if goes_on:
        detector.marks = was.marks[:1]
        detector.dated = was.dated
        detector.began = was.began
    elif base is not None:
        exact_from = -(-slice_around(base * length, cut.newest, cut.resolution)[1] // length)
    detector.take_rows(added, lambda steps: np.ones(len(steps), bool))
    if not goes_on:
        detector.take_marks(added)  # counting waits for this, so a year is not folded twice
    detector.take_rows(was, lambda steps: ~gone.holds(steps) & (steps >= exact_from))
    detector.take_rows(
        coarse,
        lambda steps: (steps >= began) & ((steps < exact_from) | gone.holds(steps) & cut.is_mixed),
    )
    # Elsewhere, breaches stay as they were found, whatever coarser steps would make of them.
    ended_by = max(was.ended_by, exact_from)
    before, after = (each.breaches(each.state(now)) for each in (was, detector))
    ended = [
        (span, dates)
        for is_new, breaches in ((False, before), (True, after))
        for span, dates in breaches
        if span.end
        and span.end <= ended_by
        and is_new == (dates.onset < touched.until and dates.over > touched.since)
    ]
    detector.ended = tuple(sorted(ended, key=lambda b: b[0].start))
    detector.ended_by = ended_by
    return detector
