"""The packed shapes of format 1, and what each became in format 2."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from recalld.analysis.objectives import cusum
from recalld.analysis.objectives.detector import Detector
from recalld.analysis.objectives.trials import Subject, Trials
from recalld.analysis.objectives.verdicts import StoredDetector
from recalld.analysis.objectives.weighing import Weighing
from recalld.arrays import Floats, Ints, Numbering
from recalld.counts import keys
from recalld.counts.delta import Note
from recalld.counts.keys import BINS, ESTIMATE_BINS, Family, Measure, Scope, ScoreSum
from recalld.counts.last_pairs import by_model
from recalld.counts.plan import Gathered, join_name
from recalld.ingest.event import Combination, Events
from recalld.ingest.ledger import Line, Stat
from recalld.state.store.codec import unpack
from recalld.state.store.format3 import (
    OldCounts,
    OldDelta,
    OldHead,
    OldModel,
    OldPlan,
    OldSlices,
    OldSums,
    OldTable,
    address,
)

_Key = tuple[str, str, str, str, str, str]
"""Model, segment, value, family, and two names whose meaning the family gives."""
_Sparse = tuple[Ints, Floats]
_NOT_BY_MODEL = (Stat.REJECTED, Stat.LOST, Stat.RESTARTED)


class _FirstCombination(NamedTuple):
    model: str
    answer: str | tuple[str, ...] | None
    prediction: str | tuple[str, ...] | None
    segments: tuple[tuple[str, str], ...] = ()
    positive: str | None = None


@dataclass
class _FirstRule:
    at_least: float | None
    max_drop: float | None
    step_length: int


@dataclass
class _FirstEvents:
    kinds: list[_FirstCombination]
    code: Ints
    time: Ints
    score: Floats | None = None
    weight: Floats | None = None
    role: Ints | None = None
    ref: Ints | None = None


@dataclass
class _FirstCounts:
    keys: list[_Key]
    key: Ints
    offset: Ints
    time: Ints
    value: Floats
    amends: NDArray[np.bool_]


@dataclass
class _FirstDelta:
    counts: _FirstCounts | None = None
    ledger: dict[tuple[str, ...], float] = field(default_factory=dict)
    newest: dict[tuple[str, str], int] = field(default_factory=dict)
    notes: list[tuple[int, str, str, str]] = field(default_factory=list)
    tail: _FirstEvents | None = None


class _FirstState(Struct, array_like=True):
    step: int | None
    first_step: int
    evidence: float
    breached_at: int | None
    turning_since: int | None
    recent_trials: float
    baseline_hits: float
    baseline_trials: float
    learned: bool
    doubted_hits: float
    doubted_trials: float


@dataclass
class _FirstWatch:
    rule: _FirstRule
    steps: Ints
    sums: Floats
    marks: list[_FirstState]


@dataclass
class _FirstSnapshot:
    keys: list[_Key] = field(default_factory=list)
    sums: dict[str, _Sparse] = field(default_factory=dict)
    slices: dict[int, dict[int, _Sparse]] = field(default_factory=dict)
    gathered: list[str] = field(default_factory=list)
    rest: _FirstDelta = field(default_factory=_FirstDelta)
    watches: list[tuple[_Key, _FirstWatch]] = field(default_factory=list)


class Conversion:
    """Call `delta` for each of the journal's before `head`. Any method may raise Unreadable."""

    def __init__(self, snapshot: bytes) -> None:
        self._old = unpack(snapshot, _FirstSnapshot) if snapshot else _FirstSnapshot()
        self._multilabel: dict[str, bool | None] = {"": None}
        self._positives: dict[str, str] = {}
        self._learn(self._old.keys)

    def delta(self, body: bytes) -> OldDelta:
        old = unpack(body, _FirstDelta)
        self._learn(old.counts.keys if old.counts else ())
        return _delta(old)

    def head(self, stored_ids: int, horizon: int) -> OldHead:
        gathered = {
            name: _gathered(name) for name in self._old.gathered if name != "multi-label counts"
        }
        if horizon:
            gathered[join_name("")] = Gathered(join_name(""), horizon=horizon)
        rest = _delta(self._old.rest)
        rest.tail = None
        rest.ledger[Line(Stat.STORED_IDS)] = stored_ids
        return OldHead(
            OldPlan(0, gathered, self._multilabel, first_positives=self._positives), rest
        )

    def models(self) -> Iterator[tuple[str, OldModel]]:
        old = self._old
        tail = _events(self._old.rest.tail)
        tails = dict(by_model(tail)) if tail else {}
        own_keys = dict[str, list[int]]()
        for number, key in enumerate(old.keys):
            own_keys.setdefault(key[0], []).append(number)
        watches = dict[str, list[StoredDetector]]()
        for key, watch in old.watches:
            subject = Subject(*key)
            watches.setdefault(subject.model, []).append(self._watch(subject, watch))
        sums = _FirstSums(old)
        for model in own_keys.keys() | watches.keys():
            touched = max(
                old.rest.newest.get((m, h), 0)
                for m in (model, "")
                for h in ("prediction", "answer")
            )
            own = sums.of(own_keys.get(model, []), touched)
            yield model, OldModel(own, tails.get(model), watches.get(model))

    def _learn(self, found: Iterable[_Key]) -> None:
        for model, _, _, family, _, second in found:
            if family in ("cell", "match"):
                sets = family == "match"
                self._multilabel[model] = (
                    sets if self._multilabel.get(model, sets) == sets else None
                )
            elif family == "said":
                self._positives[model] = second

    def _watch(self, subject: Subject, old: _FirstWatch) -> StoredDetector:
        hits, trials, squares = old.sums.reshape(-1, 3).T
        unit = squares / np.where(trials > 0, trials, 1)
        sums = np.stack([hits, hits * unit, trials - hits, (trials - hits) * unit], axis=1)
        watch = Detector.of_steps(cusum.Rule(**vars(old.rule)), old.steps, sums)
        watch.weighing = Weighing(subject.metric, subject.class_)
        watch.marks = list(map(_state, old.marks))
        begins = f"the {subject.kind} objective on {subject.metric}"
        ends = f"(step {old.rule.step_length // 1000}s)"
        names = [n for n in self._old.gathered if n.startswith(begins) and n.endswith(ends)]
        return StoredDetector(subject, next(iter(names), ""), watch)


