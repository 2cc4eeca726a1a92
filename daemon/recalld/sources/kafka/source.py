"""Kafka as a source. The group says which partitions to read; the store says from where."""

import time
from collections.abc import Iterator, Mapping, Sequence, Set

from recalld.config.kafka import Kafka
from recalld.health import Health
from recalld.ingest.ledger import Ledger, Stat
from recalld.ingest.records import Uncounted, refused
from recalld.logs import log
from recalld.sources.kafka.client import ClientError, Consumer, Fetched, Partition, explain
from recalld.sources.kafka.cluster import Cluster, ClusterMonitor, Survey, client_for, place
from recalld.sources.kafka.dead_letters import DeadLetters
from recalld.sources.kafka.registry import Registry, require_format
from recalld.sources.source import BATCH_BYTES, BATCH_RECORDS, Batch, Opening, Source
from recalld.state.store.store import Move, Position, Receipt, Store

_GATHER_SECONDS = 0.2
_PUBLISH_SECONDS = 1
_SHARED_AFTER_SECONDS = 15


def registry_for(settings: Kafka, health: Health) -> Registry | None:
    for topic in settings.topics:
        require_format(topic.format)
    return Registry(settings.schema_registry, health) if settings.schema_registry else None


def opened(opening: Opening) -> Iterator[Source]:
    if opening.config.kafka.topics:
        yield KafkaSource(opening.config.kafka, opening.store, opening.health)


class KafkaSource(Source):
    def __init__(self, settings: Kafka, store: Store, health: Health) -> None:
        self._settings = settings
        self._store = store
        self._health = health
        self._cluster = Cluster(settings)
        self._registry = registry_for(settings, health)
        topic = settings.dead_letter_topic
        self._dead_letters = DeadLetters(settings, topic) if topic else None
        self._monitor = ClusterMonitor(settings, self._registry, health)
        self._consumer: Consumer | None = None
        self._started: Survey | None = None
        """The survey on which reading began; None if it must begin again from the store."""
        self._assigned: set[Partition] = set()
        self._positions: dict[Partition, Position] = {}
        self._paused: set[Partition] = set()
        self._fetched: Sequence[Fetched] = ()
        self._to_report: list[str] = []
        self._published: dict[Partition, int] = {}
        self._published_at = self._complete_at = time.monotonic()
        health.waiting("kafka", "Connecting to Kafka.")

    def poll(self, wait: float) -> Batch | None:
        if self._monitor.fatal:
            raise self._monitor.fatal
        survey = self._monitor.latest
        if survey is None or not self._monitor.reachable:
            time.sleep(wait)
            return None
        try:
            consumer = self._consumer or client_for(self._settings).consumer(self._settings, True)
            self._consumer = consumer
            if self._must_restart(consumer, survey) and (batch := self._start(consumer)):
                return batch
            self._look_after(consumer, survey)
            batch = self._read(consumer, wait)
        except ClientError as error:
            log.debug("Kafka: %s", error)
            # Its own part, since the cluster may answer surveys and still deny the group.
            raise explain(self._settings, error, "consumer") from None
        if self._started:
            self._health.report("consumer", None)
        return batch

    def seal(self, batch: Batch, uncounted: Uncounted, now: int) -> list[Receipt]:
        if self._dead_letters and (letters := refused(batch.records, uncounted)):
            self._dead_letters.send(letters)
            self._health.report("dead_letters", None)
        return []

    def committed(self, batch: Batch) -> None:
        moved = {move.place: move.to for move in batch.moves}
        self._positions = {p: moved.get(place(p), at) for p, at in self._positions.items()}
        for message in self._to_report:
            log.error("%s", message)
        self._fetched = ()
        self._to_report = []

    def rewind(self) -> None:
        if (registry := self._registry) and registry.awaited is not None:
            self._paused |= {
                records.where(at)[0]
                for records in self._fetched
                for at in range(len(records.values))
                if registry.lacks(records, at)
            }
        self._started = None
        self._fetched = ()
        self._to_report = []

    def watermark(self, now: int) -> int | None:
        return self._monitor.watermark(self._store.positions())

    def close(self) -> None:
        self._monitor.close()
        if self._consumer and self._monitor.reachable:
            self._publish(self._consumer)
            self._consumer.close()
        if self._dead_letters:
            self._dead_letters.close()
        self._cluster.close()

    def _must_restart(self, consumer: Consumer, survey: Survey) -> bool:
        if self._paused and self._registry and self._registry.awaited is None:
            self._paused = set()
            self._started = None
        started = self._started
        if started is None or consumer.disturbed:
            return True
        return survey.time > started.time and survey.topics != started.topics

    def _start(self, consumer: Consumer) -> Batch | None:
        """Seek to the stored positions, or return the repairs that must be committed first."""
        self._started = None
        self._positions = {}
        assigned = consumer.assignment()
        self._health.waiting("kafka", "Joining the consumer group." if assigned is None else None)
        if assigned is None:
            return None
        stored = self._store.positions()
        survey = self._cluster.survey()
        batch, self._to_report = repairs(self._settings, assigned, stored, survey)
        if batch.moves:
            return batch
        if assigned != self._assigned:
            log.info("Reading %d of %d partitions.", len(assigned), len(survey.end))
        self._assigned = assigned
        self._started = survey
        self._positions = {p: stored[place(p)] for p in assigned & survey.end.keys()}
        consumer.start({p: at.next for p, at in self._positions.items() if p not in self._paused})
        return None

    def _read(self, consumer: Consumer, wait: float) -> Batch | None:
        fetched = consumer.poll(wait)
        deadline = time.monotonic() + _GATHER_SECONDS
        count = 0
        size = 0
        new = list(fetched)
        while new and not consumer.disturbed:
            count += sum(len(records.values) for records in new)
            size += sum(len(records.values) * len(records.values[-1] or b"") for records in new)
            left = deadline - time.monotonic()
            if count >= BATCH_RECORDS or size >= BATCH_BYTES or left <= 0:
                break
            new = consumer.poll(left)
            fetched += new
        reached = consumer.positions() if self._started else {}
        if consumer.disturbed or self._started is None:
            return None
        moves = [
            Move(place(partition), was, Position(offset, was.mark))
            for partition, offset in reached.items()
            if offset > (was := self._positions[partition]).next
        ]
        if not moves:
            return None
        # Records of a topic that was just made again must not be counted under the old one's id.
        topics = self._cluster.topics(self._started.topics)
        if any(
            topics.get(name, (None,))[0] != was.id for name, was in self._started.topics.items()
        ):
            self._started = None
            return None
        for records in fetched:
            records.decode = self._registry.decode if self._registry else None
            records.stream = records.topic
        self._fetched = fetched
        return Batch(fetched, moves)

    def _look_after(self, consumer: Consumer, survey: Survey) -> None:
        self._health.lag = {
            partition: max(0, survey.end[partition] - at.next)
            for partition, at in self._positions.items()
            if partition in survey.end
        }
        now = time.monotonic()
        if now - self._published_at >= _PUBLISH_SECONDS:
            self._publish(consumer)
        if self._store.shared or self._assigned >= survey.end.keys():
            self._complete_at = now
            self._health.report("group", None)
        elif self._started is None:
            self._complete_at = now
        elif now - self._complete_at > _SHARED_AFTER_SECONDS:
            self._health.report(
                "group",
                f"Another consumer in the group {self._settings.group} has some partitions, so "
                "these counts are partial. Give each SQLite file its own `kafka.group`, or let "
                "the replicas share `state: postgresql://...`.",
            )

    def _publish(self, consumer: Consumer) -> None:
        offsets = {partition: at.next for partition, at in self._positions.items()}
        if offsets and offsets != self._published:
            consumer.publish(offsets)
        self._published, self._published_at = offsets, time.monotonic()


