"""Records to columns, by the `fields` and `preset` of their topic."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from math import isfinite
from operator import attrgetter
from typing import Any

from recalld.config.model import Model
from recalld.config.settings import REVIEWS, Config
from recalld.config.shape import Shape
from recalld.errors import Refusal
from recalld.ingest.decoding import label_studio
from recalld.ingest.decoding.envelopes import (
    CLOUD_TIME,
    cloud_attributes,
    headers_matter,
    may_be_wrapped,
    unwrap,
)
from recalld.ingest.decoding.json_rows import decode, framed, parse_json
from recalld.ingest.decoding.known_keys import KnownKeys
from recalld.ingest.decoding.presets import preset_fields
from recalld.ingest.parsing.expressions import Expression
from recalld.ingest.parsing.features import FeatureColumns
from recalld.ingest.parsing.fields import (
    OWN_NAMES,
    FieldFinder,
    crossed,
    first_given,
    first_step,
    is_expression,
)
from recalld.ingest.parsing.numbers import number
from recalld.ingest.parsing.readers import Asking, Asks, NotAvailable, Readers, chosen, holds_for
from recalld.ingest.records import (
    WRITTEN,
    Column,
    ColumnRows,
    DictRows,
    Headers,
    Records,
    Row,
    Rows,
    Sender,
    Uncounted,
)
from recalld.names import fold, show

_PRESET = "_preset_"
SENT_ID = "sent id"
"""A column that only a warning reads."""
_HALVES = ("answer", "prediction")
_ASKED_FOR_BY: dict[str, Asks] = {
    "id": lambda settings: settings.join or settings.examples,
    "reviewer": lambda settings: settings.join,
}
_BATCH_NAMES = ("predictions", "ndarray")


class Layout:
    """Knows where the fields lie in the records of one topic, table or route."""

    def __init__(
        self, config: Config, topic: str | None, segments: list[tuple[str, ...]], live: bool
    ) -> None:
        self._config = config
        self._limits = config.limits
        shape = config.shape(topic)
        self.preset = shape.preset
        self.sampling = shape.fields.sampling
        self.times = shape.times
        self._where = Expression(shape.where) if shape.where else None
        self._not_available = defaultdict[Sender | None, NotAvailable](NotAvailable)
        self._score_is_prediction = not {
            fold(first_step(p)) for p in shape.fields.score or ()
        }.isdisjoint(
            fold(first_step(path)) for path in shape.fields.prediction or OWN_NAMES["prediction"]
        )
        self._unset = shape.unset
        self._joins = bool(config.longest_horizon)
        self.batch = _sends_batches(shape)
        if shape.batch is None and not self.batch:
            # Answers are matched by position, so a topic of them follows the predictions' topic.
            others = map(config.shape, config.kafka.topic_names)
            self.answers_batch = any(map(_sends_batches, others))
        else:
            self.answers_batch = self.batch
        self.paths: dict[str, tuple[str, ...] | None] = dict(shape.fields)
        self._null_abstains = any(None in model.abstain for model in config.every_model)
        self._is_for_reviews = topic == REVIEWS
        self._names_its_id = bool(shape.fields.id)
        self._looks_for_repeats = (
            () if live or config.longest_horizon else shape.fields.id or ("id",)
        )
        if not (config.longest_horizon or config.keeps_examples):
            del self.paths["id"]
        if not shape.fields.reviewer:
            del self.paths["reviewer"]
        if shape.preset == "label-studio" and self._joins:
            self.paths["annotation"] = None
        if shape.fields.confidence and not shape.fields.score:
            del self.paths["score"]  # it may be the very same column
        self.segments = {f"segment {paths[0]}" + " " * n: paths for n, paths in enumerate(segments)}
        self._features = FeatureColumns(config, shape)
        named = [path for paths in (*self.paths.values(), *segments) for path in paths or ()]
        named += self._features.named
        shown = [path for m in config.every_model if m.review for path in m.review.paths]
        mentioned = " ".join([*named, *shown, shape.where or ""])
        self._meta = [name for name in ("_key", "_headers", "_topic") if name in mentioned]
        self._searches = any(map(is_expression, named))
        self._known_keys = KnownKeys(config.limits)

    def read(self, records: Records, uncounted: Uncounted) -> tuple[Rows, dict[str, Column]]:
        """Each record as a row, out of its envelope; and the fields and segments in them."""
        bare = not (self.preset or self._meta or self._where or headers_matter(records))
        if bare and (known := self._known_keys.rows(records)):
            return known, self._columns(known, uncounted, records.sender)
        if bare and isinstance(held := records.values, ColumnRows) and not self._opens(held):
            return held, self._columns(held, uncounted, records.sender)
        rows = DictRows(decode(records, self._limits, uncounted))
        bare = bare and not self._opens(rows)
        if not bare:
            rows = DictRows(list(self._opened(rows.dicts, records, uncounted)))
        if self._where:
            self._where.warn_of_unseen(records.place(0))
        columns = self._columns(rows, uncounted, records.sender)
        if records.all_text:
            readers = Readers(self._config, columns.get("model"), records.sender)
            self._not_available[records.sender].blank(columns, readers)
        if WRITTEN in rows.keys:
            self._drop_unset(rows.dicts, columns, uncounted)
        elif bare and not self._searches:
            self._known_keys.learn(rows)
        return rows, columns

    def joins(self, models: Column | None, sender: Sender | None) -> Asking:
        return Readers(self._config, models, sender).asking(attrgetter("join"), of_answers=True)

    def explain_lack(self, fields: tuple[str, ...], row: Row, joins: bool) -> Refusal:
        """Say what was looked for, and what the record has instead."""
        paths = {field: self.paths.get(field) or OWN_NAMES[field] for field in fields}
        if all({*map(fold, each)} & {*map(fold, row)} for each in paths.values()):
            advice = "" if joins else " If answers arrive later, add `join` to the config."
            problem = (
                f"the {' and the '.join(fields)} {'are' if fields[1:] else 'is'} empty or null."
            )
            return Refusal("missing_field", problem + (advice if fields == ("answer",) else ""))
        sought = [f"{field} (in {', '.join(each)})" for field, each in paths.items()]
        has = [show(key) for key in row if not str(key).startswith("_")]
        advice = "Name the right one in `fields`."
        if len(fields) == 1 and not joins:
            advice += " If answers arrive apart from predictions, add `join` to the config."
        return Refusal(
            "missing_field",
            f"no value for {' or '.join(sought)}. The record has "
            f"{', '.join(has[:30]) or 'no fields'}{', ...' if len(has) > 30 else ''}. {advice}",
        )

    def _opens(self, rows: Rows) -> bool:
        """Whether some may be envelopes."""
        return may_be_wrapped(rows.keys) or (self._joins and rows.keys >= label_studio.FLAT_EXPORT)

    def _columns(
        self, rows: Rows, uncounted: Uncounted, sender: Sender | None = None
    ) -> dict[str, Column]:
        table = FieldFinder(rows, uncounted)
        models = self._field(table, "model")
        readers = Readers(self._config, models, sender)

        def only_for(asking: Asking, read: Callable[[FieldFinder], Column | None]) -> Column | None:
            # KnownKeys learns which keys are read from the slow way, so that must read them all.
            if asking is False and (self._searches or not isinstance(rows, DictRows)):
                return None
            column = read(table.with_faults_in(faults := Uncounted()))
            for at in (at for at in faults if holds_for(asking, at)):
                uncounted.setdefault(at, faults[at])
            return chosen(asking, column, None)

        found = {
            name: only_for(
                readers.asking(partial(_has_segment, paths)),
                partial(FieldFinder.at, paths=paths, whole=crossed),
            )
            for name, paths in self.segments.items()
        }
        for field in self.paths:
            asks = _ASKED_FOR_BY.get(field)
            asking = readers.asking(asks, of_answers=True) if asks else True
            read = partial(self._field, field=field)
            found[field] = models if field == "model" else only_for(asking, read)
        if self._null_abstains and (asking := readers.asking(lambda m: None in m.abstain)):
            paths = self.paths["prediction"] or OWN_NAMES["prediction"]
            predictions = found["prediction"]
            found["prediction"] = chosen(
                asking, table.with_empties(predictions and predictions[:], paths), predictions
            )
        found.update(self._features.of(table.with_faults_in(Uncounted()), rows))
        if self._looks_for_repeats:
            found[SENT_ID] = table.at(self._looks_for_repeats)
        if self._is_for_reviews:  # a task's prediction was counted when it was made
            found["prediction"] = table.own("prediction")
        if (
            self._score_is_prediction
            and (predictions := found["prediction"])
            and (sent := found["score"])
        ):
            found["prediction"] = [
                None if score is not None and _is_one_number(value, self.batch) else value
                for value, score in zip(predictions, sent, strict=True)
            ]
        if CLOUD_TIME in rows.keys:
            found["timestamp"] = first_given([found["timestamp"], table.at([CLOUD_TIME])])
        return {name: column for name, column in found.items() if column is not None}

    def _field(self, table: FieldFinder, field: str) -> Column | None:
        preset = table.at([_PRESET + field]) if self.preset else None
        if paths := self.paths[field]:
            own = table.at(paths, tuple if field == "id" else None, field in _HALVES)
            return first_given([own, preset])
        return first_given([preset, table.own(field)])

    def _drop_unset(
        self, rows: list[Row], columns: dict[str, Column], uncounted: Uncounted
    ) -> None:
        """Protobuf 3 reads a field that was never set as 0, unless it is `optional`."""
        bare = [
            {key: v for key, v in row.items() if key[:1] == "_"} | row[WRITTEN]
            if isinstance(row.get(WRITTEN), dict)
            else row
            for row in rows
        ]
        written = self._columns(DictRows(bare), {})
        joins = self.joins(columns.get("model"), None)
        for at in range(len(rows)):
            unset = set()
            for field in columns.keys() & {"answer", "prediction", "score", "timestamp", "weight"}:
                value = columns[field][at]
                if value in (None, "", []) or (field in written and written[field][at] is not None):
                    continue
                if field in ("timestamp", "weight", *(self._unset or ())) or str(value).endswith(
                    "UNSPECIFIED"
                ):
                    columns[field][at] = None
                else:
                    unset.add(field)
            given = {field for field, column in columns.items() if column[at] not in (None, "")}
            if "score" in unset and "prediction" in columns and "prediction" not in given:
                columns["score"][at] = None
                given.remove("score")
            output = "prediction" if "prediction" in given else "score"
            if (
                holds_for(joins, at)
                and self._unset is None
                and {"answer", output} <= given
                and unset & {"answer", output}
            ):
                uncounted.setdefault(at, _ambiguous_zero("answer" if "answer" in unset else output))

    def _opened(self, rows: list[Row], records: Records, uncounted: Uncounted) -> Iterator[Row]:
        for at, row in enumerate(rows):
            try:
                opened = row if at in uncounted else self._open(row, records, at)
            except Refusal as refusal:
                opened, uncounted[at] = row, refusal.with_traceback(None)
            if opened is None:
                uncounted[at] = None
            yield opened or {}

    def _open(self, row: Row, records: Records, at: int) -> Row | None:
        headers = (records.headers and records.headers(at)) or ()
        if attributes := cloud_attributes(headers):
            row = attributes | {"data": row}
        inner = unwrap(row, self._limits)
        if inner is None:
            return None
        if self._meta:
            meta = {
                "_topic": records.topic,
                "_key": self._key(records, at, headers) if "_key" in self._meta else None,
                "_headers": {name: value and _text(value) for name, value in headers},
            }
            inner = inner | {name: meta[name] for name in self._meta}
        if self._where and not self._where.holds(inner):
            return None
        if self._joins and not self._names_its_id and inner.keys() >= label_studio.FLAT_EXPORT:
            inner = label_studio.with_own_id(inner)
        if self.preset:
            found = preset_fields(
                self.preset, inner, headers, self._limits, "reviewer" in self.paths
            )
            if found is None:
                return None
            by_name = found.pop(label_studio.BY_NAME, {})
            inner = inner | by_name | {_PRESET + field: value for field, value in found.items()}
        return inner

    def _key(self, records: Records, at: int, headers: Headers) -> Any:
        key: Any = records.key(at) if records.key else None
        with suppress(Refusal):  # then the key is plain text
            if key and records.decode and (frame := framed(key, headers, "key")):
                key = records.decode(frame, self._limits.rows)
            if isinstance(key, bytes) and key[:1] in (b"{", b'"'):
                key = parse_json(key, self._limits)
        return _text(key) if isinstance(key, bytes) else key


def _has_segment(paths: tuple[str, ...], settings: Model) -> bool:
    return paths in settings.segments.values()


def _ambiguous_zero(field: str) -> Refusal:
    return Refusal(
        "ambiguous_field",
        f"Protobuf did not write the {field}, so it is either zero or was never set. Mark it "
        f"`optional`, or list in `unset` the fields that this topic leaves out: [{field}], or [].",
    )


def _is_one_number(value: object, batch: bool) -> bool:
    """Whether a value is a number, a list of just one, or a batch's list of them."""
    if isinstance(value, list) and value and (batch or len(value) == 1):
        return _is_one_number(value[0], batch=False)
    return isfinite(number(value.strip("[] ") if isinstance(value, str) else value))


def _sends_batches(shape: Shape) -> bool:
    if shape.batch is not None:
        return shape.batch
    return shape.preset not in (None, "label-studio") or any(
        p.endswith(_BATCH_NAMES) for p in shape.fields.prediction or ()
    )


def _text(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")
