"""Runs a batch of events through the join, and says what to store."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from recalld.arrays import Bools, Ints
from recalld.config.settings import Config
from recalld.config.values import MINUTE
from recalld.counting.plan import Plan
from recalld.errors import Refusal
from recalld.events.event import Combination, Events, Role, Value, concatenate
from recalld.events.ledger import Ledger, Stat
from recalld.events.records import Uncounted
from recalld.join import pairs
from recalld.join.entry import (
    Answer,
    Entry,
    Extra,
    Prediction,
    decode,
    encode,
    in_key_order,
    keys_of,
    when,
)
from recalld.join.expiry import Expiry
from recalld.join.matcher import Matcher, waiting_answers
from recalld.join.pairs import Meanings, Pairs, TermsByModel
from recalld.join.schedule import Changes, Visits, listed, scheduled
from recalld.names import shown_id

_GRACE = 5 * MINUTE

Fetch = Callable[[Sequence[bytes]], dict[bytes, bytes]]


class Joined(NamedTuple):
    events: Events
    changes: Changes | None
    ledger: Ledger
    uncounted: Uncounted
    unusable: Mapping[str, Refusal]
    """By model: why an answer and a prediction that met are no pair."""


class Joiner:
    """Holds no state that matters, so a batch whose commit fails can be joined again.

    `live` is False over files, where a half with no time takes the other half's.
    """

    def __init__(
        self, config: Config, answer_for: Callable[[str, Value], Value | None], live: bool
    ) -> None:
        self._config, self._answer_for, self._live = config, answer_for, live
        self._terms = TermsByModel(config)
        self.sample_ids: dict[str, str] = {}
        """An id that each half has waited under."""

    def join(self, events: Events, fetch: Fetch, plan: Plan, now: int, stored_ids: float) -> Joined:
        has_id = np.not_equal(events.column("id"), np.array(None))
        whole = self._whole(events.take(~has_id))
        events = events.take(has_id).compact()
        keys = keys_of(events.column("id").tolist())
        stored = fetch(in_key_order(keys, keys))
        if uncounted := self._past_the_limit(events, keys, stored, stored_ids):
            kept = ~np.isin(events.column("origin"), list(uncounted))
            events, keys = (
                events.take(kept),
                [k for k, keep in zip(keys, kept, strict=True) if keep],
            )
        # A half that is old when it is read may be a backfill, with its other half close behind.
        soonest = now + min(_GRACE, self._config.longest_horizon) if self._live else 0
        batch = _Batch(
            self._terms, self._meanings(), Pairs(self._config, plan), soonest, self._live
        )
        alone = batch.start_alone(events, keys, stored)
        batch.match(events, keys, stored, np.flatnonzero(~alone))
        self._note_ids(events)
        joined = concatenate([whole, batch.started, batch.made.events()])
        changes = batch.changes()
        ledger = batch.made.ledger()
        ledger.add(Stat.STORED_IDS, amount=len(changes.added))
        return Joined(joined, changes, ledger, uncounted, batch.matcher.unusable)

    def expire(self, rows: Sequence[Visits], fetch: Fetch, plan: Plan, watermark: int) -> Joined:
        """Every record from before `watermark` must have been committed."""
        made, visits = Pairs(self._config, plan), listed(rows)
        expiry, changed, removed = Expiry(self._terms, self._meanings(), made), [], []
        due = sorted(key for key, time in visits.items() if time < watermark)
        visits = {key: time for key, time in visits.items() if time >= watermark}
        unjoined_until = plan.keeps_unjoined_until
        for key, was in sorted(fetch(due).items()):
            entry = _opened(was)
            until = entry.kept_until
            if unjoined_until and not self._all_join(entry):
                until = max(until, unjoined_until)
            if until < watermark:
                expiry.expire(key, entry, watermark)
            if not (entry.predictions or entry.answers):
                removed.append((key, was))
                continue
            visits[key] = max(watermark, until, expiry.due(entry))
            if (body := encode(entry)) != was:
                changed.append((key, body, was))
        later = scheduled(list(visits), list(visits.values()))
        ledger = made.ledger()
        ledger.add(Stat.STORED_IDS, amount=-len(removed))
        changes = Changes((), changed, removed, later, [row.tag for row in rows])
        return Joined(made.events(), changes, ledger, {}, {})

    def _meanings(self) -> Meanings:
        return Meanings(self._config, self._answer_for)

    def _all_join(self, entry: Entry) -> bool:
        halves: list[Prediction | Answer] = [*entry.predictions, *entry.answers]
        return all(self._terms[half.model].joins for half in halves)

    def _whole(self, events: Events) -> Events:
        """A pair with no id can never change, so it is settled at once."""
        events = events.compact().for_counting()
        settled = [
            self._terms[each.model].default_answer is not None for each in events.combinations
        ]
        if any(settled):
            events.role = int(Role.WHOLE) | int(Role.SETTLED) * np.array(settled)[events.code]
        return events

    def _note_ids(self, events: Events) -> None:
        for half, other in (("prediction", "answer"), ("answer", "prediction")):
            lone = [getattr(each, other) is None for each in events.combinations]
            if len(rows := np.flatnonzero(np.array(lone, bool)[events.code])):
                self.sample_ids[half] = events.column("id")[rows[-1]]

    def _past_the_limit(
        self, events: Events, keys: list[bytes], stored: Mapping[bytes, bytes], stored_ids: float
    ) -> Uncounted:
        """Refuse the records that bring a new id when there is no room."""
        room = self._config.limits.waiting - stored_ids
        if len(keys) <= room:
            return {}
        refusal = Refusal(
            "too_many_waiting",
            f"`limits.waiting` ({self._config.limits.waiting:,}) ids are stored already. Raise it, "
            "or shorten `join.horizon`.",
        )
        by_record: dict[int, set[bytes]] = {}
        for key, origin in zip(keys, events.column("origin").tolist(), strict=True):
            by_record.setdefault(origin, set()).add(key)
        known, refused = set(stored), Uncounted()
        for origin, own in by_record.items():
            if (new := own - known) and len(new) > room:
                refused[origin] = refusal
            else:
                room -= len(new)
                known |= new
        return refused


class _Batch:
    """The entries that one batch makes and changes."""

    def __init__(
        self, terms: TermsByModel, meanings: Meanings, made: Pairs, soonest: int, live: bool
    ) -> None:
        self.made, self.matcher = made, Matcher(terms, meanings, made)
        self.started = concatenate([])
        self._terms, self._expiry = terms, Expiry(terms, meanings, made)
        self._soonest, self._live = soonest, live
        self._added: list[tuple[bytes, bytes]] = []
        self._changed: list[tuple[bytes, bytes, bytes]] = []
        self._visited: list[bytes] = []
        self._visits: list[int] = []

    def start_alone(
        self, events: Events, keys: list[bytes], stored: Mapping[bytes, bytes]
    ) -> Bools:
        """Store, all at once, the predictions that are the only event of a new id. Returns
        which."""
        lone = [each.answer is None and not each.withheld for each in events.combinations]
        alone: Bools = np.array(lone, bool)[events.code]
        if not alone.any():
            return alone
        alone &= ~np.fromiter(map(stored.__contains__, keys), bool, len(keys))
        if len(set(keys)) < len(keys):
            alone &= np.fromiter(map(Counter(keys).__getitem__, keys), int, len(keys)) == 1
        rows = np.flatnonzero(alone)
        new, own = events.take(rows), list(map(keys.__getitem__, rows.tolist()))
        entries = map(Entry, map(list, zip(self._predictions(new), strict=True)))
        self._added += zip(own, map(encode, entries), strict=True)
        horizons = np.array([self._terms[each.model].horizon for each in new.combinations])
        self._visited += own
        self._visits += np.maximum(new.time + horizons[new.code], self._soonest).tolist()
        for code, times in enumerate(np.bincount(new.code).tolist()):
            self.made.counts[Stat.PREDICTED, new.combinations[code].model, ""] += times
            self.made.counts[Stat.PENDING, new.combinations[code].model, "prediction"] += times
        self.started = replace(new.for_counting(), role=np.full(len(new), pairs.PREDICTED))
        return alone

    def match(
        self, events: Events, keys: list[bytes], stored: Mapping[bytes, bytes], rows: Ints
    ) -> None:
        events, keys = events.take(rows), list(map(keys.__getitem__, rows.tolist()))
        halves = zip(keys, self._predictions(events), self._answers(events), strict=True)
        matcher, times, soonest, terms = self.matcher, Counter(keys), self._soonest, self._terms
        opened: dict[bytes, tuple[Entry, set[str], int | None]] = {}
        for key, prediction, answer in halves:
            if key not in opened:
                was = stored.get(key)
                entry = decode(was) if was else Entry()
                lone = was and answer and not prediction and times[key] == 1
                if lone and was and answer and matcher.first_answer(key, entry, answer):
                    if answer.time + terms[answer.model].horizon < soonest:
                        entry.kept_until = soonest
                    self._changed.append((key, encode(entry), was))
                    continue
                _order(entry)
                opened[key] = (
                    entry,
                    waiting_answers(entry),
                    self._expiry.due(entry) if was else None,
                )
            entry = opened[key][0]
            if prediction:
                matcher.predict(key, entry, prediction)
                self._hold(entry, prediction)
            if answer:
                matcher.answer(key, entry, answer)
                self._hold(entry, answer)
        for key, state in opened.items():
            self._close(key, stored.get(key), *state)

    def changes(self) -> Changes:
        added = in_key_order(self._added, map(itemgetter(0), self._added))
        changed = in_key_order(self._changed, map(itemgetter(0), self._changed))
        return Changes(added, changed, (), scheduled(self._visited, self._visits))

    def _hold(self, entry: Entry, half: Prediction | Answer) -> None:
        if half.time + self._terms[half.model].horizon < self._soonest:
            entry.kept_until = self._soonest

    def _close(
        self, key: bytes, was: bytes | None, entry: Entry, waited: set[str], due: int | None
    ) -> None:
        for model in waited ^ (waiting := waiting_answers(entry)):
            self.made.counts[Stat.PENDING, model, "answer"] += 1 if model in waiting else -1
        self._expiry.joint.follow(entry)
        body, now_due = encode(entry), self._expiry.due(entry)
        if was is None:
            self._added.append((key, body))
        elif body != was:
            self._changed.append((key, body, was))
        if due is None or now_due < due:
            self._visited.append(key)
            self._visits.append(max(now_due, self._soonest))

    def _predictions(self, events: Events) -> list[Any]:
        """A Prediction for each event; or None."""
        if all(each.prediction is None for each in events.compact().combinations):
            return [None] * len(events)
        model, _, value, segments, positive, withheld, _ = _by_event(events)
        scored = np.array([bool(each.positive) for each in events.combinations])[events.code]
        score = _optional(np.where(scored, events.column("score"), np.nan))
        about = [
            name if sent is not None else None for name, sent in zip(positive, score, strict=True)
        ]
        epoch = [self.made.epoch if each else None for each in withheld]
        weight, untimed, no = (
            _optional(events.column("weight")),
            self._untimed(events),
            repeat(False),
        )
        columns = model, value, events.time.tolist(), repeat(None), score, weight, segments
        made = map(
            Prediction, *columns, no, untimed, about, epoch, no, repeat(0), self._extras(events)
        )
        return [each if each.value is not None else None for each in made]

    def _extras(self, events: Events) -> Iterable[Extra | None]:
        if events.name is None and events.chances is None:
            return repeat(None)
        named = [self._terms.config.model(each.model).examples for each in events.combinations]
        rows = zip(events.code.tolist(), events.column("id"), events.column("chances"), strict=True)
        return (
            Extra(shown_id(name) if named[code] else None, chances)
            if named[code] or chances
            else None
            for code, name, chances in rows
        )

    def _answers(self, events: Events) -> list[Any]:
        """An Answer for each event; or None."""
        model, value, *_ = _by_event(events)
        # With no time of its own, the answer that is read last is the newest.
        stream = np.where(events.column("timed"), events.column("stream"), -1).tolist()
        columns = (
            model,
            value,
            events.time.tolist(),
            repeat(False),
            _optional(events.column("weight")),
        )
        made = map(
            Answer, *columns, self._untimed(events), stream, events.column("claimed").tolist()
        )
        return [each if each.value is not None else None for each in made]

    def _untimed(self, events: Events) -> list[bool]:
        untimed: list[bool] = (~events.column("timed") & (not self._live)).tolist()
        return untimed


def _by_event(events: Events) -> list[list[Any]]:
    """A column for each name of a Combination."""
    codes = events.code.tolist()
    names = zip(*events.combinations, strict=True) if codes else [()] * len(Combination._fields)
    return [list(map(column.__getitem__, codes)) for column in names]


def _optional(column: np.ndarray) -> list[Any]:
    values: list[Any] = np.where(np.isnan(column), np.array(None), column).tolist()
    return values


def _opened(body: bytes) -> Entry:
    return _order(decode(body))


def _order(entry: Entry) -> Entry:
    """Format 1 kept halves in the order of reading."""
    entry.predictions.sort(key=when)
    entry.answers.sort(key=when)
    return entry
