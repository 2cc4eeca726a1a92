import io
import json
from decimal import Decimal

import fastavro
import pytest
from google.protobuf import message_factory

from recalld.ingest.decoding.avro import avro_decoder
from recalld.ingest.decoding.protobuf import ProtoFiles, protobuf_decoder
from tests.support.engine import NOW, Engine

PROTO = """syntax = "proto3"; package ml;
import "google/protobuf/any.proto"; import "google/protobuf/timestamp.proto";
import "confluent/meta.proto"; import "confluent/type/decimal.proto";
message Event {
  string id = 1 [(confluent.field_meta) = {tags: "PII"}]; int32 answer = 2; int32 prediction = 3;
  int64 timestamp = 4; google.protobuf.Any extra = 5; google.protobuf.Timestamp until = 6;
  confluent.type.Decimal score = 7; repeated Answer others = 8;
}
message Answer { string id = 1; int32 answer = 2; }"""


def record(name, *fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": n, "type": t, **dict(*more)} for n, t, *more in fields],
    }


def written(schema, value):
    fastavro.schemaless_writer(out := io.BytesIO(), schema, value)
    return out.getvalue()


def proto_engine(**config):
    files, decode = ProtoFiles(), protobuf_decoder({"": PROTO})
    files.add("p.proto", PROTO)
    engine = Engine(**config)

    def send(kind="Event", **fields):
        message = message_factory.GetMessageClass(files.pool.FindMessageTypeByName(f"ml.{kind}"))(
            **fields
        )
        value = (
            b"\0\0\0\0\1" + {"Event": b"\0", "Answer": b"\2\2"}[kind] + message.SerializeToString()
        )
        return engine.send(
            value, decode=lambda frame, most: decode(frame.body, frame.message, most)
        )

    return send


def test_a_union_of_references_with_an_invalid_default_is_read():
    said = record("Said", ("prediction", "string", {"default": None}))
    told = record(
        "Told", ("answer", {"type": "bytes", "logicalType": "decimal", "precision": 3, "scale": 1})
    )
    decode = avro_decoder(list(map(json.dumps, [said, told, ["Said", "Told"]])))
    assert decode(b"\0\2a", None, 9) == {"prediction": "a"}
    assert decode(b"\2\2\x0f", None, 9) == {"answer": Decimal("1.5")}


def test_an_avro_field_that_is_not_used_refuses_nothing():
    odd = {"far": ("long", "timestamp-millis"), "day": ("int", "date"), "none": ("string", "uuid")}
    schema = record(
        "R",
        ("answer", "int"),
        ("note", "string"),
        *((n, {"type": t, "logicalType": kind}) for n, (t, kind) in odd.items()),
    )
    plain = record(
        "R", ("answer", "int"), ("note", "bytes"), *((n, t) for n, (t, _) in odd.items())
    )
    body = written(plain, {"answer": 1, "note": b"\xff", "far": 2**62, "day": 2**30, "none": ""})
    assert avro_decoder([json.dumps(schema)])(body, None, 9)["answer"] == 1


def test_an_array_whose_items_take_no_bytes_is_not_read():
    with pytest.raises(ValueError, match="any number"):
        avro_decoder([json.dumps(record("R", ("a", {"type": "array", "items": record("Empty")})))])


def test_proto_text_with_built_in_imports_is_read_past_fields_that_have_no_json():
    extra = {"type_url": "type.googleapis.com/no.Such", "value": b"x"}
    engine = proto_engine()(
        prediction=1, extra=extra, until={"seconds": 2**40}, score={"value": b"\x08", "scale": 1}
    )
    metrics = engine.metrics()
    assert metrics.cells("5m") == {("0", "1"): 1} and metrics("brier") == pytest.approx(0.64)
    assert metrics("last_event_timestamp_seconds", half="answer") == NOW / 1000


def test_a_zero_that_was_never_written_is_not_counted_as_an_answer():
    assert "`unset`" in proto_engine(join={})(id="a", prediction=1).refusals()
    assert proto_engine(join={}, unset=[])(id="a", prediction=1).metrics().cells() == {
        ("0", "1"): 1
    }
    send = proto_engine(join={}, unset=["answer"])
    assert send(id="a").metrics().cells() == {}
    assert send("Answer", id="a", answer=1).metrics().cells() == {("1", "0"): 1}


def test_a_message_that_holds_only_an_answer_may_say_zero():
    engine = proto_engine(join={})("Answer", id="a").send({"id": "a", "prediction": 1})
    assert engine.metrics().cells() == {("0", "1"): 1}


def test_many_empty_messages_are_refused_before_they_are_expanded():
    assert "limits.rows" in proto_engine(limits={"rows": 100})(others=[{}] * 1000).refusals()


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (b"\3\0" + b"x" * 20, "AWS Glue"),
        (b"\xc3\1" + b"x" * 9, "single-object"),
        (b"\0" * 8 + b"\7x", "Apicurio"),
    ],
)
def test_a_wire_format_that_is_not_read_is_named(value, name):
    assert name in Engine().send(value).refusals()
