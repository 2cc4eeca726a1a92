"""The adapter for kafka-python."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any, Literal

import kafka
import yaml
from kafka import errors
from kafka.admin import OffsetSpec
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.net.compat import KafkaNetClient
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.record.default_records import DefaultRecordBatch

from recalld.config.kafka import Kafka, Sasl, Tls, client_context
from recalld.errors import ConfigError
from recalld.logs import log
from recalld.sources.kafka import client
from recalld.sources.kafka.client import ClientError, Fetched, Letter, Partition, TopicInfo
from recalld.sources.kafka.oauth import oauth_token

_VALUE, _HEADERS, _TIME = map(attrgetter, ("value", "headers", "timestamp"))
_OPTIONS = kafka.KafkaProducer.DEFAULT_CONFIG | kafka.KafkaConsumer.DEFAULT_CONFIG
_LOST_ITS_PLACE = (
    errors.NoOffsetForPartitionError,
    errors.OffsetOutOfRangeError,
    errors.LogTruncationError,
    errors.IllegalStateError,
)


class _Complaints(logging.Handler):
    """A wrong password or certificate surfaces only as a time-out. The cause is in the log."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.recent: deque[tuple[float, str]] = deque(maxlen=30)

    def emit(self, record: logging.LogRecord) -> None:
        self.recent.append((record.created, self.format(record)))
        log.debug("kafka-python: %s", record.getMessage())


complaints = _Complaints()
logging.getLogger("kafka").addHandler(complaints)
logging.getLogger("kafka").setLevel(logging.WARNING)
logging.getLogger("kafka").propagate = False


def network(**given: object) -> Any:
    """It takes `allow_auto_create_topics`, but does not hand it on."""
    found = KafkaNetClient(**given)
    found.cluster.config["allow_auto_create_topics"] = False
    return found


class _Forgiving(bytearray):
    def __getitem__(self, at: Any) -> Any:
        found = super().__getitem__(at)
        return _Forgiving(found) if isinstance(at, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


_read_strictly = DefaultRecordBatch._read_msg


def _read_record(batch: Any) -> Any:
    """A header whose name is not UTF-8 would else fail every poll, for ever."""
    try:
        return _read_strictly(batch)
    except UnicodeDecodeError:
        batch._buffer = _Forgiving(batch._buffer)
        return _read_strictly(batch)


DefaultRecordBatch._read_msg = _read_record


@contextmanager
def _errors() -> Iterator[None]:
    began = time.time()
    try:
        yield
    except errors.KafkaConfigurationError as error:
        raise ConfigError(f"kafka.options: {error}") from None
    except (errors.KafkaError, OSError) as error:
        causes = [text for when, text in list(complaints.recent) if when >= began]
        raise ClientError(" ".join([repr(error), *causes])) from None


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, sasl: Sasl, tls: Tls | None) -> None:
        self._sasl = sasl
        self._tls = tls

    def token(self) -> str:
        return oauth_token(self._sasl, self._tls)[0]

    def extensions(self) -> dict[str, str]:
        return self._sasl.extensions


def _connect(kind: Any, settings: Kafka, **own: object) -> Any:
    given = {
        "bootstrap_servers": list(settings.bootstrap_servers),
        "client_id": "recalld",
        "kafka_client": network,
        "bootstrap_timeout_ms": client.TIMEOUT * 1000,
        "reconnect_backoff_max_ms": 1000,
        "security_protocol": settings.security_protocol,
        "ssl_context": settings.tls and client_context(settings.tls),
    }
    if sasl := settings.sasl:
        given["sasl_mechanism"] = sasl.spoken
        given["sasl_plain_username"] = sasl.username
        given["sasl_plain_password"] = sasl.password and sasl.password.get_secret_value()
        given["sasl_oauth_token_provider"] = _Tokens(sasl, settings.tls)
    given |= own
    for key, text in settings.options.items():
        name = key.replace(".", "_")
        if name not in _OPTIONS:
            raise ConfigError(f"kafka.options: kafka-python has no option `{key}`.")
        if name in kind.DEFAULT_CONFIG:
            given[name] = _typed(name, text)
    with _errors():
        return kind(**given)


def _typed(name: str, text: str) -> object:
    default = _OPTIONS[name]
    if not (isinstance(default, int | float) or name.endswith(("_bytes", "_ms"))):
        return text
    with suppress(yaml.YAMLError):
        if isinstance(value := yaml.safe_load(text), int | float):
            return value
    raise ConfigError(f"kafka.options: `{name}` takes a number, or true or false.")


class PythonAdmin:
    def __init__(self, settings: Kafka) -> None:
        timeout = client.TIMEOUT * 1000
        self._admin = _connect(kafka.KafkaAdminClient, settings, request_timeout_ms=timeout)

    def topics(self, names: Sequence[str]) -> dict[str, TopicInfo]:
        found = {}
        with _errors():
            for topic in self._admin.describe_topics(list(names)):
                if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
                    raise errors.TopicAuthorizationFailedError(topic["name"])
                if topic["partitions"]:
                    led = {p["partition_index"]: p["leader_id"] >= 0 for p in topic["partitions"]}
                    mark = str(topic.get("topic_id") or "").replace("-", "")
                    found[topic["name"]] = TopicInfo(mark if mark.strip("0") else "", led)
        return found

    def offsets(
        self, partitions: Iterable[Partition], at: Literal["first", "end"] | int
    ) -> dict[Partition, int]:
        spec = OffsetSpec.EARLIEST if at == "first" else OffsetSpec.LATEST if at == "end" else at
        with _errors():
            asked = {kafka.TopicPartition(*partition): spec for partition in partitions}
            found = self._admin.list_partition_offsets(asked)
        return {(each.topic, each.partition): result.offset for each, result in found.items()}

    def close(self) -> None:
        self._admin.close()


