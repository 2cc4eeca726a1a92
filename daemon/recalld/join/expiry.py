"""The rules by which halves are settled, given up on and forgotten."""

from recalld.config.model import Sampling
from recalld.ingest.ledger import Stat
from recalld.join import pairs
from recalld.join.entry import Answer, Counted, Entry, Prediction, around, near
from recalld.join.matcher import Matcher, waiting_answers
from recalld.join.pairs import JoinOutput
from recalld.join.terms import Meanings, TermsByModel


class Expiry:
    """Ends the wait of the halves whose horizon has passed, and says when the next is due."""

    def __init__(self, terms: TermsByModel, meanings: Meanings, output: JoinOutput) -> None:
        self._terms = terms
        self._meanings = meanings
        self._output = output
        self._matcher = Matcher(terms, meanings, output)
        self._joint = self._matcher.joint

    def decide_offers(self, key: bytes, entry: Entry, watermark: int) -> None:
        """Picks or passes the predictions whose wait for a verdict ended before the watermark."""
        for prediction in entry.predictions:
            if prediction.offer and (prediction.offer.until or 0) < watermark:
                waited = waiting_answers(entry)
                self._matcher.decide(key, entry, prediction)
                self._joint.follow(entry)
                for model in waited - waiting_answers(entry):
                    self._output.counts[Stat.PENDING, model, "answer"] -= 1

    def expire(self, key: bytes, entry: Entry, watermark: int) -> None:
        """Give up on the halves whose horizon lies before the watermark."""
        waited = waiting_answers(entry)
        kept = []
        for prediction in entry.predictions:
            if self._is_open(prediction) and self._deadline(prediction) < watermark:
                self._settle(key, prediction)
        self._joint.follow(entry)
        for prediction in entry.predictions:
            if self._kept_until(entry, prediction) >= watermark:
                kept.append(prediction)
            elif prediction.counted and len(entry.predictions) > 1:
                for answer in self._matcher.answers_of(entry, prediction):
                    answer.served += (prediction.model,)
        entry.predictions = kept
        for each in [each for each in entry.aside if not kept or self._deadline(each) < watermark]:
            entry.aside.remove(each)
            self._output.counts[Stat.REPEATED, each.model, "prediction"] += 1
        entry.answers = [
            a for a in entry.answers if self._deadline(a) >= watermark or self._is_held(entry, a)
        ]
        for model in waited - waiting_answers(entry):
            self._output.counts[Stat.PENDING, model, "answer"] -= 1
            self._output.counts[Stat.EXPIRED, model, "answer"] += 1

    def due(self, entry: Entry, earliest: int) -> int:
        """When there is next work to do. Nothing but an offer is due before `earliest`."""
        times = [self._deadline(a) for a in entry.answers if not self._is_held(entry, a)]
        times += [
            self._deadline(p) if self._is_open(p) else self._kept_until(entry, p)
            for p in entry.predictions
        ]
        offers = [each.offer.until or 0 for each in entry.predictions if each.offer]
        return min([max(min(times), earliest), *offers])

    def _is_open(self, prediction: Prediction) -> bool:
        """Whether its horizon has yet to decide something."""
        undecided = not prediction.counted or self._terms[prediction.model].default_answer
        return not prediction.settled and bool(undecided)

    def _kept_until(self, entry: Entry, prediction: Prediction) -> int:
        """A counted half stays as long as the other, or a repeat of it would be paired again."""
        horizon = self._terms[prediction.model].horizon
        until = self._deadline(prediction)
        if prediction.counted:
            for answer in around(entry.answers, prediction, horizon):
                if answer.used and not answer.untimed and near(answer, prediction, horizon):
                    until = max(until, self._deadline(answer))
        # Two that are compared settle together, at the later horizon.
        for partner in self._joint.partners(entry, prediction):
            until = max(until, self._deadline(partner))
        return until

    def _is_held(self, entry: Entry, answer: Answer) -> bool:
        reach = self._terms[answer.model].horizon
        return answer.used and any(
            near(p, answer, reach) for p in around(entry.predictions, answer, reach)
        )

    def _settle(self, key: bytes, prediction: Prediction) -> None:
        model = prediction.model
        output = self._output
        prediction.settled = True
        terms = self._terms[model]
        time, epoch = terms.dated(prediction, self._deadline(prediction), output.epoch)
        output.close_pick(key, prediction)
        prediction.offer = None
        if prediction.withheld_in is not None:
            return
        if prediction.counted is None:
            output.counts[Stat.PENDING, model, "prediction"] -= 1
            predicted = self._meanings[model, prediction.value, False]
            default = terms.default_answer
            # Under `sampled`, no answer means that nobody looked, whatever the config says now.
            unseen = prediction.unusable or Sampling.SAMPLED & prediction.stratum.sampling
            tied = prediction.votes and prediction.votes.tied
            if default is None or unseen or tied or not isinstance(predicted, str | tuple):
                output.counts[Stat.EXPIRED, model, "prediction"] += 1
                if not (prediction.stratum.by_picks and prediction.weight is None):
                    output.emit(key, prediction, None, pairs.GIVEN_UP)
                return
            answer = default if isinstance(predicted, str) else (default,)
            pair = Counted(answer, time, prediction.weight, epoch)
            prediction.counted = output.counted(prediction, predicted, pair)
            prediction.value = predicted
            output.counts[Stat.DEFAULTED, model, ""] += 1
            output.emit(key, prediction, prediction.counted, pairs.NEW_PAIR)
        # Dated like the default answers beside it, however early its own answer came.
        settled = Counted(prediction.counted.answer, time, prediction.counted.weight, epoch)
        output.emit(key, prediction, settled, pairs.SETTLED)

    def _deadline(self, half: Prediction | Answer) -> int:
        return half.time + self._terms[half.model].horizon
