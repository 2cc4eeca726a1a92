"""The packed shapes of formats 2 and 3, and their rewriting as blocks.

Those formats kept each model's sums in a table of its own. What it was given since that was written
lay in *additions*, and the newest in the journal.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import zstandard
from msgspec import msgpack, structs

from recalld.analysis.objectives.cusum import NO_SHIFT
from recalld.analysis.objectives.verdicts import StoredDetector
from recalld.arrays import Floats, Ints, portions
from recalld.counts.block import Block, Stamps, Use, merged
from recalld.counts.delta import Delta, Note
from recalld.counts.examples import Example
from recalld.counts.keys import SCORE_FAMILIES, Classes, Family, Measure, Scope
from recalld.counts.plan import TRAIL, Plan, trail_name
from recalld.ingest.event import AS_NOW, Events, concatenate
from recalld.ingest.ledger import Line, Stat
from recalld.ingest.sampler import SamplerState
from recalld.join.entry import Changes, Entry, Prediction, decode, encode, when
from recalld.state.store.codec import Head, StoredModel, Unreadable, pack, unpack
from recalld.state.store.shards import MOST_ROWS, ShardKey, put_shard
from recalld.state.store.store import Store, StoredDay

_OFFSET_BITS = 13
_PART_BITS = 27
_ADDITIONS_AT_ONCE = 200


class OldPlan(Plan, frozen=True):
    first_positives: dict[str, str] = {}  # noqa: RUF012
    """By model: the class that scores were about, in halves that do not say so themselves."""


class _OldPrediction(Prediction):
    epoch: int = AS_NOW


class _OldEntry(Entry):
    predictions: list[_OldPrediction] = []  # type: ignore[assignment]  # noqa: RUF012


@dataclass
class OldCounts:
    scopes: list[Scope]
    parts: list[Measure]
    scope: Ints
    part: Ints
    offset: Ints
    time: Ints
    value: Floats
    amends: Ints
    """The epoch and 1, which is positive for a correction. 0 stands for the delta's epoch."""


@dataclass
class OldDelta:
    counts: OldCounts | None = None
    ledger: dict[tuple[str, str, str], float] = field(default_factory=dict)
    newest: dict[tuple[str, str], int] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    tail: Events | None = None
    epoch: int = 0
    plan: OldPlan | None = None
    history: OldCounts | None = None
    """By the time of the prediction, where that differs from `counts`."""
    examples: list[Example] = field(default_factory=list)
    experience: dict[str, SamplerState] = field(default_factory=dict)
    forgotten: list[str] = field(default_factory=list)


@dataclass
class OldHead:
    plan: OldPlan = field(default_factory=OldPlan)
    rest: OldDelta = field(default_factory=OldDelta)


@dataclass
class OldSlices:
    starts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    bounds: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    """Where each slice begins in the next two, and where the last ends."""
    slots: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    values: Floats = field(default_factory=lambda: np.zeros(0))


class _PackedSlice(NamedTuple):
    """`body` holds the gaps between rising slots and then their sums, a byte for each.

    Where a byte is 0, the number is the next of the little-endian doubles at the end.
    """

    start: int
    length: int
    end: int
    body: bytes

    def opened(self) -> OldSlices:
        raw = zstandard.decompress(self.body)
        length = self.length
        numbers = np.frombuffer(raw, np.uint8, 2 * length).astype(np.float64)
        numbers[numbers == 0] = np.frombuffer(raw[2 * length :], "<f8")
        slots = numbers[:length].astype(np.int64).cumsum() - 1
        return OldSlices(np.array([self.start]), np.array([0, length]), slots, numbers[length:])


@dataclass
class _Packed:
    slices: tuple[_PackedSlice, ...] = ()


@dataclass
class OldTable:
    scopes: list[Scope]
    touched: Ints
    addresses: Ints
    """By slot: see `address`."""
    all: Floats
    first: Floats | None = None
    windows: dict[tuple[int, int], OldSlices] = field(default_factory=dict)
    """By span, and the epoch in which it began."""
    trail: OldSlices = field(default_factory=OldSlices)
    packed: dict[tuple[int, int], _Packed] = field(default_factory=dict)
    paired: Ints | None = None


@dataclass
class OldSums:
    parts: list[Measure]
    table: OldTable


@dataclass
class OldModel:
    sums: OldSums | None = None
    last_pairs: Events | None = None
    objectives: list[StoredDetector] | None = None
    examples: list[Example] | None = None


_decode_entry = msgpack.Decoder(_OldEntry).decode


def address(scope: Ints, part: Ints, offset: Ints) -> Ints:
    return (scope << _PART_BITS | part) << _OFFSET_BITS | offset


