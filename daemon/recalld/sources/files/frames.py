"""Many records in one JSON document: as pandas' `to_json()` writes them, or an OTLP export."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from recalld.config.settings import Config, Limits
from recalld.errors import Failure, Refusal
from recalld.ingest.decoding.json_rows import parse_json
from recalld.ingest.decoding.otlp import exported, reader_for
from recalld.ingest.parsing.fields import first_step
from recalld.ingest.parsing.outputs import is_labelled
from recalld.ingest.records import Records, Row
from recalld.names import fold
from recalld.sources.files.json_text import json_records, placer
from recalld.sources.files.tables import known_columns

_MAY_BE_FRAME = re.compile(r'\s*(?:\{\s*"(?:columns"\s*:\s*\[|[^"]*"\s*:\s*\{)|\[\s*\[)')
_OTLP = re.compile(r'\s*\{\s*"resource(?:Spans|Logs)"')
_NEXT_RECORD = re.compile(r"\n(?:\{|\[)")
_ROWS_AT_ONCE = 2000


def frame_or_records(name: str, text: Iterator[str], config: Config) -> Iterator[Records]:
    """The records of JSON text. Raises Failure."""
    read = list(islice(text, 2))
    rows = None
    if _OTLP.match("".join(read)):
        limits = config.limits.model_copy(update={"record_bytes": config.limits.otlp_bytes})
        for records in json_records(name, chain(read, text), limits):
            yield _out_of_exports(records, config, limits)
        return
    if _MAY_BE_FRAME.match("".join(read)) and _read_to_end(name, text, read, config):
        limits = config.limits.model_copy(update={"record_bytes": config.limits.file_bytes})
        with suppress(Refusal):  # which reading it as records then names
            rows = _rows(parse_json("".join(read), limits), config)
    if rows is None:
        yield from json_records(name, chain(read, text), config.limits)
        return
    read.clear()
    first = 1
    rest = iter(rows)
    while some := list(islice(rest, _ROWS_AT_ONCE)):
        yield Records(some, placer(f"{name} row", range(first, first + len(some))))
        first += len(some)


def _out_of_exports(exports: Records, config: Config, limits: Limits) -> Records:
    """The records inside some OTLP exports, as the Collector's file exporter writes them."""
    values = list[object]()
    times = list[int]()
    places = list[int]()
    reader = reader_for(config, config.limits.rows)
    for at, export in enumerate(exports.values):
        try:
            if isinstance(export, Refusal):
                raise export
            found: list[tuple[object, int, int]] = [*exported(parse_json(export, limits), reader)]
        except Refusal as refusal:
            found = [(refusal.with_traceback(None), 0, 0)]
        values += [row for row, _, _ in found]
        times += [time for _, time, _ in found]
        places += [at] * len(found)
    place = exports.place
    return Records(
        values, lambda at: place(places[at]), times=lambda: times, size=exports.size, mixed=True
    )


def _read_to_end(name: str, text: Iterator[str], read: list[str], config: Config) -> bool:
    """Add to `read`. Stops, and returns False, at a line that begins another record."""
    size = sum(map(len, read))
    while not _NEXT_RECORD.search(
        "".join(read[-2:]).lstrip() if len(read) <= 2 else read[-2][-1:] + read[-1]
    ):
        if size > config.limits.file_bytes:
            raise Failure(
                f"{name} is one JSON value of over `limits.file_bytes` "
                f"({config.limits.file_bytes:,}). Save it with orient='records', lines=True."
            )
        if (piece := next(text, None)) is None:
            return True
        read.append(piece)
        size += len(piece)
    return False


def _rows(document: Any, config: Config) -> Iterable[Any] | None:
    """The rows of a JSON document that holds a table. None if it holds none."""
    if isinstance(document, list):
        plain = all(isinstance(row, list) for row in document) and dict not in map(
            type, document[0]
        )
        return ({str(at): v for at, v in enumerate(row)} for row in document) if plain else None
    if document.keys() == {"schema", "data"} and isinstance(document["data"], list):
        return document["data"]
    if document.keys() - {"index"} == {"columns", "data"} and isinstance(document["data"], list):
        return _split(document)
    inner = list(document.values())
    if not all(isinstance(each, dict) and each.keys() == inner[0].keys() for each in inner):
        return None
    if _is_one_record(document, config):
        return None
    known = known_columns(config)
    by_column, by_row = (not known.isdisjoint(map(fold, keys)) for keys in (document, inner[0]))
    if by_column == by_row:
        by_column, by_row = (all(map(str.isdecimal, keys)) for keys in (inner[0], document))
    if by_column:
        return ({"index": key} | {n: each[key] for n, each in document.items()} for key in inner[0])
    return ({"index": key} | row for key, row in document.items()) if by_row else None


def _split(document: Row) -> Iterator[Row | Refusal]:
    names = list(map(str, document["columns"]))
    index = document.get("index")
    keys = index if isinstance(index, list) else []
    for at, values in enumerate(document["data"]):
        if isinstance(values, list) and len(values) == len(names):
            key = keys[at] if at < len(keys) else at
            yield {"index": key} | dict(zip(names, values, strict=True))
        else:
            yield Refusal("malformed", f"the row does not have the {len(names)} `columns`.")


def _is_one_record(document: dict[str, Row], config: Config) -> bool:
    """Whether objects with the same keys are one event's fields, by class or in a wrapper."""
    paths = [path for _, each in config.fields for path in each or ()]
    if any(first_step(path) != path and first_step(path) in document for path in paths):
        return True
    if not known_columns(config).isdisjoint(map(fold, document)):
        return any(_is_one_value(each, config) for each in document.values())
    return False


def _is_one_value(column: Row, config: Config) -> bool:
    values = list(column.values())
    if (
        all(type(each) is float and 0 < each < 1 for each in values)
        and abs(sum(values) - 1) < 0.001
    ):
        return True
    if all(map(str.isdecimal, column)):
        return False
    by_class = any(
        model.multilabel or (model.classes and all(map(model.listed, column)))
        for model in config.every_model
    )
    return by_class or len(column) < 2 or is_labelled(column)
