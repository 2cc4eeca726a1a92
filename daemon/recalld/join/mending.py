"""What a repair, or an erasure, does to the stored halves."""

from bisect import insort
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial

from recalld.counts.periods import Period
from recalld.ingest.ledger import Ledger, Stat
from recalld.join import pairs
from recalld.join.entry import (
    Answer,
    Changes,
    Entry,
    Prediction,
    decode,
    drop_halves,
    encode,
    opened,
    scheduled,
    when,
)
from recalld.join.entry_changes import note_ids
from recalld.join.expiry import Expiry
from recalld.join.matcher import Matcher, waiting_answers
from recalld.join.pairs import JoinOutput
from recalld.join.terms import Meanings, TermsByModel

Bodies = Mapping[bytes, bytes]


class Mending:
    """Removes, adds and erases stored halves outside the stream of records.

    `output` gathers the pairs that come of it, and `ledger` what else has changed.
    """

    def __init__(self, terms: TermsByModel, meanings: Meanings, output: JoinOutput) -> None:
        self.output = output
        self.ledger = Ledger()
        self._terms = terms
        self._expiry = Expiry(terms, meanings, output)
        self._matcher = Matcher(terms, meanings, output)

    def remove(self, stored: Bodies, models: Collection[str], period: Period) -> Changes:
        """The models' predictions of that period go, with the answers that they have used."""
        names = [each.encode() for each in models]
        near = {key: body for key, body in stored.items() if any(map(body.__contains__, names))}
        return self._changed(near, near, partial(self._remove, models, period))

    def add(self, new: Bodies, stored: Bodies, now: int) -> Changes:
        """Entries from files. Answers that have been waiting meet their predictions."""
        timers = dict[bytes, int]()

        def add(key: bytes, entry: Entry) -> None:
            if not (own := decode(new[key])).predictions:
                return
            if key not in stored:
                entry.team = self._terms.config.teams.of(own.predictions[0].model)
            waiting = [each for each in entry.answers if not each.used]
            entry.predictions = sorted([*entry.predictions, *own.predictions], key=when)
            entry.aside = sorted([*entry.aside, *own.aside], key=when)
            for each in own.answers:
                insort(entry.answers, each, key=when)
            for prediction in own.predictions if waiting else ():
                self._meet(key, entry, prediction, waiting)
            timers[key] = self._expiry.due(entry, now)

        changes = self._changed(new, stored, add)
        return changes._replace(scheduled=scheduled(list(timers), list(timers.values())))

    def erase(self, stored: Bodies, is_gone: Callable[[Prediction | Answer], bool]) -> Changes:
        """Counts stay. A prediction that still waits is given up on."""

        def erase(key: bytes, entry: Entry) -> None:
            for each in filter(is_gone, entry.predictions):
                self.output.picks.closed.append((each.model, key))
                if _waits(each) and not (each.stratum.by_picks and each.weight is None):
                    self.output.emit(key, each, None, pairs.GIVEN_UP)
            drop_halves(entry, is_gone)

        return self._changed(stored, stored, erase)

    def _remove(self, models: Collection[str], period: Period, key: bytes, entry: Entry) -> None:
        def is_gone(each: Prediction) -> bool:
            return each.model in models and period.since <= each.time < period.until

        gone = list(filter(is_gone, entry.predictions))
        used = [(p, a) for p in gone for a in self._matcher.answers_of(entry, p) if a.used]
        entry.predictions = [each for each in entry.predictions if not is_gone(each)]
        entry.aside = [each for each in entry.aside if not is_gone(each)]
        for each in entry.predictions:
            if each.versus and any(other.model == each.versus.model for other in gone):
                each.versus = None
        self.output.picks.closed += ((each.model, key) for each in gone if each.stratum.by_picks)
        needed = {id(a) for p in entry.predictions for a in self._matcher.answers_of(entry, p)}
        for prediction, answer in used:
            if answer.waited_for_repair:
                answer.used = id(answer) in needed
            elif id(answer) in needed:
                answer.served += (prediction.model,)
            else:
                entry.answers = [each for each in entry.answers if each is not answer]

    def _meet(
        self, key: bytes, entry: Entry, prediction: Prediction, waiting: list[Answer]
    ) -> None:
        """The Matcher counts what that does to the waiting predictions, and so does `_changed`."""
        waited = _waits(prediction)
        self._matcher.pair(key, entry, prediction)
        self._matcher.joint.follow(entry)
        self.ledger.add(Stat.PENDING, prediction.model, "prediction", waited - _waits(prediction))
        for each in waiting:
            each.waited_for_repair |= each.used

    def _changed(
        self, keys: Iterable[bytes], stored: Bodies, change: Callable[[bytes, Entry], None]
    ) -> Changes:
        added = []
        changed = []
        removed = []
        for key in sorted(keys):
            was = stored.get(key)
            entry = opened(was, self.output.plan) if was else Entry()
            self._count(entry, -1, bool(was))
            change(key, entry)
            self._count(entry, 1, stays := bool(entry.predictions or entry.answers))
            if was and not stays:
                removed.append((key, was))
            elif stays and not was:
                added.append((key, encode(entry)))
            elif was and encode(entry) != was:
                changed.append((key, encode(entry), was))
        return Changes(added, changed, removed)

    def _count(self, entry: Entry, sign: int, is_stored: bool) -> None:
        """What the entry adds to the ledger's gauges."""
        add = self.ledger.add
        note_ids(self.ledger, {entry.team: is_stored}, sign)
        for each in entry.predictions:
            add(Stat.PENDING, each.model, "prediction", sign * _waits(each))
            add(Stat.OPEN_PICKS, each.model, "", sign * each.is_open_pick)
            add(Stat.DISPUTED, each.model, "", sign * bool(each.votes and each.votes.tied))
        for model in waiting_answers(entry):
            add(Stat.PENDING, model, "answer", sign)


def _waits(prediction: Prediction) -> bool:
    return not (prediction.counted or prediction.settled) and prediction.withheld_in is None
