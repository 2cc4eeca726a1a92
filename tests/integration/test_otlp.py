"""OTLP over HTTP, from OpenTelemetry's own exporters."""

import gzip
import json

import yaml
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import Link

from tests.support.programs import ROOT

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


def protobuf(daemon, request):
    headers = TOKEN | {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
    return daemon.http.post("/v1/traces", content=gzip.compress(request, 1), headers=headers)


def documented():
    section = (ROOT / "docs" / "judges.md").read_text().partition("## From OpenTelemetry")[2]
    return yaml.safe_load(section.split("```")[1].removeprefix("yaml"))


def test_late_evaluations_from_another_service_meet_their_spans_by_the_documented_config(run):
    daemon, spans = run(documented()).ready(), InMemorySpanExporter()
    tracers = []
    for service in ("router", "evals"):
        provider = TracerProvider(resource=Resource({"service.name": service}))
        provider.add_span_processor(SimpleSpanProcessor(spans))
        tracers.append(provider.get_tracer("app"))
    router, evals = tracers
    for n in range(20):
        (message := router.start_span("publish")).end()
        links = [Link(message.get_span_context())]
        (
            span := router.start_span("route", attributes={"app.intent": "ab"[n % 2]}, links=links)
        ).end()
        verdict = {NAME: "intent", LABEL: "ab"[n % 2]}
        late = evals.start_span(
            "judge", links=[Link(span.get_span_context())], attributes=verdict if n < 10 else {}
        )
        if n >= 10:
            late.add_event("gen_ai.evaluation.result", verdict)
        late.add_event("gen_ai.evaluation.result", {NAME: "politeness", LABEL: "pass"})
        late.end()
    exporter = OTLPSpanExporter(f"{daemon.url}/v1/traces")
    assert exporter.export(spans.get_finished_spans()) is SpanExportResult.SUCCESS
    metrics = daemon.metrics()
    assert (metrics("judged_samples", model="router"), metrics("judged_accuracy")) == (20, 1)
    assert metrics.sum("pairs_total") == metrics.sum("pending", half="answer") == 0


def test_the_collectors_default_batch_counts_and_what_expands_is_refused_in_sight(run):
    daemon, request = run(CONFIG).ready(), ExportTraceServiceRequest()
    resource = request.resource_spans.add()
    for n in range(1000):
        resource.resource.attributes.add(key=f"k8s.label.{n}").value.string_value = "x"
    resource.resource.attributes.add(key="service.name").value.string_value = "router"
    scope = resource.scope_spans.add()
    for n in range(8192):
        span = scope.spans.add(span_id=(n + 1).to_bytes(8))
        span.attributes.add(key="app.intent").value.string_value = "refund"
        span.attributes.add(key="prompt").value.string_value = "x" * 2100
    assert protobuf(daemon, request.SerializeToString()).status_code == 200
    assert daemon.metrics()("predictions_total", model="router") == 8192

    scope.ClearField("spans")
    scope.MergeFromString(b"\x12\x00" * 200_000)
    assert protobuf(daemon, request.SerializeToString()).status_code == 413
    empty = b'{"resourceSpans":[{"scopeSpans":[{"spans":[%b{}]}]}]}' % (b"{}," * 4_000_000)
    headers = TOKEN | {"Content-Type": "application/json"}
    assert daemon.http.post("/v1/traces", content=empty, headers=headers).status_code == 413
    assert daemon.metrics()("refused_requests_total", route="/v1/traces", status="413") == 2
    [shown] = daemon.http.get("/v1/scores").json()["refused_requests"]
    assert (shown["status"], shown["times"]) == (413, 2) and "got 413" in daemon.log()
