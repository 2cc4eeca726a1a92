"""Which measures an event adds to, by its answer and its prediction."""

from typing import NamedTuple

from recalld.counts.keys import NO_CLASS, Family, Measure, pair_measures
from recalld.ingest.event import Stratum, Value


class CellNames(NamedTuple):
    """The names of a combination that decide its measures."""

    answer: Value | None
    prediction: Value | None
    positive: str | None
    withheld: bool
    versus: tuple[str, str] | None
    stratum: Stratum


def of_pair(names: CellNames, settled: bool) -> list[Measure]:
    if not names.versus:
        return pair_measures(names.answer, names.prediction, settled, names.stratum)
    joint = Measure(Family.JOINT, str(names.answer), str(names.prediction), names.versus[1])
    return [joint._replace(settled=settled, stratum=names.stratum)]


def of_delay(names: CellNames) -> list[Measure]:
    is_right = names.answer == names.prediction
    return [Measure(Family.DELAYS, prediction=_one_class(names.prediction), exact=is_right)]


def of_cohort(names: CellNames) -> list[Measure]:
    return [measure._replace(family=Family.COHORT) for measure in of_pair(names, settled=False)]


def of_prediction(names: CellNames) -> list[Measure]:
    measure = Measure(Family.PREDICTED, NO_CLASS, _one_class(names.prediction))
    if names.versus:
        measure = Measure(Family.JOINT_PREDICTED, NO_CLASS, str(names.prediction), names.versus[1])
    return [measure._replace(stratum=names.stratum)]


def of_score(names: CellNames, settled: bool) -> list[Measure]:
    answer, prediction = names.answer, names.prediction
    if not (names.positive and isinstance(answer, str) and isinstance(prediction, str)):
        return []
    return [
        Measure(Family.SCORES, answer, prediction, names.positive, settled, stratum=names.stratum)
    ]


def of_predicted_score(names: CellNames) -> list[Measure]:
    if not (names.positive and isinstance(names.prediction, str)):
        return []
    measure = Measure(Family.PREDICTED_SCORES, NO_CLASS, names.prediction, names.positive)
    return [measure._replace(exact=names.withheld)]


def _one_class(value: Value | None) -> str:
    return value if isinstance(value, str) else NO_CLASS
