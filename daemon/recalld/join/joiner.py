"""Runs a batch of events through the join, and says what to store."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from recalld.config.settings import Config
from recalld.config.values import MINUTE
from recalld.counts.counter import Arrival
from recalld.counts.plan import Plan
from recalld.errors import Refusal
from recalld.ingest.event import Events, Role, Value, concatenate
from recalld.ingest.ledger import Ledger
from recalld.ingest.records import Uncounted
from recalld.join.entry import (
    Answer,
    Changes,
    Entry,
    Prediction,
    Timers,
    encode,
    in_key_order,
    listed,
    opened,
    scheduled,
)
from recalld.join.entry_changes import EntryChanges, note_ids, past_the_limit
from recalld.join.expiry import Expiry
from recalld.join.mending import Mending
from recalld.join.pairs import JoinOutput, PickEvents
from recalld.join.terms import Meanings, TermsByModel

_GRACE = 5 * MINUTE

Fetch = Callable[[Sequence[bytes]], dict[bytes, bytes]]


class Joined(NamedTuple):
    """What the join made of a batch: events to count, and changes to store."""

    events: Events
    changes: Changes | None
    ledger: Ledger
    uncounted: Uncounted
    unusable: Mapping[str, Refusal]
    """By model: why an answer and a prediction that met are no pair."""
    picks: PickEvents
    arrivals: Mapping[Arrival, list[float]] = {}
    unmatched: Sequence[int] = ()
    """The records whose answer has met no prediction that it can change."""


class Joiner:
    """Holds no state that matters, so a batch whose commit fails can be joined again.

    `live` is False over files, where a half with no time takes the other half's.
    """

    def __init__(
        self,
        config: Config,
        answer_for: Callable[[str, Value], Value | None],
        live: bool,
    ) -> None:
        self._config = config
        self._answer_for = answer_for
        self._live = live
        self._terms = TermsByModel(config)
        self.sample_ids: dict[str, str] = {}
        """An id that each half has waited under."""

    def join(
        self,
        events: Events,
        fetch: Fetch,
        plan: Plan,
        now: int,
        so_far: Ledger,
        pickers: Collection[str] = (),
    ) -> Joined:
        has_id = np.not_equal(events.column("id"), np.array(None))
        whole = self._whole(events.take(~has_id))
        events, keys, read_as = in_key_order(events.take(has_id).compact())
        stored = fetch(keys)
        if uncounted := past_the_limit(events, keys, stored, so_far, self._config):
            kept = ~np.isin(events.column("origin"), list(uncounted))
            events = events.take(kept)
            keys = list(compress(keys, kept.tolist()))
            read_as = read_as[kept]
        # A half that is old when it is read may be a backfill, with its other half close behind.
        soonest = now + min(_GRACE, self._config.longest_horizon) if self._live else 0
        output = self._output(plan, so_far)
        batch = EntryChanges(self._terms, self._meanings(), output, soonest, self._live, pickers)
        joined = concatenate([whole, *batch.join(events, keys, read_as, stored)])
        self._note_ids(events)
        changes = batch.changes()
        ledger = batch.output.ledger()
        note_ids(ledger, batch.added_by, 1)
        uncounted |= batch.refused
        return Joined(
            joined,
            changes,
            ledger,
            uncounted,
            batch.matcher.unusable,
            output.picks,
            output.arrivals,
            batch.unmatched,
        )

    def expire(
        self, rows: Sequence[Timers], fetch: Fetch, plan: Plan, so_far: Ledger, watermark: int
    ) -> Joined:
        """Expires the halves that are due. All records before `watermark` must be committed."""
        output = self._output(plan, so_far)
        timers = listed(rows)
        expiry = Expiry(self._terms, self._meanings(), output)
        changed = []
        removed = []
        due = sorted(key for key, time in timers.items() if time < watermark)
        timers = {key: time for key, time in timers.items() if time >= watermark}
        unjoined_until = plan.keeps_unjoined_until
        removed_by = Counter[str]()
        for key, was in sorted(fetch(due).items()):
            entry = opened(was, plan)
            until = entry.kept_until
            if unjoined_until and not self._all_join(entry):
                until = max(until, unjoined_until)
            expiry.decide_offers(key, entry, watermark)
            if until < watermark:
                expiry.expire(key, entry, watermark)
            if not (entry.predictions or entry.answers):
                removed.append((key, was))
                removed_by[entry.team] += 1
                continue
            timers[key] = expiry.due(entry, max(watermark, until))
            if (body := encode(entry)) != was:
                changed.append((key, body, was))
        later = scheduled(list(timers), list(timers.values()))
        ledger = output.ledger()
        note_ids(ledger, removed_by, -1)
        changes = Changes((), changed, removed, later, [row.tag for row in rows])
        return Joined(output.events(), changes, ledger, {}, {}, output.picks, output.arrivals)

    def mending(self, plan: Plan, so_far: Ledger) -> Mending:
        return Mending(self._terms, self._meanings(), self._output(plan, so_far))

    def _output(self, plan: Plan, so_far: Ledger) -> JoinOutput:
        return JoinOutput(self._config, plan, so_far)

    def _meanings(self) -> Meanings:
        return Meanings(self._config, self._answer_for)

    def _all_join(self, entry: Entry) -> bool:
        halves: list[Prediction | Answer] = [*entry.predictions, *entry.answers]
        return all(self._terms[half.model].joins for half in halves)

    def _whole(self, events: Events) -> Events:
        """The events with no id. Such a pair can never change, so it is settled at once."""
        events = events.compact().for_counting()
        settled = events.where(lambda names: self._terms[names.model].default_answer is not None)
        if settled.any():
            events.role = int(Role.WHOLE) | int(Role.SETTLED) * settled
        return events

    def _note_ids(self, events: Events) -> None:
        lone = {
            "prediction": events.where(lambda names: names.answer is None),
            "answer": events.where(lambda names: names.prediction is None),
        }
        for half, rows in lone.items():
            if rows.any():
                self.sample_ids[half] = events.column("id")[np.flatnonzero(rows)[-1]]
