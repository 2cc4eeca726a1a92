"""Asks the cluster which partitions there are, and where they begin and end."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from recalld.config.kafka import Kafka
from recalld.errors import Failure, Outage, require_extra
from recalld.health import Health
from recalld.logs import log
from recalld.sources.kafka.client import (
    Admin,
    ClientError,
    ClientLibrary,
    Partition,
    TopicInfo,
    explain,
)
from recalld.sources.kafka.oauth import require_signer
from recalld.sources.kafka.registry import Registry
from recalld.state.store.store import Position

_T = TypeVar("_T")


def client_for(settings: Kafka) -> ClientLibrary:
    require_signer(settings.sasl)
    if settings.client == "librdkafka":
        require_extra("fast", "confluent_kafka", "`client: librdkafka`")
        from recalld.sources.kafka import librdkafka_client

        return librdkafka_client.CLIENT
    from recalld.sources.kafka import python_client

    return python_client.CLIENT


def place(partition: Partition) -> str:
    """The name of a partition's position in the store."""
    return f"kafka:{partition[0]}:{partition[1]}"


@dataclass(frozen=True)
class Survey:
    """The partitions of the topics at one time, with their first and last offsets."""

    time: int
    """Every record sent before this lies under `end`."""
    topics: dict[str, TopicInfo]
    first: dict[Partition, int]
    end: dict[Partition, int]
    problem: str | None
    """Says which topics or partitions are left out."""


class Cluster:
    """Asks Kafka about topics and offsets. One thread uses it, and its methods raise Outage."""

    def __init__(self, settings: Kafka) -> None:
        self._settings = settings
        self._client = client_for(settings)
        self._admin: Admin | None = None

    def topics(self, names: Iterable[str]) -> dict[str, TopicInfo]:
        return self._ask(lambda admin: admin.topics(list(names)))

    def offsets_at(self, partitions: Iterable[Partition], moment: int) -> dict[Partition, int]:
        return self._ask(lambda admin: admin.offsets(partitions, moment))

    def survey(self) -> Survey:
        began = time.time_ns() // 10**6
        names = self._settings.topic_names
        topics = self.topics(names)
        every = {(t, n): led for t, info in topics.items() for n, led in info.has_leader.items()}
        led = [partition for partition in every if every[partition]]
        first = self._ask(lambda admin: admin.offsets(led, "first"))
        end = self._ask(lambda admin: admin.offsets(led, "end"))
        problem = None
        if missing := [name for name in names if name not in topics]:
            problem = " ".join(f"The topic {name} does not exist." for name in missing)
            problem += " Check `kafka.topics`; recalld creates none."
        elif offline := sorted({topic for topic, _ in every.keys() - led}):
            problem = f"A partition of {', '.join(offline)} has no leader."
        return Survey(began, topics, first, end, problem)

    def close(self) -> None:
        if self._admin:
            self._admin.close()
        self._admin = None

    def _ask(self, question: Callable[[Admin], _T]) -> _T:
        try:
            self._admin = self._admin or self._client.admin(self._settings)
            return question(self._admin)
        except ClientError as error:
            log.debug("Kafka: %s", error)
            self.close()
            raise explain(self._settings, error) from None


_SECONDS = 2
_MOST_KEPT = 64


class ClusterMonitor:
    """Surveys the cluster on a thread of its own, for the lag, the watermark and health."""

    def __init__(self, settings: Kafka, registry: Registry | None, health: Health) -> None:
        self.latest: Survey | None = None
        self.reachable = False
        self.fatal: Failure | None = None
        self._cluster = Cluster(settings)
        self._registry = registry
        self._health = health
        self._lock = threading.Lock()
        self._unreached: list[Survey] = []
        self._watermark: int | None = None
        self._stopping = threading.Event()
        threading.Thread(target=self._run, name="cluster monitor", daemon=True).start()

    def watermark(self, committed: Mapping[str, Position]) -> int | None:
        """The time of the latest survey whose ends have all been passed, by any replica."""

        def is_reached(survey: Survey) -> bool:
            return all(
                (at := committed.get(place(partition))) is not None
                and at.mark == survey.topics[partition[0]].id
                and at.next >= end
                for partition, end in survey.end.items()
            )

        with self._lock:
            if reached := next(filter(is_reached, reversed(self._unreached)), None):
                self._watermark = reached.time
                self._unreached = [s for s in self._unreached if s.time > reached.time]
        return self._watermark

    def close(self) -> None:
        self._stopping.set()

    def _run(self) -> None:
        failures = 0
        while not self._stopping.is_set():
            try:
                self._keep(self._cluster.survey())
                failures = 0
            except Outage as outage:
                # One failure may be only a leader on the move.
                failures += 1
                if failures > 1 or not self.reachable:
                    self.reachable = False
                    self._health.report("kafka", str(outage))
            except Failure as failure:
                self.fatal = failure
                return
            if self._registry:
                self._registry.retry()
            self._stopping.wait(0.2 if failures else _SECONDS)
        self._cluster.close()

    def _keep(self, survey: Survey) -> None:
        self.latest = survey
        self.reachable = True
        self._health.report("kafka", None)
        self._health.report("topics", survey.problem)
        if survey.problem is None:
            with self._lock:
                if len(self._unreached) >= _MOST_KEPT:
                    self._unreached = self._unreached[::2]
                self._unreached.append(survey)
