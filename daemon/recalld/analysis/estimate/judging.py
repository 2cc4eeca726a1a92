"""What a judge's verdicts say of the model, and what people's answers say of the judge."""

import numpy as np

from recalld.analysis.estimate.counts import WindowCounts
from recalld.analysis.scores.cards import Judge, JudgeCards
from recalld.analysis.scores.matrix import Amount, Cells, Matrices
from recalld.arrays import Floats, Ints, greatest, ratio, summed

_MOST_CLASSES = 20


def judging(counts: WindowCounts, cells: Cells) -> JudgeCards:
    """Compares the model with the judges, and the judges with people.

    `cells` must be weighted by what they stand for.
    """
    rows, verdict = counts.strata, counts.verdict
    own = (verdict[rows.stratum] > 0) & (rows.predictions > 0)
    predictions, stratum = rows.predictions[own], rows.stratum[own]
    by_verdict = Cells(
        rows.window[own],
        verdict[stratum],
        rows.class_[own],
        stratum * 0,
        stratum,
        Amount(predictions, predictions, predictions),
    )
    checked = cells.take(verdict[cells.stratum] > 0)
    checked = checked._replace(prediction=verdict[checked.stratum])
    names = np.array([each.judge for each in counts.measures.strata], object)
    judges = {}
    for name in sorted(set(names[stratum])):
        pairs, weight, _ = (each * (names[checked.stratum] == name) for each in checked.amount)
        sums = (
            summed(checked.window, each, counts.size)
            for each in (pairs, weight * (checked.answer == checked.prediction), weight)
        )
        verdicts = summed(by_verdict.window, predictions * (names[stratum] == name), counts.size)
        judges[name] = Judge(verdicts, next(sums), ratio(*sums))
    return JudgeCards(counts.matrices(by_verdict), counts.matrices(checked), judges)


def gains(cells: Cells, group: Ints, matrices: Matrices) -> dict[str, Floats]:
    """How many plain answers one is worth: by row of the matrices, and for accuracy by window.

    The size of each group is known, so only the spread within it is sampling error. A group whose
    few answers all agree is not taken to be certain: one answer is added, shared among the classes.
    """
    rows = matrices.rows
    if not len(group) or np.bincount(rows.window).max() > _MOST_CLASSES:
        return {}
    window, answer, prediction, group, weight, squares = _with_doubt(cells, group, matrices)

    def gain(member: Floats) -> Floats:
        hit = member * (answer == prediction)
        size = matrices.size
        share = ratio(summed(window, weight * hit, size), summed(window, weight * member, size))
        pull = hit - np.nan_to_num(share)[window] * member
        mean = ratio(summed(group, weight * pull, 0), summed(group, weight, 0))[group]
        left = summed(window, squares * (pull - mean) ** 2 + weight * mean**2, size)
        found: Floats = np.fmax(1, ratio(summed(window, squares * pull**2, size), left))
        return found

    found = {name: np.ones(len(rows.window)) for name in ("recall", "precision", "f1")}
    for class_ in np.unique(rows.class_).tolist():
        own = rows.class_ == class_
        true = answer == class_
        is_predicted = prediction == class_
        for name, member in {
            "recall": true,
            "precision": is_predicted,
            "f1": true | is_predicted,
        }.items():
            found[name][own] = gain(member * 1.0)[rows.window[own]]
    return found | {"accuracy": gain(np.ones(len(window)))}


def _with_doubt(
    cells: Cells, group: Ints, matrices: Matrices
) -> tuple[Ints, Ints, Ints, Ints, Floats, Floats]:
    _, weight, squares = cells.amount
    rows = matrices.rows
    heaviest = np.zeros(group.max() + 1, np.int64)
    is_heaviest = weight == greatest(group, weight, len(heaviest))[group]
    heaviest[group[is_heaviest]] = np.flatnonzero(is_heaviest)
    occurs = np.zeros((matrices.size, len(matrices.names)), bool)
    occurs[rows.window, rows.class_] = True
    own, answer = np.nonzero(occurs[cells.window[heaviest]])
    window = cells.window[heaviest][own]
    unit = (summed(group, squares, 0) / summed(group, weight, 0))[own]
    share = 1 / occurs.sum(axis=1)[window]
    return (
        np.append(cells.window, window),
        np.append(cells.answer, answer),
        np.append(cells.prediction, cells.prediction[heaviest][own]),
        np.append(group, own),
        np.append(weight, share * unit),
        np.append(squares, share * unit**2),
    )
