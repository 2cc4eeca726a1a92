"""Kafka for `peek`, `init` and `state rewind`, read outside the group so that no offset moves."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import closing

from recalld.config.kafka import Kafka
from recalld.config.values import wall_clock
from recalld.errors import ConfigError, Failure
from recalld.health import Health
from recalld.ingest.parsing.times import EARLIEST_LIKELY, milliseconds
from recalld.ingest.records import Uncounted
from recalld.names import show
from recalld.sources.kafka.client import ClientError, Fetched, explain
from recalld.sources.kafka.cluster import Cluster, client_for, place
from recalld.sources.kafka.source import registry_for
from recalld.state.store.store import Move, Position

_SECONDS = 10


def latest_records(settings: Kafka, most: int) -> list[Fetched]:
    """Up to about `most` from each topic. On empty topics it waits a little for some to come."""
    registry = registry_for(settings, Health())
    with closing(Cluster(settings)) as cluster:
        survey = cluster.survey()
    if survey.problem:
        raise Failure(survey.problem)
    # Transaction markers take offsets too, so reach further back than `most`.
    starts = {p: max(first, survey.end[p] - 2 * most) for p, first in survey.first.items()}
    found: dict[str | None, Fetched] = {}
    deadline = time.monotonic() + _SECONDS
    try:
        with closing(client_for(settings).consumer(settings, False)) as consumer:
            consumer.start(starts)
            while time.monotonic() < deadline and len(found) < len(settings.topics):
                for records in consumer.poll(0.5):
                    records.decode = registry.decode if registry else None
                    found.setdefault(records.topic, records)
    except ClientError as error:
        raise explain(settings, error) from None
    return list(found.values())


def rewinding(
    settings: Kafka, targets: Sequence[str], stored: Mapping[str, Position]
) -> list[Move]:
    """Later targets overrule earlier ones. A partition that none names goes to its first record."""
    with closing(Cluster(settings)) as cluster:
        survey = cluster.survey()
        if survey.problem:
            raise Failure(survey.problem)
        offsets = dict(survey.first)
        for target in targets:
            if named := re.fullmatch(r"([\w.-]+):([0-9]+):([0-9]+)", target):
                partition = (named[1], int(named[2]))
                offset = int(named[3])
                if partition in offsets:
                    first, end = survey.first[partition], survey.end[partition]
                    if not first <= offset <= end:
                        raise ConfigError(f"{target}: the partition has offsets {first} to {end}.")
                    offsets[partition] = offset
                    continue
            if target != "earliest":
                [moment] = milliseconds([target], Uncounted(), wall_clock())
                if not moment >= EARLIEST_LIKELY:
                    raise ConfigError(
                        f"{show(target)} is not `earliest`, a time, or TOPIC:PARTITION:OFFSET "
                        "of a topic that is read."
                    )
                found = cluster.offsets_at(offsets, int(moment))
                offsets = {p: at if at >= 0 else survey.end[p] for p, at in found.items()}
    return [
        Move(place(p), stored.get(place(p)), Position(offset, survey.topics[p[0]].id))
        for p, offset in sorted(offsets.items())
    ]
