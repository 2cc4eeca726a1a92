"""The common case, for a whole batch at once: an entry's one prediction gets its first answer.

It gives what the Matcher would. Whatever needs a search or a message is left to that.
"""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from recalld.arrays import Ints, Numbering
from recalld.ingest.event import Combination, Events, Segments, Stratum, Value
from recalld.ingest.parsing.ids import is_judge
from recalld.join.entry import Counted, Entry, Prediction
from recalld.join.halves import Halves, by_code, optional
from recalld.join.pairs import JoinOutput
from recalld.join.terms import Meanings, TermsByModel
from recalld.names import WITHDRAWN, is_among


class Answered(NamedTuple):
    """The entries that got their first answer, and the pairs that this made."""

    rows: Ints
    """Those of the given events that were of this kind."""
    entries: list[Entry]
    pairs: Events


class FirstAnswers:
    """Pairs many lone answers with their waiting predictions, a column at a time."""

    def __init__(
        self, terms: TermsByModel, meanings: Meanings, halves: Halves, output: JoinOutput
    ) -> None:
        self._terms = terms
        self._meanings = meanings
        self._halves = halves
        self._output = output

    def answer(self, events: Events, keys: list[bytes], entries: list[Entry]) -> Answered:
        """Pairs those of the answers that meet one waiting prediction, and changes their entries.

        Each event must be an answer with a time, and the only one of its entry in this batch.
        """
        waiting = [_waiting_in(entry) for entry in entries]
        if events.reviewer is not None and (judges := self._terms.config.any_judges):
            given = zip(waiting, events.reviewer.tolist(), strict=True)
            waiting = [None if is_judge(reviewer, judges) else each for each, reviewer in given]
        if events.serves is not None:
            given = zip(waiting, events.serves.tolist(), strict=True)
            waiting = [p if p and is_among(p.model, serves) else None for p, serves in given]
        rows = np.flatnonzero([each is not None for each in waiting])
        predictions = list(filter(None, waiting))
        events = events.take(rows)
        kinds = Numbering[tuple[Any, ...]]()
        kind = kinds.of(
            (code, each.model, each.value, each.segments, each.positive, each.stratum)
            for code, each in zip(events.code.tolist(), predictions, strict=True)
        )
        names = [self._pair(events.combinations[code], *rest) for code, *rest in kinds]
        terms = [self._terms[each.model] for each in names]
        predicted = np.array([each.time for each in predictions], np.int64)
        delay = events.time - predicted
        fits = np.array([each.answer is not None for each in names], bool)[kind]
        fits &= abs(delay) <= np.array([each.horizon for each in terms], np.int64)[kind]
        dating = zip(terms, names, strict=True)
        by_prediction = np.array([t.dates_by_prediction(n.stratum) for t, n in dating], bool)[kind]
        time = np.where(by_prediction, predicted, np.maximum(predicted, events.time))
        epoch = np.array([each.epoch for each in predictions], np.int64)
        epoch = np.where(by_prediction, epoch, self._output.epoch)[fits]

        predictions = list(compress(predictions, fits.tolist()))
        events = events.take(fits)
        rows = rows[fits]
        kind = kind[fits]
        time = time[fits]
        weight = events.column("weight")
        weight = np.where(
            np.isnan(weight), np.array([p.weight for p in predictions], float), weight
        )
        values = by_code([each.answer for each in names], kind)
        extras = np.array(list(map(self._output.extras, names)), np.int64)[kind]
        lag = delay[fits].clip(min=0)
        columns = time.tolist(), optional(weight), epoch.tolist(), extras.tolist(), lag.tolist()
        counted = map(Counted, values, *columns)
        entries = by_code(entries, rows)
        for entry, pair, answer in zip(
            entries, counted, self._halves.answers(events, used=True), strict=True
        ):
            entry.predictions[0].counted = pair
            entry.answers.append(answer)
        pairs = Events(names, kind, time, weight=weight, delay=time - predicted[fits]).compact()
        pairs.epoch = epoch
        pairs.extras = extras
        pairs.reviewer = events.reviewer
        pairs.lag = lag
        keys = by_code(keys, rows)
        return Answered(
            rows, entries, self._output.first_pairs(keys, predictions, pairs, delay[fits])
        )

    def _pair(
        self,
        answered: Combination,
        model: str,
        predicted: Value,
        segments: Segments,
        positive: str | None,
        stratum: Stratum,
    ) -> Combination:
        """The names of the pair that the two make. It has no answer unless it is a plain one."""
        assert answered.answer is not None
        if answered.answer == WITHDRAWN:
            return Combination(model, None, predicted)
        meant = self._meanings[model, answered.answer, not answered.model]
        plain = (
            answered.model in ("", model) and self._meanings[model, predicted, False] == predicted
        )
        answer = meant if plain and type(meant) is str else None
        return Combination(model, answer, predicted, segments, positive, stratum=stratum)


def _waiting_in(entry: Entry) -> Prediction | None:
    if entry.answers or entry.aside or len(entry.predictions) != 1:
        return None
    only = entry.predictions[0]
    has_a_past = only.settled or only.counted or only.undone or only.unusable
    has_a_past = has_a_past or only.stratum.by_picks or bool(only.votes)
    return None if has_a_past or only.untimed or only.withheld_in is not None else only
