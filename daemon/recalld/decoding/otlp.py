"""OpenTelemetry's exports, in their JSON form: a row for each span, span event and log record."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from recalld.errors import Refusal
from recalld.events.records import Row

SIGNALS = {
    "resourceSpans": ("scopeSpans", "spans"),
    "resourceLogs": ("scopeLogs", "logRecords"),
}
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


def exported(export: Any, spelt: Callable[[str], str] = str.lower) -> list[Exported]:
    """`spelt` turns an id into hex. Raises Refusal."""
    try:
        return list(_rows(export, spelt))
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise Refusal("malformed", f"it is not an OTLP export ({error!r:.80}).") from None


def _rows(export: Row, spelt: Callable[[str], str]) -> Iterator[Exported]:
    number = 0
    for signal, (scopes, items) in SIGNALS.items():
        for resource in export.get(signal) or ():
            shared = _attributes(resource.get("resource") or {})
            for item in (i for scope in resource.get(scopes) or () for i in scope.get(items) or ()):
                ids = {name: spelt(item[key]) for key, name in _IDS.items() if item.get(key)}
                own = {"span.name": item.get("name"), "event.name": item.get("eventName")}
                own["body"] = _value(item.get("body") or {})
                yield _row(item, shared | ids, own, number)
                for event in item.get("events") or ():
                    yield _row(event, shared | ids, {"event.name": event.get("name")}, number)
                number += 1


def _row(item: Row, shared: Row, own: Row, number: int) -> Exported:
    flat = shared | {key: v for key, v in own.items() if v is not None} | _attributes(item)
    time = next(filter(None, (int(item.get(key) or 0) for key in _TIMES)), 0)
    return Exported(_also_nested(flat), time // 10**6, number)


def _also_nested(flat: Row) -> Row:
    """So that a name with dots is a path in an expression too.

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
