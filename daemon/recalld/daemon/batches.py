"""One batch's way to the store: it is parsed, joined, counted and committed."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from recalld.arrays import Bools, once_each
from recalld.config.settings import Config
from recalld.config.values import HOUR
from recalld.counts.block import Block, Stamps, Use, stacked
from recalld.counts.counter import count_batch, decided
from recalld.counts.delta import PAIRED, Delta, Note, newest_times
from recalld.counts.examples import examples_in
from recalld.counts.keys import Family, Measure
from recalld.counts.last_pairs import tail_of
from recalld.counts.periods import QUARTER, Periods
from recalld.counts.plan import HISTORY
from recalld.counts.sample import IN_A_BATCH, OVER_FILES, count_missing, sample_of
from recalld.daemon.annotations import with_deletions
from recalld.daemon.journal import Journal
from recalld.daemon.planning import to_count_by
from recalld.health import Health
from recalld.ingest.event import ANY_MODEL, Combination, Events, Role, concatenate
from recalld.ingest.features import Words
from recalld.ingest.ledger import Ledger, Stat
from recalld.ingest.parsing.parser import Parser
from recalld.ingest.parsing.sheet import Parsed
from recalld.ingest.records import Refused, refused
from recalld.ingest.sampler import SamplerState
from recalld.join.entry import Timers
from recalld.join.joiner import Joined, Joiner
from recalld.join.pairs import JoinOutput, PickEvents
from recalld.join.review.picker import Picker
from recalld.join.review.showing import Shown, shown_of
from recalld.logs import Throttle, clipped
from recalld.names import show
from recalld.sources.source import Batch, Remark, Source
from recalld.state.state import State
from recalld.state.store.codec import pack
from recalld.state.store.picks import Pick, PickChanges
from recalld.state.store.store import Commit, Conflict, Outdated, Receipt

_SHOWN_PER_REASON = 3
Screen = Callable[[Parsed, Batch], None]
"""Looks at each batch before it is counted. It may take events out of it, or raise Failure."""

_STRAGGLERS = HOUR


class Picking:
    """The join of a batch under `review`: it first picks the predictions that people get."""

    def __init__(self, config: Config, live: bool) -> None:
        self._config = config
        self._picker = Picker(config, not live)
        self._live = live

    def join(
        self,
        parsed: Parsed,
        past: Mapping[str, SamplerState],
        join: Callable[[Events, Collection[str]], Joined],
    ) -> tuple[Joined, dict[str, SamplerState]]:
        picked = self._picker.pick(parsed.events, past)
        if self._live:
            self._show(parsed, picked.to_join)
        pickers = [m for m in {*past, *picked.samplers} if self._config.picker_of(m) == m]
        joined = join(picked.to_join, pickers)
        joined.ledger.merge(picked.ledger)
        passed = picked.passed.without_records(joined.uncounted).for_counting()
        samplers = self.learned(joined, picked.samplers)
        return joined._replace(events=concatenate([joined.events, passed])), samplers

    def learned(
        self, joined: Joined, so_far: Mapping[str, SamplerState]
    ) -> dict[str, SamplerState]:
        found = dict(so_far)
        for model, more in self._picker.decisions(joined.picks.decided).items():
            found[model] = found.get(model, SamplerState()).plus(more)
        for model, more in self._picker.lessons(joined.events).items():
            found[model] = replace(found.get(model, SamplerState()), lessons=more.lessons)
        return found

    def _show(self, parsed: Parsed, events: Events) -> None:
        events = events.take(np.not_equal(events.column("offer"), np.array(None)))
        columns = (events.column(name).tolist() for name in ("code", "id", "origin", "offer"))
        for code, name, origin, offer in zip(*columns, strict=True):
            model = events.combinations[code].model
            offer.shown = pack(shown_of(self._config, parsed, model, name, origin))


class Batches:
    """Counts and commits batches. One is made for each state and each config."""

    def __init__(
        self,
        journal: Journal,
        health: Health,
        clock: Callable[[], int],
        live: bool,
        screen: Screen | None = None,
    ) -> None:
        self._screen = screen
        self.state = state = journal.state
        self._own = state.config
        self._newest = state.plan.settings
        self._config = config = to_count_by(
            self._own, self._newest if journal.store.shared else b""
        )
        self.newest = 0
        """The latest time that a record can be trusted to have reached."""
        self._journal = journal
        self._health = health
        self._clock = clock
        self._live = live
        self._parser = Parser(config, state.known_names, live, lambda: state.ledger)
        self.joiner = Joiner(config, self._parser.combinations.answer_for, live)
        self._picking = Picking(config, live) if config.has_reviews else None
        self._warnings = Throttle(burst=_SHOWN_PER_REASON)

    def are_for(self, state: State) -> bool:
        is_same = state.config is self._own and state.plan.settings == self._newest
        return state is self.state and is_same

    def now(self) -> int:
        return self._clock() if self._live or not self.newest else self.newest

    def count(self, source: Source, batch: Batch) -> None:
        """Counts one batch and commits it. Raises Fenced, Outdated or Outage."""
        parsed = self._parser.read(batch.records, self._clock())
        if self._screen:
            self._screen(parsed, batch)
        self.newest = max(self.newest, parsed.newest)
        remembered = list[Receipt]()
        unknown = list[int]()
        if parsed.events.annotation is not None:
            given = parsed.events, self._journal.store, self._config.longest_horizon
            parsed.events, remembered, unknown = with_deletions(*given)
        while True:
            samplers = dict[str, SamplerState]()
            if self._picking and parsed.events.id is not None:
                past = self.state.snapshot.samplers
                joined, samplers = self._picking.join(parsed, past, self._join)
            else:
                joined = self._join(parsed.events)
            uncounted = parsed.uncounted | joined.uncounted
            refusals = refused(batch.records, uncounted)
            delta = self._delta(joined, parsed.words)
            delta.newest = newest_times(parsed.events.without_records(joined.uncounted))
            delta.newest |= self._paired(joined.events, delta.newest)
            delta.samplers = samplers
            delta.notes = self._notes(refusals, parsed.refused_models)
            delta.ledger = _ledger(batch, parsed, joined, refusals, len(uncounted))
            batch.remarks = {
                Remark.LATE: self._note_late(source, parsed.events, joined.events, delta),
                Remark.UNMATCHED: sorted({*joined.unmatched, *unknown}),
            }
            receipts = [*source.seal(batch, uncounted, self._clock()), *remembered]
            with suppress(Conflict):  # another replica met one of these ids: join them again
                commit = Commit(batch.moves, joined.changes, receipts, spent=batch.spent)
                commit.picks = self._pick_changes(joined)
                self._commit(delta, commit)
                break
        source.committed(batch)
        if joined.uncounted:
            self.state.keep_only_names_in(delta.counts)
        self._warn(delta.notes, refusals, joined)

    def expire(self, timers: Sequence[Timers], watermark: int) -> None:
        state = self.state
        halves = self._journal.store.halves
        joined = self.joiner.expire(timers, halves, state.plan, state.ledger, watermark)
        delta = self._delta(joined, {})
        delta.ledger = joined.ledger
        delta.samplers = self._picking.learned(joined, {}) if self._picking else {}
        commit = Commit(halves=joined.changes, picks=self._pick_changes(joined))
        with suppress(Conflict, Outdated):  # another replica got there first
            if delta.counts or delta.ledger or delta.samplers:
                self._commit(delta, commit)
            else:
                self._journal.store.commit(commit)

    def delta_of(self, output: JoinOutput) -> Delta:
        """The delta of pairs that no record has made, as in a repair."""
        delta = self._delta(
            Joined(output.events(), None, Ledger(), {}, {}, output.picks, output.arrivals), {}
        )
        delta.ledger = output.ledger()
        return delta

    def _note_late(self, source: Source, read: Events, joined: Events, delta: Delta) -> list[int]:
        """Adds them to the delta, and returns their records."""
        state = self.state
        now = self._clock()
        is_kept = self._live and HISTORY in state.plan.gathered
        if not (is_kept and read.time.min(initial=now) < now - HOUR):
            return []
        watermark = source.watermark(now) or 0
        is_new = joined.has(Role.PREDICTED) & joined.has(Role.FIRST)
        if not len(late := joined.take(is_new & are_late(joined, state, watermark)).compact()):
            return []
        delta.counts = stacked([delta.counts, count_late(late, state.plan.epoch)]).by_model()
        ledger = Ledger(delta.ledger)
        for names, times in zip(late.combinations, np.bincount(late.code).tolist(), strict=True):
            ledger.add(Stat.LATE, names.model, amount=times)
        delta.ledger = ledger
        records: list[int] = once_each(
            read.column("origin")[are_late(read, state, watermark)]
        ).tolist()
        return records

    def _join(self, events: Events, pickers: Collection[str] = ()) -> Joined:
        if events.id is None:
            return Joined(events, None, Ledger(), {}, {}, PickEvents())
        state = self.state
        halves = self._journal.store.halves
        return self.joiner.join(events, halves, state.plan, self._clock(), state.ledger, pickers)

    def _pick_changes(self, joined: Joined) -> PickChanges:
        if not self._live:
            return PickChanges()
        picks = joined.picks
        return PickChanges(
            [Pick(*at, *each) for at, each in picks.opened.items()],
            picks.closed,
            [Pick(*at, time, pack(Shown(name))) for at, (time, name) in picks.reopened.items()],
            list(picks.answered),
            self._clock(),
        )

    def _delta(self, joined: Joined, words: dict[str, Words]) -> Delta:
        plan = self.state.plan
        events = self.state.context.spellings.respelt(joined.events)
        config = self.state.context.spelt_config()
        if self._config is not self._own:
            config = self._config.with_spellings(self.state.context.spellings.by_model)
        counts = count_batch(events, joined.arrivals, plan, config)
        if len(missing := count_missing(events, words, plan.resolution, plan.epoch)):
            counts = stacked([counts, missing]).by_model()
        most = IN_A_BATCH if self._live else OVER_FILES
        sample = sample_of(events, most, self.state.snapshot.sequence)
        events = decided(events, config)
        return Delta(
            counts,
            tail=tail_of(events, plan.last),
            examples=examples_in(events, plan.step, self._config),
            sample=sample,
            words=words,
        )

    def _paired(
        self, events: Events, newest: dict[tuple[str, str], int]
    ) -> dict[tuple[str, str], int]:
        """A pair's date may not tell that an answer has just come."""
        if not self._config.longest_horizon:
            return {}
        found = {}
        shared = newest.get((ANY_MODEL, "answer"), 0)
        codes = once_each(events.code[events.has(Role.PAIR)]).tolist()
        for model in {events.combinations[code].model for code in codes}:
            latest = max(shared, newest.get((model, "answer"), 0))
            if latest and self._config.model(model).join:
                found[model, PAIRED] = latest
        return found

    def _notes(self, refusals: list[Refused], models: Mapping[int, str]) -> list[Note]:
        notes = []
        seen = Counter[object]()
        for each in refusals:
            reason = each.refusal.reason
            model = models.get(each.number, "")
            sender = each.records.sender
            team = sender.name if sender else self._config.http.team_of(model)
            seen[reason, team] += 1
            if seen[reason, team] <= _SHOWN_PER_REASON:
                about = each.place, reason, str(each.refusal)
                notes.append(Note(self._clock(), *about, model, sender.name if sender else ""))
        return notes

    def _commit(self, delta: Delta, commit: Commit) -> None:
        began = time.monotonic()
        self._journal.commit(delta, commit, self.now())
        self._health.committed(time.monotonic() - began)

    def _warn(self, notes: list[Note], refusals: list[Refused], joined: Joined) -> None:
        for note in notes:
            message = clipped(note.message) if self._live else note.message
            self._warnings.warn(note.reason, f"{note.place}: {message}")
        for reason, times in Counter(each.refusal.reason for each in refusals).items():
            self._warnings.skip(reason, max(0, times - _SHOWN_PER_REASON))
        for model, why in joined.unusable.items():
            message = (
                f"model {show(model)} cannot use an answer, so its prediction has no pair: {why}"
            )
            self._warnings.warn("unusable", clipped(message) if self._live else message)