class PythonConsumer(kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, settings: Kafka, in_group: bool) -> None:
        self.disturbed = False
        self._in_group = in_group
        self._assigned: set[Partition] | None = None
        self._reading: list[Any] = []
        self._consumer = _connect(
            kafka.KafkaConsumer,
            settings,
            group_id=settings.group if in_group else None,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            session_timeout_ms=client.SESSION_MS,
            heartbeat_interval_ms=client.HEARTBEAT_MS,
            metadata_max_age_ms=client.METADATA_MS,
            max_poll_records=client.POLL_RECORDS,
            fetch_max_bytes=4 * 2**20,
            fetch_max_wait_ms=200,
            metrics_enabled=False,
        )
        if in_group:
            self._consumer.subscribe(settings.topic_names, listener=self)

    # These two run on the thread that sends heartbeats, so they only leave a note.
    def on_partitions_revoked(self, revoked: Any) -> None:
        self._assigned = None
        self.disturbed = True

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._assigned = {(p.topic, p.partition) for p in assigned}
        self.disturbed = True

    def assignment(self) -> set[Partition] | None:
        self.disturbed = False
        self._reading = []
        return self._assigned

    def start(self, offsets: Mapping[Partition, int]) -> None:
        self._reading = [kafka.TopicPartition(*partition) for partition in offsets]
        with self._place_kept():
            if not self._in_group:
                self._consumer.assign(self._reading)
            for partition in self._consumer.assignment():
                self._consumer.seek(partition, offsets.get(partition, 0))
                (self._consumer.resume if partition in offsets else self._consumer.pause)(partition)

    def poll(self, wait: float) -> list[Fetched]:
        with self._place_kept():
            if self._in_group and self._assigned is None:
                # kafka-python 3.0.13 drops a join that ends between two polls, and may then read
                # nothing for ever. Wait for the join here, and ask again if it was dropped.
                coordinator = self._consumer._coordinator
                coordinator.request_rejoin()
                coordinator.ensure_active_group(timeout_ms=1000)
                return []
            fetched = self._consumer.poll(wait * 1000)
            return [_fetched(p.topic, p.partition, got) for p, got in fetched.items()]
        return []

    def positions(self) -> dict[Partition, int]:
        with self._place_kept():
            found = {(p.topic, p.partition): self._consumer.position(p, 0) for p in self._reading}
            if None not in found.values():
                return found
        self.disturbed = True
        return {}

    def publish(self, offsets: Mapping[Partition, int]) -> None:
        with suppress(errors.KafkaError):
            self._consumer.commit_async(
                {
                    kafka.TopicPartition(*partition): kafka.OffsetAndMetadata(offset, "", -1)
                    for partition, offset in offsets.items()
                }
            )

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=1500)

    @contextmanager
    def _place_kept(self) -> Iterator[None]:
        with _errors():
            try:
                yield
            except _LOST_ITS_PLACE:
                self.disturbed = True
            except (KeyError, ValueError):
                # The partition was taken away in the middle of the call.
                if not self.disturbed:
                    raise


def _fetched(topic: str, number: int, messages: list[Any]) -> Fetched:
    def where(at: int) -> tuple[Partition, int]:
        return (topic, number), messages[at].offset

    return Fetched(
        list(map(_VALUE, messages)),
        client.place_of(where),
        topic,
        times=lambda: list(map(_TIME, messages)),
        key=lambda at: messages[at].key,
        headers=(lambda at: messages[at].headers) if any(map(_HEADERS, messages)) else None,
        where=where,
    )


class PythonProducer:
    def __init__(self, settings: Kafka) -> None:
        self._producer = _connect(
            kafka.KafkaProducer,
            settings,
            acks="all",
            # An idempotent producer fails every send after one that was too large.
            enable_idempotence=False,
            max_block_ms=client.TIMEOUT * 1000,
            max_request_size=settings.request_bytes,
        )

    def send(self, topic: str, letters: Sequence[Letter]) -> list[int]:
        sending = {}
        too_large = []
        with _errors():
            for at, (key, value, headers) in enumerate(letters):
                try:
                    given = [(name, text or b"") for name, text in headers]
                    sending[at] = self._producer.send(topic, value or b"", key, given)
                except errors.MessageSizeTooLargeError:
                    too_large.append(at)
            # Not `flush`, which fails if a batch is split for its size.
            for at, sent in sending.items():
                try:
                    sent.get(3 * client.TIMEOUT)
                except errors.MessageSizeTooLargeError:
                    too_large.append(at)
        return too_large

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._producer.close(timeout=0.5)


CLIENT = client.ClientLibrary(PythonAdmin, PythonConsumer, PythonProducer)
