"""What a metric is, and what it may have a value for."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from recalld.analysis.scores.cards import Cards, Why
from recalld.analysis.scores.matrix import Outcomes
from recalld.arrays import Floats, Ints
from recalld.config.model import Model


class Fineness(IntEnum):
    """Past `metrics.max_series`, the highest goes first."""

    CORE = 0
    SCORES = 1
    CELLS = 2


class Label(NamedTuple):
    """A Prometheus label, with its value in each of some series."""

    name: str
    texts: Sequence[str]
    which: Ints
    """Each series' place in `texts`."""


class Series(NamedTuple):
    """What a metric has a value for."""

    window: Ints
    labels: tuple[Label, ...] = ()


def each_window(cards: Cards) -> Series:
    return Series(np.arange(cards.size))


def each_class(cards: Cards) -> Series:
    rows = cards.matrices.rows
    return Series(rows.window, (Label("class", cards.matrices.names, rows.class_),))


def each_outcome(cards: Cards) -> Series:
    rows, names = cards.matrices.rows, cards.matrices.names
    outcome = Label("outcome", Outcomes._fields, np.tile(np.arange(4), len(rows.window)))
    return Series(rows.window.repeat(4), (Label("class", names, rows.class_.repeat(4)), outcome))


def each_k(cards: Cards) -> Series:
    ks = list(map(str, cards.settings.top_k))
    return Series(
        np.arange(cards.size).repeat(len(ks)),
        (Label("k", ks, np.tile(np.arange(len(ks)), cards.size)),),
    )


def each_predicted(cards: Cards) -> Series:
    """The classes that were predicted or were answers."""
    width = len(cards.matrices.names)
    rows = cards.matrices.rows
    predicted = cards.predicted
    window, class_ = np.divmod(
        np.union1d(rows.window * width + rows.class_, predicted.window * width + predicted.class_),
        width,
    )
    return Series(window[class_ > 0], (Label("class", cards.matrices.names, class_[class_ > 0]),))


def each_reason(cards: Cards) -> Series:
    found = sorted({(at, each.why) for at, own in cards.uncovered.items() for each in own})
    window, why = np.array(found, np.int64).reshape(-1, 2).T
    return Series(window, (Label("reason", ["", *(each.name.lower() for each in Why)], why),))


def largest_cells(cards: Cards) -> Series:
    cells = cards.matrices
    at = cards.matrices.largest(cards.most_cells)
    sides = {"answer": cells.answer, "prediction": cells.prediction}
    return Series(cells.window[at], tuple(Label(n, cells.names, c[at]) for n, c in sides.items()))


class Metric(NamedTuple):
    """One row of the table of metrics: a formula, and the series that it has values for."""

    name: str
    help: str
    formula: Callable[[Cards], Floats]
    """A value for each of its series, or NaN where it is undefined."""
    series: Callable[[Cards], Series] = each_window
    applies: Callable[[Model], object] = lambda settings: True
    detail: Fineness = Fineness.SCORES
    needs_all: bool = True
    """It is left out unless the pairs stand for all of the window's predictions."""
    of_segments: bool = True

    def values(self, cards: Cards, series: Series) -> Floats:
        values = self.formula(cards)
        return np.where(cards.whole[series.window], values, np.nan) if self.needs_all else values
