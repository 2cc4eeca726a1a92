"""OTLP over HTTP, from OpenTelemetry's own exporters."""

import gzip
import json

import yaml
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

LABEL, NAME = "gen_ai.evaluation.score.label", "gen_ai.evaluation.name"
CONFIG = {
    "http": {"ingest": True, "token": "secret"},
    "fields": {"id": "span_id", "model": "service.name", "prediction": "app.intent"}
    | {"answer": LABEL, "reviewer": NAME},
    "where": "app.stage != 'test'",
    "classes": ["refund", "other"],
    "join": {},
    "judges": ["llm"],
}
TOKEN = {"Authorization": "Bearer secret"}


def export(*spans):
    def attributes(given):
        return [{"key": key, "value": {"stringValue": value}} for key, value in given.items()]

    listed = [
        {"spanId": f"{n + 10:016X}", "startTimeUnixNano": "1762041600000000000", "unknown": 1}
        | {"attributes": attributes(own), "events": [{"attributes": attributes(e)} for e in events]}
        for n, (own, *events) in enumerate(spans)
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": listed}]}]}


def test_spans_their_events_and_log_records_meet_and_count_once(run):
    daemon, resource = run(CONFIG).ready(), Resource({"service.name": "router"})
    traces, logs, spans = (
        TracerProvider(resource=resource),
        LoggerProvider(resource),
        InMemorySpanExporter(),
    )
    traces.add_span_processor(SimpleSpanProcessor(spans))
    logs.add_log_record_processor(
        SimpleLogRecordProcessor(OTLPLogExporter(f"{daemon.url}/v1/logs", headers=TOKEN))
    )
    tracer = traces.get_tracer("app")
    for verdict in ("refund", "refund", "other"):
        with tracer.start_as_current_span("route", attributes={"app.intent": "refund"}) as span:
            span.add_event("gen_ai.evaluation.result", {NAME: "llm", LABEL: verdict})
            logs.get_logger("app").emit(attributes={NAME: "ann", LABEL: "refund"})
            tracer.start_span("SELECT", attributes={"db.system": "sqlite", "model": ["a"]}).end()
    tracer.start_span("route", attributes={"app.intent": "other", "app.stage": "test"}).end()
    exporter = OTLPSpanExporter(
        f"{daemon.url}/v1/traces", headers=TOKEN, compression=Compression.Gzip
    )
    for _ in range(2):
        assert exporter.export(spans.get_finished_spans()) is SpanExportResult.SUCCESS
    metrics = daemon.counted(3)
    assert (metrics("accuracy", model="router"), metrics("judged_accuracy")) == (1, 2 / 3)
    assert (metrics("predictions_total"), metrics("passed_over_total"), metrics.refused()) == (
        3,
        8,
        {},
    )


def test_replies_follow_the_specification(run):
    http = run(CONFIG).ready().http
    sent = export([{"app.intent": "refund"}], [{"app.intent": "?"}, {LABEL: "?"}], [{"a": "b"}])
    headers = TOKEN | {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    reply = http.post(
        "/v1/traces", content=gzip.compress(json.dumps(sent).encode()), headers=headers
    )
    assert reply.status_code == 200 and reply.json()["partialSuccess"]["rejectedSpans"] == "1"
    assert "not one of `classes`" in reply.json()["partialSuccess"]["errorMessage"]
    assert http.post("/v1/logs", json={}, headers=TOKEN).json() == {}
    assert http.post("/v1/logs", json={"resourceLogs": [1]}, headers=TOKEN).status_code == 400
    assert http.post("/v1/logs", content=b"a", headers=TOKEN).status_code == 415
    protobuf = {"Content-Type": "application/x-protobuf"}
    for headers, status, words in ((TOKEN, 400, "not an OTLP export"), ({}, 401, "token")):
        reply = http.post("/v1/traces", content=b"\xff", headers=headers | protobuf)
        assert reply.status_code == status and words in Status.FromString(reply.content).message


def test_peek_offers_a_config_that_report_then_counts_an_export_with(cli, tmp_path):
    events = {NAME: "intent", LABEL: "refund"}, {NAME: "tone", LABEL: "polite"}
    sent = export([{"app.prediction": "refund"}, *events], [{"db.system": "sqlite"}])
    (tmp_path / "spans.json").write_text(json.dumps(sent))
    config = yaml.safe_load(cli("peek", "spans.json").out.partition("in the config:")[2])
    metrics = cli("report", "spans.json", "--format", "prometheus", config=config).metrics
    assert (metrics("judged_accuracy"), metrics.refused()) == (1, {})
