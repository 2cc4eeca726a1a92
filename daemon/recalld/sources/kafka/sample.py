"""The latest few records of each topic, read outside the group so that no offset moves."""

import time
from contextlib import closing

from recalld.config.kafka import Kafka
from recalld.errors import Failure
from recalld.health import Health
from recalld.sources.kafka.client import ClientError, Fetched, explain
from recalld.sources.kafka.cluster import Cluster, client_for
from recalld.sources.kafka.source import registry_for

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
