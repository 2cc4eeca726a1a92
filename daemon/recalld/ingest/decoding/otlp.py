"""OpenTelemetry's exports, in their JSON form: a row for each span, span event and log record."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from recalld.config.settings import Config
from recalld.errors import Refusal
from recalld.ingest.records import Row
from recalld.names import fold

SIGNALS = {
    "resourceSpans": ("scopeSpans", "spans"),
    "resourceLogs": ("scopeLogs", "logRecords"),
}
_FEW_SHARED = 50
_USUAL = ("prediction", "y_pred", "predicted", "score")
_TIMES = ("timeUnixNano", "startTimeUnixNano", "observedTimeUnixNano")
_IDS = {"traceId": "trace_id", "spanId": "span_id", "parentSpanId": "parent_span_id"}
_NOT_NESTED = frozenset(
    [
        "answer",
        "actual",
        "target",
        "prediction",
        "predicted",
        "score",
        "id",
        "model",
        "timestamp",
        "data",
        "type",
    ]
)
"""An attribute such as `model.name` must not pass for the field `model`."""


class Exported(NamedTuple):
    row: Row
    time: int
    """In milliseconds; 0 if it has none."""
    item: int
    """The number of its span or log record."""


class Reader(NamedTuple):
    """What the config says of the rows."""

    mentions: str
    """All of its paths and conditions, folded."""
    predictions: str
    """The same for the paths of the prediction and the score."""
    most: int

    def keeps(self, shared: Row) -> Row:
        """A resource's attributes are copied to each of its rows, so of many only those in use."""
        if len(shared) <= _FEW_SHARED:
            return shared
        return dict(
            islice((each for each in shared.items() if fold(each[0]) in self.mentions), 100)
        )

    def is_prediction(self, attributes: Row) -> bool:
        return any(f" {fold(name)} " in self.predictions for name in attributes)


def reader_for(config: Config, most: int) -> Reader:
    paths = [path for _, each in config.fields for path in each or ()]
    for model in config.every_model:
        paths += [path for each in model.segments.values() for path in each]
        paths += model.review.paths if model.review else ()
    outputs = [*(config.fields.prediction or _USUAL), *(config.fields.score or ())]
    words = (fold(word) for path in outputs for word in (path, *re.findall(r"[\w.-]+", path)))
    return Reader(
        fold(" ".join([*paths, config.where or "", *_NOT_NESTED])), f" {' '.join(words)} ", most
    )


def exported(
    export: Any, reader: Reader, spelt: Callable[[str], str] = str.lower
) -> list[Exported]:
    """The rows of one export.

    `spelt` turns an id into hex. Raises Refusal.
    """
    try:
        items = list(_items(export, reader))
        if len(items) + sum(len(item.get("events") or ()) for _, item in items) > reader.most:
            raise Refusal(
                "too_large", f"it holds over {reader.most:,} spans, events and log records."
            )
        return [row for at, each in enumerate(items) for row in _rows(*each, at, reader, spelt)]
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise Refusal("malformed", f"it is not an OTLP export ({error!r:.80}).") from None


def _items(export: Row, reader: Reader) -> Iterator[tuple[Row, Row]]:
    """Each span and log record, after its resource's attributes."""
    for signal, (scopes, items) in SIGNALS.items():
        for resource in export.get(signal) or ():
            shared = reader.keeps(_attributes(resource.get("resource") or {}))
            for scope in resource.get(scopes) or ():
                yield from ((shared, item) for item in scope.get(items) or ())


def _rows(
    shared: Row, item: Row, number: int, reader: Reader, spelt: Callable[[str], str]
) -> Iterator[Exported]:
    """An evaluation that comes late has a span of its own, with a link to the one it is about."""
    ids = {name: spelt(item[key]) for key, name in _IDS.items() if item.get(key)}
    links = [
        {name: spelt(link[key]) for key, name in _IDS.items() if link.get(key)}
        for link in item.get("links") or ()
    ]
    about = ids
    if len(links) == 1 and not reader.is_prediction(_attributes(item)):
        about = ids | links[0]
    own = {"span.name": item.get("name"), "event.name": item.get("eventName")}
    own |= {"body": _value(item.get("body") or {}), "links": links or None}
    yield _row(item, shared | about, own, number)
    for event in item.get("events") or ():
        is_own = reader.is_prediction(_attributes(event)) if about is not ids else True
        yield _row(
            event, shared | (ids if is_own else about), {"event.name": event.get("name")}, number
        )


def _row(item: Row, shared: Row, own: Row, number: int) -> Exported:
    flat = shared | {key: v for key, v in own.items() if v is not None} | _attributes(item)
    time = next(filter(None, (int(item.get(key) or 0) for key in _TIMES)), 0)
    return Exported(_also_nested(flat), time // 10**6, number)


def _also_nested(flat: Row) -> Row:
    """The row with its dotted names nested as well, so that they are paths in expressions.

    >>> _also_nested({"a.b": 1, "c": 2, "c.d": 3})
    {'a': {'b': 1}, 'a.b': 1, 'c': 2, 'c.d': 3}
    """
    nested: Row = {}
    for name, value in flat.items():
        *steps, last = name.split(".", 8)
        if steps and steps[0] not in flat and steps[0] not in _NOT_NESTED:
            inner: Any = nested
            for step in steps:
                inner = inner.setdefault(step, {}) if isinstance(inner, dict) else None
            if isinstance(inner, dict) and not isinstance(value, dict):
                inner.setdefault(last, value)
    return nested | flat


def _attributes(holder: Row, key: str = "attributes") -> Row:
    return {str(e.get("key")): _value(e.get("value") or {}) for e in holder.get(key) or ()}


def _value(value: Row) -> Any:
    if "intValue" in value:
        return int(value["intValue"])
    if "doubleValue" in value:
        return float(value["doubleValue"])
    if "arrayValue" in value:
        return [_value(each) for each in value["arrayValue"].get("values") or ()]
    if "kvlistValue" in value:
        return _attributes(value["kvlistValue"], "values")
    return next((value[k] for k in ("stringValue", "boolValue", "bytesValue") if k in value), None)
