"""The sum of all committed tallies."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from recalld.config.settings import Config
from recalld.counting.keys import Scope
from recalld.counting.kind import Context
from recalld.counting.plan import Plan
from recalld.counting.tally import Note, Tally
from recalld.errors import Outage
from recalld.events.experience import Experience
from recalld.events.ledger import Ledger, Stat
from recalld.objectives.budget import margin_for
from recalld.objectives.verdicts import Breach
from recalld.parsing.known_names import KnownNames
from recalld.query.view import Extent, ModelView, View
from recalld.state.backlog import Backlog
from recalld.state.residents import Residents, Saved
from recalld.state.retirement import Retirement
from recalld.store.shapes import Head

_NOTES_PER_REASON = 5
_MOST_BACKLOG = 96 * 2**20


class Published(NamedTuple):
    """All but the models' counts, after one tally. Nothing in it is ever changed."""

    sequence: int
    plan: Plan
    ledger: Ledger
    newest: dict[tuple[str, str], int]
    notes: list[Note]
    experience: dict[str, Experience]

    def head(self) -> Head:
        rest = Tally(None, dict(self.ledger), self.newest, self.notes, experience=self.experience)
        return Head(self.plan, rest)


class Scoreboard:
    """The loop applies tallies, which only puts them in the backlog. It never waits for a reader.

    Whoever next needs a model's counts adds its backlog to them, and holds one lock meanwhile.
    `load` reads a model from the store on that thread, and `stored_scopes` on the loop's.
    """

    def __init__(
        self,
        config: Config,
        head: Head | None = None,
        sequence: int = 0,
        load: Callable[[str], Saved] | None = None,
        stored_scopes: Callable[[str], Iterable[Scope]] = lambda model: (),
        forgets: bool = True,
    ) -> None:
        head = head or Head()
        self.has_every_model = True
        self.known_names = names = KnownNames(config, stored_scopes)
        self.planned = bool(head.plan.multilabel)
        """False until a plan has been stored."""
        plan = head.plan if self.planned else head.plan.following(config, now=0)
        self.context = Context(config, plan, forgets=forgets, on_names=names.know)
        if forgets:
            self.context.is_short_of_memory = names.is_full
        self.backlog = Backlog()
        self.most_backlog = min(_MOST_BACKLOG, config.limits.memory // 4 + 1)
        self.published = Published(sequence, plan, Ledger(), {}, [], {})
        self._residents = Residents(self.context, self.backlog, names, load)
        self._retirement = Retirement(self.context, self._residents)
        self._lock, self._is_stored = threading.Lock(), load is not None
        self._forgotten: deque[str] = deque()
        """Those that are still to be taken out of memory."""
        self._publish(head.rest, sequence)

    @property
    def config(self) -> Config:
        return self.context.config

    def reconfigure(self, config: Config) -> None:
        """For one that differs only by its models. Each follows when its counts are next needed."""
        self.context.config = config
        self.known_names.reconfigure(config)

    @property
    def plan(self) -> Plan:
        return self.published.plan

    @property
    def ledger(self) -> Ledger:
        return self.published.ledger

    @property
    def every_name(self) -> set[str]:
        """Of retired models too."""
        return {model for model, _ in self.published.newest if model}

    def open(self, stored: Mapping[str, int], now: int) -> None:
        """Load these models, given with their latest times, unless they are retired."""
        with self._lock:
            self._let_forgotten_go()
            self._residents.stored.update(stored)
            self._retirement.heard_before(stored)
            at = self.published
            for name in self._retirement.live(at.newest, at.sequence, now, quietly=True):
                self._residents.get(name, Extent.OWN, at.sequence, now)

    def apply(self, tally: Tally, now: int) -> None:
        sequence = self.published.sequence + 1
        if tally.forgotten:
            self._forget(tally.forgotten, sequence)
        self.backlog.add(tally, sequence)
        self.planned |= tally.plan is not None
        self._publish(tally, sequence)
        self._forgotten.extend(tally.forgotten)
        if not self._is_stored and self.backlog.size > self.most_backlog // 16:
            self.tidy_all(now, tidying=False)

    def view(self, now: int, only: Iterable[str] | None = None) -> View:
        """With `only`, the view has no other model."""
        with self._lock:
            at, residents = self.published, self._residents
            live = self._live(at, now)
            retired = {model for model, _ in at.newest if model} - live.keys()
            wanted = live.keys() if only is None else live.keys() & set(only)
            models = {name: residents.held(name, at.sequence, now) for name in wanted}
            self._set_margin(live)
            held = {name: counts.view(now) for name, counts in models.items() if counts}
            self.context.parts.columns()
            used = self.known_names.use_of_limits()
            used["memory"] = max(used["memory"], min(residents.size, self.config.limits.memory - 1))
            return View(
                self.context.spelt_config(),
                at.plan,
                now,
                self.context.parts,
                {name: live[name] for name in wanted},
                retired,
                self._reader(held, at.sequence, now),
                self.known_names.count_values,
                at.ledger,
                at.newest,
                at.notes,
                used | {"waiting": int(at.ledger.of(Stat.STORED_IDS))},
                residents.pushed_out(),
                self.context.margins or {},
            )

    def breaches(self, now: int) -> list[Breach]:
        """Of retired models too."""
        with self._lock:
            names, up_to = self.every_name | self.config.named, self.published.sequence
            models = [self._residents.get(name, Extent.OWN, up_to, now) for name in names]
            self._set_margin(names)
            found = [breach for model in models for breach in model.objectives.breaches(now)]
        return sorted(found, key=lambda breach: (breach.start, breach.subject))

    @contextmanager
    def if_free(self) -> Iterator[Residents | None]:
        """For the loop. It gives None while a reader is adding counts up."""
        if not self._lock.acquire(blocking=False):
            yield None
            return
        try:
            yield self._residents
        finally:
            self.context.parts.columns()
            self._lock.release()

    def retire(self, now: int) -> None:
        """Call inside `if_free`."""
        self._live(self.published, now)

    def forget_if_retired(self, name: str) -> None:
        """Call inside `if_free`, after working on its stored counts."""
        if self._retirement.has(name):
            self._residents.retire(name)

    def tidy_all(self, now: int, tidying: bool = True) -> None:
        """For a scoreboard with no store."""
        with self._lock:
            up_to = self.published.sequence
            for name in self.backlog.models():
                self._residents.held(name, up_to, now)
                self.backlog.drop(name, up_to)
            for name in self._residents.names() if tidying else []:
                self._residents.tidy(name, up_to, now)

    def keep_only_names_in(self, tally: Tally) -> None:
        """Take back the room of names that the last batch brought in records that were refused."""
        taken, counts = self.known_names.take_back(0), tally.counts
        for name in taken & ({scope.model for scope in counts.scopes} if counts else set()):
            assert counts
            own = counts.of_models(name.__eq__)
            classes = {each for part in own.parts for each in (part.answer, part.prediction)}
            self.known_names.know(name, own.scopes, classes - {""})

    def _forget(self, models: list[str], sequence: int) -> None:
        was, gone = self.published, set(models)
        rest = was.head().rest.of_models(lambda model: model not in gone)
        self.published = was._replace(
            ledger=Ledger(rest.ledger),
            newest=rest.newest,
            notes=rest.notes,
            experience=rest.experience,
        )
        for name in models:
            self.backlog.forget(name, sequence)
            self.known_names.ever.discard(name)
            self.known_names.forget_model(name)
            self.context.spellings.forget(name)

    def _let_forgotten_go(self) -> None:
        while self._forgotten:
            self._retirement.forget(self._forgotten.popleft())

    def _live(self, at: Published, now: int) -> dict[str, bool]:
        self._let_forgotten_go()
        return self._retirement.live(at.newest, at.sequence, now)

    def _set_margin(self, live: Iterable[str]) -> None:
        if self.has_every_model:
            config, series = self.config, Counter[str]()
            for name in live:
                series[config.teams.of(name)] += self.context.watched.get(name, 0)
            budget = config.false_pages
            if budget and "false_pages" in config.model_fields_set:  # the default is each team's
                budget /= max(1, config.teams.count, len(+series))
            self.context.margins = {team: margin_for(n, budget) for team, n in series.items()}

    def _reader(
        self, held: dict[str, ModelView], up_to: int, now: int
    ) -> Callable[[str, Extent], ModelView]:
        failed = False

        @lru_cache(2)
        def read_back(name: str, detail: Extent) -> ModelView:
            with self._lock:
                counts = self._residents.get(name, detail, up_to, now)
                self.context.parts.columns()
                return counts.view(now)

        def read(name: str, detail: Extent) -> ModelView:
            """While the store is away, what only it has is left out."""
            nonlocal failed
            if not failed and (name not in held or held[name].detail < detail):
                try:
                    return read_back(name, detail)
                except Outage:
                    failed = True
            return held.get(name) or ModelView()

        return read

    def _publish(self, tally: Tally, sequence: int) -> None:
        was = self.published
        ledger, newest, notes = Ledger(was.ledger), dict(was.newest), was.notes
        ledger.merge(tally.ledger)
        for key, time in tally.newest.items():
            if time >= newest.get(key, 0):
                newest[key] = time
        if len(newest) > len(was.newest):
            self.known_names.ever.update(model for model, _ in tally.newest)
        if tally.notes:
            # A flood of one kind, or one team, must not push out the only record of another.
            kept, seen, config = [], Counter[object](), self.config
            for note in reversed(notes + tally.notes):
                team = (
                    (note.sender or config.http.team_of(note.model)) if config.http.tokens else ""
                )
                seen[note.reason, team] += 1
                if seen[note.reason, team] <= _NOTES_PER_REASON:
                    kept.append(note)
            notes = kept[::-1]
        self.context.plan, self.context.ledger = tally.plan or was.plan, ledger
        self.context.newest = newest
        experience = was.experience | {
            model: was.experience.get(model, Experience()).plus(more)
            for model, more in tally.experience.items()
        }
        self.published = Published(sequence, self.context.plan, ledger, newest, notes, experience)
