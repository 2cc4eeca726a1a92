"""The rules by which answers meet predictions, applied to one entry at a time."""

from bisect import insort

from recalld.errors import Refusal
from recalld.ingest.event import ANY_MODEL, NO_LAG
from recalld.ingest.ledger import Stat
from recalld.ingest.parsing.ids import is_judge
from recalld.join import pairs, reuse
from recalld.join.entry import (
    Answer,
    Counted,
    Entry,
    Prediction,
    around,
    near,
    not_withdrawn,
    rank,
    when,
)
from recalld.join.joint import Joint
from recalld.join.pairs import JoinOutput
from recalld.join.terms import Meanings, TermsByModel
from recalld.join.votes import Judging, Voting
from recalld.names import is_among

_MOST_ANSWERS = 16


class Matcher:
    """Adds a half to an entry, and emits the pairs and corrections that follow."""

    def __init__(self, terms: TermsByModel, meanings: Meanings, output: JoinOutput) -> None:
        self.unusable: dict[str, Refusal] = {}
        """By model: why one of its pairs could not be counted."""
        self._terms = terms
        self._meanings = meanings
        self._output = output
        self._counts = output.counts
        self.joint = Joint(terms, output)
        self._judging = Judging(meanings, output)
        self._voting = Voting(terms, meanings, output)

    def predict(self, key: bytes, entry: Entry, new: Prediction, with_answer: bool = False) -> None:
        """A record that comes again `with_answer` is a row that was updated, and no new use."""
        model = new.model
        horizon = self._terms[new.model].horizon
        others = [old for old in around(entry.predictions, new, 2 * horizon) if old.model == model]
        is_update = with_answer and any(reuse.uses_near(entry, new, horizon))
        if is_update or not reuse.is_new_use(entry, new, horizon):
            if not is_update and reuse.may_become_one(entry, new, horizon):
                insort(entry.aside, new, key=when)
                self._counts[Stat.REUSED, model, ""] += 1
            else:
                self._counts[Stat.REPEATED, model, "prediction"] += 1
            return
        insort(entry.predictions, new, key=when)
        self._counts[Stat.PREDICTED, model, ""] += 1
        if new.withheld_in is None:
            self._counts[Stat.PENDING, model, "prediction"] += 1
        else:
            self._counts[Stat.WITHHELD, model, ""] += 1
        self._output.emit(key, new, None, pairs.PREDICTED)
        if new.offer and not new.offer.until:
            self._judging.decide(key, new, None)
        if entry.answers:
            for prediction in (*others, new):
                self.pair(key, entry, prediction)
        self._meet(key, entry, new)

    def answer(self, key: bytes, entry: Entry, new: Answer) -> None:
        """Adds an answer. Raises Refusal, changing nothing, if the id has too many reviewers."""
        reach = self._terms[new.model].horizon
        rivals = [
            a
            for a in around(entry.answers, new, reach)
            if a.model == new.model and (a.model or a.serves == new.serves) and near(a, new, reach)
        ]
        if len(entry.predictions) > 1:
            rivals = [each for each in rivals if reuse.share_a_use(entry, each, new)]
        if rivals and self._terms.config.names_reviewers:
            self._check_room(new, rivals)
            rivals = [each for each in rivals if each.who == new.who]
        if rivals and not self._take_its_place(entry, new, rivals):
            return
        insort(entry.answers, new, key=when)
        if entry.aside:
            self._take_up_new_uses(key, entry, new)
        for prediction in around(entry.predictions, new, reach):
            if self._answers(entry, new, prediction):
                self.pair(key, entry, prediction)

    def answers_of(self, entry: Entry, prediction: Prediction) -> list[Answer]:
        nearby = around(entry.answers, prediction, self._terms[prediction.model].horizon)
        return [answer for answer in nearby if self._answers(entry, answer, prediction)]

    def has_met(self, entry: Entry, answer: Answer) -> bool:
        """Whether the entry has a prediction that the answer can still change."""
        nearby = around(entry.predictions, answer, self._terms[answer.model].horizon)
        return answer.used or any(self._fits(answer, p) and not p.settled for p in nearby)

    def decide(
        self, key: bytes, entry: Entry, prediction: Prediction, verdict: Answer | None = None
    ) -> None:
        """Picks an offered prediction or not, once it has its verdict or has waited enough."""
        if self._judging.decide(key, prediction, verdict):
            self.pair(key, entry, prediction)
            self._meet(key, entry, prediction)
        else:
            waiting = sum(not each.used for each in self.answers_of(entry, prediction))
            self._counts[Stat.UNPICKED_ANSWERS, prediction.model, ""] += waiting

    def _take_up_new_uses(self, key: bytes, entry: Entry, answer: Answer) -> None:
        """An answer may part the predictions that were kept aside from those that count."""
        for each in list(around(entry.aside, answer, self._terms[answer.model].horizon)):
            if reuse.is_new_use(entry, each, self._terms[each.model].horizon):
                entry.aside.remove(each)
                self._counts[Stat.REUSED, each.model, ""] -= 1
                self.predict(key, entry, each)

    def _meet(self, key: bytes, entry: Entry, prediction: Prediction) -> None:
        for shadow in self.joint.meet(key, entry, prediction):
            self.pair(key, entry, shadow)

    def _check_room(self, new: Answer, others: list[Answer]) -> None:
        most = self._terms.config.limits.reviewers
        if len(others) >= most and len({each.who for each in others} - {new.who}) >= most:
            raise Refusal(
                "too_many_reviewers",
                f"its id has had answers from `limits.reviewers` ({most:,}) reviewers already.",
            )

    def _take_its_place(self, entry: Entry, new: Answer, rivals: list[Answer]) -> bool:
        """Rank a new answer among the others. Returns False if it adds nothing to them."""
        same = [a for a in rivals if a.value == new.value and new.weight in (None, a.weight)]
        sent = new.claimed or new.time
        if same:
            self._counts[Stat.REPEATED, new.model, "answer"] += 1
            if new.stream >= 0 and any((a.claimed or a.time) == sent for a in same):
                return False
        for old in rivals:
            if new.claimed and old.claimed and new.claimed != old.claimed:
                min(old, new, key=lambda answer: answer.claimed).superseded = True
            elif new.stream and old.stream == new.stream and (old.claimed or old.time) == sent:
                old.superseded = True
        # A repeat at another time is kept: it may be newer than a correction not yet read.
        # Until their predictions are read, answers may be for different uses of the id.
        are_corrections = any(a.used for a in rivals) and not entry.aside
        if len(rivals) >= (_MOST_ANSWERS if are_corrections else reuse.MOST_KEPT):
            dropped, heir = sorted(rivals, key=rank)[1:3]
            heir.weight = dropped.weight if heir.weight is None else heir.weight
            del entry.answers[next(at for at, a in enumerate(entry.answers) if a is dropped)]
        return True

    def _fits(self, answer: Answer, prediction: Prediction) -> bool:
        model = prediction.model
        is_for_it = answer.model in (ANY_MODEL, model, self._terms[model].picker)
        if answer.serves and not answer.model:
            is_for_it = is_among(model, answer.serves)
        if not is_for_it or model in answer.served:
            return False
        return near(prediction, answer, self._terms[model].horizon)

    def _answers(self, entry: Entry, answer: Answer, prediction: Prediction) -> bool:
        """Whether an answer is this prediction's.

        Of a model's uses of the id, an answer is for the last before it, or else the next.
        """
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
        """Count a prediction with the answer that stands."""
        if prediction.settled:
            return
        model = prediction.model
        given = self.answers_of(entry, prediction)
        answers = not_withdrawn(given)
        for each in given if len(answers) < len(given) else ():
            each.used = True
        if judges := self._terms[model].judges:
            verdicts = [each for each in answers if is_judge(each.reviewer, judges)]
            answers = [each for each in answers if not is_judge(each.reviewer, judges)]
            if (verdict := self._judging.take(key, prediction, verdicts)) and prediction.offer:
                self.decide(key, entry, prediction, verdict)
                return
        if prediction.stratum.by_picks and prediction.weight is None:
            return
        for answer in answers:
            answer.used = True
        answers = [a for a in answers if self._meanings[model, a.value, not a.model] is not None]
        self._pair_with(key, prediction, answers)
        if prediction.is_open_pick or (
            prediction.stratum.by_picks and self._terms[model].picker == model
        ):
            self._output.follow_pick(key, prediction, self._wants_answer(key, prediction, answers))

    def _wants_answer(self, key: bytes, pick: Prediction, answers: list[Answer]) -> bool:
        """A tie wants a third person. Under `vote`, a set share of picks wants a second."""
        review = self._terms.config.model(pick.model).review
        share = review.twice if review and self._terms[pick.model].vote else 0
        is_asked_twice = int.from_bytes(key[-4:]) < share * 2**32
        return not pick.counted or (is_asked_twice and len({each.who for each in answers}) < 2)

    def _pair_with(self, key: bytes, prediction: Prediction, answers: list[Answer]) -> None:
        if not answers:
            prediction.unusable = False
            self._voting.withdraw(key, prediction)
            self._undo(key, prediction)
            return
        answered = min(prediction.time if each.untimed else each.time for each in answers)
        dated = answered if prediction.untimed else max(prediction.time, answered)
        taken_back = prediction.votes and prediction.votes.taken_back
        if not (standing := self._voting.standing(key, prediction, answers, dated)):
            self._undo(key, prediction)
            return
        weight = prediction.weight
        if weighted := [each for each in answers if each.weight is not None]:
            weight = weight if prediction.stratum.by_picks else max(weighted, key=rank).weight
        self._count(key, prediction, standing, weight, answered, taken_back or None)

    def _count(
        self,
        key: bytes,
        prediction: Prediction,
        answer: Answer,
        weight: float | None,
        answered: int,
        taken_back: Counted | None,
    ) -> None:
        """Counts a prediction's first pair, or corrects the one that it has.

        `taken_back` is the pair that stood before a tie which this answer ends.
        """
        model = prediction.model
        old = prediction.counted or taken_back
        output = self._output
        value = self._meanings[model, answer.value, not answer.model]
        predicted_class = self._meanings[model, prediction.value, False]
        if value is None or predicted_class is None:
            return
        if isinstance(value, Refusal) or isinstance(predicted_class, Refusal):
            self.unusable[model] = next(
                each for each in (value, predicted_class) if isinstance(each, Refusal)
            )
            self._counts[Stat.UNUSABLE, model, ""] += not prediction.unusable
            prediction.unusable = True
            self._undo(key, prediction)
            return
        predicted = answered if prediction.untimed else prediction.time
        time, epoch = self._terms[model].dated(prediction, max(predicted, answered), output.epoch)
        time = answered if prediction.untimed else time
        new = Counted(value, time, weight, old.epoch if old else epoch)
        new.lag = max(0, answered - predicted)
        new = output.counted(prediction, predicted_class, new, old)
        prediction.unusable = False
        if old and value != self._meanings[model, old.answer, False]:
            self._counts[Stat.CORRECTED, model, ""] += 1
        if not prediction.counted:
            if prediction.withheld_in is not None:
                self._let_through(key, prediction)
            prediction.counted = new
            prediction.value = predicted_class
            if prediction.undone:
                self._counts[Stat.PENDING, model, "prediction"] -= 1
                output.emit(key, prediction, new, pairs.RESTORED if old else pairs.NEW_PAIR)
            else:
                output.first_pair(key, prediction, new, answered - predicted, answer.reviewer)
        elif old and _differs(new, old):
            output.emit(key, prediction, old, pairs.RETRACTED)
            prediction.counted = new
            prediction.value = predicted_class
            output.emit(key, prediction, new, pairs.CORRECTED)

    def _undo(self, key: bytes, prediction: Prediction) -> None:
        """Takes back the pair of a prediction that has no usable answer left. It waits again."""
        if prediction.counted:
            self._output.emit(key, prediction, prediction.counted, pairs.RETRACTED)
            self._counts[Stat.PENDING, prediction.model, "prediction"] += 1
            prediction.counted = None
            prediction.undone += 1

    def _let_through(self, key: bytes, prediction: Prediction) -> None:
        """Counts a withheld prediction as an ordinary one, since an answer came after all."""
        self._output.emit(key, prediction, None, pairs.UNPREDICTED)
        prediction.withheld_in = None
        self._counts[Stat.PENDING, prediction.model, "prediction"] += 1
        self._output.emit(key, prediction, None, pairs.PREDICTED_AGAIN)


def _differs(new: Counted, old: Counted) -> bool:
    is_same = (new.answer, new.time, new.weight) == (old.answer, old.time, old.weight)
    return not (is_same and old.lag in (new.lag, NO_LAG))


def waiting_answers(entry: Entry) -> set[str]:
    """The models whose answer waits. However often it was sent, it counts as one."""
    return {answer.model for answer in entry.answers if not answer.used}
