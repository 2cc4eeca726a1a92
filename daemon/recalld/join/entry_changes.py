"""The entries that one batch makes and changes, within `limits.waiting`."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from recalld.arrays import Bools, Ints
from recalld.config.settings import Config
from recalld.config.teams import NO_TEAM
from recalld.errors import Refusal
from recalld.ingest.event import Events, concatenate
from recalld.ingest.ledger import Ledger, Stat
from recalld.ingest.parsing.ids import is_judge
from recalld.ingest.records import Uncounted
from recalld.join import pairs
from recalld.join.entry import Answer, Changes, Entry, Prediction, encode, opened, scheduled
from recalld.join.expiry import Expiry
from recalld.join.first_answers import FirstAnswers
from recalld.join.halves import Halves, by_code
from recalld.join.matcher import Matcher, waiting_answers
from recalld.join.pairs import JoinOutput
from recalld.join.terms import Meanings, TermsByModel
from recalld.names import is_among


class EntryChanges:
    """Joins one batch with the stored entries, and gathers what is to be written.

    Nothing that it stores expires before `soonest`. `pickers` are the models that pick.
    """

    def __init__(
        self,
        terms: TermsByModel,
        meanings: Meanings,
        output: JoinOutput,
        soonest: int,
        live: bool,
        pickers: Collection[str] = (),
    ) -> None:
        self._pickers = pickers
        self.refused = Uncounted()
        self.unmatched: list[int] = []
        """The records whose answer has met no prediction that it can change."""
        self.output = output
        self.matcher = Matcher(terms, meanings, output)
        self._terms = terms
        self._expiry = Expiry(terms, meanings, output)
        self._halves = Halves(terms.config, output.epoch, live)
        self._first_answers = FirstAnswers(terms, meanings, self._halves, output)
        self._soonest = soonest
        self._live = live
        self._added: list[tuple[bytes, bytes]] = []
        self._changed: list[tuple[bytes, bytes, bytes]] = []
        self._timer_keys: list[bytes] = []
        self._timer_times: list[int] = []
        self.added_by = Counter[str]()
        """How many ids each team has brought."""

    def join(
        self, events: Events, keys: list[bytes], read_as: Ints, stored: Mapping[bytes, bytes]
    ) -> list[Events]:
        """The events to count. The two common cases are done at once, and the rest one by one.

        The keys are in order, and `read_as` gives each event's place in the order of reading.
        """
        alone = _alone(keys)
        known = np.fromiter(map(stored.__contains__, keys), bool, len(keys))
        is_prediction = events.where(lambda names: names.answer is None and not names.withheld)
        is_answer = events.where(lambda names: names.prediction is None)
        new = alone & ~known & is_prediction
        if events.offer is not None:
            new &= np.equal(events.offer, np.array(None))
        started = self._start(events.take(new), by_code(keys, np.flatnonzero(new)))

        rows = np.flatnonzero(alone & known & is_answer & (events.column("timed") | self._live))
        done, answered = self._answer(events.take(rows), by_code(keys, rows), stored)
        rest = ~new
        rest[rows[done]] = False
        left = np.flatnonzero(rest)[read_as[rest].argsort()]
        causes = left[self._match(events.take(left), by_code(keys, left), stored)]
        # A `lastN` window needs the pairs in the order of reading.
        order = np.argsort(read_as[np.concatenate([rows[done], causes])], kind="stable")
        return [started, concatenate([answered, self.output.events()]).take(order)]

    def changes(self) -> Changes:
        """What is to be written. It is in order of key, in which every replica takes its locks."""
        timers = scheduled(self._timer_keys, self._timer_times)
        return Changes(sorted(self._added), sorted(self._changed), (), timers)

    def _start(self, events: Events, keys: list[bytes]) -> Events:
        """Makes entries for predictions that are each the only event of a new id."""
        events = events.compact()
        teams = teams_of(events, self._terms.config)
        halves = zip(self._halves.predictions(events), teams, strict=True)
        bodies = [encode(Entry([each], team=team)) for each, team in halves]
        self.added_by.update(teams)
        self._added += zip(keys, bodies, strict=True)
        self._timer_keys += keys
        self._timer_times += np.maximum(self._deadlines(events), self._soonest).tolist()
        for code, times in enumerate(np.bincount(events.code).tolist()):
            self.output.counts[Stat.PREDICTED, events.combinations[code].model, ""] += times
            self.output.counts[Stat.PENDING, events.combinations[code].model, "prediction"] += times
        return replace(events.for_counting(), role=np.full(len(events), pairs.PREDICTED))

    def _answer(
        self, events: Events, keys: list[bytes], stored: Mapping[bytes, bytes]
    ) -> tuple[Ints, Events]:
        """Which of these lone answers were first ones, and their pairs."""
        bodies = list(map(stored.__getitem__, keys))
        given = [opened(each, self.output.plan) for each in bodies]
        rows, entries, answered = self._first_answers.answer(events, keys, given)
        for at in np.flatnonzero(self._deadlines(events)[rows] < self._soonest).tolist():
            entries[at].kept_until = self._soonest
        self._changed += zip(
            by_code(keys, rows), map(encode, entries), by_code(bodies, rows), strict=True
        )
        return rows, answered

    def _match(self, events: Events, keys: list[bytes], stored: Mapping[bytes, bytes]) -> Ints:
        """Joins events one by one. For each event that it makes, gives the row that caused it."""
        events = events.compact()
        matcher = self.matcher
        emitted_before = []
        halves = self._halves.predictions(events), self._halves.answers(events)
        held: dict[bytes, tuple[Entry, set[str], int | None]] = {}
        origins = events.column("origin").tolist()
        teams = teams_of(events, self._terms.config)
        rows = zip(keys, origins, teams, *halves, strict=True)
        answered = []
        if self._terms.config.has_reviews:
            self.output.ids = dict(zip(keys, events.column("id").tolist(), strict=True))
        for key, origin, team, prediction, answer in rows:
            emitted_before.append(self.output.emitted())
            if key not in held:
                was = stored.get(key)
                entry = opened(was, self.output.plan) if was else Entry(team=team)
                due = (
                    self._expiry.due(entry, self._soonest)
                    if entry.predictions or entry.answers
                    else None
                )
                held[key] = entry, waiting_answers(entry), due
            entry = held[key][0]
            if prediction.value is not None:
                matcher.predict(key, entry, prediction, answer.value is not None)
                self._hold(entry, prediction)
            if answer.value is not None:
                try:
                    matcher.answer(key, entry, answer)
                except Refusal as refusal:
                    self.refused[origin] = refusal.with_traceback(None)
                    continue
                self._note_if_unpicked(entry, answer)
                self._hold(entry, answer)
                answered.append((origin, entry, answer))
        self.unmatched += (
            origin for origin, entry, answer in answered if not matcher.has_met(entry, answer)
        )
        for key, state in held.items():
            self._close(key, stored.get(key), *state)
        return np.searchsorted(emitted_before, np.arange(self.output.emitted()), "right") - 1

    def _note_if_unpicked(self, entry: Entry, answer: Answer) -> None:
        """Counts an answer to what was not picked. It waits anyway: its pick may be read later."""
        if not self._pickers or any(a is answer and a.used for a in entry.answers):
            return
        if is_judge(answer.reviewer, self._terms.config.any_judges):
            return
        predicted = {each.model for each in entry.predictions if each.weight or each.offer}
        for_others = any(not each.stratum.by_picks for each in entry.predictions)
        for model in (each for each in self._pickers if is_among(each, answer.serves)):
            if model not in predicted and (
                answer.model == model or not (answer.model or for_others or predicted)
            ):
                self.output.counts[Stat.UNPICKED_ANSWERS, model, ""] += 1

    def _deadlines(self, events: Events) -> Ints:
        horizons = [self._terms[each.model].horizon for each in events.combinations]
        return events.time + np.array(horizons, np.int64)[events.code]

    def _hold(self, entry: Entry, half: Prediction | Answer) -> None:
        if half.time + self._terms[half.model].horizon < self._soonest:
            entry.kept_until = self._soonest

    def _close(
        self, key: bytes, was: bytes | None, entry: Entry, waited: set[str], due: int | None
    ) -> None:
        for model in waited ^ (waiting := waiting_answers(entry)):
            self.output.counts[Stat.PENDING, model, "answer"] += 1 if model in waiting else -1
        self.matcher.joint.follow(entry)
        body = encode(entry)
        now_due = self._expiry.due(entry, self._soonest)
        if was is None:
            self._added.append((key, body))
            self.added_by[entry.team] += 1
        elif body != was:
            self._changed.append((key, body, was))
        if due is None or now_due < due:
            self._timer_keys.append(key)
            self._timer_times.append(now_due)


def _alone(keys: list[bytes]) -> Bools:
    """Which of some sorted keys are unlike both of their neighbours."""
    halves = np.frombuffer(b"".join(keys), np.int64)[::2]
    differs = np.ones(len(keys) + 1, bool)
    differs[1:-1] = halves[1:] != halves[:-1]
    return differs[:-1] & differs[1:]


def teams_of(events: Events, config: Config) -> list[str]:
    """An answer that names no model is of the team whose token posted it."""
    teams = config.teams
    if not teams.count:
        return [NO_TEAM] * len(events)
    models = (events.combinations[code].model for code in events.code.tolist())
    rows = zip(models, events.column("serves").tolist(), strict=True)
    return [teams.of(model or (serves[0] if serves else "")) for model, serves in rows]


def note_ids(ledger: Ledger, by_team: Mapping[str, int], sign: int) -> None:
    """Counts stored ids by team. The line that is about no team holds the sum."""
    ledger.add(Stat.STORED_IDS, amount=sign * sum(by_team.values()))
    for team in filter(None, by_team):
        ledger.add(Stat.STORED_IDS, about=team, amount=sign * by_team[team])


def past_the_limit(
    events: Events, keys: list[bytes], stored: Mapping[bytes, bytes], so_far: Ledger, config: Config
) -> Uncounted:
    """Refuse the records that bring a new id when there is no room."""
    most = config.limits.waiting
    total = int(so_far.of(Stat.STORED_IDS))
    if total + len(keys) <= most:
        return {}
    refusal = Refusal(
        "too_many_waiting",
        f"`limits.waiting` ({most:,}) ids are stored already. Raise it, or shorten `join.horizon`.",
    )
    taken = Counter({team: int(n) for team, n in so_far.by_about(Stat.STORED_IDS).items() if team})
    taken[NO_TEAM] = total - taken.total()
    by_record: dict[int, tuple[str, set[bytes]]] = {}
    origins = events.column("origin").tolist()
    for key, origin, team in zip(keys, origins, teams_of(events, config), strict=True):
        by_record.setdefault(origin, (team, set()))[1].add(key)
    known = set(stored)
    refused = Uncounted()
    for origin, (team, own) in sorted(by_record.items()):
        new = own - known
        if new and config.teams.refuse(most, total + len(new), taken[team] + len(new)):
            refused[origin] = refusal
        else:
            total = total + len(new)
            taken[team] = taken[team] + len(new)
            known |= new
    return refused
