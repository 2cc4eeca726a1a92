"""The sum of all committed tallies."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from recalld.config.model import SegmentBaseline
from recalld.config.settings import Config
from recalld.counting.keys import Scope
from recalld.counting.kind import Context
from recalld.counting.plan import Plan
from recalld.counting.tally import Note, Tally
from recalld.events.ledger import Ledger, Stat
from recalld.objectives.verdicts import Breach
from recalld.parsing.known_names import KnownNames
from recalld.query.view import View
from recalld.state.additions import additions_of
from recalld.state.model import ModelCounts
from recalld.store.shapes import Head, StoredModel

_NOTES_PER_REASON = 5
_FOLDED_AT_ONCE = 200_000


class Saved(NamedTuple):
    sequence: int
    """The number of the last tally that it holds."""
    counts: StoredModel


class Scoreboard:
    """One thread applies tallies; any thread may take a view.

    Tallies are folded into the models' counts some at a time, or when those are read. `load` reads
    a model from the store. Only the applying thread calls it, and it may raise Outage.
    """

    def __init__(
        self,
        config: Config,
        head: Head | None = None,
        load: Callable[[str], Saved | None] = lambda model: None,
        forgets: bool = True,
    ) -> None:
        head = head or Head()
        self.config = config
        self.known_names = KnownNames(config)
        self.ledger = Ledger()
        self.planned = bool(head.plan.multilabel)
        """False until a plan has been stored."""
        plan = head.plan if self.planned else head.plan.following(config, now=0)
        self._context = Context(config, plan, forgets=forgets, on_names=self.known_names.know)
        self._load = load
        self._lock = threading.Lock()
        self._models: dict[str, ModelCounts] = {}
        self._newest: dict[tuple[str, str], int] = {}
        self._notes: list[Note] = []
        self._unfolded: list[Tally] = []
        self._unfolded_size = 0
        self._add_rest(head.rest)

    @property
    def plan(self) -> Plan:
        return self._context.plan

    @property
    def every_name(self) -> set[str]:
        """Of retired models too."""
        return {model for model, _ in self._newest if model}

    def open(self, names: Iterable[str], now: int) -> None:
        """Load these models, and those that the config names, unless they are retired."""
        for name in (stored := set(names)):
            self.known_names.know(name, [], [])
        for name in stored | self.config.models.keys():
            self._need(name, [], 0)
            with self._lock:
                self._retire(name, now)
        with self._lock:
            self._measure()

    def apply(self, tally: Tally, now: int, sequence: int | None = None) -> None:
        """All of the tally or, if loading a model raises, none of it."""
        scopes = defaultdict[str, list[Scope]](list, {m: [] for m, _ in tally.newest if m})
        if tally.counts:
            for scope in tally.counts.scopes:
                scopes[scope.model].append(scope)
        for name, wanted in scopes.items():
            self._need(name, wanted, sequence or 0)
            self.known_names.know(name, [], [])
        # Another replica may have saved a model further on than this one has read.
        ahead = {name for name in scopes if sequence and self._models[name].sequence >= sequence}
        counted = tally.of_models(lambda name: name not in ahead) if ahead else tally
        with self._lock:
            if tally.plan:
                self._fold(now)
                self._context.plan, self.planned = tally.plan, True
            self._add_rest(tally)
            if counted.counts or counted.tail:
                self._unfolded.append(counted)
                self._unfolded_size += (
                    len(counted.counts or ())
                    + len(counted.tail or ())
                    + 10 * len(counted.examples)
                    + 500
                )
            # A fold costs in step with what is held, and a limit is only seen to be reached by one.
            held, most = self.known_names.size, self.config.limits.memory
            if self._unfolded_size > min(max(_FOLDED_AT_ONCE, held // 400), most // 400):
                self._fold(now)

    def view(self, now: int, only: Iterable[str] | None = None) -> View:
        """With `only`, the view has no other model."""
        with self._lock:
            self._fold(now)
            names = self._models.keys() if only is None else self._models.keys() & set(only)
            return View(
                self.config,
                self.plan,
                now,
                self._context.parts.columns(),
                self._context.parts.numbers,
                {name: self._models[name].view(now) for name in names},
                Ledger(self.ledger),
                dict(self._newest),
                self._notes,
                self.known_names.use_of_limits()
                | {"waiting": int(self.ledger.of(Stat.STORED_IDS))},
            )

    def breaches(self, now: int) -> list[Breach]:
        with self._lock:
            self._fold(now)
            found = [b for model in self._models.values() for b in model.objectives.breaches(now)]
        return sorted(found, key=lambda breach: (breach.start, breach.subject))

    def tidy(self, now: int) -> bool:
        """Give back the memory of what is old or idle. Returns whether more can go once saved."""
        with self._lock:
            self._fold(now)
            waiting = False
            for name, model in list(self._models.items()):
                model.tidy(now)
                waiting |= self._retire(name, now)
            self._measure()
        return waiting

    def head(self) -> Head:
        with self._lock:
            return Head(self.plan, Tally(None, dict(self.ledger), dict(self._newest), self._notes))

    def unsaved(self, now: int) -> Iterator[tuple[str, int, StoredModel]]:
        """Each model that has changed, with the time of its newest event. Call `saved` after."""
        with self._lock:
            self._fold(now)
            changed = [name for name, model in self._models.items() if model.unsaved]
        for name in changed:
            yield name, *self.stored(name, now)

    def stored(self, name: str, now: int) -> tuple[int, StoredModel]:
        model = self._models[name]
        before = self._load(name) if model.partial else None
        with self._lock:
            self._fold(now)
            model.tidy(now)
            return self._touched(name), model.stored(before.counts if before else None)

    def keep_only_counted_names(self, now: int) -> None:
        """Take back the room of names that the last batch brought in records that were refused."""
        with self._lock:
            self._fold(now)
            for name in self.known_names.take_back(0) & self._models.keys():
                self._models[name].sums.announce()

    def saved(self) -> None:
        for model in self._models.values():
            model.unsaved = False

    def _need(self, name: str, scopes: list[Scope], sequence: int) -> None:
        """Have a model in memory, with any retired values among these scopes."""
        model = self._models.get(name)
        if model and not (model.partial and not all(map(model.sums.has, scopes))):
            return
        saved = self._load(name)
        with self._lock:
            if model and not (saved and saved.sequence >= sequence):
                model.take_back(saved.counts if saved else StoredModel(), set(scopes))
                return
            if model:
                self._fold(0)
            held, counts = saved or Saved(0, StoredModel())
            self._models[name] = ModelCounts(
                name, self._context, self.ledger, counts, held, self._edges_beside
            )

    def _edges_beside(self, name: str) -> list[int]:
        """When each of the models or segment values that a model is compared with began and
        ended."""
        baseline_of = self.config.baseline_of
        if not ((baseline := baseline_of(name)) or name in self.config.baselines):
            return []
        related = {name, baseline}
        if name in self.config.baselines:
            related.update(other for other in self._models if baseline_of(other) == name)
        segment = baseline.segment if isinstance(baseline, SegmentBaseline) else ""
        models = (
            self._models[each] for each in related if isinstance(each, str) and each in self._models
        )
        return [edge for model in models for edge in model.sums.edges(segment)]

    def _add_rest(self, tally: Tally) -> None:
        self.ledger.merge(tally.ledger)
        for key, time in tally.newest.items():
            self.known_names.ever.add(key[0])
            self._newest[key] = max(time, self._newest.get(key, 0))
        if tally.notes:
            # A flood of one kind must not push out the only record of another.
            kept, seen = [], defaultdict[str, int](int)
            for note in reversed(self._notes + tally.notes):
                seen[note.reason] += 1
                if seen[note.reason] <= _NOTES_PER_REASON:
                    kept.append(note)
            self._notes = kept[::-1]

    def _fold(self, now: int) -> None:
        tallies, self._unfolded, self._unfolded_size = self._unfolded, [], 0
        for name, addition in additions_of(tallies, self._context.parts):
            self._models[name].add(addition, now)
        if tallies:
            self._measure()

    def _measure(self) -> None:
        self.known_names.measured(sum(model.size for model in self._models.values()))

    def _touched(self, name: str) -> int:
        heard = (self._newest.get((name, half), 0) for half in ("prediction", "answer"))
        return max(self._models[name].touched, *heard)

    def _retire(self, name: str, now: int) -> bool:
        """Drop what is idle of a model. Returns True if it must be saved first."""
        if not (self.config.retire_after and self._context.forgets):
            return False
        model, since = self._models[name], now - self.config.retire_after
        whole, values = 0 < self._touched(name) < since, model.idle_values(since)
        if model.unsaved:
            return whole or bool(values)
        if whole:
            del self._models[name]
            self.known_names.forget_model(name)
        elif values:
            model.retire_values(values)
            self.known_names.forget_values(values)
        return False