def _ledger(
    batch: Batch, parsed: Parsed, joined: Joined, refusals: list[Refused], uncounted: int
) -> Ledger:
    ledger = Ledger(joined.ledger)
    ledger.merge(batch.ledger)
    ledger.merge(parsed.ledger)
    ledger.add(Stat.RECORDS, amount=parsed.size)
    ledger.add(Stat.PASSED_OVER, amount=uncounted - len(refusals))
    ledger.add(Stat.FROM_FUTURE, amount=parsed.from_future)
    ledger.add(Stat.SCORES_IGNORED, amount=parsed.scores_ignored)
    for reason, times in Counter(each.refusal.reason for each in refusals).items():
        ledger.add(Stat.REJECTED, about=reason, amount=times)
    return ledger


def are_late(events: Events, state: State, watermark: int) -> Bools:
    """By event: whether its day was already complete.

    A day is complete once the model has gone on to a later one, and its horizon has passed.

    So a first load in order of time is never late, and nor is a backlog: it holds the watermark.
    """
    config = state.config
    newest = state.snapshot.newest
    models, model = events.grouped(_predicted_by)
    passed = np.array([newest.get((each, "prediction"), 0) for each in models]) - _STRAGGLERS
    joins = (config.model(each).join for each in models)
    horizons = [join.horizon if join else 0 for join in joins]
    passed = np.minimum(passed, watermark - np.array(horizons)).clip(min=0)
    days = Periods("day", config.timezone)
    late: Bools = events.time < (days.starts(passed) * (passed > 0))[model]
    return late


def _predicted_by(names: Combination) -> str:
    return names.model if names.prediction is not None and not names.versus else ANY_MODEL


def count_late(events: Events, epoch: int) -> Block:
    models, model = events.models()
    times, stamp = np.unique(events.time // QUARTER * QUARTER, return_inverse=True)
    none = np.zeros(len(events), np.int8)
    stamps = Stamps.of(times, Use.HISTORY, epoch)
    columns = model, none, none, none, stamp, np.ones(len(events))
    return Block(models, [("", "")], [Measure(Family.LATE)], stamps, *columns)
