"""Records written by confluent-kafka's own serializers, with a stand-in for the registry."""

import json
import ssl
from base64 import b64decode
from datetime import UTC, datetime
from urllib.parse import unquote, urlsplit
from uuid import UUID

import pytest
import trustme
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
    timestamp_pb2,
)

from recalld.config import kafka
from recalld.errors import Outage
from recalld.health import Health
from recalld.sources.kafka.client import ClientError
from recalld.sources.kafka.oauth import oauth_token
from recalld.sources.kafka.registry import Registry
from tests.support.daemon import kafka_config
from tests.support.engine import NOW, Engine, pair
from tests.support.monitoring import serving

AVRO = {
    "type": "record",
    "name": "Pair",
    "fields": [
        {"name": "model", "type": "string"},
        {"name": "answer", "type": ["null", {"type": "enum", "name": "E", "symbols": ["a", "b"]}]},
        {"name": "prediction", "type": "string"},
        {"name": "timestamp", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    ],
}
SHARED_PROTO = """name: "shared.proto" package: "ml" syntax: "proto3"
enum_type {name: "Verdict" value {name: "HAM" number: 0} value {name: "SPAM" number: 1}}"""
PROTO = """name: "pair.proto" package: "ml" syntax: "proto3"
dependency: ["shared.proto", "google/protobuf/timestamp.proto"]
message_type {name: "Other"}
message_type {name: "Outer" nested_type {name: "Pair"
  field {name: "model" number: 1 type: TYPE_STRING}
  field {name: "y_true" number: 2 type: TYPE_ENUM type_name: ".ml.Verdict"}
  field {name: "y_pred" number: 3 type: TYPE_ENUM type_name: ".ml.Verdict"}
  field {name: "timestamp" number: 4 type: TYPE_MESSAGE
    type_name: ".google.protobuf.Timestamp"}}}"""


class StandIn:
    """The calls of the documented REST API that serializers and recalld make."""

    def __init__(self):
        self.schemas, self.subjects, self.fetches, self.down = [], {}, 0, False

    def __call__(self, method, path, headers, body):
        parts = [unquote(part) for part in urlsplit(path).path.strip("/").split("/")]
        if self.down:
            return 503, b"{}"
        if headers["Authorization"] != "Basic bWU6cHc=":
            return 401, b"{}"
        if parts[0] == "subjects" and method == "GET" and "deleted=true" not in path:
            return 404, b'{"error_code": 40401}'  # every reference is soft-deleted
        if parts[:2] == ["schemas", "guids"]:
            parts = ["schemas", "ids", UUID(parts[2]).int]
        if parts[:5] == ["apis", "registry", "v2", "ids", "globalIds"]:
            return 200, self.schemas[int(parts[5]) - 100]["schema"].encode()
        if method == "POST" and parts[0] == "subjects":
            if parts[1] not in self.subjects:
                self.schemas.append(json.loads(body))
                self.subjects[parts[1]] = len(self.schemas)
            number = self.subjects[parts[1]]
        elif parts[0] == "subjects":
            number = self.subjects[parts[1]]
        else:
            self.fetches += 1
            number = int(parts[2]) if parts[:2] == ["schemas", "ids"] else 0
        if not 0 < number <= len(self.schemas):
            return 404, b'{"error_code": 40403, "message": "Schema not found"}'
        schema = self.schemas[number - 1] | {"id": number, "version": 1, "subject": parts[1]}
        schema["guid"] = str(UUID(int=number))
        if schema.get("schemaType") == "PROTOBUF" and method == "GET" and "=serialized" not in path:
            schema["schema"] = 'syntax = "proto3";'  # as text, unless the descriptor is asked for
        return 200, json.dumps(schema).encode()


@pytest.fixture
def registry():
    with serving(stand_in := StandIn()) as url:
        stand_in.settings = {"url": url, "username": "me", "password": "pw"}
        stand_in.client = SchemaRegistryClient({"url": url, "basic.auth.user.info": "me:pw"})
        yield stand_in


def serialize(kind, schema, registry, subject, value, headers=None):
    arguments = (
        (registry.client, json.dumps(schema))
        if kind is AvroSerializer
        else (schema, registry.client)
    )
    settings = {"subject.name.strategy.type": "TOPIC"}
    settings |= {} if headers is None else {"schema.id.serializer": header_schema_id_serializer}
    return kind(*arguments, conf=settings)(
        value, SerializationContext(subject, MessageField.VALUE, headers)
    )


def avro(registry, headers=None):
    event = pair("a", "b", model="avro", timestamp=datetime.fromtimestamp(NOW / 1000, UTC))
    return serialize(AvroSerializer, AVRO, registry, "avro", event, headers)


def protobuf(registry, headers=None):
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for text in (SHARED_PROTO, PROTO):
        file = text_format.Parse(text, descriptor_pb2.FileDescriptorProto())
        pool.AddSerializedFile(file.SerializeToString())
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("ml.Outer.Pair"))
    message = kind(
        model="protobuf", y_true="SPAM", y_pred="HAM", timestamp={"seconds": NOW // 1000}
    )
    return serialize(ProtobufSerializer, kind, registry, "protobuf", message, headers)


def test_avro_protobuf_and_json_schema_are_read_and_schemas_are_cached(
    broker, run, registry, client
):
    topic, letters = broker.topic(), broker.topic()
    as_json = serialize(
        JSONSerializer, '{"title": "P"}', registry, "json", pair(1, 0, model="json")
    )
    good = [avro(registry), protobuf(registry), as_json]
    broker.send(topic, [*good * 20, good[0][:8], b"\0\0\0\1\0unknown", b"\0\0\0\1\0again"])
    more = {"schema_registry": registry.settings, "dead_letter_topic": letters}
    metrics = run({"kafka": kafka_config(broker, topic, client=client, **more)}).counted(60)
    assert metrics.cells(model="avro") == {("a", "b"): 20}
    assert metrics.cells(model="protobuf") == {("SPAM", "HAM"): 20}
    assert metrics.cells(model="json") == {("1", "0"): 20}
    for model in ("avro", "protobuf"):
        assert metrics("last_event_timestamp_seconds", model=model, half="answer") == NOW / 1000
    assert metrics.refused() == {"malformed": 1, "unknown_schema": 2}
    assert broker.ends(letters) == {0: 3} and registry.fetches == 5


def test_a_registry_outage_pauses_only_its_partition_and_refuses_nothing(
    broker, run, registry, client
):
    topic = broker.topic(2)
    broker.send(topic, [avro(registry)] * 5, partition=0)
    broker.send(topic, [pair(1, 1)] * 3, partition=1)
    registry.down = True
    daemon = run(
        {"kafka": kafka_config(broker, topic, client=client, schema_registry=registry.settings)}
    )
    daemon.unready_because("Schema Registry")
    daemon.counted(3)
    registry.down = False
    assert daemon.counted(8).refused() == {}
    daemon.ready()


def test_check_names_wrong_registry_credentials(cli, registry):
    result = cli(
        "check", config={"kafka": {"schema_registry": registry.settings | {"password": "no"}}}
    )
    assert result.status == 1 and "credentials were refused" in result.err


@pytest.mark.parametrize("write", [avro, protobuf])
def test_a_schema_is_found_by_confluents_header(registry, write):
    value = write(registry, headers := [])
    decode = Registry(kafka.RegistrySettings(**registry.settings), Health()).decode
    assert (
        Engine().send(value, headers=lambda at: headers, decode=decode).metrics().sum("pairs_total")
        == 1
    )


@pytest.mark.parametrize(
    ("path", "name", "number"), [("/apis/ccompat/v7", "globalId", 100), ("", "contentId", 1)]
)
def test_a_schema_is_found_by_apicurios_header(registry, path, name, number):
    value, headers = avro(registry)[5:], [(f"apicurio.value.{name}", number.to_bytes(8))]
    settings = registry.settings | {"url": registry.settings["url"] + path}
    decode = Registry(kafka.RegistrySettings(**settings), Health()).decode
    assert Engine().send(value, headers=lambda at: headers, decode=decode).metrics().cells() == {
        ("a", "b"): 1
    }


def test_a_registry_that_serves_only_proto_text_is_read():
    texts = {
        "/schemas/ids/1": 'syntax = "proto3"; import "v.proto";'
        " message P { V answer = 1; V prediction = 2; }",
        "/subjects/v/versions/1": 'syntax = "proto3"; enum V { HAM = 0; SPAM = 1; }',
    }

    def answer(method, path, headers, body):
        text = texts[urlsplit(path).path]
        references = [{"name": "v.proto", "subject": "v", "version": 1}] * ("import" in text)
        return 200, json.dumps(
            {"schemaType": "PROTOBUF", "schema": text, "references": references}
        ).encode()

    with serving(answer) as url:
        engine = Engine().send(
            b"\0\0\0\0\1\0\x08\1", decode=Registry(kafka.RegistrySettings(url=url), Health()).decode
        )
    assert engine.metrics().cells() == {("SPAM", "HAM"): 1}


@pytest.mark.parametrize("value", [b"\0\xff\0\0\1x", b"\0\0\0\0\7x", b"\1" + bytes(16) + b"x"])
@pytest.mark.parametrize("is_up", [True, False])
def test_a_plain_404_refuses_a_record_only_if_it_is_the_registrys_own(value, is_up):
    def answer(method, path, headers, body):
        return (200, b'["AVRO"]') if is_up and path == "/schemas/types" else (404, b"Not Found")

    with serving(answer) as url:
        reader = Registry(kafka.RegistrySettings(url=url), Health())
        refused = Engine().send(value, decode=reader.decode).metrics().refused()
    if is_up or value[1] == 0xFF:
        assert (refused, reader.awaited) == ({"unknown_schema": 1}, None)
    else:
        assert refused == {} and reader.awaited


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (
            'syntax = "proto3"; message P { int32 answer = 1; int32 prediction = 2; }',
            b"\x08\1\x10\1",
        ),
        ('{"type": "object"}', b'{"answer": 1, "prediction": 1}'),
    ],
)
def test_apicurio_does_not_say_what_kind_a_schema_is(schema, value):
    headers = [("apicurio.value.globalId", (5).to_bytes(8)), ("apicurio.value.msgType", b"P")]
    with serving(lambda *_: (200, schema.encode())) as url:
        reader = Registry(kafka.RegistrySettings(url=f"{url}/apis/ccompat/v7"), Health())
        engine = Engine().send(value, headers=lambda at: headers, decode=reader.decode)
    assert engine.metrics().cells() == {("1", "1"): 1}


