"""A throwaway single-node Apache Kafka. `python -m tests.support.broker [PORT]` runs one."""

import contextlib
import fcntl
import logging
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import kafka
from filelock import FileLock
from kafka.admin import OffsetSpec

from tests.support.programs import (
    Program,
    Unavailable,
    find,
    free_port,
    has_docker,
    jars,
    on_loopback,
    until,
)

IMAGE = "apache/kafka:4.1.1"
POM = Path(__file__).with_name("kafka_jars") / "pom.xml"
logging.getLogger("kafka").addHandler(logging.NullHandler())


class Broker:
    """`listeners` maps more protocols to ports. Files that `settings` name go in `folder`."""

    def __init__(self, folder, port=None, listeners=None, settings=None, users=None):
        self.folder, self.port = Path(folder), port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._ports = {"PLAINTEXT": self.port, **(listeners or {})}
        self._users = users or {}
        self._program = self._container = None
        host, controller = "0.0.0.0" if has_docker() else "127.0.0.1", free_port()
        self._settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": ",".join(f"{n}://{host}:{p}" for n, p in self._ports.items())
            + f",CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": ",".join(
                f"{n}://127.0.0.1:{p}" for n, p in self._ports.items()
            ),
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": ",".join(f"{n}:{n}" for n in self._ports)
            + ",CONTROLLER:PLAINTEXT",
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "log.dirs": "/tmp/kafka-data" if has_docker() else self.folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.backoff.ms": 500,
            "log.cleaner.dedupe.buffer.size": 2**24,
            **(settings or {}),
        }

    def __enter__(self):
        properties = self.folder / "server.properties"
        properties.write_text("".join(f"{k}={v}\n" for k, v in self._settings.items()))
        formatting = ["format", "-g", "-t", uuid.uuid4().hex[:22], "-c", str(properties)]
        for name, password in self._users.items():
            formatting += ["--add-scram", f"SCRAM-SHA-512=[name={name},password={password}]"]
        if has_docker():
            self._run_container(formatting, properties)
        else:
            java = [find("java"), "-Xmx768m", "-XX:+UseSerialGC", "-cp", jars(POM)]
            java += ["-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
            java += ["-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"]
            tool = [*java, "kafka.tools.StorageTool", *formatting]
            subprocess.run(tool, check=True, capture_output=True)
            log = self.folder / "kafka.log"
            self._program = Program([*java, "kafka.Kafka", properties], log).start()
        try:
            self._wait()
        except BaseException:
            self.__exit__()
            raise
        return self

    def _run_container(self, formatting, properties):
        import shlex

        from testcontainers.core.container import DockerContainer

        self.folder.chmod(0o755)
        script = f"/opt/kafka/bin/kafka-storage.sh {shlex.join(formatting)}"
        script += f" && exec /opt/kafka/bin/kafka-server-start.sh {properties}"
        container = DockerContainer(IMAGE).with_command(["bash", "-c", script])
        container.with_volume_mapping(self.folder, str(self.folder))
        for port in self._ports.values():
            on_loopback(container, port, port)
        self._container = container.start()

    def __exit__(self, *_):
        (self._container.stop if self._container else self._program.kill)()

    def stop(self):
        if self._container:
            self._container.get_wrapped_container().stop()
        else:
            self._program.stop()

    def start(self):
        (self._container.get_wrapped_container() if self._container else self._program).start()
        self._wait()

    def _wait(self):
        def answers():
            with self.admin() as admin:
                return admin.list_topics() is not None

        until(answers, 120, self._program and self._program.log)

    def admin(self):
        return contextlib.closing(
            kafka.KafkaAdminClient(
                bootstrap_servers=self.address,
                bootstrap_timeout_ms=3000,
                reconnect_backoff_max_ms=200,
            )
        )

    def producer(self, **options):
        options = {"linger_ms": 20, "batch_size": 2**18, "reconnect_backoff_max_ms": 500} | options
        return contextlib.closing(kafka.KafkaProducer(bootstrap_servers=self.address, **options))

    def topic(self, partitions=1, name=None, configs=None):
        name = name or f"events-{uuid.uuid4().hex[:8]}"
        with self.admin() as admin:
            wanted = {"num_partitions": partitions, "replication_factor": 1}
            admin.create_topics({name: wanted | {"configs": configs or {}}})
        until(lambda: len(self.ends(name)) == partitions)
        return name

    def ends(self, topic):
        with self.admin() as admin:
            numbers = [
                p["partition_index"] for p in admin.describe_topics([topic])[0]["partitions"]
            ]
            asked = {kafka.TopicPartition(topic, n): OffsetSpec.LATEST for n in numbers}
            return {p.partition: at.offset for p, at in admin.list_partition_offsets(asked).items()}

    def send(self, topic, values, partition=None, **options):
        """Values are bytes, None, or anything that is sent as JSON."""
        import confluent_kafka
        import msgspec

        settings = {"bootstrap.servers": self.address, "enable.idempotence": True, "log_level": 0}
        settings |= {"sticky.partitioning.linger.ms": 0, "compression.type": "lz4"}
        producer, failures = confluent_kafka.Producer(settings), []
        options |= {} if partition is None else {"partition": partition}
        for number, value in enumerate(values, 1):
            raw = value if isinstance(value, bytes | None) else msgspec.json.encode(value)
            producer.produce(
                topic, raw, on_delivery=lambda e, _: e and failures.append(e), **options
            )
            if number % 50_000 == 0:
                producer.flush()
        assert producer.flush(120) == 0 and not failures, failures[:1]


@contextlib.contextmanager
def shared_broker(folder):
    """One for all of pytest's workers. The first to ask starts it, and waits for the last."""
    port, turn = folder / "kafka-port", FileLock(folder / "kafka.lock")
    with (folder / "kafka-users").open("w") as users, contextlib.ExitStack() as own:
        with turn:
            fcntl.flock(users, fcntl.LOCK_SH)
            if is_first := not port.exists():
                started = own.enter_context(Broker(tempfile.mkdtemp(dir=folder)))
                port.write_text(str(started.port))
            broker = Broker(folder, int(port.read_text()))
        yield broker
        if is_first:
            fcntl.flock(users, fcntl.LOCK_EX)
            port.unlink()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    port = int(sys.argv[1]) if sys.argv[1:] else 9092
    try:
        with tempfile.TemporaryDirectory() as folder, Broker(folder, port) as broker:
            broker.topic(3, "predictions")
            print(f"Kafka is on {broker.address}, with the topic `predictions`. Ctrl-C ends it.")
            sys.stdout.flush()
            with contextlib.suppress(KeyboardInterrupt):
                signal.pause()
    except Unavailable as missing:
        sys.exit(f"{missing}. Without Docker, this needs Java 17 or later and Maven.")
