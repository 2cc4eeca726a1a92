"""Works out the tilts of a model's detectors from how its answers come."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from math import exp

import numpy as np

from recalld.analysis.estimate.answering import MOVES, Answering, shift
from recalld.analysis.objectives.detector import Detector
from recalld.analysis.objectives.tilts import Tilts
from recalld.analysis.objectives.trials import Subject
from recalld.analysis.scores.cards import Uncovered, Why
from recalld.arrays import Ints, once_each
from recalld.config.model import Model
from recalld.counts.keys import Scope

_ROUNDED_TO = 0.04
"""In log odds, so that few are stored."""
_UNSURE = 1.5
"""Times what a difference of delays may hide."""
_BLIND = 200
"""A step whose hits are seen so many times as seldom as its misses tells nothing."""


class Tilter:
    """A step is weighed again only while it is young, for the trail forgets how traffic was."""

    def __init__(self, settings: Model, is_catching_up: Callable[[], bool]) -> None:
        self._settings = settings
        self._is_catching_up = is_catching_up
        self._kept: dict[Subject, Tilts] = {}
        self._last: tuple[Answering, int, dict[Subject, Uncovered]] | None = None

    def keep_doubts(self, subject: Subject, detector: Detector) -> None:
        """A mended config does not mend what was counted before it, so those steps stay unknown."""
        if detector.tilts.whys.any():
            self._kept[subject] = detector.tilts

    def tilt(
        self, detectors: Mapping[Subject, Detector], known: Answering | None
    ) -> dict[Subject, Uncovered]:
        """Gives the reason of each whose ratio is unknown now."""
        overall = exp(-round(_UNSURE * known.hidden, 1)) if known else 1
        for subject, detector in detectors.items():
            detector.tilt_all(1 if self._is_settled(subject) else max(overall, 1 / _BLIND))
        if not (
            known and (known.delays_differ or known.periods or known.always or known.unreported)
        ):
            self._level(detectors)
            return {}
        if self._last and self._last[0] is known and self._last[1] == len(detectors):
            return self._last[2]
        alike = defaultdict[tuple[Scope, int], dict[Subject, Ints]](dict)
        for subject, detector in detectors.items():
            if len(steps := detector.steps(self._first_open(detector, known))):
                alike[subject.scope, detector.rule.step_length][subject] = steps
        unknown = {}
        for (scope, length), own in alike.items():
            read = _Steps(known, scope, once_each(np.concatenate(list(own.values()))), length)
            for subject, steps in own.items():
                detector = detectors[subject]
                tilts, why = read.tilts(subject, _about(detector), self._is_settled(subject))
                self._apply(subject, detector, tilts.starting_at(int(steps[0])))
                if why:
                    unknown[subject] = why
        self._last = known, len(detectors), unknown
        return unknown

    def _is_settled(self, subject: Subject) -> bool:
        return self._settings.rests_on_defaults(subject.metric, subject.class_)

    def _level(self, detectors: Mapping[Subject, Detector]) -> None:
        """The signs have gone, so later steps count as they are."""
        for subject, detector in detectors.items():
            tilts = detector.tilts
            if len(tilts.steps) and (tilts.odds[-1], tilts.whys[-1]) != (1, 0):
                after = max(tilts.until, int(tilts.steps[-1])) + 1
                first = (
                    after if subject in self._kept else max(tilts.young_from, int(tilts.steps[0]))
                )
                level = Tilts(np.array([first]), np.ones(1), np.zeros(1, np.int64), tilts.until)
                self._apply(subject, detector, level)

    def _first_open(self, detector: Detector, known: Answering) -> int:
        """A doubt that has just been found reaches back as far as it holds."""
        tilts = detector.tilts
        length = detector.rule.step_length
        starts = [p.start // length for p in known.periods if not p.is_even]
        if (known.always or known.unreported) and not tilts.is_in_doubt:
            return 0
        unnoticed = (
            starts[-1:] if starts and not tilts.whys[tilts.steps >= starts[-1] - 1].any() else []
        )
        last = int(detector.steps()[-1:].sum())
        return max(0, min(tilts.young_from, last, *unnoticed))

    def _apply(self, subject: Subject, detector: Detector, tilts: Tilts) -> None:
        if kept := self._kept.get(subject):
            steps = np.union1d(tilts.steps, np.append(kept.steps, kept.until + 1))
            steps = steps[steps >= tilts.steps[0]]
            new = tilts.at(steps)
            old = replace(kept, overall=1).at(steps)
            stays = (steps <= kept.until) & (old[1] > 0) & (new[1] == 0)
            odds, whys = (np.where(stays, *each) for each in zip(old, new, strict=True))
            tilts = replace(tilts, steps=steps, odds=odds, whys=whys)
        if self._is_catching_up():  # answers that look missing may only be unread
            tilts = replace(tilts, young_from=min(tilts.young_from, detector.tilts.young_from))
        detector.tilt(tilts)


def _about(detector: Detector) -> float:
    """The ratio near which it matters how far another reading moves it."""
    return detector.rule.target(detector.marks[-1]) or 0.8


class _Steps:
    """The reading of one scope's steps. `length` is that of a step."""

    def __init__(self, known: Answering, scope: Scope, steps: Ints, length: int) -> None:
        self._known = known
        young_from = (known.as_of - 2 * known.slowest(0.99)) // length
        self._open = max(known.as_of // length, int(steps[-1])), young_from
        group = known.groups(steps * length, np.ones(len(steps)), 8, known.soonest)
        first = np.flatnonzero(np.diff(group, prepend=-1))
        self._steps = steps[first]
        starts = self._steps * length
        ends = (np.maximum.reduceat(steps, first) + 1) * length
        spans = list(zip(starts.tolist(), ends.tolist(), strict=True))
        # Delays are known only to within some percent, which can hide a burst or fake one.
        blur = 0 if known.by_prediction else known.slowest(0.5) // 4
        if blur and known.delays_differ:
            spans += [(start - blur, end) for start, end in spans]
        scopes = [scope] if scope.segment and known.traffic.has(scope) else []
        reading = known.reading([[each] for each in spans], scopes=scopes)
        self._reading = reading.at(np.arange(len(spans)), np.zeros(len(spans), np.int64))

    def tilts(
        self, subject: Subject, target: float, settled: bool
    ) -> tuple[Tilts, Uncovered | None]:
        """The tilt of each step for one ratio; and why that is unknown now, if it is.

        With `settled`, the pairs have all had their time for an answer.
        """
        known = self._known
        (seen, error, doubts) = self._reading
        size = len(self._steps)
        mix = known.mix(subject.metric, subject.class_)
        odds = np.ones(size)
        whys = np.zeros(size, np.int64)
        unknown = None
        if known.delays_differ and not settled:
            spread = mix.odds(np.exp(error * [1, -1]))
            odds = (mix.odds(seen) * spread).reshape(-1, size).min(axis=0)
        kindest = np.ones(size)
        for why, factor in doubts:
            if settled and why.why is not Why.TWO_VOCABULARIES:
                continue
            other = mix.odds(factor[:size])
            kindest = np.minimum(kindest, np.nan_to_num(other))
            moved = shift(target, other) > MOVES
            whys[moved & (whys == 0)] = why.why
            unknown = unknown or (why if moved[-1] else None)
        if known.unreported and (
            subject.metric != "recall" or known.hides_recall_of(subject.class_)
        ):
            unknown = Uncovered(Why.ONLY_POSITIVES, known.unreported)
            kindest[:] = 0
            whys[:] = unknown.why
        odds = (odds * kindest).clip(1e-9, _BLIND)
        rounded = np.exp((np.log(odds) / _ROUNDED_TO).round() * _ROUNDED_TO)
        return Tilts(self._steps, rounded * (odds > 1 / _BLIND), whys, *self._open), unknown