def convert(store: Store) -> None:
    """The tables become shards. What they lack becomes a new journal, after the old one's end."""
    after, snapshot = store.snapshot()
    end = store.sequence()
    rows = store.run("SELECT DISTINCT name FROM recalld_additions").fetchall()
    names = sorted({*store.model_names(), *(bytes(name).decode() for [name] in rows)})
    models = _ModelConversion(store, end)
    for some in portions(map(models.convert, names), len, MOST_ROWS):
        models.put_shards(merged(some))
    models.append_additions()

    old = unpack(snapshot, OldHead) if snapshot else OldHead()
    journal = store.journal(after, end)
    if len(journal) != end - after:
        raise Unreadable("deltas are missing from its journal")
    forgotten = {
        name: number
        for number, body in enumerate(journal, after + 1)
        for name in unpack(body, OldDelta).forgotten
    }
    plan = old.plan
    for number, body in enumerate(journal, after + 1):
        each = unpack(body, OldDelta)
        gone = {name for name, at in forgotten.items() if at > number}
        if not each.plan:  # another replica may have counted it while a model was being forgotten
            gone.update(name for name in plan.forgotten if plan.is_forgotten(name, each.epoch))
        plan = each.plan or plan
        delta = models.unsaved(each, number).of_models(lambda name, its=gone: name not in its)  # type: ignore[misc]
        store.append(pack(replace(delta, plan=each.plan and _by_model(plan, names))))
    store.drop_journal(end)
    if snapshot or end:
        rest = _without_counts(old.rest).of_models(lambda name: name not in forgotten)
        store.put_snapshot(end, pack(Head(_by_model(old.plan, names), rest)))

    for page in store.pages("history"):
        for model, start, finish, hourly, body in page:
            counts = _block(unpack(body, OldCounts), 0, Use.HISTORY)
            store.put_day(bytes(model).decode(), StoredDay(start, finish, hourly, pack(counts)))
    for page in store.pages("entries"):
        changed = [(key, new, was) for key, was in page if (new := _upgraded_entry(was, plan))]
        store.change_halves(Changes(changed=changed))


def _upgraded_entry(body: bytes, plan: OldPlan) -> bytes | None:
    """An entry's body in format 4, or None if it reads rightly as it is."""
    entry = _decode_entry(body)
    as_read = decode(body)
    entry.predictions.sort(key=when)  # format 1 kept halves in the order of reading
    entry.answers.sort(key=when)
    for each in entry.predictions:
        if each.score is not None and not each.positive:
            each.positive = plan.first_positives.get(each.model)
        if each.epoch == AS_NOW:
            known = each.counted.epoch if each.counted else each.withheld_in
            each.epoch = plan.epoch if known is None else known
            each.epoch *= each.model not in plan.forgotten
    for answer in entry.answers:
        if answer.model in plan.forgotten and answer.time > plan.forgotten[answer.model][1]:
            answer.epoch = plan.epoch
    new = encode(entry)
    return None if new == encode(as_read) else new


class _ModelConversion:
    def __init__(self, store: Store, end: int) -> None:
        self._store = store
        self._end = end
        self._counted_up_to = dict[str, int]()
        self._history_up_to = dict[str, int]()
        self._additions: list[Delta] = []
        self._has_shards = False

    def convert(self, name: str) -> Block:
        """Returns the rows that go to its shards."""
        store = self._store
        whole, body = store.model(name) or (0, b"")
        old = unpack(body, OldModel) if body else OldModel()
        closed = list(_blocks_of(old.sums)) if old.sums else []
        select = "SELECT sequence, body FROM recalld_additions WHERE name = ? ORDER BY sequence"
        number = 0
        for number, added in store.run(select, name.encode()).fetchall():
            addition = unpack(added, OldDelta) if added else OldDelta()
            delta = _delta(addition, lambda _, its=number: its > whole, lambda _: True)  # type: ignore[misc]
            # Only the shards need scores, and they are most of the rows.
            is_score = delta.counts.by_measure(lambda each: each.family in SCORE_FAMILIES)
            closed.append(delta.counts.where(is_score))
            self._additions.append(replace(delta, counts=delta.counts.where(~is_score)))
        self._counted_up_to[name] = max(whole, number)
        self._history_up_to[name] = number
        if body:
            store.put_model(name, self._end, self._end, pack(upgraded_model(old)))
        rows = sum(len(each.counts) for each in self._additions)
        if len(self._additions) > _ADDITIONS_AT_ONCE or rows > MOST_ROWS:
            self.append_additions()
        return merged(closed)

    def put_shards(self, block: Block) -> None:
        for of_segments in (False, True) if len(block) else ():
            first = ShardKey(of_segments, block.models[0] if self._has_shards else "", 0)
            put_shard(self._store, first, self._end, merged([block.spread(of_segments)]))
        self._has_shards |= bool(len(block))

    def append_additions(self) -> None:
        some = self._additions
        self._additions = []
        delta = Delta(merged(each.counts for each in some))
        delta.tail = concatenate([each.tail for each in some if each.tail]) or None
        for each in some:
            delta.newest |= each.newest
            delta.examples += each.examples
        if len(delta.counts) or delta.tail or delta.examples:
            self._store.append(pack(delta))

    def unsaved(self, old: OldDelta, number: int) -> Delta:
        return _delta(
            old,
            lambda name: number > self._counted_up_to.get(name, 0),
            lambda name: number > self._history_up_to.get(name, 0),
        )