def repairs(
    settings: Kafka, assigned: Set[Partition], stored: Mapping[str, Position], survey: Survey
) -> tuple[Batch, list[str]]:
    """The moves to commit before reading, and what to tell the operator once they are.

    The survey must be newer than `stored`, or another replica's progress looks like truncation.
    """
    moves = list[Move]()
    ledger = Ledger()
    messages = list[str]()

    def report(stat: Stat, topic: str, amount: int, message: str) -> None:
        ledger.add(stat, about=topic, amount=amount)
        messages.append(message)

    for partition, first in survey.first.items():
        topic, number = partition
        name = f"{topic}[{number}]"
        mark = survey.topics[topic].id
        end = survey.end[partition]
        was = stored.get(place(partition))
        start = first
        if was is None:
            # A partition that is added later holds only records sent since, so none is skipped.
            is_new = not any(known.startswith(f"kafka:{topic}:") for known in stored)
            start = end if is_new and settings.start == "latest" else first
        elif partition not in assigned:
            continue
        elif was.mark != mark and was.mark and mark:
            problem = f"{name}: the topic was deleted and made again. Reading it from its start."
            report(
                Stat.RESTARTED, topic, 1, f"{problem} Records left in the old one are not counted."
            )
        elif was.next < first:
            problem = (
                f"{name}: offsets {was.next} to {first - 1} were deleted before they were read"
            )
            report(Stat.LOST, topic, first - was.next, f"{problem}, and are not counted.")
        elif was.next > end:
            start = end
            problem = f"{name}: the log now ends at offset {end}, though {was.next} was reached."
            report(Stat.RESTARTED, topic, 1, f"{problem} Going on from its end.")
        elif was.mark == mark:
            continue
        else:
            start = was.next
        moves.append(Move(place(partition), was, Position(start, mark)))
    return Batch((), moves, ledger), messages
