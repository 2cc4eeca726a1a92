"""Segments, a column at a time. Each distinct value of a column is cleaned once."""

from collections.abc import Sequence

import numpy as np

from recalld.arrays import Bools, Ints, Numbering, distinct, groups
from recalld.config.settings import Config
from recalld.errors import Refusal
from recalld.ingest.event import MODEL, NO_SEGMENT, Combination, Events
from recalld.ingest.parsing.known_names import NO_VALUE, KnownNames, check_length
from recalld.ingest.records import Column, Uncounted
from recalld.names import plain_name

_MOST_REMEMBERED = 100_000
_MOST_CELLS = 2**24


class Segments:
    """Numbers the segment values of events, within `limits.segment_values`."""

    def __init__(self, config: Config, known_names: KnownNames) -> None:
        self._config = config
        self._known_names = known_names
        self.paths = list(
            dict.fromkeys(paths for m in config.every_model for paths in m.segments.values())
        )
        self._width = max(len(model.segments) for model in config.every_model)
        self._values = list[tuple[str, str]]()
        self._models: list[str] = []
        self._removals = 0
        self._forget()

    def begin_batch(self) -> None:
        if len(self._values) > _MOST_REMEMBERED:
            self._forget()

    def read(self, columns: Sequence[Column | None], events: Events, faults: Uncounted) -> None:
        """Give the events that have a prediction their segments. `columns` go by `paths`."""
        if not self._width:
            return
        codes = np.full((len(events), self._width), NO_SEGMENT, np.int32)
        named = np.flatnonzero(events.code >= 0)
        models, model = events.known.numbered(MODEL)
        if models is not self._models or self._removals != self._known_names.removals:
            self._models = models
            self._removals = self._known_names.removals
            self._is_known = np.zeros((0, 0), bool)
        kinds, kind = events.known.numbered(self._segments_of)
        for number, own in groups(kind[events.code[named]]):
            rows = named[own]
            for at, (segment, paths) in enumerate(kinds[number]):
                values, value = self._cleaned(columns[self.paths.index(paths)], rows, faults)
                codes[rows, at] = self._admitted(segment, model[events.code[rows]], values, value)
        events.segment_values = self._values
        events.segment_codes = codes

    def _forget(self) -> None:
        self._numbers: dict[tuple[str, str], int] = {}
        self._values = []
        self._is_known = np.zeros((0, 0), bool)
        """By model and value, so that a batch need not look each of its pairs up."""

    def _segments_of(self, names: Combination) -> tuple[tuple[str, tuple[str, ...]], ...]:
        """The name and paths of each segment that such an event has."""
        segments = self._config.model(names.model).segments
        return () if names.prediction is None else tuple(segments.items())

    def _cleaned(
        self, column: Column | None, rows: Ints, faults: Uncounted
    ) -> tuple[list[str | None], Ints]:
        """The values, and the place of each row's among them."""
        if column is None:
            return [None], np.zeros(len(rows), np.int64)
        given = column if len(rows) == len(column) else [column[row] for row in rows.tolist()]
        if bool in set(map(type, given)):  # `true` is the class 1, but a segment reads as sent
            given = [str(each).lower() if isinstance(each, bool) else each for each in given]
        sent = Numbering[object]()
        values = list[str | None]()
        place = sent.of(given)
        for at, each in enumerate(sent):
            try:
                value = plain_name(each)
                check_length(self._config.limits, value)
            except Refusal as refusal:
                value = None
                for row in rows[place == at].tolist():
                    faults.setdefault(row, refusal.with_traceback(None))
            values.append(value)
        return values, place

    def _admitted(self, segment: str, model: Ints, values: list[str | None], value: Ints) -> Ints:
        """Each row's number. Where there is not room for all, the first to come get it."""
        numbers = np.array([self._number(segment, each or NO_VALUE) for each in values])[value]
        is_known = self._known_pairs()
        rows = np.flatnonzero(~is_known[model, numbers]) if is_known.size else np.arange(len(model))
        if not len(rows):
            return numbers
        found, place = distinct(model[rows] * len(values) + value[rows])
        given = np.zeros(len(found), np.int64)
        pairs = found.tolist()
        for at in dict.fromkeys(place.tolist()):
            of_model, of_value = divmod(pairs[at], len(values))
            name = self._known_names.segment_value(
                self._models[of_model], segment, values[of_value]
            )
            given[at] = self._number(segment, name)
        if is_known.size:
            is_known[model[rows], numbers[rows]] = given[place] == numbers[rows]
        numbers[rows] = given[place]
        return numbers

    def _known_pairs(self) -> Bools:
        """By model and value: whether it has been admitted. Empty if that would be too large."""
        models = len(self._models)
        values = len(self._values)
        if models > self._is_known.shape[0] or values > self._is_known.shape[1]:
            fits = 4 * models * values <= _MOST_CELLS
            self._is_known = np.zeros((2 * models, 2 * values) if fits else (0, 0), bool)
        return self._is_known

    def _number(self, segment: str, value: str) -> int:
        number = self._numbers.setdefault((segment, value), len(self._values))
        if number == len(self._values):
            self._values.append((segment, value))
        return number
