"""What several answers to one id do: the votes of people, and the verdict of a judge."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from recalld.ingest.ledger import Stat
from recalld.ingest.sampler import AGREEMENTS, Kind
from recalld.join.entry import Answer, Prediction, Voter, Votes, newest
from recalld.join.pairs import JoinOutput
from recalld.join.terms import Meanings, TermsByModel

NO_NAME = "(no name)"


class Voting:
    """Decides among several people's answers to one id, and counts how far they agree."""

    def __init__(self, terms: TermsByModel, meanings: Meanings, output: JoinOutput) -> None:
        self._terms = terms
        self._meanings = meanings
        self._output = output

    def standing(
        self, key: bytes, prediction: Prediction, answers: Sequence[Answer], answered: int
    ) -> Answer | None:
        """The answer that stands; None for a tie. `answered` is when the first of them came."""
        if len(answers) == 1 and not prediction.votes:
            return answers[0]
        model = prediction.model
        terms = self._terms[prediction.model]
        by_person = defaultdict[str, list[Answer]](list)
        for answer in answers:
            by_person[answer.who].append(answer)
        cast = [
            (self._meanings[model, answer.value, not answer.model], answer)
            for answer in map(newest, by_person.values())
        ]
        # One answer that the model cannot take does not spoil the others' votes.
        valid = [(meant, answer) for meant, answer in cast if isinstance(meant, str | tuple)]
        tally = Counter(meant for meant, _ in valid)
        leaders = [meant for meant, votes in tally.items() if votes == max(tally.values())]
        tied = terms.vote and len(leaders) > 1
        votes = None
        if len(valid) > 1:
            voters = [Voter(self._name(model, a), tally[meant] - 1) for meant, a in valid]
            time, epoch = terms.dated(prediction, answered, self._output.epoch)
            was = prediction.votes
            votes = Votes(time, was.epoch if was else epoch, voters, tied)
            if tied:
                votes.taken_back = prediction.counted or (was.taken_back if was else None)
        self._replace(key, prediction, votes)
        if not (terms.vote and valid):
            return newest(answers)
        return None if tied else newest([a for meant, a in valid if meant == leaders[0]])

    def withdraw(self, key: bytes, prediction: Prediction) -> None:
        self._replace(key, prediction, None)

    def _name(self, model: str, answer: Answer) -> str:
        return self._output.listed(Stat.COMPARED, model, answer.reviewer or NO_NAME)

    def _replace(self, key: bytes, prediction: Prediction, votes: Votes | None) -> None:
        if votes != prediction.votes:
            if prediction.votes:
                self._output.emit_votes(key, prediction, prediction.votes, -1)
            if votes:
                self._output.emit_votes(key, prediction, votes, 1)
            prediction.votes = votes


class Judging:
    """Puts a judge's verdict in a prediction's stratum, and decides picks that waited for it."""

    def __init__(self, meanings: Meanings, output: JoinOutput) -> None:
        self._meanings = meanings
        self._output = output

    def take(self, key: bytes, prediction: Prediction, verdicts: Sequence[Answer]) -> Answer | None:
        """Gives the newest verdict that the model can take."""
        model = prediction.model
        output = self._output
        was = prediction.stratum
        for each in verdicts:
            each.used = True
        usable = [v for v in verdicts if isinstance(self._meant(model, v), str)]
        verdict = newest(usable) if usable else None
        stratum = was._replace(judge="", verdict="")
        if verdict:
            judge = output.listed(Stat.VERDICTS, model, verdict.reviewer or "")
            stratum = was._replace(judge=judge, verdict=str(self._meant(model, verdict)))
        if stratum != was:
            output.counts[Stat.VERDICTS, model, was.judge] -= bool(was.verdict)
            output.counts[Stat.VERDICTS, model, stratum.judge] += bool(stratum.verdict)
            with output.recounting(key, prediction):
                prediction.stratum = stratum
        return verdict

    def decide(self, key: bytes, prediction: Prediction, verdict: Answer | None) -> bool:
        """Whether its offer makes it a pick. A verdict goes by its time, not by when it is read."""
        offer = prediction.offer
        prediction.offer = None
        agrees = None
        assert offer
        if verdict and offer.until and (verdict.untimed or verdict.time <= offer.until):
            agrees = prediction.stratum.agrees(prediction.value)
        weight = offer.weights[AGREEMENTS.index(agrees)]
        if offer.until:
            kind = Kind(str(prediction.value), prediction.stratum.band, agrees)
            self._output.picks.decided.append(
                (prediction.model, kind, prediction.time, bool(weight))
            )
        if weight:
            with self._output.recounting(key, prediction):
                prediction.weight = weight
            self._output.open_pick(key, prediction, offer.shown)
        return bool(weight)

    def _meant(self, model: str, verdict: Answer) -> object:
        return self._meanings[model, verdict.value, not verdict.model]
