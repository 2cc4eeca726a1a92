"""The adapter for librdkafka, through confluent-kafka."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import filterfalse
from typing import Any, Literal

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Message, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from recalld.config.kafka import Kafka
from recalld.errors import ConfigError
from recalld.ingest.records import NOT_TEXT
from recalld.sources.kafka import client
from recalld.sources.kafka.client import ClientError, Fetched, Letter, Partition, TopicInfo
from recalld.sources.kafka.oauth import oauth_token

_quiet = logging.getLogger("recalld.librdkafka")
_quiet.propagate = False
_quiet.addHandler(logging.NullHandler())


class _Connection:
    def __init__(self, kind: Any, settings: Kafka, own: dict[str, object]) -> None:
        self._complaints: deque[str] = deque(maxlen=10)
        given: dict[str, object] = {
            "bootstrap.servers": ",".join(settings.bootstrap_servers),
            "client.id": "recalld",
            "security.protocol": settings.security_protocol,
            "reconnect.backoff.max.ms": 1000,
            "allow.auto.create.topics": False,
            "error_cb": lambda error: self._complaints.append(error.str()),
            "logger": _quiet,
        }
        if tls := settings.tls:
            given["ssl.ca.location"] = str(tls.ca or "probe")
            given["ssl.certificate.location"] = tls.cert and str(tls.cert)
            given["ssl.key.location"] = tls.cert and str(tls.key or tls.cert)
            given["ssl.key.password"] = tls.key_password and tls.key_password.get_secret_value()
        if sasl := settings.sasl:
            given["sasl.mechanism"] = sasl.spoken
            if sasl.spoken == "OAUTHBEARER":
                # A failure inside the callback would be a bare time-out.
                oauth_token(sasl, settings.tls)
                given["oauth_cb"] = lambda _: (
                    *oauth_token(sasl, settings.tls),
                    "",
                    sasl.extensions,
                )
            else:
                given["sasl.username"] = sasl.username
                given["sasl.password"] = sasl.password and sasl.password.get_secret_value()
        given |= own | {key.replace("_", "."): text for key, text in settings.options.items()}
        # Vendors' guides give the limit under the Java client's name.
        if (most := given.pop("max.request.size", None)) and isinstance(self, RdProducer):
            given["message.max.bytes"] = most
        try:
            self._client = kind({key: value for key, value in given.items() if value is not None})
        except KafkaException as error:
            raise ConfigError(f"kafka: {error.args[0].str()}") from None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (KafkaException, TimeoutError) as error:
            if not isinstance(self, RdConsumer):
                self._client.poll(0)  # delivers the causes to `error_cb`
            raise ClientError(" ".join([str(error), *self._complaints])) from None
        finally:
            self._complaints.clear()


class RdAdmin(_Connection):
    def __init__(self, settings: Kafka) -> None:
        super().__init__(AdminClient, settings, {})

    def topics(self, names: Sequence[str]) -> dict[str, TopicInfo]:
        found = {}
        with self._errors():
            self._client.poll(0)  # renews an OAuth token
            asked = self._client.describe_topics(
                TopicCollection(list(names)), request_timeout=client.TIMEOUT
            )
            for name, future in asked.items():
                error = future.exception()
                if not (error and error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART):
                    topic = future.result()
                    bits = topic.topic_id.get_most_significant_bits() % 2**64 << 64
                    bits += topic.topic_id.get_least_significant_bits() % 2**64
                    led = {p.id: bool(p.leader) and p.leader.id >= 0 for p in topic.partitions}
                    found[name] = TopicInfo(f"{bits:032x}" if bits else "", led)
        return found

    def offsets(
        self, partitions: Iterable[Partition], at: Literal["first", "end"] | int
    ) -> dict[Partition, int]:
        specs: Any = OffsetSpec
        named = {"first": specs.earliest, "end": specs.latest}
        spec = specs.for_timestamp(at) if isinstance(at, int) else named[at]()
        asked = {TopicPartition(*partition): spec for partition in partitions}
        with self._errors():
            found = (
                self._client.list_offsets(asked, request_timeout=client.TIMEOUT) if asked else {}
            )
            return {(p.topic, p.partition): future.result().offset for p, future in found.items()}

    def close(self) -> None:
        """The client has no way to be closed but to be dropped."""
        self._client = None


class RdConsumer(_Connection):
    def __init__(self, settings: Kafka, in_group: bool) -> None:
        own: dict[str, object] = {
            "group.id": settings.group,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
            "partition.assignment.strategy": "roundrobin",
            "session.timeout.ms": client.SESSION_MS,
            "heartbeat.interval.ms": client.HEARTBEAT_MS,
            "topic.metadata.refresh.interval.ms": client.METADATA_MS,
            # The end of a partition is the only sign that transaction markers were passed.
            "enable.partition.eof": True,
            "check.crcs": True,
            "fetch.wait.max.ms": 200,
            "fetch.min.bytes": 65536,
            "fetch.max.bytes": 2**20,
            "max.partition.fetch.bytes": 2**18,
            "queued.min.messages": 20_000,
            "queued.max.messages.kbytes": 8192,
            "fetch.queue.backoff.ms": 10,
        }
        super().__init__(confluent_kafka.Consumer, settings, own)
        self.disturbed = False
        self._assigned: set[Partition] | None = None
        self._positions: dict[Partition, int] = {}
        self._topics: list[str] = []
        if in_group:
            self._client.subscribe(
                settings.topic_names, on_assign=self._on_assign, on_revoke=self._on_revoke
            )

    def _on_assign(self, consumer: Any, assigned: list[TopicPartition]) -> None:
        self._assigned = {(p.topic, p.partition) for p in assigned}
        self.disturbed = True
        consumer.assign([])

    def _on_revoke(self, consumer: Any, revoked: list[TopicPartition]) -> None:
        self._assigned = None
        self.disturbed = True

    def assignment(self) -> set[Partition] | None:
        self.disturbed = False
        self._positions = {}
        return self._assigned

    def start(self, offsets: Mapping[Partition, int]) -> None:
        self._positions, self._topics = dict(offsets), sorted({topic for topic, _ in offsets})
        with self._errors():
            self._client.assign([TopicPartition(*p, offset) for p, offset in offsets.items()])

    def poll(self, wait: float) -> list[Fetched]:
        with self._errors():
            messages = self._client.consume(client.POLL_RECORDS, wait)
            if any(map(Message.error, messages)):
                for event in filter(Message.error, messages):
                    self._note(event)
                messages = list(filterfalse(Message.error, messages))
        by_topic = dict.fromkeys(self._topics, messages)
        if len(by_topic) > 1:
            by_topic = {topic: [] for topic in self._topics}
            for message in messages:
                by_topic.setdefault(message.topic(), []).append(message)
        for topic, own in by_topic.items():
            ends = own if len(self._positions) > 1 else own[-1:]
            for number, last in dict(zip(map(Message.partition, ends), ends, strict=True)).items():
                self._reach((topic, number or 0), last.offset() + 1)
        return [_fetched(topic, own) for topic, own in by_topic.items() if own]

    def _note(self, event: Any) -> None:
        code = event.error().code()
        if code == KafkaError._PARTITION_EOF:
            self._reach((event.topic(), event.partition()), event.offset())
        elif code in (KafkaError._AUTO_OFFSET_RESET, KafkaError._MAX_POLL_EXCEEDED):
            self.disturbed = True
        elif code not in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION):
            raise KafkaException(event.error())

    def _reach(self, partition: Partition, offset: int) -> None:
        if partition in self._positions:
            self._positions[partition] = max(offset, self._positions[partition])

    def positions(self) -> dict[Partition, int]:
        return dict(self._positions)

    def publish(self, offsets: Mapping[Partition, int]) -> None:
        with suppress(KafkaException):
            self._client.commit(offsets=[TopicPartition(*p, at) for p, at in offsets.items()])

    def close(self) -> None:
        with suppress(KafkaException):
            self._client.close()


def _fetched(topic: str, messages: list[Any]) -> Fetched:
    def where(at: int) -> tuple[Partition, int]:
        return (topic, messages[at].partition()), messages[at].offset()

    headers = _headers(messages)
    return Fetched(
        list(map(Message.value, messages)),
        client.place_of(where),
        topic,
        times=lambda: [time for _, time in map(Message.timestamp, messages)],
        key=lambda at: messages[at].key(),
        headers=headers.__getitem__ if any(headers) else None,
        where=where,
    )


def _headers(messages: list[Any]) -> list[Any]:
    found: list[Any] = []
    unread = iter(messages)
    while len(found) < len(messages):
        try:
            found += map(Message.headers, unread)
        except (SystemError, UnicodeDecodeError):
            # A name is not UTF-8. The message now holds a half-made list, so never ask it again.
            found.append([(NOT_TEXT, None)])
    return found


class RdProducer(_Connection):
    def __init__(self, settings: Kafka) -> None:
        own: dict[str, object] = {
            "acks": "all",
            "message.max.bytes": settings.request_bytes,
            "message.timeout.ms": 2000 * client.TIMEOUT,
        }
        super().__init__(confluent_kafka.Producer, settings, own)

    def send(self, topic: str, letters: Sequence[Letter]) -> list[int]:
        failed: dict[int, Any] = {}

        def delivered(at: int, error: Any, message: object) -> None:
            if error:
                failed[at] = error

        with self._errors():
            for at, (key, value, headers) in enumerate(letters):
                try:
                    done = partial(delivered, at)
                    self._client.produce(topic, value, key, headers=list(headers), on_delivery=done)
                except KafkaException as error:
                    failed[at] = error.args[0]
            self._client.flush()
            for problem in failed.values():
                if problem.code() != KafkaError.MSG_SIZE_TOO_LARGE:
                    raise KafkaException(problem)
        return list(failed)

    def close(self) -> None:
        self._client.purge()


CLIENT = client.ClientLibrary(RdAdmin, RdConsumer, RdProducer)
