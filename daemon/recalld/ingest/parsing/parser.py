"""Turns a batch of records into events. Each record is counted, refused or passed over."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress, islice, repeat
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from recalld.arrays import Bools
from recalld.config.model import Model
from recalld.config.settings import Config
from recalld.errors import Refusal
from recalld.ingest.event import Events, concatenate
from recalld.ingest.ledger import Ledger
from recalld.ingest.parsing import numbers, times
from recalld.ingest.parsing.combinations import Combinations, Ignored, Lacking, ScoreSide, is_set
from recalld.ingest.parsing.features import FEATURE, Features
from recalld.ingest.parsing.ids import join_ids, reviewers
from recalld.ingest.parsing.known_names import KnownNames
from recalld.ingest.parsing.layout import SENT_ID, Layout
from recalld.ingest.parsing.lists import READ_BY_ROW, flatten, has_lists
from recalld.ingest.parsing.readers import hold_to_sender, model_named, refuse_others_models
from recalld.ingest.parsing.segments import Segments
from recalld.ingest.parsing.sheet import Parsed, Sheet
from recalld.ingest.parsing.warnings import Warnings
from recalld.ingest.records import Column, Records, Rows, Uncounted
from recalld.ingest.strata import stratified
from recalld.names import WITHDRAWN, plain_name

_SIDES = list(ScoreSide)
_SERVICE = "service.name"
_FOR_ROOM = ("too_many_models", "too_many_classes")


class Parser:
    """Reads batches under one config. It remembers what each distinct raw value means."""

    def __init__(
        self,
        config: Config,
        known_names: KnownNames,
        live: bool = False,
        ledger: Callable[[], Ledger] = Ledger,
    ) -> None:
        self._features = Features(config, ledger) if config.has_features else None
        self._config = config
        self._live = live
        self.combinations = Combinations(config, known_names)
        self._segments = Segments(config, known_names)
        self._scales = list({model.score_scale for model in config.every_model})
        self._cutoffs = list({model.cutoff for model in config.every_model})
        self._layouts: dict[str | None, Layout] = {}
        self._warnings = Warnings(config.windows if live else ())

    def layout(self, topic: str | None) -> Layout:
        if topic not in self._layouts:
            self._layouts[topic] = Layout(self._config, topic, self._segments.paths, self._live)
        return self._layouts[topic]

    def read(self, batch: Sequence[Records], wall: int) -> Parsed:
        self.combinations.begin_batch()
        self._segments.begin_batch()
        parsed = Parsed()
        parts = []
        for records in batch:
            if records.values:
                parts.append(self._read(records, wall, parsed))
            parsed.size += len(records.values)
        parsed.events = concatenate(parts)
        if self._config.longest_horizon:
            parsed.events = parsed.events.with_segments()
        return parsed

    def _read(self, records: Records, wall: int, parsed: Parsed) -> Events:
        layout = self.layout(records.topic)
        uncounted = Uncounted()
        rows, found = layout.read(records, uncounted)
        if self._config.has_reviews:
            parsed.rows.append((parsed.size, rows))
        if sent := found.pop(SENT_ID, None):
            self._warnings.check_repeats(records, sent, found.get("model"))
        features = {name: found.pop(name) for name in list(found) if name.startswith(FEATURE)}
        if records.mixed:
            _pass_over_others(found, len(records.values), uncounted)
            if _SERVICE in (layout.paths["model"] or ()):
                _unname_lone_answers(found, rows)
        if records.sender and "model" in found:
            refuse_others_models(found["model"], records.sender, uncounted)
        sheet = self._flat(records, layout, found, uncounted, rows.flat)
        columns = sheet.columns
        origin = np.array(columns["record"], int) if "record" in columns else np.arange(sheet.size)

        score = self._scores(columns) if "score" in columns else None
        time, timed = self._times(sheet, layout, origin, wall)
        events = Events(self.combinations.combinations, origin, time, score, timed=timed)
        events.origin = origin + parsed.size
        if "chances" in columns:
            events.chances = np.array(columns["chances"], object)
        if "weight" in columns:
            events.weight = numbers.weights(columns["weight"], sheet.faults)
        if self._config.keeps_examples:
            events.name = np.fromiter(columns.get("id") or repeat(None), object, sheet.size)
        if self._config.longest_horizon and records.stream:
            events.stream = np.full(sheet.size, crc32(records.stream.encode(errors="replace")) | 1)
            events.stream *= -1 if records.sent_once else 1

        def refuse_whole_records() -> Bools | None:
            """One bad row refuses its record, so that a dead letter can be sent again whole.

            Returns the rows of all the records that are not counted, if there are any.
            """
            for row in sorted(sheet.faults):
                at = int(origin[row])
                fault = sheet.faults[row]
                if isinstance(fault, Lacking) and at not in uncounted:
                    joins = layout.joins(found.get("model", [])[at : at + 1], records.sender)
                    fault = layout.explain_lack(fault.fields, rows.dicts[at], joins is True)
                uncounted.setdefault(at, fault)
            return np.isin(origin, list(uncounted)) if uncounted else None

        skipped = refuse_whole_records()
        mark = self.combinations.mark()
        before = len(uncounted)
        self._name(sheet, layout, events, skipped)
        skipped = refuse_whole_records()
        # A refused record must use no room, and may have taken another's: name the rest again.
        if len(uncounted) > before and self.combinations.take_back(mark):
            _pardon_for_room(uncounted, sheet.faults)
            self._name(sheet, layout, events, refuse_whole_records())
            skipped = refuse_whole_records()
        if sheet.ignored:
            skipped = np.isin(origin, list(uncounted))
            skipped[list(sheet.ignored)] = True
            for at in np.setdiff1d(origin, origin[~skipped]).tolist():
                uncounted.setdefault(at, None)
        kept = np.arange(sheet.size)
        if skipped is not None:
            kept = np.flatnonzero(~skipped)
            events = events.take(kept)
            parsed.uncounted |= {parsed.size + at: why for at, why in uncounted.items()}
            if "model" in found:
                named = {parsed.size + at: model_named(found["model"][at]) for at in uncounted}
                parsed.refused_models |= named
        if len(events):
            if self._features:
                self._features.read(features, sheet, events, kept, parsed)
            self._warnings.check_times(sheet, kept, events, wall, parsed)
            self._warnings.check_scores(sheet, kept, events, parsed)
            self._warnings.check_named_fields(records, found, layout)
        return stratified(events, self._config, layout.sampling)

    def _flat(
        self,
        records: Records,
        layout: Layout,
        columns: dict[str, Column],
        uncounted: Uncounted,
        flat: bool,
    ) -> Sheet:
        named = (column for name, column in columns.items() if not (flat or name in READ_BY_ROW))
        if columns and (
            layout.preset
            or "confidence" in columns
            or any(has_lists(c, records.all_text) for c in named)
        ):
            columns = flatten(
                columns,
                uncounted,
                lambda model: self.combinations.settings_of(plain_name(model)),
                self._config.limits,
                most_rows=records.most_rows,
                batches=(layout.batch, layout.answers_batch),
                all_text=records.all_text,
                bare_scores=bool(layout.preset),
            )
            return Sheet(records, columns, len(columns["record"]))
        return Sheet(records, columns, len(records.values))

    def _name(self, sheet: Sheet, layout: Layout, events: Events, skipped: Bools | None) -> None:
        """Give each event its combination and id."""
        columns = sheet.columns
        nothing = repeat(None)
        prediction: Iterable[object] = columns.get("prediction", nothing)
        if events.score is not None:
            prediction = self._decided(sheet, events.score)
        model, withheld = (columns.get(name, nothing) for name in ("model", "withheld"))
        answer: Iterable[object] = columns.get("answer", nothing)
        if "withdrawn" in columns:
            answer = _with_withdrawals(answer, sheet)
        serves = [repeat(sender.models)] if (sender := sheet.records.sender) else []
        raw = zip(model, answer, prediction, withheld, *serves, strict=False)
        if skipped is None:
            events.code = np.fromiter(map(self.combinations.__getitem__, raw), np.int64, sheet.size)
            refused = events.code < 0
        else:
            events.code = np.full(sheet.size, -1)
            wanted = compress(islice(raw, sheet.size), (~skipped).tolist())
            events.code[~skipped] = list(map(self.combinations.__getitem__, wanted))
            refused = (events.code < 0) & ~skipped
        for row in np.flatnonzero(refused).tolist():
            refusal = self.combinations.refusals[~events.code[row]]
            if isinstance(refusal, Ignored):
                sheet.ignored.add(row)
            else:
                sheet.faults[row] = refusal
        if sender:
            hold_to_sender(events, sender, sheet.faults)
        self._segments.read([columns.get(name) for name in layout.segments], events, sheet.faults)
        if self._config.longest_horizon:
            events.id = join_ids(sheet, events, self._config)
            if "annotation" in columns:
                events.annotation = np.fromiter(columns["annotation"], object, sheet.size)
            if "reviewer" in columns:
                events.reviewer = reviewers(sheet, events, self._config)

    def _scores(self, columns: dict[str, Column]) -> NDArray[np.float64]:
        sent = numbers.floats(columns["score"])
        scales = self._scales
        if len(scales) == 1:
            return scales[0].chances(sent)
        which = self._by_model(columns, len(sent), lambda model: scales.index(model.score_scale))
        return np.select(
            [which == at for at in range(len(scales))], [s.chances(sent) for s in scales]
        )

    def _by_model(
        self, columns: dict[str, Column], size: int, setting: Callable[[Model], float]
    ) -> NDArray[np.float64]:
        models = columns.get("model") or [None] * size
        found = {}
        for model in set(models):
            try:
                found[model] = setting(self.combinations.settings_of(model))
            except Refusal:
                found[model] = 0  # the row is refused for its model anyway
        return np.fromiter(map(found.__getitem__, models), np.float64, size)

    def _decided(self, sheet: Sheet, score: NDArray[np.float64]) -> Column:
        """The predictions, with the score's side of the threshold where there is none."""
        given = sheet.columns.get("prediction") or [None] * sheet.size
        blank = {v for v in set(given) if v is None or v != v or v in ("", "NaN", "nan")}
        if not blank:
            return given
        if len(self._cutoffs) == 1:
            above = score >= self._cutoffs[0]
        else:
            above = score >= self._by_model(sheet.columns, sheet.size, lambda model: model.cutoff)
        sides = np.select([np.isnan(score), np.isinf(score)], [3, 2], above).tolist()
        options: Column = [*_SIDES, None]
        if "" in blank:
            abstains = self._by_model(sheet.columns, sheet.size, lambda m: None in m.abstain)
            options.append("")
            sides = [
                4 if v == "" and a else s for v, a, s in zip(given, abstains, sides, strict=True)
            ]
        return [options[s] if v in blank else v for v, s in zip(given, sides, strict=True)]

    def _times(
        self, sheet: Sheet, layout: Layout, origin: NDArray[np.int64], wall: int
    ) -> tuple[NDArray[np.int64], NDArray[np.bool_] | None]:
        if sheet.size and "timestamp" in sheet.columns:
            time = times.milliseconds(sheet.columns["timestamp"], sheet.faults, wall, layout.times)
        else:
            time = np.full(sheet.size, np.nan)
        if sheet.records.times and np.isnan(time).any():
            sent = np.array(sheet.records.times(), np.float64)[origin]
            time = np.where(np.isnan(time) & (sent > 0), sent, time)
        timed = ~np.isnan(time)
        if timed.all():
            return time.astype(np.int64), None
        return np.where(timed, time, wall).astype(np.int64), timed


