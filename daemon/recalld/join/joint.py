"""Counts a shadow's prediction together with its baseline's prediction for the same id."""

from collections.abc import Iterator

from msgspec.structs import replace

from recalld.config.model import Sampling
from recalld.ingest.ledger import Stat
from recalld.join import pairs
from recalld.join.entry import Counted, Entry, Prediction, Versus, around, near
from recalld.join.pairs import JoinOutput
from recalld.join.terms import TermsByModel


class Joint:
    """Two predictions enter the joint counts when the second of them is read, or never.

    If they could enter later, then of the ids from before a `baseline` was set only those with a
    correction would, and those are no fair sample.
    """

    def __init__(self, terms: TermsByModel, output: JoinOutput) -> None:
        self._config = terms.config
        self._terms = terms
        self._output = output

    def partners(self, entry: Entry, own: Prediction) -> Iterator[Prediction]:
        """Its baseline's predictions, and those of the models whose baseline it is."""
        if not self._config.baselines:
            return
        terms = self._terms[own.model]
        for other in around(entry.predictions, own, terms.horizon):
            related = (
                terms.baseline == other.model or self._terms[other.model].baseline == own.model
            )
            if related and near(own, other, terms.horizon):
                yield other

    def meet(self, key: bytes, entry: Entry, new: Prediction) -> Iterator[Prediction]:
        """Call when a prediction has been added, or picked. Gives shadows that are now picks."""
        for other in sorted(self.partners(entry, new), key=lambda each: abs(each.time - new.time)):
            is_shadow = self._terms[new.model].baseline == other.model
            shadow, base = (new, other) if is_shadow else (other, new)
            met = shadow.versus and shadow.versus.model == base.model
            met = met or self._has_met_another_use(entry, shadow, base)
            if isinstance(shadow.value, str) and isinstance(base.value, str) and not met:
                if not shadow.stratum.by_picks:
                    self._take_stratum(key, shadow, base)
                elif base.stratum.by_picks and base.weight is not None and not shadow.settled:
                    with self._output.recounting(key, shadow):
                        shadow.weight = base.weight
                    yield shadow
                else:
                    continue
                shadow.versus = Versus(
                    base.model, base.value, _withheld(shadow, base), shadow.epoch
                )
                self._output.emit_joint(shadow, None, pairs.PREDICTED)

    def follow(self, entry: Entry) -> None:
        """Make the joint counts agree with the entry, whether or not the config still compares."""
        for own in entry.predictions:
            if own.versus:
                nearby = around(entry.predictions, own, self._terms[own.model].horizon)
                others = (each for each in nearby if each.model == own.versus.model)
                other = min(others, key=lambda each: abs(each.time - own.time), default=None)
                if other and near(own, other, self._terms[own.model].horizon):
                    self._count(own, other, own.versus)

    def _has_met_another_use(self, entry: Entry, shadow: Prediction, base: Prediction) -> bool:
        """Where an id is used again, each use by the baseline meets one by the shadow."""
        uses = [each for each in entry.predictions if each.model == base.model]
        return any(
            other.model == shadow.model
            and other.versus
            and min(uses, key=lambda use: abs(use.time - other.time)) is base
            for other in entry.predictions
        )

    def _take_stratum(self, key: bytes, shadow: Prediction, base: Prediction) -> None:
        """The baseline acts, so its prediction and score are what chose the shadow's answers."""
        terms = self._terms[shadow.model]
        output = self._output
        shared = Sampling.WITHHELD if terms.default_answer else Sampling.SCALED
        sampling = shadow.stratum.sampling | base.stratum.sampling & int(shared)
        acted = base.stratum.acted or str(base.value)
        stratum = shadow.stratum._replace(sampling=sampling, band=base.stratum.band, acted=acted)
        if not (stratum.scaled and shadow.stratum.sampling) or shadow.settled:
            return
        with output.recounting(key, shadow):
            shadow.stratum = stratum
            if base.withheld_in is not None and shadow.withheld_in is None and not shadow.counted:
                shadow.withheld_in = shadow.epoch
                output.counts[Stat.PENDING, shadow.model, "prediction"] -= 1
                output.counts[Stat.WITHHELD, shadow.model, ""] += 1
            if shadow.counted and not shadow.untimed:
                shadow.counted = replace(shadow.counted, time=shadow.time, epoch=shadow.epoch)

    def _count(self, own: Prediction, other: Prediction, versus: Versus) -> None:
        emit = self._output.emit_joint
        terms = self._terms[own.model]
        if versus.withheld != _withheld(own, other):
            emit(own, None, pairs.UNPREDICTED)
            versus.withheld = not versus.withheld
            emit(own, None, pairs.PREDICTED_AGAIN)
        was = versus.pair
        pair = self._pair(own, other, versus)
        if was != pair:
            if was:
                emit(own, was, pairs.RETRACTED)
            if pair:
                emit(own, pair, pairs.CORRECTED if was else pairs.NEW_PAIR)
            versus.pair = pair
        if pair and own.settled and other.settled and not versus.settled:
            time, epoch = terms.dated(own, own.time + terms.horizon, self._output.epoch)
            emit(own, Counted(pair.answer, time, pair.weight, epoch), pairs.SETTLED)
            versus.settled = True

    def _pair(self, own: Prediction, other: Prediction, versus: Versus) -> Counted | None:
        """The joint pair of two predictions. None unless both have the same answer."""
        ours = own.counted
        theirs = other.counted
        respelt = self._config.model(own.model).respelt
        if not (ours and theirs) or respelt(str(ours.answer)) != respelt(str(theirs.answer)):
            return None
        weight = theirs.weight if ours.weight is None else ours.weight
        return Counted(ours.answer, ours.time, weight, (versus.pair or ours).epoch)


def _withheld(one: Prediction, other: Prediction) -> bool:
    return one.withheld_in is not None or other.withheld_in is not None
