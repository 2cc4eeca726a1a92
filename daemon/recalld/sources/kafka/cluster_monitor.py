"""Surveys the cluster on a thread of its own, so that an outage never holds up the loop."""

import threading
from collections.abc import Mapping

from recalld.config.kafka import Kafka
from recalld.errors import Failure, Outage
from recalld.health import Health
from recalld.sources.kafka.cluster import Cluster, Survey, place
from recalld.sources.kafka.registry import Registry
from recalld.store.store import Position

_SECONDS = 2
_MOST_KEPT = 64


class ClusterMonitor:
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
        self.latest, self.reachable = survey, True
        self._health.report("kafka", None)
        self._health.report("topics", survey.problem)
        if survey.problem is None:
            with self._lock:
                if len(self._unreached) >= _MOST_KEPT:
                    self._unreached = self._unreached[::2]
                self._unreached.append(survey)
