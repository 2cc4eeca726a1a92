"""Counts each prediction together with its baseline's prediction for the same id."""

from collections.abc import Iterator

from recalld.events.event import Role
from recalld.join import pairs
from recalld.join.entry import Counted, Entry, Prediction, Versus, around
from recalld.join.matcher import near
from recalld.join.pairs import Pairs, TermsByModel


class Joint:
    """It compares what is counted with what should be, so the order of the records is no matter."""

    def __init__(self, terms: TermsByModel, made: Pairs) -> None:
        self._config, self._terms, self._made = terms.config, terms, made

    def partners(self, entry: Entry, own: Prediction) -> Iterator[Prediction]:
        """Its baseline's predictions, and those of the models whose baseline it is."""
        terms = self._terms[own.model]
        for other in (
            around(entry.predictions, own, terms.horizon) if self._config.baselines else ()
        ):
            related = (
                terms.baseline == other.model or self._terms[other.model].baseline == own.model
            )
            if related and near(own, other, terms.horizon):
                yield other

    def follow(self, entry: Entry) -> None:
        for own in entry.predictions if self._config.baselines else ():
            if baseline := self._terms[own.model].baseline:
                others = (each for each in self.partners(entry, own) if each.model == baseline)
                if other := min(others, key=lambda each: abs(each.time - own.time), default=None):
                    self._count(own, other)

    def _count(self, own: Prediction, other: Prediction) -> None:
        if not (isinstance(own.value, str) and isinstance(other.value, str)):
            return
        emit, terms = self._made.emit_joint, self._terms[own.model]
        withheld = own.withheld_in is not None or other.withheld_in is not None
        versus = own.versus
        if not versus or versus.model != other.model:
            versus = own.versus = Versus(other.model, other.value, withheld, self._made.epoch)
            emit(own, None, pairs.PREDICTED)
        elif versus.withheld != withheld:
            emit(own, None, int(Role.PREDICTED | Role.RETRACT))
            versus.withheld = withheld
            emit(own, None, int(Role.PREDICTED))
        was, pair = versus.pair, self._pair(own, other, versus)
        if was != pair:
            if was:
                emit(own, was, pairs.RETRACTED)
            if pair:
                emit(own, pair, pairs.CORRECTED if was else pairs.NEW_PAIR)
            versus.pair = pair
        if pair and own.settled and other.settled and not versus.settled:
            time = own.time + terms.horizon * (not terms.by_prediction)
            emit(own, Counted(pair.answer, time, pair.weight), pairs.SETTLED)
            versus.settled = True

    def _pair(self, own: Prediction, other: Prediction, versus: Versus) -> Counted | None:
        """None unless both have the same answer."""
        ours, theirs, respelt = own.counted, other.counted, self._config.model(own.model).respelt
        if not (ours and theirs) or respelt(str(ours.answer)) != respelt(str(theirs.answer)):
            return None
        weight = theirs.weight if ours.weight is None else ours.weight
        return Counted(ours.answer, ours.time, weight, (versus.pair or self._made).epoch)
