"""Segments, a column at a time. Each distinct value of a column is cleaned once."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from recalld.arrays import Ints, Numbering, distinct
from recalld.config.settings import Config
from recalld.decoding.rows import Column
from recalld.errors import Refusal
from recalld.events.event import NO_SEGMENT, Events
from recalld.events.records import Uncounted
from recalld.names import plain_name
from recalld.parsing.known_names import NO_VALUE, KnownNames, check_length

_MOST_REMEMBERED = 100_000


class Segments:
    def __init__(self, config: Config, known_names: KnownNames) -> None:
        self._config, self._known_names = config, known_names
        self.paths = list(
            dict.fromkeys(paths for m in config.every_model for paths in m.segments.values())
        )
        self._width = max(len(model.segments) for model in config.every_model)
        self._numbers: dict[tuple[str, str], int] = {}
        self._values: list[tuple[str, str]] = []

    def begin_batch(self) -> None:
        if len(self._values) > _MOST_REMEMBERED:
            self._numbers, self._values = {}, []

    def read(self, columns: Sequence[Column | None], events: Events, faults: Uncounted) -> None:
        """Give the events that have a prediction their segments. `columns` go by `paths`."""
        if not self._width:
            return
        codes = np.full((len(events), self._width), NO_SEGMENT, np.int32)
        used, place = distinct(events.code.clip(min=-1) + 1)
        numbers = Numbering[str | None]({None: 0})
        names = (events.combinations[code - 1] if code else None for code in used.tolist())
        model = numbers.of(n.model if n and n.prediction is not None else None for n in names)[
            place
        ]
        models, alike = [name or "" for name in numbers], defaultdict[int, list[int]](list)
        for number, name in enumerate(models[1:], 1):
            alike[id(self._config.model(name))].append(number)
        for members in alike.values():
            rows = np.flatnonzero(np.isin(model, members))
            own = self._config.model(models[members[0]]).segments
            for at, (segment, paths) in enumerate(own.items()):
                values, value = self._cleaned(columns[self.paths.index(paths)], rows, faults)
                codes[rows, at] = self._admitted(segment, models, model[rows], values, value)
        events.segment_values, events.segment_codes = self._values, codes

    def _cleaned(
        self, column: Column | None, rows: Ints, faults: Uncounted
    ) -> tuple[list[str | None], Ints]:
        """The values, and the place of each row's among them."""
        if column is None:
            return [None], np.zeros(len(rows), np.int64)
        given = column if len(rows) == len(column) else [column[row] for row in rows.tolist()]
        if bool in set(map(type, given)):  # `true` is the class 1, but a segment reads as sent
            given = [str(each).lower() if isinstance(each, bool) else each for each in given]
        sent, values = Numbering[object](), list[str | None]()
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

    def _admitted(
        self, segment: str, models: list[str], model: Ints, values: list[str | None], value: Ints
    ) -> NDArray[np.int32]:
        """Each row's number. Where there is not room for all, the first to come get it."""
        found, place = distinct(model * len(values) + value)
        of_model, of_value = (each.tolist() for each in np.divmod(found, len(values)))
        known = self._known_names.values_of(segment, models)
        is_new = [values[v] not in known[m] for m, v in zip(of_model, of_value, strict=True)]
        numbers = np.array([self._number(segment, each or NO_VALUE) for each in values], np.int32)[
            of_value
        ]
        for at in dict.fromkeys(place[np.array(is_new)[place]].tolist()):
            name = self._known_names.segment_value(
                models[of_model[at]], segment, values[of_value[at]]
            )
            numbers[at] = self._number(segment, name)
        by_row: NDArray[np.int32] = numbers[place]
        return by_row

    def _number(self, segment: str, value: str) -> int:
        number = self._numbers.setdefault((segment, value), len(self._values))
        if number == len(self._values):
            self._values.append((segment, value))
        return number