class _FirstSums:
    """Format 1 gave each key a block of slots, one after another."""

    def __init__(self, old: _FirstSnapshot) -> None:
        self._keys = old.keys
        self._starts = np.cumsum([0, *map(_width, old.keys)])
        none = np.zeros(0, np.int64), np.zeros(0)
        self._vectors = [old.sums.get(name, none) for name in ("all", "totals")]
        self._slices = old.slices

    def of(self, numbers: list[int], touched: int) -> OldSums:
        chosen = np.array(numbers, np.int64)
        firsts = self._starts[chosen]
        ends = self._starts[chosen + 1]

        def own(slots: Ints, values: Floats) -> _Sparse:
            low, high = slots.searchsorted(firsts), slots.searchsorted(ends)
            sizes = high - low
            rows = np.arange(sizes.sum()) + (high - sizes.cumsum()).repeat(sizes)
            return slots[rows], values[rows]

        vectors = [own(*each) for each in self._vectors]
        sliced = {
            span: {t: own(*s) for t, s in held.items()} for span, held in self._slices.items()
        }
        pieces = [*vectors, *(each for held in sliced.values() for each in held.values())]
        used = np.unique(np.concatenate([slots for slots, _ in pieces]))
        key = firsts.searchsorted(used, "right") - 1
        listed = [self._keys[number] for number in numbers]
        scopes = Numbering[Scope]()
        parts = Numbering[Measure]()
        scope = scopes.of(Scope(*k[:3]) for k in listed)
        part = parts.of(map(_part, listed))
        offset = _offsets(listed, key, used - firsts[key])
        dense = [np.bincount(used.searchsorted(s), v, len(used)).astype(float) for s, v in vectors]
        windows = {}
        for span, held in sliced.items():
            bounds = np.cumsum([0, *(len(slots) for slots, _ in held.values())])
            slots, values = map(
                np.concatenate, zip((used[:0], np.zeros(0)), *held.values(), strict=True)
            )
            starts = np.array(list(held), np.int64)
            windows[span, 0] = OldSlices(starts, bounds, used.searchsorted(slots), values)
        addresses = address(scope[key], part[key], offset)
        times = np.full(len(scopes), touched)
        return OldSums(
            list(parts), OldTable(list(scopes), times, addresses, dense[0], dense[1], windows)
        )


