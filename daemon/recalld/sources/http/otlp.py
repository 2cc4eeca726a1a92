"""`POST /v1/traces` and `/v1/logs`, with the replies that the OTLP specification asks for."""

import base64
from importlib import import_module
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from recalld.access import json_reply
from recalld.config.settings import Config, Limits
from recalld.errors import ConfigError, Refusal, require_extra
from recalld.ingest.decoding.json_rows import parse_json
from recalld.ingest.decoding.otlp import exported, reader_for
from recalld.ingest.records import Records
from recalld.sources.http.endpoint import (
    ADVICE,
    MOST_RECORDS,
    Declined,
    Form,
    Reply,
    check_count,
    media_type,
)

_PROTOBUF = "application/x-protobuf"
PATHS = {"/v1/traces": ("trace", "rejectedSpans"), "/v1/logs": ("logs", "rejectedLogRecords")}

MOST_OBJECTS = 1_500_000
"""Enough for the Collector's default batch of 8,192 spans, with 80 attributes each."""
_RECORDS = ("Span", "Event", "LogRecord")
_FIXED_LENGTHS = {1: 8, 5: 4}


class Otlp(Form):
    def __init__(self, request: Request) -> None:
        self._signal, self._rejected = PATHS["/v1/" + request.url.path.rpartition("/")[2]]
        self._type = media_type(request.headers.get("content-type", "")).get_content_type()
        self._items: list[int] = []

    def most_bytes(self, limits: Limits) -> int:
        return limits.otlp_bytes

    def records(self, body: bytes, config: Config) -> Records:
        reader = reader_for(config, MOST_RECORDS)
        try:
            if self._type == _PROTOBUF:
                found = exported(
                    self._decoded(body), reader, lambda id_: base64.b64decode(id_).hex()
                )
            elif self._type == "application/json":
                check_json(body)
                limits = config.limits.model_copy(update={"record_bytes": config.limits.otlp_bytes})
                found = exported(parse_json(body or b"{}", limits), reader)
            else:
                raise Declined(415, f"Send OTLP as {_PROTOBUF} or application/json.")
        except Refusal as refusal:
            status = 413 if refusal.reason == "too_large" else 400
            raise Declined(status, f"Nothing was counted: {refusal}") from None
        self._items = [each.item for each in found]
        times = [each.time for each in found]
        return Records([each.row for each in found], str, times=lambda: times, mixed=True)

    def counted(self, reply: Reply) -> Response:
        """What was refused must not be sent again, so that too is a 200."""
        body = {}
        if refused := reply["refused"]:
            items = {self._items[each["index"]] for each in refused}
            partly = {self._rejected: str(len(items)), "errorMessage": refused[0]["message"]}
            body = {"partialSuccess": partly}
        if self._type != _PROTOBUF:
            return json_reply(body)
        from google.protobuf.json_format import ParseDict

        message = ParseDict(body, self._message("Response"))
        return Response(message.SerializeToString(), media_type=_PROTOBUF)

    def declined(self, declined: Declined) -> Response:
        status = declined.status
        advice = ADVICE.get(declined.status)
        if self._type != _PROTOBUF or _lacking():
            return json_reply({"message": str(declined)}, status, advice)
        body = import_module("google.rpc.status_pb2").Status(message=str(declined))
        return Response(body.SerializeToString(), status, advice, _PROTOBUF)

    def _decoded(self, body: bytes) -> dict[str, Any]:
        if lacking := _lacking():
            raise Declined(415, f"{lacking}. Or have the exporter send JSON.")
        from google.protobuf.json_format import MessageToDict
        from google.protobuf.message import DecodeError

        try:
            check_protobuf(body, (request := self._message("Request")).DESCRIPTOR)
            return MessageToDict(request.FromString(body))
        except (DecodeError, ValueError):
            raise Refusal("malformed", "the body is not an OTLP export in Protobuf.") from None

    def _message(self, kind: str) -> Any:
        name = self._signal
        module = import_module(f"opentelemetry.proto.collector.{name}.v1.{name}_service_pb2")
        return getattr(module, f"Export{name.title()}Service{kind}")()


def _lacking() -> str | None:
    try:
        for module in ("opentelemetry.proto", "google.rpc"):
            require_extra("otlp", module, "OTLP in Protobuf")
    except ConfigError as error:
        return str(error)
    return None


def check_json(body: bytes) -> None:
    _check_objects(max(body.count(b"{") + body.count(b"["), body.count(b",") // 4))


def check_protobuf(body: bytes, descriptor: Any) -> None:
    """Raises Declined, or ValueError if it is no Protobuf."""
    at = fields = records = 0
    inside = [(descriptor, len(body))]
    try:
        while at < len(body):
            while at >= inside[-1][1]:
                inside.pop()
            tag, at = _varint(body, at)
            if tag & 7 in _FIXED_LENGTHS:
                at += _FIXED_LENGTHS[tag & 7]
            else:
                number, at = _varint(body, at)
                field = inside[-1][0].fields_by_number.get(tag >> 3)
                if tag & 7 == 2 and field and (kind := field.message_type):
                    inside.append((kind, at + number))
                    records += kind.name in _RECORDS
                    check_count(records)
                elif tag & 7 == 2:
                    at += number
            fields += 1
            _check_objects(fields // 2)
    except IndexError:
        raise ValueError from None


def _varint(body: bytes, at: int) -> tuple[int, int]:
    number = 0
    for length in range(10):
        number |= (body[at + length] & 127) << 7 * length
        if body[at + length] < 128:
            return number, at + length + 1
    raise ValueError


def _check_objects(objects: int) -> None:
    if objects > MOST_OBJECTS:
        raise Declined(
            413, f"An export may hold about {MOST_OBJECTS:,} values. Send smaller batches."
        )
