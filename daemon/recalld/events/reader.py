"""Turns a batch of records into events. Each record is counted, refused or passed over."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from recalld.config.settings import Config
from recalld.config.values import MINUTE
from recalld.errors import Refusal
from recalld.events import numbers, times
from recalld.events.event import ANY_MODEL, Events, concatenate
from recalld.events.fields import Column
from recalld.events.kinds import Kinds, Lacking, Side
from recalld.events.layout import Layout
from recalld.events.lists import READ_BY_ROW, flatten, has_lists
from recalld.events.records import Records, Verdicts
from recalld.events.roster import Roster
from recalld.logs import Once, Throttle
from recalld.names import id_name, show

_AHEAD = 5 * MINUTE
_SIDES = list(Side)


@dataclass
class Reading:
    """Records are numbered through the batch, as in `Events.origin`."""

    size: int = 0
    events: Events = field(default_factory=lambda: concatenate([]))
    verdicts: Verdicts = field(default_factory=dict)
    from_future: int = 0
    scores_ignored: int = 0
    newest: int = 0
    """The latest time that a record can be trusted to have reached."""


@dataclass
class _Sheet:
    """The columns of one Records, with a row for each event. `faults` is by row."""

    records: Records
    columns: dict[str, Column]
    size: int
    faults: Verdicts = field(default_factory=dict)

    def place(self, row: int) -> str:
        return self.records.place(self.columns["record"][row] if "record" in self.columns else row)


class Reader:
    def __init__(self, config: Config, roster: Roster) -> None:
        self._config = config
        self.kinds = Kinds(config, roster)
        self._layouts: dict[str | None, Layout] = {}
        self._warnings = Throttle(burst=1)
        self._once = Once()

    def layout(self, topic: str | None) -> Layout:
        if topic not in self._layouts:
            self._layouts[topic] = Layout(self._config, topic, self.kinds.segment_paths)
        return self._layouts[topic]

    def read(self, batch: Sequence[Records], wall: int) -> Reading:
        self.kinds.begin_batch()
        reading, parts = Reading(), []
        for records in batch:
            if records.values:
                parts.append(self._read(records, wall, reading))
            reading.size += len(records.values)
        reading.events = concatenate(parts)
        return reading

    def _read(self, records: Records, wall: int, reading: Reading) -> Events:
        layout, verdicts = self.layout(records.topic), Verdicts()
        rows, keys = layout.rows(records, verdicts)
        sheet = self._flat(records, layout, layout.columns(rows, keys, verdicts), verdicts)
        columns = sheet.columns
        origin = np.array(columns["record"], int) if "record" in columns else np.arange(sheet.size)

        score = numbers.scores(columns["score"]) if "score" in columns else None
        time, timed = self._times(sheet, origin, wall)
        events = Events(self.kinds.kinds, self._codes(sheet, layout, score), time, timed=timed)
        events.score, events.origin = score, origin + reading.size
        if "weight" in columns:
            events.weight = numbers.weights(columns["weight"], sheet.faults)
        if self._config.longest_horizon:
            events.id = self._ids(sheet, events)

        # One bad row refuses its whole record, so that a dead letter can be sent again whole.
        for row in sorted(sheet.faults):
            at, fault = int(origin[row]), sheet.faults[row]
            if isinstance(fault, Lacking) and at not in verdicts:
                fault = layout.explain_lack(fault.fields, rows[at], events.id is not None)
            verdicts.setdefault(at, fault)
        kept = np.arange(sheet.size)
        if verdicts:
            kept = np.flatnonzero(~np.isin(origin, list(verdicts)))
            events = events.take(kept)
            reading.verdicts |= {reading.size + at: verdict for at, verdict in verdicts.items()}
        if len(events):
            self._check_times(sheet, kept, events, wall, reading)
            self._check_scores(sheet, kept, events, reading)
            self._check_named_fields(sheet, layout)
        return events

    def _flat(
        self, records: Records, layout: Layout, columns: dict[str, Column], verdicts: Verdicts
    ) -> _Sheet:
        named = (column for name, column in columns.items() if name not in READ_BY_ROW)
        if columns and (layout.preset or any(has_lists(c, records.all_text) for c in named)):
            columns = flatten(
                columns,
                verdicts,
                self.kinds.settings_of,
                batches=(layout.batch, layout.answers_batch),
                all_text=records.all_text,
                bare_scores=bool(layout.preset),
            )
            return _Sheet(records, columns, len(columns["record"]))
        return _Sheet(records, columns, len(records.values))

    def _codes(
        self, sheet: _Sheet, layout: Layout, score: NDArray[np.float64] | None
    ) -> NDArray[np.int64]:
        columns, nothing = sheet.columns, repeat(None)
        prediction: Iterable[object] = columns.get("prediction", nothing)
        if score is not None:
            prediction = self._decided(sheet, score)
        segments = [_spell_out_booleans(columns.get(name)) or nothing for name in layout.segments]
        raw = zip(
            columns.get("model", nothing),
            columns.get("answer", nothing),
            prediction,
            *segments,
            strict=False,
        )
        codes = np.fromiter(map(self.kinds.__getitem__, raw), np.int64, sheet.size)
        for row in np.flatnonzero(codes < 0).tolist():
            sheet.faults[row] = self.kinds.refusals[~codes[row]]
        return codes

    def _decided(self, sheet: _Sheet, score: NDArray[np.float64]) -> Column:
        """The predictions, with the score's side of the threshold where there is none."""
        given = sheet.columns.get("prediction") or [None] * sheet.size
        blank = {v for v in set(given) if v is None or v != v or v in ("", "NaN", "nan")}
        if not blank:
            return given
        models = sheet.columns.get("model") or [None] * sheet.size
        cutoffs = {}
        for model in set(models):
            try:
                cutoffs[model] = self.kinds.settings_of(model).cutoff
            except Refusal:
                cutoffs[model] = 0  # the row is refused for its model anyway
        above = score >= np.array([cutoffs[model] for model in models])
        sides = np.select([np.isnan(score), np.isinf(score)], [3, 2], above).tolist()
        options = [*_SIDES, None]
        return [options[s] if v in blank else v for v, s in zip(given, sides, strict=True)]

    def _times(
        self, sheet: _Sheet, origin: NDArray[np.int64], wall: int
    ) -> tuple[NDArray[np.int64], NDArray[np.bool_] | None]:
        if sheet.size and "timestamp" in sheet.columns:
            time = times.milliseconds(sheet.columns["timestamp"], sheet.faults)
        else:
            time = np.full(sheet.size, np.nan)
        if sheet.records.times and np.isnan(time).any():
            sent = np.array(sheet.records.times(), np.float64)[origin]
            time = np.where(np.isnan(time) & (sent > 0), sent, time)
        timed = ~np.isnan(time)
        if timed.all():
            return time.astype(np.int64), None
        return np.where(timed, time, wall).astype(np.int64), timed

    def _ids(self, sheet: _Sheet, events: Events) -> NDArray[np.object_]:
        """Each event's join key; None for one that is counted as it is."""
        joined, halves = set(), set()
        for code in set(events.code.tolist()):
            if code >= 0:
                kind = events.kinds[code]
                if kind.model == ANY_MODEL or self._config.model(kind.model).join:
                    joined.add(code)
                if kind.answer is None or kind.prediction is None:
                    halves.add(code)
        given = sheet.columns.get("id") or [None] * sheet.size
        positions = sheet.columns.get("position")
        ids: list[str | None] = [None] * sheet.size
        for row, code in enumerate(events.code.tolist()):
            if code in joined:
                try:
                    ids[row] = name = id_name(given[row])
                except Refusal as refusal:
                    sheet.faults.setdefault(row, refusal.with_traceback(None))
                    continue
                if name is None and code in halves:
                    sheet.faults.setdefault(row, Lacking("id"))
                elif name and positions and positions[row]:
                    ids[row] = f"{name}\0{positions[row]}"
        return np.array(ids, object)

    def _check_times(
        self, sheet: _Sheet, kept: NDArray[np.int64], events: Events, wall: int, reading: Reading
    ) -> None:
        trusted = events.time <= wall + _AHEAD
        if ahead := len(events) - int(np.count_nonzero(trusted)):
            first = int(np.argmin(trusted))
            reading.from_future += ahead
            self._warnings.warn(
                "future",
                f"{sheet.place(kept[first])}: its time is more than 5 minutes in the future, so "
                "it counts as of now. Check the producer's clock and time zone.",
                ahead,
            )
            events.time[~trusted] = wall
        if events.time.min() < times.EARLIEST_LIKELY:
            first = int(np.argmin(events.time))
            self._warnings.warn(
                "past",
                f"{sheet.place(kept[first])}: its timestamp reads as "
                f"{times.iso(int(events.time[first]))}. Is it really epoch time?",
            )
        if events.timed is not None and events.id is not None:
            trusted &= events.timed | np.equal(events.id, np.array(None))
        reading.newest = max(reading.newest, int(events.time.max(where=trusted, initial=0)))

    def _check_scores(
        self, sheet: _Sheet, kept: NDArray[np.int64], events: Events, reading: Reading
    ) -> None:
        if events.score is None:
            return
        if len(bad := np.flatnonzero(np.isinf(events.score))):
            reading.scores_ignored += len(bad)
            events.score[bad] = np.nan
            row = kept[bad[0]]
            self._warnings.warn(
                "score",
                f"{sheet.place(row)}: score {show(sheet.columns['score'][row])} is not from 0 to "
                "1, so it is left out. The pair still counts.",
                len(bad),
            )
        kind = events.kinds[events.code[0]]
        if kind.positive is None and isinstance(kind.prediction, str) and events.score[0] >= 0:
            self._once.warn(
                "positive",
                f"model {show(kind.model)} has a score, which is not used. If it is the "
                "probability of one of two classes, name that class in `positive`.",
            )

    def _check_named_fields(self, sheet: _Sheet, layout: Layout) -> None:
        """A misspelt path would else quietly give every event the default."""
        if not any(value is not None for value in sheet.columns.get("prediction", ())):
            return
        for name, paths in (layout.paths | layout.segments).items():
            optional = name not in ("answer", "prediction", "id")
            if paths and optional and all(v is None for v in sheet.columns.get(name, ())):
                self._once.warn(
                    (name, paths),
                    f"{sheet.place(0)}: found nothing at {show(paths[0])}, which the config names "
                    f"as a {name.split()[0]}.",
                )


def _spell_out_booleans(column: Column | None) -> Column | None:
    """`true` is the class 1, but a segment should read as it was sent."""
    if column is None or bool not in set(map(type, column)):
        return column
    return [str(value).lower() if isinstance(value, bool) else value for value in column]
