"""The rules by which answers meet predictions, applied to one entry at a time."""

from bisect import insort

from recalld.errors import Refusal
from recalld.events.event import ANY_MODEL, AS_NOW
from recalld.events.ledger import Stat
from recalld.join import pairs
from recalld.join.entry import Answer, Counted, Entry, Prediction, around, when
from recalld.join.pairs import Meanings, Pairs, TermsByModel

_MOST_ANSWERS = 16


class Matcher:
    def __init__(self, terms: TermsByModel, meanings: Meanings, made: Pairs) -> None:
        self.unusable: dict[str, Refusal] = {}
        """By model: why one of its pairs could not be counted."""
        self._terms, self._meanings, self._made = terms, meanings, made
        self._counts = made.counts

    def predict(self, key: bytes, entry: Entry, new: Prediction) -> bool:
        """Returns False for a repeat."""
        model, horizon = new.model, self._terms[new.model].horizon
        others = [old for old in around(entry.predictions, new, 2 * horizon) if old.model == model]
        if any(near(old, new, horizon) for old in others):
            self._counts[Stat.REPEATED, model, "prediction"] += 1
            return False
        insort(entry.predictions, new, key=when)
        self._counts[Stat.PREDICTED, model, ""] += 1
        if new.withheld_in is None:
            self._counts[Stat.PENDING, model, "prediction"] += 1
        else:
            self._counts[Stat.WITHHELD, model, ""] += 1
        self._made.emit(key, new, None, pairs.PREDICTED)
        if new.stratum.by_picks and new.weight is not None:
            self._made.open_pick(key, new)
        if entry.answers:
            for prediction in (*others, new):
                self.pair(key, entry, prediction)
        return True

    def answer(self, key: bytes, entry: Entry, new: Answer) -> None:
        reach = self._terms[new.model].horizon
        rivals = [
            a
            for a in around(entry.answers, new, reach)
            if a.model == new.model and near(a, new, reach)
        ]
        if rivals and not self._take_its_place(entry, new, rivals):
            return
        insort(entry.answers, new, key=when)
        for prediction in around(entry.predictions, new, reach):
            if self._answers(entry, new, prediction):
                self.pair(key, entry, prediction)

    def answers_of(self, entry: Entry, prediction: Prediction) -> list[Answer]:
        nearby = around(entry.answers, prediction, self._terms[prediction.model].horizon)
        return [answer for answer in nearby if self._answers(entry, answer, prediction)]

    def _take_its_place(self, entry: Entry, new: Answer, rivals: list[Answer]) -> bool:
        """Rank a new answer among the others. Returns False if it adds nothing to them."""
        same = [a for a in rivals if a.value == new.value and new.weight in (None, a.weight)]
        if same:
            self._counts[Stat.REPEATED, new.model, "answer"] += 1
            sent = new.claimed or new.time
            if new.stream >= 0 and any((a.claimed or a.time) == sent for a in same):
                return False
        for old in rivals:
            if new.claimed and old.claimed and new.claimed != old.claimed:
                min(old, new, key=lambda answer: answer.claimed).superseded = True
            elif new.stream and (old.stream, old.claimed or old.time) == (
                new.stream,
                new.claimed or new.time,
            ):
                old.superseded = True
        # A repeat at another time is kept: it may be newer than a correction not yet read.
        if len(rivals) >= _MOST_ANSWERS:
            dropped, heir = sorted(rivals, key=_rank)[1:3]
            heir.weight = dropped.weight if heir.weight is None else heir.weight
            del entry.answers[next(at for at, a in enumerate(entry.answers) if a is dropped)]
        return True

    def _fits(self, answer: Answer, prediction: Prediction) -> bool:
        model = prediction.model
        is_for_it = answer.model in (ANY_MODEL, model, self._terms[model].picker)
        if not is_for_it or model in answer.served:
            return False
        return near(prediction, answer, self._terms[model].horizon)

    def _answers(self, entry: Entry, answer: Answer, prediction: Prediction) -> bool:
        """Of a model's uses of the id, an answer is for the last before it, or else the next."""
        if not self._fits(answer, prediction):
            return False
        if len(entry.predictions) == 1:
            return True
        if answer.untimed:
            return prediction is next(
                p for p in reversed(entry.predictions) if p.model == prediction.model
            )
        nearby = around(entry.predictions, answer, self._terms[prediction.model].horizon)
        uses = [p for p in nearby if p.model == prediction.model and self._fits(answer, p)]
        before = [p for p in uses if p.time <= answer.time]
        return prediction is (before[-1] if before else uses[0])

    def pair(self, key: bytes, entry: Entry, prediction: Prediction) -> None:
        """Count a prediction with its newest answer."""
        by_picks = prediction.stratum.by_picks
        if prediction.settled or (by_picks and prediction.weight is None):
            return
        answers = sorted(self.answers_of(entry, prediction), key=_rank)
        for answer in answers:
            answer.used = True
        answers = [
            a for a in answers if self._meanings[prediction.model, a.value, not a.model] is not None
        ]
        if not answers:
            prediction.unusable = False
            self._undo(key, prediction)
            return
        weight = next((a.weight for a in reversed(answers) if a.weight is not None), None)
        first = min(answers, key=lambda a: prediction.time if a.untimed else a.time)
        self._count(key, prediction, answers[-1], None if by_picks else weight, first)

    def _count(
        self,
        key: bytes,
        prediction: Prediction,
        newest: Answer,
        weight: float | None,
        first: Answer,
    ) -> None:
        model, old, made = prediction.model, prediction.counted, self._made
        value = self._meanings[model, newest.value, not newest.model]
        said = self._meanings[model, prediction.value, False]
        if value is None or said is None:
            return
        if isinstance(value, Refusal) or isinstance(said, Refusal):
            self.unusable[model] = next(each for each in (value, said) if isinstance(each, Refusal))
            self._counts[Stat.UNUSABLE, model, ""] += not prediction.unusable
            prediction.unusable = True
            self._undo(key, prediction)
            return
        answered = prediction.time if first.untimed else first.time
        predicted = answered if prediction.untimed else prediction.time
        time, epoch = self._terms[model].dated(prediction, max(predicted, answered), made.epoch)
        new = Counted(
            value,
            answered if prediction.untimed else time,
            prediction.weight if weight is None else weight,
            old.epoch if old else epoch,
        )
        new, prediction.unusable = made.counted(prediction, said, new, old), False
        if old is None:
            made.close_pick(key, prediction)
            if prediction.withheld_in is not None:
                self._let_through(key, prediction)
            prediction.counted, prediction.value = new, said
            if prediction.undone:
                self._counts[Stat.PENDING, model, "prediction"] -= 1
                made.emit(key, prediction, new, pairs.NEW_PAIR)
            else:
                made.first_pair(key, prediction, new, answered - predicted)
        elif (new.answer, new.time, new.weight) != (old.answer, old.time, old.weight):
            self._counts[Stat.CORRECTED, model, ""] += (
                value != self._meanings[model, old.answer, False]
            )
            made.emit(key, prediction, old, pairs.RETRACTED)
            prediction.counted, prediction.value = new, said
            made.emit(key, prediction, new, pairs.CORRECTED)

    def _undo(self, key: bytes, prediction: Prediction) -> None:
        """It has no usable answer any more, so it waits again."""
        if prediction.counted:
            self._made.emit(key, prediction, prediction.counted, pairs.RETRACTED)
            self._counts[Stat.PENDING, prediction.model, "prediction"] += 1
            prediction.counted = None
            prediction.undone += 1

    def _let_through(self, key: bytes, prediction: Prediction) -> None:
        """An answer came after all, so nothing else has to stand for it."""
        if prediction.epoch == AS_NOW:
            prediction.epoch = prediction.withheld_in or 0
        self._made.emit(key, prediction, None, pairs.UNPREDICTED)
        prediction.withheld_in = None
        self._counts[Stat.PENDING, prediction.model, "prediction"] += 1
        self._made.emit(key, prediction, None, pairs.PREDICTED_AGAIN)


def near(one: Prediction | Answer, other: Prediction | Answer, horizon: int) -> bool:
    return abs(one.time - other.time) <= horizon or one.untimed or other.untimed


def waiting_answers(entry: Entry) -> set[str]:
    """The models whose answer waits. However often it was sent, it counts as one."""
    return {answer.model for answer in entry.answers if not answer.used}


def _rank(answer: Answer) -> tuple[bool, int, str, float]:
    """The newest is the greatest. A tie is broken by value, so the order of reading is no
    matter."""
    return not answer.superseded, answer.time, str(answer.value), answer.weight or 0