def _width(key: _Key) -> int:
    if key[3] in ("scores", "settled"):
        return ScoreSum.HISTOGRAM - 1 + (keys.SEGMENT_BINS if key[1] else BINS)
    return ESTIMATE_BINS if key[3] == "said" else 4


def _part(key: _Key) -> Measure:
    """The Measure of an old key. Of a score, it only says if its class was the positive one."""
    *_, family, first, second = key
    side = second * (first == "1")
    if family == "match":
        return Measure(Family.MATCH, exact=first == "1")
    if family == "said":
        return Measure(Family.PREDICTED_SCORES, prediction=side, about=second)
    if family in ("scores", "settled"):
        return Measure(Family.SCORES, side, about=second, settled=family == "settled")
    return Measure(Family.CELL if family == "cell" else Family.MEMBER, first, second)


def _offsets(listed: list[_Key], key: Ints, offset: Ints) -> Ints:
    """Format 1 had no count of the scores that were left out."""
    scored = np.array([each[3] in ("scores", "settled") for each in listed], bool)[key]
    return np.where(scored & (offset >= ScoreSum.IGNORED), offset + 1, offset)


def _delta(old: _FirstDelta) -> OldDelta:
    ledger = dict[tuple[str, str, str], float]()
    for (name, *labels), amount in old.ledger.items():
        if name in _NOT_BY_MODEL:
            labels = ["", *labels]
        ledger[Line(Stat(name), *labels)] = amount
    return OldDelta(
        _counts(old.counts) if old.counts else None,
        ledger,
        old.newest,
        [Note(*each) for each in old.notes],
        _events(old.tail),
    )


def _counts(old: _FirstCounts) -> OldCounts:
    scopes = Numbering[Scope]()
    parts = Numbering[Measure]()
    scope = scopes.of(Scope(*key[:3]) for key in old.keys)[old.key]
    part = parts.of(map(_part, old.keys))[old.key]
    offset = _offsets(old.keys, old.key, old.offset)
    amends = old.amends.astype(np.int64)
    return OldCounts(list(scopes), list(parts), scope, part, offset, old.time, old.value, amends)


def _events(old: _FirstEvents | None) -> Events | None:
    if old is None or not len(old.code):
        return None
    return Events(
        [Combination(*each) for each in old.kinds],
        old.code,
        old.time,
        old.score,
        old.weight,
        old.role,
        old.ref,
    )


def _gathered(name: str) -> Gathered:
    if name.startswith(("the ", "scores ")):
        return Gathered(name)
    span, last = map(int, name.split())
    return Gathered(
        f"the window of {span // 1000:,} s" if span else f"the window last{last}", span, last
    )


def _state(old: _FirstState) -> cusum.DetectorState:
    def trials(hits: float, total: float) -> Trials:
        return Trials(hits, hits, total - hits, total - hits)

    at = old.breached_at
    return cusum.DetectorState(
        step=old.step,
        evidence=(old.evidence / cusum.LIMIT, 0, 0),
        turning_since=old.turning_since,
        rising=old.step or 0,
        breaches=() if at is None else (cusum.Span(at - 1, at),),
        recent_trials=old.recent_trials,
        baseline=trials(old.baseline_hits, old.baseline_trials),
        learned=old.learned,
        doubted=trials(old.doubted_hits, old.doubted_trials),
    )
