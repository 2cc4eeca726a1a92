"""What a judge's verdict does: it moves a prediction to another stratum, and decides its offer."""

from collections.abc import Sequence

from recalld.events.experience import AGREEMENTS, Kind
from recalld.events.ledger import Stat
from recalld.join.entry import Answer, Prediction, newest
from recalld.join.pairs import Pairs
from recalld.join.terms import Meanings


class Judging:
    def __init__(self, meanings: Meanings, made: Pairs) -> None:
        self._meanings, self._made = meanings, made

    def take(self, key: bytes, prediction: Prediction, verdicts: Sequence[Answer]) -> Answer | None:
        """Gives the newest verdict that the model can take."""
        model, made, was = prediction.model, self._made, prediction.stratum
        for each in verdicts:
            each.used = True
        usable = [v for v in verdicts if isinstance(self._meant(model, v), str)]
        verdict = newest(usable) if usable else None
        stratum = was._replace(judge="", verdict="")
        if verdict:
            judge = made.listed(Stat.VERDICTS, model, verdict.reviewer or "")
            stratum = was._replace(judge=judge, verdict=str(self._meant(model, verdict)))
        if stratum != was:
            made.counts[Stat.VERDICTS, model, was.judge] -= bool(was.verdict)
            made.counts[Stat.VERDICTS, model, stratum.judge] += bool(stratum.verdict)
            with made.recounting(key, prediction):
                prediction.stratum = stratum
        return verdict

    def decide(self, key: bytes, prediction: Prediction, verdict: Answer | None) -> bool:
        """Whether its offer makes it a pick. A verdict goes by its time, not by when it is read."""
        offer, prediction.offer, agrees = prediction.offer, None, None
        assert offer
        if verdict and offer.until and (verdict.untimed or verdict.time <= offer.until):
            agrees = prediction.stratum.agrees(prediction.value)
        weight = offer.weights[AGREEMENTS.index(agrees)]
        if offer.until:
            kind = Kind(str(prediction.value), prediction.stratum.band, agrees)
            self._made.picks.decided.append((prediction.model, kind, prediction.time, bool(weight)))
        if weight:
            with self._made.recounting(key, prediction):
                prediction.weight = weight
            self._made.open_pick(key, prediction, offer.shown)
        return bool(weight)

    def _meant(self, model: str, verdict: Answer) -> object:
        return self._meanings[model, verdict.value, not verdict.model]