def test_the_registrys_token_is_shared_and_fetched_anew_once_it_is_refused():
    logins, accepted = [], ["Bearer 1"]

    def answer(method, path, headers, body):
        if method == "POST":
            logins.append(b64decode(headers["Authorization"][6:]))
            return 200, json.dumps({"access_token": str(len(logins)), "expires_in": 600}).encode()
        sent = [headers[name] for name in ("target-sr-cluster", "Confluent-Identity-Pool-Id")]
        return (200 if [headers["Authorization"], *sent] == [*accepted, "c", "p"] else 401), b"[]"

    with serving(answer) as url:
        extensions = {"logicalCluster": "c", "identityPoolId": "p"}
        login = {"token_url": url, "username": "me", "password": "a+b:c", "extensions": extensions}
        reader = Registry(kafka.RegistrySettings(url=url, **login), Health())
        reader.check()
        reader.check()
        accepted[0] = "Bearer 2"
        with pytest.raises(Outage, match="refused"):
            reader.check()
        reader.check()
    assert logins == [b"me:a%2Bb%3Ac"] * 2


def test_the_token_server_may_have_a_certificate_from_the_teams_own_ca(tmp_path):
    ca, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(context)
    ca.cert_pem.write_to_path(path := tmp_path / "ca.pem")
    with serving(lambda *_: (200, b'{"access_token": "t"}'), context) as url:
        login = kafka.Login(token_url=url, username="me", password="pw")
        with pytest.raises(ClientError):
            oauth_token(login, None)
        assert oauth_token(login, kafka.Tls(ca=path))[0] == "t"