def _with_withdrawals(answers: Iterable[object], sheet: Sheet) -> Column:
    found = list(islice(answers, sheet.size))
    for row, flag in enumerate(sheet.columns["withdrawn"]):
        try:
            found[row] = WITHDRAWN if flag and is_set("withdrawn", flag) else found[row]
        except Refusal as refusal:
            sheet.faults.setdefault(row, refusal.with_traceback(None))
    return found


def _pass_over_others(columns: dict[str, Column], size: int, uncounted: Uncounted) -> None:
    halves = [
        columns[name] for name in ("answer", "prediction", "score", "withdrawn") if name in columns
    ]
    for at in range(size):
        if all(column[at] is None for column in halves):
            uncounted.setdefault(at, None)


def _unname_lone_answers(columns: dict[str, Column], rows: Rows) -> None:
    """The service that sends an answer need not be the one that predicted."""
    outputs = [columns[name] for name in ("prediction", "score") if name in columns]
    for at, model in enumerate(columns.get("model", ())):
        if all(column[at] is None for column in outputs) and model == rows.row(at).get(_SERVICE):
            columns["model"][at] = None


def _pardon_for_room(*refused: Uncounted) -> None:
    for each in refused:
        for at in [at for at, why in each.items() if why and why.reason in _FOR_ROOM]:
            del each[at]