def _delta(
    old: OldDelta, to_count: Callable[[str], bool], to_history: Callable[[str], bool]
) -> Delta:
    counts = _block(old.counts, old.epoch, Use.TOTAL | Use.FIRST | Use.WINDOWS | Use.NEW)
    history = _block(old.counts if old.history is None else old.history, old.epoch, Use.HISTORY)
    history = history.where(history.families() <= Family.PREDICTED).of_models(to_history)
    counted = Delta(counts, tail=old.tail, examples=old.examples).of_models(to_count)
    both = merged([counted.counts, history])
    return replace(_without_counts(old), counts=both, tail=counted.tail, examples=counted.examples)


def _without_counts(old: OldDelta) -> Delta:
    lines = (each for each in old.ledger.items() if each[0][0] != "default_model")
    ledger = {Line(Stat(stat), model, about): n for (stat, model, about), n in lines}
    return Delta(ledger=ledger, newest=old.newest, notes=old.notes, samplers=old.experience)


def _block(old: OldCounts | None, epoch: int, uses: Use) -> Block:
    if old is None:
        return Block()
    epochs = np.where(old.amends, np.abs(old.amends) - 1, epoch)
    stamps = Stamps.of(
        old.time, np.where(old.amends > 0, int(uses & ~Use.FIRST), int(uses)), epochs
    )
    return merged(
        [_rows(old.scopes, old.parts, (old.scope, old.part, old.offset), stamps, old.value)]
    )


def _rows(
    scopes: list[Scope],
    parts: list[Measure],
    series: tuple[Ints, Ints, Ints],
    stamps: Stamps,
    amounts: Floats,
) -> Block:
    """A block in which each row has a stamp of its own."""
    scope, part, offset = series
    models = [each.model for each in scopes]
    values = [each[1:] for each in scopes]
    stamp = np.arange(len(amounts))
    return Block(models, values, parts, stamps, scope, scope, part, offset, stamp, amounts)


def _blocks_of(sums: OldSums) -> Iterator[Block]:
    """A window's slices cannot be told to be another's too, so each row has a single use."""
    table = sums.table

    def rows(slots: Ints, stamps: Stamps, amounts: Floats) -> Block:
        rest, offset = np.divmod(table.addresses[slots], 1 << _OFFSET_BITS)
        scope, part = np.divmod(rest, 1 << _PART_BITS)
        return merged([_rows(table.scopes, sums.parts, (scope, part, offset), stamps, amounts)])

    def sliced(slices: OldSlices, use: Use, span: int = 0, since: int = 0) -> Block:
        times = slices.starts.repeat(np.diff(slices.bounds))
        return rows(slices.slots, Stamps.of(times, use, since, span), slices.values)

    every = np.arange(len(table.all))
    undated = np.zeros(len(table.all), np.int64)
    first = table.all if table.first is None else table.first
    agree = first == table.all
    uses = np.where(agree, int(Use.TOTAL | Use.FIRST), int(Use.TOTAL))
    yield rows(every, Stamps.of(undated, uses), table.all)
    yield rows(every, Stamps.of(undated, Use.FIRST), first * ~agree)
    yield sliced(table.trail, Use.TRAIL)
    for window, loose in table.windows.items():
        for slices in (
            loose,
            *map(_PackedSlice.opened, table.packed.get(window, _Packed()).slices),
        ):
            yield sliced(slices, Use.WINDOWS, *window)


def upgraded_model(old: OldModel) -> StoredModel:
    found = StoredModel(Classes(), 0, [], old.last_pairs, old.objectives or [], old.examples or [])
    for each in found.objectives:
        # Formats 1 and 2 kept nothing of an open breach's course, so that is worked out again.
        marks = each.detector.marks
        while len(marks) > 1 and marks[-1].breached_at and marks[-1].recovery == NO_SHIFT:
            marks.pop()
    if old.sums:
        table = old.sums.table
        heard = table.touched if table.paired is None else np.maximum(table.touched, table.paired)
        times = zip(table.scopes, heard.tolist(), strict=True)
        found.heard = [(scope[1:], time) for scope, time in times if scope.segment]
        found.newest = int(table.touched.max(initial=0))
        found.classes = Classes().with_those_of(old.sums.parts)
    return found


def _by_model(plan: Plan, models: list[str]) -> Plan:
    """Formats 1 and 2 kept one first epoch of each objective for all models."""
    if plan.by_model or not plan.multilabel:
        return plan
    since = {name: each.first_epoch for name, each in plan.gathered.items()}
    shared = {name: at for name, at in since.items() if name == TRAIL or " objective on " in name}
    own = {
        model: shared | {TRAIL: min(since[trail_name(model)], since.get(TRAIL, plan.epoch))}
        for model in models
        if trail_name(model) in since
    }
    return structs.replace(plan, by_model={"": shared} | own)
