"""The sum of all committed deltas."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from recalld.analysis.objectives.verdicts import Breach
from recalld.analysis.query.counts import Counts
from recalld.analysis.query.view import View
from recalld.config.settings import Config
from recalld.counts.block import Block
from recalld.counts.context import Context
from recalld.counts.delta import Delta, Note, with_newest
from recalld.counts.plan import Plan
from recalld.counts.sample import Sample
from recalld.ingest.ledger import Ledger, Stat
from recalld.ingest.parsing.known_names import KnownNames
from recalld.ingest.sampler import SamplerState
from recalld.state.model import Moment
from recalld.state.models import Models
from recalld.state.snapshot import Snapshot, SnapshotBlocks
from recalld.state.store.codec import Head, StoredModel, unpack
from recalld.state.store.shards import Shards, StoreReader
from recalld.state.store.store import Store

_NOTES_PER_REASON = 5


class State:
    """The counts and the models' states after all the deltas that have been applied.

    Only the loop applies deltas, and it never waits for a reader. Any thread may take a view.

    `head` and `sequence` are the store's snapshot. With no `reader`, all stays in the head.
    """

    def __init__(
        self,
        config: Config,
        head: Head | None = None,
        sequence: int = 0,
        reader: StoreReader | None = None,
        forgets: bool = True,
    ) -> None:
        head = head or Head()
        self.known_names = KnownNames(config, self._values_of)
        self.planned = bool(head.plan.multilabel)
        """False until a plan has been stored."""
        plan = head.plan if self.planned else head.plan.following(config, now=0)
        self.context = Context(config, plan, forgets, is_repairable=forgets)
        if forgets:
            self.context.is_short_of_memory = self.known_names.is_full
        self.snapshot = Snapshot(sequence, plan, Shards(reader))
        self.due: Snapshot | None = None
        """The snapshot at the last barrier, without its shards, until a checkpoint stores it."""
        self.since_barrier = 0
        """About how many bytes the deltas since then have taken."""
        self._reader = reader
        self._lock = threading.Lock()
        self._models = Models(self.context, self._load, sequence)
        self.snapshot = self._after(self.snapshot, head.rest, sequence)

    @property
    def config(self) -> Config:
        return self.context.config

    @property
    def plan(self) -> Plan:
        return self.snapshot.plan

    @property
    def ledger(self) -> Ledger:
        return self.snapshot.ledger

    @property
    def every_name(self) -> set[str]:
        """Every model that has had an event, retired or not."""
        return {model for model, _ in self.snapshot.newest if model}

    def reconfigure(self, config: Config) -> None:
        """Takes a config that differs only by its models. Each follows when next needed."""
        self.context.config = config
        self.known_names.reconfigure(config)

    def note_backlog(self, is_behind: bool) -> None:
        """While a backlog is read, objectives keep all their steps, if there is room to spare."""
        has_room = self.known_names.needed < self.config.limits.memory // 2
        self.context.is_catching_up = is_behind and has_room

    def apply(self, delta: Delta) -> None:
        was = self.snapshot
        sequence = was.sequence + 1
        if delta.forgotten:
            was = was.without(delta.forgotten, sequence)
        for name in delta.forgotten:
            self.known_names.ever.discard(name)
            self.known_names.forget_model(name)
            self.context.spellings.forget(name)
        self._models.expect(sequence, delta)
        self.planned |= delta.plan is not None
        self.since_barrier += delta.counts.size + (Sample(delta.sample).size if delta.sample else 0)
        self.snapshot = self._after(was, delta, sequence)
        if delta.checkpoint:
            self.due = replace(self.snapshot, shards=Shards())
            self.since_barrier = 0

    def take_shards(self, store: Store) -> None:
        """Follow the store's shards, and let go of the part of the head that they all hold.

        The cache of shards gives way as the models' states grow, so that memory stays level.
        """
        at = self.snapshot
        limit = self.config.limits.memory
        room = min(limit // 4, limit // 2 - self.known_names.needed)
        shards = at.shards.reloaded(store, max(0, room))
        self.snapshot = replace(
            at,
            shards=shards,
            head=tuple(run for run in at.head if run.sequence > shards.sequence),
            forgotten={name: n for name, n in at.forgotten.items() if n > shards.sequence},
        )
        if self.due and self.due.sequence <= shards.sequence:
            self.due = None

    def open(self, stored: Iterable[tuple[str, int, StoredModel]], now: int) -> None:
        """Take the stored models, each with the last delta that it holds, and follow the rest."""
        with self._lock:
            for name, sequence, model in stored:
                self._models.hold(name, sequence, model)
            self._models.catch_up(self.snapshot.sequence)
            for name in self.retire(self._models, self.moment(now), quietly=True):
                self.note_names(name, self._models)

    def view(self, now: int, only: Iterable[str] | None = None) -> View:
        """The state now, for a reader. With `only`, it has no other model. Raises Outage."""
        with self._lock:
            snapshot = self.snapshot
            models = self._models
            models.catch_up(snapshot.sequence)
            at = self.moment(now, snapshot)
            live = models.live(at)
            models.set_margins(list(live))
            wanted = sorted(live.keys() if only is None else live.keys() & set(only))
            views = {name: models.get(name).view(at) for name in wanted}
            margins = self.context.margins or {}
        whole = snapshot.shards.not_held(wanted, of_segments=False)
        segmented = [name for name in wanted if views[name].heard and name not in whole]
        return View(
            self.context.spelt_config(),
            snapshot.plan,
            now,
            at.counts,
            views,
            {name: live[name] for name in wanted},
            {model for model, _ in snapshot.newest if model} - live.keys(),
            snapshot.ledger,
            snapshot.newest,
            snapshot.rhythms,
            snapshot.notes,
            self._use_of_limits(snapshot),
            {"segments": len(snapshot.shards.not_held(segmented, True)), "whole": len(whole)},
            margins,
            self.context.forgets,
        )

    def breaches(self, now: int) -> list[Breach]:
        found = [breach for verdict in self.view(now).verdicts for breach in verdict.breaches]
        return sorted(found, key=lambda breach: (breach.start, breach.subject))

    @contextmanager
    def if_free(self) -> Iterator[Models | None]:
        """Lends the loop the models' states, or None while a reader has them."""
        if not self._lock.acquire(blocking=False):
            yield None
            return
        try:
            yield self._models
        finally:
            self._lock.release()

    @contextmanager
    def holding(self) -> Iterator[Models]:
        """Waits for any reader, and lends the models' states as of the snapshot."""
        with self._lock:
            self._models.catch_up(self.snapshot.sequence)
            yield self._models

    def moment(self, now: int, snapshot: Snapshot | None = None) -> Moment:
        """The counts to ask at this time. Call it while the models' states are held."""
        at = snapshot or self.snapshot
        classes = {name: len(each.classes.answers) for name, each in self._models.held.items()}
        return Moment(now, at, Counts(SnapshotBlocks(at, self.context), at.plan, now, classes))

    def retire(self, models: Models, at: Moment, quietly: bool = False) -> list[str]:
        """Retired models give up their room. Returns the others, in order."""
        live, newly_retired = models.retire(at, quietly)
        for name in newly_retired:
            self.known_names.forget_model(name)
        models.set_margins(list(live))
        return sorted(name for name, has_had_events in live.items() if has_had_events)

    def note_names(self, name: str, models: Models) -> None:
        """Tell the limits what a model has. Only the loop does, so no reader changes a count."""
        model = models.get(name)
        classes = model.classes.answers | model.classes.predictions
        self.known_names.know(name, model.heard.keys() - model.idle, classes)
        self.known_names.retire_values(name, model.idle)
        self.known_names.measured(name, *model.sizes())

    def keep_only_names_in(self, counts: Block) -> None:
        """Take back the room of names that the last batch brought in records that were refused."""
        for name in self.known_names.take_back(0) & set(counts.models):
            own = Delta(counts).of_models(name.__eq__).counts
            classes = {each for m in own.measures for each in (m.answer, m.prediction)}
            self.known_names.know(name, own.values, classes - {""})

    def _use_of_limits(self, snapshot: Snapshot) -> dict[str, int]:
        """How much of each limit is used. Counts can leave memory, so they never fill it."""
        used = self.known_names.use_of_limits()
        counts = snapshot.shards.size_held + snapshot.head_size
        with_counts = min(used["memory"] + counts, self.config.limits.memory - 1)
        waiting = int(snapshot.ledger.of(Stat.STORED_IDS))
        return used | {"memory": max(used["memory"], with_counts), "waiting": waiting}

    def _load(self, name: str) -> tuple[int, StoredModel]:
        def read(store: Store) -> tuple[int, StoredModel]:
            sequence, body = store.model(name) or (0, b"")
            return sequence, unpack(body, StoredModel) if body else StoredModel()

        return self._reader.read(read) if self._reader else (0, StoredModel())

    def _values_of(self, name: str) -> Iterable[tuple[str, str]]:
        model = self._models.held.get(name)
        return model.heard if model else dict(self._load(name)[1].heard)

    def _after(self, was: Snapshot, delta: Delta, sequence: int) -> Snapshot:
        """The snapshot with one more delta."""
        ledger = Ledger(was.ledger)
        ledger.merge(delta.ledger)
        if sequence == was.sequence:
            newest, rhythms = delta.newest, delta.rhythms
        else:
            newest, rhythms = with_newest(was.newest, was.rhythms, delta.newest)
        if len(newest) > len(was.newest):
            self.known_names.ever.update(model for model, _ in delta.newest)
        samplers = was.samplers | {
            model: was.samplers.get(model, SamplerState()).plus(more)
            for model, more in delta.samplers.items()
        }
        self.context.plan = delta.plan or was.plan
        notes = self._newest_notes(was.notes + delta.notes) if delta.notes else was.notes
        if delta.erased_notes:
            notes = [each for each in notes if each.digest not in delta.erased_notes]
        return replace(
            was,
            sequence=sequence,
            plan=self.context.plan,
            head=was.head_with(sequence, delta.counts),
            barrier=sequence if delta.checkpoint else was.barrier,
            barrier_time=delta.checkpoint or was.barrier_time,
            barrier_before=was.barrier_time if delta.checkpoint else was.barrier_before,
            ledger=ledger,
            newest=newest,
            rhythms=rhythms,
            notes=notes,
            samplers=samplers,
        )

    def _newest_notes(self, notes: list[Note]) -> list[Note]:
        """A flood of one kind, or from one team, must not push out the only record of another."""
        kept = []
        seen = Counter[object]()
        http = self.config.http
        for note in reversed(notes):
            team = (note.sender or http.team_of(note.model)) if http.tokens else ""
            seen[note.reason, team] += 1
            if seen[note.reason, team] <= _NOTES_PER_REASON:
                kept.append(note)
        return kept[::-1]
